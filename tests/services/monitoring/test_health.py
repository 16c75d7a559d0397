import asyncio
import json
import resource
import signal
import socket
import stat
import subprocess
import sys
from http.client import HTTPConnection

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from rota_events.errors import BadInput
from rota_services.monitoring.addresses import announced, live_workers, parse_address
from rota_services.monitoring.metrics import exposition, histogram
from rota_services.monitoring.monitor import MONITOR
from rota_services.monitoring.server import serving
from tests.support.cluster import PATIENCE, Cluster, eventually


def get(url, path, method="GET"):
    connection = HTTPConnection(url.removeprefix("http://"), timeout=PATIENCE)
    try:
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def samples(text):
    families = text_string_to_metric_families(text)
    return {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}


def address(cluster, name):
    return eventually(lambda: live_workers(cluster.folder).get(name), f"{name} to listen")


def becomes(url, status, problem=None):
    """The problems of the first answer with this status, and this part among them."""

    def look():
        code, body = get(url, "/healthz")
        health = json.loads(body)
        assert code == (200 if health["status"] in ("ok", "standby") else 503)
        return health["status"] == status and problem in (None, *health["problems"]) and health

    return eventually(look, f"{status} {problem}")["problems"]


def test_metrics_count_what_the_log_holds(tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text(
        "queues: {default: {preempt_lower_priority: true, preempt_after: 0}, lab: {}}"
    )
    with Cluster(tmp_path / "c") as cluster:
        cluster.env["ROTA_LISTEN"] = "not an address, and not for the children of `up`"
        cluster.up("--cpu", "1", "--config", config)
        workers = live_workers(cluster.folder)
        assert sorted(workers) == ["node-local-1", "queue-watcher", "scheduler"]
        assert all(url.startswith("http://127.0.0.1:") for url in workers.values())

        def metrics(worker="scheduler"):
            return samples(get(workers[worker], "/metrics")[1])

        cluster.rota("submit", "--", "sleep", "600")
        eventually(lambda: cluster.facts("allocation.started"))
        cluster.rota("submit", "--priority", "5", "--wait", "--", "true")
        cluster.rota("submit", "--queue", "lab", "--cpu", "99", "--array", "1-7", "--", "true")
        cluster.rota("submit", "--after", "j1", "--", "true")
        eventually(lambda: metrics("node-local-1")["rota_node_allocations",] == 1)
        assert metrics("queue-watcher")["rota_submissions_in_hand",] == 0
        cluster.children()["local-1"].suspend()
        config.write_text(config.read_text() + "\nnode_timeout: 1s")
        cluster.rota("config", "apply", config)
        # A gauge changes at the decision, and a counter only once that is committed.
        eventually(lambda: metrics()["rota_nodes_lost_total",])

        found = metrics()
        assert found["rota_nodes", "lost"] == 1
        assert found["rota_nodes_lost_total",] == len(cluster.facts("node.lost"))
        assert found["rota_locks_total",] == len(cluster.facts("job.locked")) >= 3
        assert found["rota_unlocks_total", "preempted"] == 1
        assert found["rota_preemptions_total", "priority"] == 1
        assert found["rota_jobs_finished_total", "succeeded"] == 1
        assert found["rota_wait_seconds_count", "default"] == len(cluster.facts("allocation.made"))
        assert found["rota_commit_seconds_count",] > 5 and found["rota_commit_seconds_sum",] > 0
        waiting = {frozenset(key[1:]): n for key, n in found.items() if key[0] == "rota_waiting"}
        assert waiting[frozenset(["lab", "never-fits"])] == 7
        assert waiting[frozenset(["default", "dependency"])] == 1


def test_health_follows_the_bus_the_disk_and_the_schedulers_word(tmp_path):
    with Cluster(tmp_path / "c").bare() as cluster:
        cluster.worker("node-manager", "--name", "n", "--containers", "none")
        cluster.worker("queue-watcher")
        node, watcher = address(cluster, "node-n"), address(cluster, "queue-watcher")
        assert "no scheduler" in becomes(node, "failing", "membership")["membership"]
        (config := tmp_path / "config.yaml").write_text("node_timeout: 2s")
        process = psutil.Process(cluster.worker("scheduler", "--config", str(config)).pid)
        scheduler = address(cluster, "scheduler")
        for url in (node, watcher, scheduler):
            becomes(url, "ok")

        cluster.env["ROTA_TOKEN_FILE"] = str(cluster.folder / "token")
        other = ("--dir", tmp_path / "twin", "--url", cluster.connection.url)
        cluster.worker("node-manager", "--name", "n", "--containers", "none", *other)
        twin = eventually(lambda: live_workers(tmp_path / "twin").get("node-n"))
        eventually(lambda: "another node is called" in get(twin, "/healthz")[1])
        assert "another node" in cluster.rota("doctor", "--quick", *other, status=1).stdout

        _, most = limits = process.rlimit(resource.RLIMIT_FSIZE)
        process.rlimit(resource.RLIMIT_FSIZE, (0, most))
        cluster.worker("node", "hold", "n")
        assert "cannot be written" in becomes(scheduler, "failing", "log")["log"]
        assert samples(get(scheduler, "/metrics")[1])["rota_problem", "log"] == 1
        assert "no scheduler answers" in becomes(node, "failing", "heartbeats")["heartbeats"]
        process.rlimit(resource.RLIMIT_FSIZE, limits)
        becomes(scheduler, "ok")

        cluster.stop(signal.SIGKILL)
        for url in (node, watcher, scheduler):
            becomes(url, "failing", "bus")
        cluster.bare()
        for url in (node, watcher, scheduler):
            becomes(url, "ok")
        assert samples(get(node, "/metrics")[1])["rota_bus_reconnections_total",] >= 1
        eventually(lambda: not cluster.rota("doctor", "--quick", status=None).returncode)


def test_a_standby_is_healthy_and_says_what_it_is(tmp_path):
    with Cluster(tmp_path / "c").bare() as cluster:
        cluster.worker("scheduler", "--replicas", "1")
        becomes(address(cluster, "scheduler"), "ok")
        cluster.env["ROTA_TOKEN_FILE"] = str(cluster.folder / "token")
        other = ("--dir", tmp_path / "second", "--url", cluster.connection.url)
        cluster.worker("scheduler", "--replicas", "1", *other)
        second = eventually(lambda: live_workers(tmp_path / "second").get("scheduler"))
        urls = [second, address(cluster, "scheduler")]

        def standbys_metrics():
            found = (samples(get(url, "/metrics")[1]) for url in urls)
            return next((each for each in found if each["rota_standby",]), None)

        found = eventually(standbys_metrics)
        assert found["rota_healthy",] == 1 and ("rota_epoch",) not in found


def test_a_worker_listens_before_it_has_a_cluster_and_shrugs_off_rubbish(tmp_path):
    with Cluster(tmp_path / "c") as cluster:
        worker = cluster.worker("queue-watcher", "--listen", "127.0.0.1:0")
        url = address(cluster, "queue-watcher")
        port = int(url.rpartition(":")[2])
        assert stat.S_IMODE(cluster.folder.stat().st_mode) == 0o700
        idle = [socket.create_connection(("127.0.0.1", port), PATIENCE) for _ in range(70)]
        idle[-1].sendall(b"\xff" * 20_000)
        assert becomes(url, "failing") == {"bus": "not connected to NATS"}
        assert get(url, "/")[0] == 404 and get(url, "/healthz", "POST")[0] == 405
        taken = cluster.rota("queue-watcher", "--listen", port, status=2)
        assert f"cannot listen on 127.0.0.1:{port}" in taken.stderr
        worker.terminate()
        assert worker.wait(PATIENCE) == 0
        for each in idle:
            each.close()
        assert not list((cluster.folder / "listen").iterdir())
        assert "Traceback" not in cluster.output.read_text()


def test_only_a_live_workers_address_is_found(tmp_path):
    with announced(tmp_path, "w", "http://a"), announced(tmp_path, "w", "http://b"):
        assert live_workers(tmp_path) == {"w": "http://a", "w.2": "http://b"}
        left = min((tmp_path / "listen").iterdir())
    left.write_text("http://dead\n")
    assert live_workers(tmp_path) == {}


def test_addresses():
    assert parse_address("9100") == ("127.0.0.1", 9100)
    assert parse_address("[::1]:80") == ("::1", 80)
    for wrong in (":80", "host", "70000", "h:-1", "²"):
        with pytest.raises(BadInput):
            parse_address(wrong)


def test_a_histogram_is_cumulative_and_labels_stay_text():
    waits, odd = histogram("h", "H.", (1, 10), ["a"]), 'a"\n\\b'
    for value in (1, 2, 50):
        waits.labels(odd).observe(value)
    found = samples(exposition(waits.collect()).decode())
    assert [found["rota_h_bucket", odd, le] for le in ("1.0", "10.0", "+Inf")] == [1, 2, 3]
    assert found["rota_h_sum", odd] == 53
    names = {key[0] for key in found if key[0].startswith("rota_")}
    assert names == {"rota_h_bucket", "rota_h_count", "rota_h_sum"}


@pytest.fixture
async def url(tmp_path, monkeypatch):
    """Where this process serves its own health."""
    monkeypatch.setattr(MONITOR, "served", False)
    for sources in ("problems", "probes", "collectors"):
        monkeypatch.setattr(MONITOR, sources, {})
    monkeypatch.setattr(MONITOR, "status", "ok")
    async with serving("w", None, tmp_path):
        yield live_workers(tmp_path)["w"]


def connect(url):
    return socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), PATIENCE)


