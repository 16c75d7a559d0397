"""`rota shell` on a real pseudo-terminal, against a real cluster with access control."""

import hashlib
import os
import subprocess
from contextlib import ExitStack
from tempfile import NamedTemporaryFile

import psutil
import pytest

from rota.client.session import Session, read_answer
from rota_events.bus import encode
from rota_events.errors import BadInput
from rota_events.protocol import subjects
from rota_events.protocol.queries import RenewTerminal, TerminalStatus
from rota_events.protocol.terminals import HangUp, ReadTerminal, TerminalAnswer, WriteTerminal
from tests.support.cluster import PATIENCE, ROTA, Cluster, eventually, is_gone
from tests.support.lab import Lab
from tests.support.podman import IMAGE, private_podman
from tests.support.terminal import Window

# Accounts that every Linux has, since a node that is root runs jobs as their submitters.
ANN, EVE = "daemon", "bin"
STARTED = r"(j\d+) has started on n1"
IDLE = "echo pid $$.; exec sleep 600"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("shell") / "head").init() as lab:
        lab.add(**{ANN: "submitter", EVE: "submitter"})
        lab.add(vic="viewer", ada="admin", n1="node")
        lab.node_manager = lab.up("--nodes", "0").node("n1", "--cpu", "4")
        eventually(lambda: lab.facts("node.joined"), "the node")
        yield lab


def shell(lab, *words, user=ANN):
    return Window([*ROTA, "shell", *words], lab.env_of(user))


def end_of(lab, job):
    (fact,) = eventually(lambda: [each for each in lab.facts("job.finished") if each.job == job])
    return fact.outcome, fact.reason


def pid_in(window):
    return psutil.Process(int(window.expect(r"pid (\d+)\.")))


@pytest.fixture
def env_file():
    """Where the job's account can read it, which is not so of pytest's folders."""
    with NamedTemporaryFile("w") as file:
        print("WORD=hunter2", file=file, flush=True)
        os.chmod(file.name, 0o644)
        yield file.name


def test_a_person_types_resizes_interrupts_and_leaves(lab, env_file):
    with shell(lab, "--cpu", "2", "--env-file", env_file) as window:
        window.type("echo early $WORD $ROTA_CPUS $TERM $(stty size) $(id -un)\r")
        job = window.expect(STARTED)
        window.expect("early hunter2 2 vt100 30 100 " + (ANN if os.geteuid() == 0 else ""))
        window.type(
            "sh -c 'trap \"stty size; exit\" WINCH; echo $((6*7)); while sleep .1; do :; done'\r"
        )
        window.expect("42\r")
        window.resize(50, 132)
        window.expect("50 132")
        window.type("sh -c 'echo pid $$.; exec sleep 600'\r")
        sleeper = pid_in(window)
        window.type("\x03")
        eventually(lambda: is_gone(sleeper), "Ctrl-C")
        window.type("echo $? hunter2-é; setsid sh -c 'echo pid $$.; exec sleep 600' &\r")
        window.expect("130 hunter2-é")
        left_behind = pid_in(window)
        window.type("exit 7\r")
        assert window.exit_status() == 7
        assert window.modes() == window.modes_at_first
    assert end_of(lab, job) == ("failed", "exit code 7") and is_gone(left_behind)
    assert "a terminal cannot be retried" in lab.run_as(ANN, "retry", job, status=2).stderr
    stored = [each for each in lab.folder.parent.rglob("*") if each.is_file()]
    assert lab.log in stored and any(each.name == f"{job}-1-0.log" for each in stored)
    assert not [each for each in stored if b"hunter2" in each.read_bytes()]


def test_pipes_carry_every_byte_and_the_end_of_input(lab):
    text = "".join(f"line {number}\n" for number in range(40_000)) + "no newline"
    done = lab.run_as(ANN, "shell", "sha256sum; seq 100000; exit 3", input=text, status=3)
    counted = "".join(f"{number}\n" for number in range(1, 100_001))
    assert done.stdout == f"{hashlib.sha256(text.encode()).hexdigest()}  -\n{counted}"


@pytest.mark.parametrize(
    ("user", "words", "status", "complaint"),
    [
        (ANN, ["--", "no-such-program"], 127, "it is not on the job's PATH"),
        (ANN, ["--disconnect-timeout", "1s"], 2, "--disconnect-timeout: expected 2s to 1d"),
        ("vic", [], 2, "the viewer 'vic' may not submit jobs"),
    ],
)
def test_what_cannot_run_says_why(lab, user, words, status, complaint):
    done = lab.run_as(user, "shell", *words, stdin=subprocess.DEVNULL, status=status)
    assert complaint in done.stderr


def test_a_flood_waits_for_its_reader_and_yields_to_ctrl_c(lab):
    with shell(lab, "echo pid $$.; exec yes") as window:
        flood, written = pid_in(window), []

        def stands_still():
            written.append(flood.io_counters().write_chars)
            return len(written) > 20 and written[-20] == written[-1]

        eventually(stands_still, "the flood to wait")
        assert written[-1] < 1 << 20
        window.type("\x03")
        eventually(lambda: is_gone(flood), "Ctrl-C, while nothing is read")
        assert window.exit_status() == 130


