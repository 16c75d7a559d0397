"""The alert rules and the dashboard name only what a live cluster serves."""

import json
import re
from typing import get_args

import yaml
from prometheus_client.parser import text_string_to_metric_families

from rota.doctor.workers import fetch
from rota_services.monitoring.addresses import live_workers
from rota_services.monitoring.scheduler_metrics import NODE_STATES
from rota_services.scheduler.diagnosis.cause import Kind
from tests.support.cluster import Cluster, eventually
from tests.support.paths import REPOSITORY
from tests.system.deploy.programs import run

MONITORING = REPOSITORY / "deploy/monitoring"
ALERTS = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"][0]["rules"]
DASHBOARD = json.loads((MONITORING / "dashboard.json").read_text())
TARGETS = [target for panel in DASHBOARD["panels"] for target in panel["targets"]]
ADDED_BY_PROMETHEUS = {"namespace", "instance"}
VALUES = {"state": NODE_STATES, "cause": get_args(Kind)}


def queries():
    """Yield each query, with the text that shows its results' labels."""
    for alert in ALERTS:
        yield alert["expr"], " ".join(alert["annotations"].values())
    for target in TARGETS:
        yield target["expr"], target["legendFormat"]
    for variable in DASHBOARD["templating"]["list"]:
        if found := re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]):
            yield found[1], "{{" + found[2] + "}}"


def mistakes(query, text, served, labels):
    metrics = set(re.findall(r"\brota_\w+", query))
    known = ADDED_BY_PROMETHEUS.union(*(labels.get(each, ()) for each in metrics))
    named = re.findall(r"(\w+)(?:=~|!=|=)\"", query) + re.findall(r"(?:by|on) \((\w+)\)", query)
    named += re.findall(r"\{\{ ?(?:\$labels\.)?(\w+) ?\}\}", text)
    values = re.findall(r'(\w+)="([^"]*)"', query)
    wrong = {value for label, value in values if value not in VALUES.get(label, ())}
    return (metrics - served) | (set(named) - known) | wrong if metrics else {query}


def documented_labels():
    """Return each metric's labels as the manual's table has them."""
    page = (REPOSITORY / "docs/how-to/monitor.md").read_text().partition("## Metrics")[2]
    return {
        f"rota_{name}": set(re.findall(r"\w+", labels))
        for names, labels in re.findall(r"^\| (`[a-z].*?`) \|(.*?)\|", page, re.MULTILINE)
        for name in re.findall(r"\w+", names)
    }


def test_every_metric_and_label_that_they_name_exists(tmp_path):
    with Cluster(tmp_path / "c") as cluster:
        cluster.up("--cpu", "1").rota("submit", "--wait", "--", "true")
        workers = live_workers(cluster.folder).values()
        eventually(lambda: all(b'"ok"' in fetch(url, "/healthz") for url in workers))
        texts = [fetch(url, "/metrics").decode() for url in workers]
    # A metric with labels has no sample until something happens, so the manual stands in for it.
    served, labels = set(), documented_labels()
    for family in (each for text in texts for each in text_string_to_metric_families(text)):
        if not family.samples:
            served.add(family.name + ("_total" if family.type == "counter" else ""))
        for sample in family.samples:
            served.add(sample.name)
            labels[sample.name] = set(sample.labels)

    assert [found for each in queries() if (found := mistakes(*each, served, labels))] == []
    misspelt = 'sum by (pool) (rota_nodes{state="gone"}) + rota_lock_total'
    expected = {"pool", "gone", "rota_lock_total", "stat"}
    assert mistakes(misspelt, "{{stat}}", served, labels) == expected