async def test_a_stuck_worker_answers_only_once_its_loop_runs_again(url):
    with connect(url) as client:
        client.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        client.settimeout(0.2)
        with pytest.raises(TimeoutError):
            client.recv(100)  # blocks the loop
        client.settimeout(PATIENCE)
        assert (await asyncio.to_thread(client.recv, 100)).startswith(b"HTTP/1.1 200 OK")


@pytest.mark.parametrize(
    ("sent", "status", "has_body"),
    [
        (b"GET /metrics?a=b HTTP/1.1\r\nHost: w\r\n\r\n", b"200", True),
        (b"HEAD /healthz HTTP/1.1\r\nHost: w\r\n\r\n", b"200", False),
        (b"hello\r\n\r\n", b"400", True),
    ],
)
async def test_each_request_gets_one_response(url, sent, status, has_body):
    with connect(url) as client, client.makefile("rb") as received:
        client.sendall(sent)
        head, _, body = (await asyncio.to_thread(received.read)).partition(b"\r\n\r\n")
    assert (head.split()[1], bool(body)) == (status, has_body)


def test_rota_run_loads_no_monitoring_library(tmp_path):
    (tmp_path / "jobs.yaml").write_text("jobs: [{name: a, command: exit 0}]")
    command = [sys.executable, "-X", "importtime", "-m", "rota", "run", "jobs.yaml"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "scheduler_metrics" in ran.stderr
    assert "prometheus_client" not in ran.stderr and " h11" not in ran.stderr
