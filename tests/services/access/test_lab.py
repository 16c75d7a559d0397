"""From one machine to several, with the commands that a person would type."""

import asyncio
import json
import os
import subprocess

import pytest

from rota.client.session import Session
from rota_events.bus.connection import read_connection
from rota_events.bus.login import Refused
from rota_events.bus.nats import NatsBus
from rota_events.errors import BadInput
from rota_events.protocol import subjects
from rota_services.access.keys import public_key
from rota_services.access.members import MemberRegistry
from rota_services.access.reloading import reload_servers
from rota_services.access.servers import parse_server
from rota_services.launch.nats_server import find_nats_server
from tests.support.cluster import PATIENCE, ROTA, Cluster, eventually, until
from tests.support.lab import Lab
from tests.support.paths import REPOSITORY
from tests.support.ports import free_ports
from tests.support.replicas import recent_server

ANN = "daemon"


def test_a_lab_grows_keeps_its_history_and_shuts_people_out(tmp_path):
    with Lab(tmp_path / 'a "héad" $x\\') as lab:
        lab.up("--cpu", "1").rota("submit", "--wait", "--name", "old", "--", "echo", "before")
        assert "already running" in lab.rota("cluster", "init", "127.0.0.1", status=2).stderr
        lab.stop()
        lab.init().up("--cpu", "1")
        assert lab.rota("logs", "old").stdout == "before\n"

        lab.rota("cluster", "enrol", "n1", "-o", lab.file("n1"))
        lab.rota("cluster", "add", ANN, "-o", lab.file(ANN))
        assert lab.file(ANN).stat().st_mode & 0o777 == 0o600
        lab.node("n1", "--label", "far=yes")
        eventually(lambda: "n1" in [fact.node for fact in lab.facts("node.joined")], "the node")

        def ann(*arguments, **options):
            return lab.run_as(ANN, *arguments, **options)

        ann("submit", "--wait", "--cpu", "2", "--name", "new", "--", "echo", "after")
        assert ann("logs", "new").stdout == "after\n"
        jobs = json.loads(ann("jobs", "--all", "--json").stdout)
        assert [job["name"] for job in jobs] == ["old", "new"]
        assert json.loads(ann("check", "--json").stdout)["events"] > 10
        ann("submit", "--cpu", "99", "--name", "huge", "--", "true")
        assert "huge" in ann("why", "huge").stdout
        assert "may not run a scheduler" in ann("scheduler", status=2).stderr
        wrong_name = lab.run_as("n1", "node-manager", "--name", "n2", status=2)
        assert "are for node 'n1'" in wrong_name.stderr

        own, lab.env = lab.env, lab.env_of(ANN)
        follower = lab.spawn([*ROTA, "log", "follow"], stdout=subprocess.PIPE)
        lab.env = own
        ann("cancel", "huge")
        assert any(b"cancelled" in line for line in follower.stdout)

        lab.rota("cluster", "revoke", ANN)
        assert follower.wait(PATIENCE) == 3
        assert "revoked" in ann("jobs", status=3).stderr
        assert lab.rota("logs", "new").stdout == "after\n"
        assert ANN not in [member["name"] for member in lab.json("cluster", "members")]

        files = [lab.file(ANN), lab.file("n1"), lab.register.worker_credentials]
        seeds = [read_connection(each).seed for each in files]
        public = [lab.output, lab.folder / "nats.log", lab.register.configuration(1)]
        shown = [each.read_text() for each in public]
        shown += [f"{each.cmdline()} {each.environ()}" for each in lab.descendants()]
        assert not [seed for seed in seeds if seed in "".join(shown)]


def test_a_submission_is_pending_while_the_scheduler_is_down(tmp_path):
    with Lab(tmp_path / "head").init().add(ann="submitter") as lab:
        lab.spawn([find_nats_server(), "--config", lab.register.configuration(1)])
        lab.env["ROTA_CREDENTIALS"] = str(lab.register.worker_credentials)
        lab.worker("queue-watcher")
        eventually(lambda: list(lab.folder.glob("nats/**/ROTA_SUBMISSIONS")), "the work queue")
        assert "pending" in lab.run_as("ann", "submit", "--", "true", status=None).stderr
        assert "the scheduler is not running" in lab.run_as("ann", "cancel", "j1", status=3).stderr
        lab.worker("scheduler")
        eventually(lambda: lab.run_as("ann", "cancel", "j1", status=None).returncode == 0)
        assert [fact.user for fact in lab.facts("job.submitted")] == ["ann"]


def test_doctor_checks_the_work_queue_on_the_head_and_says_where_it_cannot(tmp_path):
    def statuses(done):
        return {e["check"]: e["status"] for e in json.loads(done.stdout)["findings"]}

    with Lab(tmp_path / "head").init().add(ann="submitter").up() as lab:
        on_head = statuses(lab.rota("doctor", "--json", status=None))
        assert (on_head["jetstream"], on_head["queue-watcher"]) == ("ok", "ok")
        elsewhere = statuses(lab.run_as("ann", "doctor", "--json", status=None))
        assert elsewhere["jetstream"] == "note" and "queue-watcher" not in elsewhere
        lab.register.worker_credentials.chmod(0o644)
        exposed = statuses(lab.rota("doctor", "--json", status=1))
        assert (exposed["jetstream"], exposed["scheduler"]) == ("problem", "ok")


