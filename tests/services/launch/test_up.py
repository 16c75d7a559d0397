import asyncio
import shutil
import signal
import stat

import pytest

from rota import BadInput, JobSpec, Unreachable
from rota_events.bus.nats import NatsBus
from rota_events.log.sqlite.writer import LogWriter
from rota_events.model.config import Config, QueueConfig
from rota_events.protocol.views import view_cluster
from rota_services.launch import nats_server
from rota_services.launch.watcher_check import takes_submissions
from rota_services.monitoring.addresses import live_workers
from tests.support.cluster import PATIENCE, Cluster, eventually, is_gone, until


def gated(folder, name):
    """It notes each of its runs in `name.runs`, and ends with 7 once `gate` exists."""
    command = f"echo run | tee -a {name}.runs; until [ -e gate ]; do sleep 0.05; done; echo end"
    return JobSpec(name=name, command=f"{command}; exit 7", cwd=str(folder))


async def start(client, folder, name):
    await client.submit(gated(folder, name), timeout=None)
    await until((folder / f"{name}.runs").exists)


async def read_all(chunks):
    return b"".join([chunk async for chunk in chunks])


async def test_a_job_outlives_a_kill_of_every_child(tmp_path):
    (tmp_path / "config.yaml").write_text("queues: {first: {}}")
    options = ("--cpu", "2", "--config", tmp_path / "config.yaml")
    with Cluster(tmp_path / "c").up(*options) as cluster:
        async with cluster.client(patience=60) as client:
            assert [queue.queue for queue in await client.queues()] == ["default", "first"]
            await client.configure(Config(queues={"second": QueueConfig()}))
            await start(client, tmp_path, "long")
            waiting = asyncio.create_task(client.wait("long"))
            following = asyncio.create_task(read_all(client.output("long", follow=True)))
            await client.submit(JobSpec(command="true"), timeout=None)
            for name in ("scheduler", "queue-watcher", "local-1", "nats-server"):
                victim = cluster.children()[name]
                victim.kill()
                await until(lambda: cluster.children().get(name, victim) != victim)  # noqa: B023
                submission = await client.submit(JobSpec(command="true"), timeout=None)
                assert (await client.wait(*submission.jobs))[0].state == "succeeded"
            (tmp_path / "gate").touch()
            assert [job.exit_code for job in await waiting] == [7]
            assert await following == await read_all(client.output("long")) == b"run\nend\n"
            assert [queue.queue for queue in await client.queues()] == ["default", "second"]
            live = await client.cluster()
        assert cluster.stop(signal.SIGINT) == 0
        eventually(lambda: not cluster.descendants(), "everything to end")
        with LogWriter(cluster.log) as log:
            assert view_cluster(log.restore()) == live
        assert (tmp_path / "long.runs").read_text() == "run\n"
        assert "Traceback" not in cluster.output.read_text()


async def test_jobs_are_taken_back_after_up_is_stopped_or_killed(tmp_path):
    with Cluster(tmp_path / "c").up("--cpu", "1") as cluster:
        url = (cluster.folder / "url").read_text()
        async with cluster.client(patience=60) as client:
            await start(client, tmp_path, "long")
        assert cluster.stop() == 0
        assert "1 running job(s) go on" in cluster.output.read_text()
        with pytest.raises(Unreachable, match="rota up"):
            await cluster.client().__aenter__()

        children = cluster.up("--cpu", "1").children().values()
        cluster.stop(signal.SIGKILL)
        (tmp_path / "gate").touch()
        cluster.up("--cpu", "1")
        assert len(children) == 4
        assert all(map(is_gone, children))
        assert (cluster.folder / "url").read_text() == url
        async with cluster.client(patience=60) as client:
            assert [job.exit_code for job in await client.wait("long")] == [7]
        assert (tmp_path / "long.runs").read_text() == "run\n"


async def test_stop_jobs_queues_them_again(tmp_path):
    with Cluster(tmp_path / "c").up("--cpu", "1", "--stop-jobs") as cluster:
        async with cluster.client(patience=60) as client:
            await start(client, tmp_path, "long")
        assert cluster.stop() == 0
        eventually(lambda: not cluster.descendants(), "the job to end")
        (tmp_path / "gate").touch()
        async with cluster.up("--cpu", "1").client(patience=60) as client:
            assert [(job.attempt, job.exit_code) for job in await client.wait("long")] == [(2, 7)]


async def test_a_removal_cut_short_by_a_stop_is_finished_at_the_next_start(tmp_path):
    stubborn = "trap '' TERM; touch began; until [ -e gate ]; do sleep 0.05; done"
    with Cluster(tmp_path / "c").up("--cpu", "1") as cluster:
        async with cluster.client(patience=60) as client:
            await client.submit(
                JobSpec(command=stubborn, cwd=str(tmp_path), grace_us=10**9), timeout=None
            )
            await until((tmp_path / "began").exists)
            await client.remove_node("local-1")
        cluster.stop()
        (tmp_path / "gate").touch()
        async with cluster.up("--cpu", "1").client(patience=60) as client:
            assert [node.state for node in await client.nodes()] == ["up"]