async def test_nobody_but_the_owner_gets_at_it(lab):
    with shell(lab, "read line; echo got $line") as window:
        job = window.expect(STARTED)
        where = {"job": job, "attempt": 1}
        write = WriteTerminal(**where, offset=0, data=b"theirs\n")
        for name in (EVE, "ada"):
            async with lab.bus_of(name) as bus:
                for request in (write, ReadTerminal(**where, offset=0), HangUp(**where)):
                    data = await bus.request(subjects.terminal("n1", name), encode(request), 60)
                    assert "only the job's owner" in read_answer(data, TerminalAnswer).error
                with pytest.raises(BadInput, match="may not use a terminal"):
                    await bus.request(subjects.terminal("n1", ANN), encode(write), PATIENCE)
                with pytest.raises(BadInput, match="only the job's owner"):
                    await Session(bus, 0, False).ask(RenewTerminal(job=job), TerminalStatus)
        window.type("mine\r")
        window.expect("got mine")
        assert window.exit_status() == 0


def test_the_job_ends_however_the_client_goes(lab):
    brief = ("--disconnect-timeout", "5s")
    with ExitStack() as stack:

        def window(*words):
            return stack.enter_context(shell(lab, *brief, *words))

        killed, closed = window("--grace", "1h", "trap '' TERM; " + IDLE), window(IDLE)
        jobs = [each.expect(STARTED) for each in (killed, closed)]
        processes = [pid_in(killed), pid_in(closed)]
        killed_waiting, interrupted = window("--cpu", "4"), window("--cpu", "9")
        jobs.append(killed_waiting.expect(r"(j\d+) is waiting: .*room.* Ctrl-C gives up"))
        jobs.append(interrupted.expect(r"(j\d+) is queued, but .* no node could ever hold it"))
        killed.process.kill()
        killed_waiting.process.kill()
        gone = ("cancelled", "its terminal's client went away")
        assert end_of(lab, jobs[0]) == end_of(lab, jobs[2]) == gone

        # These two have outlived their timeout, since their clients are there.
        assert not {jobs[1], jobs[3]} & {each.job for each in lab.facts("job.cancelling")}
        interrupted.type("\x03")
        closed.close()
        assert interrupted.exit_status() == 130 and closed.exit_status() == 129
        assert end_of(lab, jobs[1]) == end_of(lab, jobs[3]) == ("cancelled", f"cancelled by {ANN}")
        assert all(map(is_gone, processes))


def test_it_outlives_a_scheduler_and_says_when_it_is_stopped(lab):
    script = "trap 'echo term' TERM; while :; do read line && echo got $line; done"
    with shell(lab, "--grace", "1h", script) as window:
        job = window.expect(STARTED)
        lab.children()["scheduler"].kill()
        window.type("one\r")
        window.expect("got one")
        eventually(lambda: len(lab.facts("leader.elected")) > 1, "a new scheduler")
        lab.run_as(ANN, "cancel", job)
        window.expect(f"{job} is being stopped, and will be killed within 1h")
        window.type("two\r")
        window.expect("got two")
        window.type("\x03")
        assert window.exit_status() == 130
        window.expect(f"{job} cancelled: cancelled by {ANN}")


def test_a_restart_of_the_node_manager_ends_it_and_says_so(lab):
    with shell(lab, "trap '' HUP; printf 'pid %s.' $$; exec sleep 600") as window:
        job, process = window.expect(STARTED), pid_in(window)
        lab.node_manager.kill()
        lab.node_manager.wait()
        lab.node_manager = lab.node("n1", "--cpu", "4")
        window.expect(f"\nrota: {job} lost its terminal on n1: .* its node-manager is restarted")
        assert window.exit_status() == 3 and window.modes() == window.modes_at_first
    assert end_of(lab, job)[0] == "cancelled" and is_gone(process)


@pytest.mark.containers
def test_a_container_has_the_terminal_on_a_plain_cluster(tmp_path, env_file):
    with private_podman(), Cluster(tmp_path / "c") as cluster:
        cluster.env["ROTA_NODE_CONTAINERS"] = "podman"
        with Window(
            [*ROTA, "shell", "--image", IMAGE, "--env-file", env_file], cluster.up().env
        ) as window:
            window.expect("# ")
            window.resize(41, 91)
            window.type("until busybox stty size | busybox grep '41 91'; do sleep .1; done\r")
            window.expect("\n41 91(?s:.*)# ")
            window.type("echo $((6*7)); busybox cat -v\r")
            window.expect("42\r")
            window.type("\x10\x11\r")
            window.expect(r"\^P\r\n\^P")
            window.type("\x03")
            window.expect("# ")
            window.type("echo $container $TERM $WORD; exit 5\r")
            window.expect("podman vt100 hunter2")
            assert window.exit_status() == 5