def test_a_change_that_a_server_has_not_taken_in_is_an_error(tmp_path):
    with Lab(tmp_path / "head").init().add(ann="submitter") as lab:
        copy = tmp_path / "copy.conf"
        copy.write_text(lab.register.configuration(1).read_text())
        lab.spawn([find_nats_server(), "--config", copy])
        eventually(lambda: lab.rota("cluster", "reload", status=None).returncode == 0)
        assert "NOT yet in force" in lab.rota("cluster", "revoke", "ann", status=1).stderr


def test_a_server_in_a_container_reads_a_change_by_itself_and_a_key_can_be_printed(tmp_path):
    with Lab(tmp_path / "head").init() as lab:
        # The command does not take a server on a copy of the file for its own, so it sends no HUP.
        copy, original = tmp_path / "copy.conf", lab.register.configuration(1)
        copy.write_text(original.read_text())
        lab.env["PATH"] += f":{os.path.dirname(find_nats_server())}"
        lab.spawn([REPOSITORY / "deploy/helm/rota/files/run-nats", copy])
        eventually(lambda: asyncio.run(reload_servers(lab.register)).popitem()[1] == "current")
        command = [*ROTA, "cluster", "add", "ann", "-o", "-", "--wait", str(int(PATIENCE))]
        adding = lab.spawn(command, stdout=subprocess.PIPE)
        eventually(lambda: copy.read_text() != original.read_text(), "the change")
        copy.write_text(original.read_text())
        printed = json.load(adding.stdout)
        assert adding.wait(PATIENCE) == 0
    assert public_key(printed["seed"]) == lab.register.read().members[-1].key


async def test_a_change_does_not_end_a_server_that_is_starting(tmp_path):
    with Lab(tmp_path / "head").init() as lab:
        configuration = lab.register.configuration(1)
        text = configuration.read_text()
        configuration.unlink()
        os.mkfifo(configuration)  # it holds the server up, before it handles any signal
        server = lab.spawn([find_nats_server(), "--config", configuration])
        with configuration.open("w") as pipe:
            changing = asyncio.create_task(reload_servers(lab.register))
            await asyncio.wait([changing], timeout=0.2)
            assert server.poll() is None
            configuration.unlink()
            configuration.write_text(text)
            pipe.write(text)
        await changing
        assert server.poll() is None


@pytest.fixture
def register(tmp_path):
    register = MemberRegistry(tmp_path / "head")
    register.create([parse_server("127.0.0.1")], "boss")
    return register


@pytest.mark.parametrize("name", ["", " a", "a\nb", "\udcff", "x" * 257, "語" * 200, "boss"])
def test_an_unusable_name_changes_nothing(register, tmp_path, name):
    before = register.read()
    with pytest.raises(BadInput):
        register.add(name, "submitter", tmp_path / "file")
    assert register.read() == before
    assert not (tmp_path / "file").exists()


def test_no_file_is_overwritten_and_no_key_let_in_without_its_file(register, tmp_path):
    (tmp_path / "taken").write_text("mine")
    for path in (tmp_path / "taken", tmp_path / "no" / "folder"):
        with pytest.raises(BadInput):
            register.add("ann", "admin", path)
    with pytest.raises(BadInput, match="set up already"):
        register.create([parse_server("127.0.0.1")], "eve")
    assert (tmp_path / "taken").read_text() == "mine"
    assert [member.name for member in register.read().members] == ["rota-worker", "boss"]


def test_a_name_does_not_choose_where_its_file_goes(tmp_path):
    lab = Lab(tmp_path / "head").init()
    (tmp_path / "here").mkdir()
    lab.rota("cluster", "add", "../up", cwd=tmp_path / "here")
    assert [path.name for path in tmp_path.rglob("*up.rota")] == ["%2E%2E%2Fup.rota"]
    assert "cluster init" in Cluster(tmp_path / "x").rota("cluster", "members", status=2).stderr


@pytest.mark.parametrize("address", ["", "a b", 'a"', "a:0", "a:65000", "a:b", "tls://a", "::1"])
def test_a_server_is_a_host_and_a_port(address):
    with pytest.raises(BadInput, match="HOST:PORT"):
        parse_server(address)


async def test_three_servers_take_a_change_and_carry_a_member_between_them(tmp_path):
    program, lab = recent_server(), Lab(tmp_path / "head")
    register = lab.register = MemberRegistry(lab.folder)
    register.create([parse_server(f"127.0.0.1:{port}") for port in free_ports(3)], "boss")
    with lab:
        for number in (1, 2, 3):
            lab.spawn([program, "--config", register.configuration(number)])

        async def in_force():
            return set((await reload_servers(register)).values()) == {"current"}

        await until(in_force)
        lab.add(ann="viewer")
        assert await in_force()
        far = read_connection(lab.file("ann"), register.read().servers[2].url)
        ann = await NatsBus.connect(far)
        async with lab.bus_of("worker") as worker:
            await worker.subscribe(subjects.ALL_QUERY, lambda asked: worker.answer(asked, b"yes"))
            session = Session(ann, PATIENCE, admin=False)
            assert await session.read(subjects.query("ann"), b"") == b"yes"
        await ann.close()
        register.revoke("ann")
        assert await in_force()
        with pytest.raises(Refused):
            await NatsBus.connect(far)