def test_capacity_is_served_in_base_units(tmp_path):
    with Cluster(tmp_path / "c") as cluster:
        cluster.env["ROTA_NODE_MEMORY"] = "2Gi"
        cluster.up("--cpu", "1.5")
        cluster.rota("submit", "--cpu", "0.5", "--memory", "1Gi", "--", "sleep", "600")
        eventually(lambda: cluster.facts("allocation.started"), "the start")
        text = fetch(live_workers(cluster.folder)["scheduler"], "/metrics").decode()
    values = {e.name: e.samples[0].value for e in text_string_to_metric_families(text) if e.samples}
    assert (values["rota_capacity_cores"], values["rota_allocated_cores"]) == (1.5, 0.5)
    assert (
        values["rota_capacity_memory_bytes"] == 2 * values["rota_allocated_memory_bytes"] == 2**31
    )


def test_the_manual_explains_every_alert():
    page = (REPOSITORY / "docs/how-to/monitor.md").read_text()
    assert re.findall(r"^\| `(Rota\w+)`", page, re.MULTILINE) == [each["alert"] for each in ALERTS]


def test_prometheus_accepts_its_configuration_and_the_dashboards_queries(tmp_path):
    rules = [
        {"record": f"panel{number}", "expr": target["expr"].replace("$__rate_interval", "1m")}
        for number, target in enumerate(TARGETS)
    ]
    (path := tmp_path / "rules").write_text(json.dumps({"groups": [{"name": "a", "rules": rules}]}))
    for arguments in (("config", MONITORING / "prometheus.yaml"), ("rules", path)):
        result = run("promtool", "check", *arguments)
        assert result.returncode == 0, result.stdout + result.stderr


# A minute apart, for 40 minutes. The first is a cluster in good health, and made for this test.
HEALTHY = {
    "rota_healthy": "1x40",
    "rota_epoch": "1x20 2x19",
    "rota_submissions_in_hand": "0x40",
    "rota_commit_seconds_sum": "0+1x40",
    "rota_commit_seconds_count": "0+100x40",
    'rota_nodes{state="up"}': "3x40",
    'rota_nodes{state="lost"}': "0x40",
    'rota_waiting{cause="no-room"}': "9x40",
    "rota_locks_total": "0+10x40",
    "rota_unlocks_total": "0+1x40",
    "rota_pool_blocked": "0x40",
    "rota_policy_failures_total": "0x40",
}
FAULTS = [
    ("", {}),
    ("RotaNoLeader", {"rota_epoch": "1x30 stale"}),
    ("RotaNoLeader", dict.fromkeys(HEALTHY, "_")),
    ("RotaNoQueueWatcher", {"rota_submissions_in_hand": "0x30 stale"}),
    ("RotaWorkerUnhealthy", {'rota_problem{part="log"}': "1x40"}),
    ("RotaLeaderChangesOften", {"rota_epoch": "1+1x40"}),
    ("RotaCommitsSlow", {"rota_commit_seconds_sum": "0+200x40"}),
    ("RotaNodeLost", {'rota_nodes{state="lost"}': "1x40"}),
    ("RotaJobNeverFits", {'rota_waiting{cause="never-fits"}': "1x40"}),
    ("RotaJobsRequeuedOften", {"rota_unlocks_total": "0+9x40"}),
    ("RotaPoolBlocked", {"rota_pool_blocked": "1x40"}),
    ("RotaPolicyFailing", {"rota_policy_failures_total": "0x35 1x4"}),
]


def test_each_alert_fires_for_its_own_fault_and_no_other(tmp_path):
    assert {alert for alert, _ in FAULTS} == {"", *(each["alert"] for each in ALERTS)}

    def case(alert, changes):
        firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        return {
            "interval": "1m",
            "input_series": [{"series": k, "values": v} for k, v in (HEALTHY | changes).items()],
            "promql_expr_test": [{"expr": query, "eval_time": "40m", "exp_samples": firing}],
        }

    tests = {"rule_files": [str(MONITORING / "alerts.yaml")], "tests": [case(*f) for f in FAULTS]}
    (tmp_path / "tests.yaml").write_text(json.dumps(tests))
    result = run("promtool", "test", "rules", tmp_path / "tests.yaml")
    assert result.returncode == 0, result.stdout + result.stderr