async def test_nodes_that_are_removed_or_no_longer_asked_for_stay_away(tmp_path):
    cluster = Cluster(tmp_path / "c")
    cluster.env |= {"CUDA_VISIBLE_DEVICES": "90,91,92", "ROTA_NODE_GPU": "1"}
    with cluster.up("--nodes", "3", "--cpu", "1"):
        async with cluster.client(patience=60) as client:
            assert [node.gpus for node in await client.nodes()] == [["90"], ["91"], ["92"]]
            assert [(node.node, node.capacity["cpu_milli"]) for node in await client.nodes()] == [
                (f"local-{number}", 1000) for number in (1, 2, 3)
            ]
            await client.remove_node("local-1")
            cluster.children()["local-1"].kill()
            await until(lambda: "not restarting" in cluster.output.read_text())
        cluster.stop()
        async with cluster.up("--nodes", "1").client(patience=60) as client:
            assert [node.node for node in await client.nodes()] == ["local-1"]


async def test_the_secret_stays_in_its_files_and_a_second_up_is_refused(tmp_path):
    with Cluster(tmp_path / "c").up() as cluster:
        token = (cluster.folder / "token").read_text().strip()
        async with cluster.client(patience=60) as client:
            await client.submit(JobSpec(name="env", command="env"), timeout=None)
            environment = (await read_all(client.output("env", follow=True))).decode()
        assert "ROTA_JOB=j1" in environment
        assert "ROTA_TOKEN" not in environment
        arguments = [word for child in cluster.children().values() for word in child.cmdline()]
        assert token not in " ".join([*arguments, environment, cluster.output.read_text()])
        for name in ("token", "nats.conf"):
            assert stat.S_IMODE((cluster.folder / name).stat().st_mode) == 0o600
        listening = cluster.children()["nats-server"].net_connections()
        assert {each.laddr.ip for each in listening} == {"127.0.0.1"}

        assert f"process {cluster.process.pid}" in cluster.rota("up", status=2).stderr
        assert len(cluster.children()) == 4


def test_a_log_that_cannot_be_opened_stops_up_with_the_reason(tmp_path):
    with Cluster(tmp_path / "c") as cluster:
        cluster.folder.mkdir()
        cluster.log.write_text("not a log, but somebody's notes")
        result = cluster.rota("up", status=2)
        assert "not a SQLite log" in result.stderr
        assert (result.stdout, cluster.descendants()) == ("", [])
        cluster.log.unlink()


def test_a_missing_server_comes_with_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setattr(nats_server.shutil, "which", lambda *_, **__: None)
    with pytest.raises(BadInput, match="apt-get install nats-server"):
        nats_server.NatsServer(tmp_path)


def test_ready_waits_for_a_queue_watcher_that_starts_after_the_node_has_joined(tmp_path):
    cluster = Cluster(tmp_path / "c")
    (tmp_path / "sitecustomize.py").write_text(
        "import pathlib, sys, time\n"
        f"output = pathlib.Path({str(cluster.output)!r})\n"
        "while 'queue-watcher' in sys.orig_argv and '\"joined\"' not in output.read_text():\n"
        "    time.sleep(0.01)\n"
    )
    cluster.env["PYTHONPATH"] = str(tmp_path)
    with cluster.up():
        assert "queue-watcher" in live_workers(cluster.folder)
        said = cluster.output.read_text()
        assert said.index('"joined"') < said.index('"watching"') < said.index('"ready"')


async def test_the_wait_for_a_queue_watcher_ends_if_none_comes(tmp_path):
    with Cluster(tmp_path / "c").bare() as cluster:
        bus = await NatsBus.connect(cluster.connection)
        try:
            assert not await takes_submissions(bus, patience_s=0.1)
            cluster.worker("queue-watcher")
            assert await takes_submissions(bus, PATIENCE)
        finally:
            await bus.close()


def test_options_for_nodes_are_not_ignored_in_silence_when_there_is_none(tmp_path):
    (tmp_path / "file").touch()  # so that it ends before anything asks for Slurm
    with Cluster(tmp_path / "c") as cluster:
        options = ("--nodes", "0", "--slurm", "--cpu", "2", "--dir", tmp_path / "file")
        said = cluster.rota("up", *options, status=2).stderr
    assert "there is no Slurm node" in said and "--cpu has no effect" in said


def test_a_node_whose_folder_was_deleted_is_back_when_the_cluster_is_ready(tmp_path):
    with Cluster(tmp_path / "c").up() as cluster:
        cluster.stop()
        shutil.rmtree(cluster.folder / "nodes")
        cluster.up()
        assert "has not joined" not in cluster.output.read_text()
        assert len(cluster.facts("node.restarted")) == 1
