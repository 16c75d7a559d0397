"""The files in deploy/, as their own tools read them."""

import json
import sys

import pytest
import yaml

from rota_services.access.servers import DEFAULT_PORT, MONITOR_ABOVE
from tests.support.paths import REPOSITORY
from tests.system.deploy.programs import run

DEPLOY = REPOSITORY / "deploy"


def test_the_node_starts_after_what_its_jobs_need():
    unit = (DEPLOY / "systemd/rota-node-manager.service").read_text().splitlines()
    after = {name for line in unit if line.startswith("After=") for name in line[6:].split()}
    assert after >= {"remote-fs.target", "nss-user-lookup.target"}


def test_systemd_accepts_the_units(tmp_path):
    for unit in (DEPLOY / "systemd").iterdir():
        text = unit.read_text().replace("/opt/rota/bin/rota", sys.executable)
        (tmp_path / unit.name).write_text(text.replace("/usr/sbin/nats-server", sys.executable))
    result = run("systemd-analyze", "verify", *tmp_path.iterdir())
    ours = [line for line in result.stderr.splitlines() if "rota-" in line]
    assert [line for line in ours if "Unknown key" not in line or "Subgroup" not in line] == []
    assert result.returncode == 0


@pytest.mark.parametrize("files", [["compose.yaml"], ["compose.yaml", "compose.replicated.yaml"]])
def test_compose_accepts_the_stack_and_nodes_hold_only_their_own_key(files):
    options = [f"--file={DEPLOY / name}" for name in files]
    result = run("docker-compose", *options, "config", "--format=json")
    assert (result.returncode, result.stderr) == (0, "")
    services = json.loads(result.stdout)["services"]
    mounted = {volume["source"] for volume in services["node-manager"]["volumes"]}
    assert mounted == {"node-key", "nodes", "work"}
    assert [name for name, each in services.items() if "healthcheck" not in each] == ["set-up"]
    assert f":{DEFAULT_PORT + MONITOR_ABOVE}/" in services["nats"]["healthcheck"]["test"][-1]

    workers = [services[name] for name in ("scheduler", "queue-watcher", "node-manager")]
    assert {each["environment"]["ROTA_LISTEN"] for each in workers} == {"0.0.0.0:9640"}
    published = [port for each in workers for port in each.get("ports", [])]
    assert {port["target"] for port in published} == {9640}
    [scrape] = yaml.safe_load((DEPLOY / "monitoring/prometheus.yaml").read_text())["scrape_configs"]
    addresses = [f"{port['host_ip']}:{port['published']}" for port in published]
    assert addresses == scrape["static_configs"][0]["targets"]
