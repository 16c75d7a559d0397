import signal

from tests.support.cloud import running, write_pool
from tests.support.cluster import Cluster, eventually
from tests.support.ports import free_port


def test_nodes_come_for_work_and_go_and_their_output_stays(tmp_path):
    config = write_pool(
        tmp_path / "config.json",
        "local",
        capacity={"cpu": 1.5, "memory": "256Mi", "licence": 2},
        max_nodes=2,
        idle_timeout=0,
        lifetime="1h",
    )
    with Cluster(tmp_path / "c").up("--nodes", "0", "--config", config) as cluster:
        cluster.rota("submit", "--array", "1-2", "--time-limit", "1h", "--", "sh", "-c", "env")
        cluster.rota("wait")
        eventually(lambda: len(cluster.facts("node.destroyed")) == 2)
        assert not running(cluster, "node-manager")
        for joined in cluster.facts("node.joined"):
            assert joined.capacity == {"cpu_milli": 1500, "memory_bytes": 256 << 20, "licence": 2}
            assert joined.ends_us is not None
        too_long = cluster.rota("submit", "--time-limit", "2h", "--", "true")
        assert "over the lifetime of pool p's nodes, 1h" in too_long.stderr
        output = cluster.rota("logs", "j1.2").stdout
        assert "ROTA_INDEX=2" in output and "TOKEN" not in output
        shared = tmp_path / "shared.jsonl"
        shared.write_text(cluster.rota("log", "export", "--full", "--redact").stdout)
        cluster.rota("replay", shared, "--decide")


def test_a_job_outlives_every_process_but_its_own_and_ends_with_its_node(tmp_path):
    config = write_pool(tmp_path / "config.json", "local")
    with Cluster(tmp_path / "c").up("--nodes", "0", "--config", config) as cluster:
        cluster.rota("submit", "--", "sleep", "600")
        eventually(lambda: cluster.facts("allocation.started"))
        (job,), (manager,) = running(cluster, "sleep"), running(cluster, "node-manager")
        assert (cluster.folder / "token").read_text().strip() not in " ".join(manager.cmdline())
        cluster.children()["queue-watcher"].send_signal(signal.SIGKILL)
        manager.kill()
        eventually(lambda: cluster.facts("node.restarted"))

        assert cluster.stop() == 0
        assert not running(cluster, "node-manager") and running(cluster, "sleep") == [job]
        cluster.up("--nodes", "0")
        eventually(lambda: len(cluster.facts("node.restarted")) == 2)
        assert len(cluster.facts("allocation.made")) == 1

        (manager,) = running(cluster, "node-manager")
        manager.suspend()  # it will not hear that it was removed, so the provider must end the job
        cluster.rota("hold", "j1")
        cluster.rota("node", "remove", "--force", "p-1")
        eventually(lambda: cluster.facts("node.destroyed"))
        assert not running(cluster, "sleep") and not running(cluster, "node-manager")


def test_a_node_manager_that_cannot_start_blocks_its_pool_and_says_where_to_look(tmp_path):
    config = write_pool(tmp_path / "config.json", "local", {"env": ["ROTA_NODE_BACKEND=typo"]})
    with Cluster(tmp_path / "c").up("--nodes", "0", "--config", config) as cluster:
        cluster.rota("submit", "--", "true")
        (blocked,) = eventually(lambda: cluster.facts("pool.blocked"))
        with open(blocked.detail.rpartition("see ")[2]) as log:
            assert "'typo'" in log.read()


def test_under_access_control_nodes_join_as_a_fleet(tmp_path):
    with Cluster(tmp_path / "c") as cluster:
        fleet = tmp_path / "fleet.rota"
        cluster.rota("cluster", "init", f"127.0.0.1:{free_port()}")
        cluster.rota("cluster", "enrol", "pool", "--fleet", "--output", fleet)
        config = write_pool(
            tmp_path / "config.json", "local", {"credentials": str(fleet)}, idle_timeout=0
        )
        cluster.up("--nodes", "0", "--config", config)
        cluster.rota("submit", "--wait", "--", "echo", "hello")
        eventually(lambda: cluster.facts("node.destroyed"))
        assert cluster.rota("logs", "j1").stdout == "hello\n"
        cluster.rota("doctor")

        cluster.rota("config", "apply", write_pool(config, "local"))
        cluster.rota("submit", "--", "true")
        (blocked,) = eventually(lambda: cluster.facts("pool.blocked"))
        assert "`credentials`" in blocked.detail


def test_nodes_have_gpus_of_their_own_and_stop_jobs_reaches_them(tmp_path):
    config = write_pool(
        tmp_path / "config.json", "local", capacity={"cpu": 1, "gpu": 1}, max_nodes=3
    )
    seen, go = tmp_path / "seen", tmp_path / "go"
    command = f'[ -e {go} ] || {{ echo "$CUDA_VISIBLE_DEVICES" >>{seen}; exec sleep 600; }}'
    with Cluster(tmp_path / "c") as cluster:
        cluster.env["CUDA_VISIBLE_DEVICES"] = "90,91"  # not real ones, on any machine
        cluster.up("--nodes", "0", "--config", config, "--stop-jobs")
        cluster.rota("submit", "--array", "1-3", "--gpu", "1", "--", command)
        (blocked,) = eventually(lambda: cluster.facts("pool.blocked"))
        assert "0 of 2 here are free" in blocked.detail
        eventually(lambda: len(running(cluster, "sleep")) == 2)
        assert sorted(seen.read_text().split()) == ["90", "91"]

        assert cluster.stop() == 0
        assert not running(cluster, "sleep") and not running(cluster, "node-manager")
        go.touch()
        cluster.up("--nodes", "0")
        eventually(lambda: len(cluster.facts("job.finished")) >= 2)
        assert {fact.outcome for fact in cluster.facts("job.finished")} == {"succeeded"}
