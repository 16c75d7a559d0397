"""`rota up --slurm` against a real Slurm. Leaving a Cluster checks its log."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from rota_services.node_manager.supervisor.groups import is_running
from tests.support.cluster import ROTA, Cluster, eventually
from tests.support.slurm import private_slurm

UNTIL_GO = 'echo ran >>"$0.runs"; until [ -e "$0.go" ]; do sleep 0.1; done; exit "$1"'


class Rig:
    def __init__(self, slurm, cluster, folder):
        self.slurm, self.cluster, self.folder = slurm, cluster, folder

    def up(self, *options):
        self.cluster.up("--slurm", *options)

    def submit(self, *arguments):
        return self.cluster.rota("submit", *arguments).stdout.strip()

    def submit_gated(self, name, code=0, *options):
        """A job that notes each run, and exits with `code` after `release`."""
        gate = self.folder / name
        return self.submit("--name", name, *options, "--", "sh", "-c", UNTIL_GO, gate, code)

    def runs(self, name):
        path = self.folder / f"{name}.runs"
        return path.read_text().count("ran") if path.exists() else 0

    def release(self, *names):
        for name in names:
            (self.folder / f"{name}.go").touch()

    def facts(self, job, kind):
        """Of the job's allocations."""
        facts = self.cluster.facts()
        ids = {f.allocation for f in facts if f.type == "allocation.made" and f.job == job}
        return [f for f in facts if f.type == f"allocation.{kind}" and f.allocation in ids]

    def fact(self, job, kind):
        return eventually(lambda: self.facts(job, kind), f"{job} to be {kind}")[0]

    def waits_for(self, job, words):
        eventually(lambda: any(words in f.reason for f in self.facts(job, "waiting")), words)

    def sbatch_fails(self):
        eventually(lambda: "Slurm takes no jobs" in self.cluster.output.read_text(), "sbatch")

    def finished(self, job):
        def find():
            return [fact for fact in self.cluster.facts("job.finished") if fact.job == job]

        return eventually(find, f"{job} to finish")[0]

    def in_slurm(self, job):
        number = self.fact(job, "dispatched").external
        return next(each for each in self.slurm.jobs() if each.id == number)


@contextmanager
def rig_in(folder, **settings):
    # The folder's name is a pattern to sbatch and a command to sh.
    with private_slurm(**settings) as slurm, Cluster(folder / "c %j '$(x)") as cluster:
        cluster.env["ROTA_SLURM_POLL"] = "0.2"
        yield Rig(slurm, cluster, folder)


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    """For tests that break nothing. Slurm's own KILL would come too late for any of them."""
    folder = tmp_path_factory.mktemp("calm")
    with rig_in(folder, timeout_s=30, settings="KillWait=600") as rig:
        rig.cluster.env["ROTA_NODE_SBATCH_ARG"] = "--comment=from-the-site"
        rig.up("--cpu", "100")
        yield rig


@pytest.fixture
def rig(tmp_path):
    with rig_in(tmp_path, timeout_s=2) as rig:
        yield rig


def test_a_warned_job_is_queued_again_and_its_notice_is_run(calm):
    saves = """sh -c 'trap "exit 85" USR1; while :; do sleep 0.1; done'"""
    options = ["--time-limit=100", "--signal=USR1@98", "--requeue-on=85"]
    notify = f"--notify=echo $ROTA_OUTCOME > {calm.folder}/notice"
    job = calm.submit(*options, notify, f"[ $ROTA_ATTEMPT = 2 ] || {saves}; exit $?")
    assert calm.finished(job).outcome == "succeeded"
    assert calm.fact(job, "warned").signal == "USR1"
    calm.cluster.rota("wait", "rota-notice")
    assert (calm.folder / "notice").read_text() == "succeeded\n"


def test_a_job_has_its_submitters_settings_and_dev_stderr_erases_nothing(calm):
    show = "umask; ulimit -n >/dev/stderr; echo $ROTA_CPUS $OMP_NUM_THREADS >/dev/stdout; seq 50000"
    submit = ["sh", "-c", 'umask 077; ulimit -S -n 99; exec "$@"', "sh", *ROTA, "submit"]
    done = subprocess.run([*submit, "--cpu=2", show], env=calm.cluster.env, capture_output=True)
    job = done.stdout.decode().strip()
    assert calm.finished(job).exit_code == 0
    words = calm.cluster.rota("logs", job).stdout.split()
    assert (words[:4], len(words)) == (["0077", "99", "2", "2"], 50004)


def test_a_process_that_left_the_group_ends_with_its_job(calm):
    def leaving(name, trap, then):
        pid = calm.folder / name
        daemon = f"({trap} env -i setsid sh -c 'echo $$ >{pid}; exec sleep 300' >/dev/null 2>&1 &)"
        command = f"{daemon}; until [ -s {pid} ]; do sleep 0.05; done; {then}"
        return calm.submit("--grace=1s" if trap else "--grace=1h", "--", command), pid

    exits = [leaving("a", "", "exit 3"), leaving("b", "trap '' TERM;", "exit 3")]
    stops = [leaving("c", "", "sleep 300"), leaving("d", "trap '' TERM;", "sleep 300")]
    for job, pid in stops:
        eventually(lambda pid=pid: pid.exists() and pid.read_text())
        calm.cluster.rota("cancel", job)
    for job, pid in exits + stops:
        assert calm.finished(job).exit_code == (3 if (job, pid) in exits else 143)
        assert not is_running(int(pid.read_text()))


def test_text_reaches_the_job_exactly_and_slurm_chooses_its_gpu(calm):
    words = ["", "a b", "'\"$(touch x)`y`", "%j\\", "\n#SBATCH --hold\r\n", "é", "-n", "A=b"]
    program = calm.folder / "py=thon"
    program.symlink_to(os.path.realpath(sys.executable))
    show = "import json,os,sys; print(json.dumps([sys.argv[1:], dict(os.environ), os.getcwd()]))"
    work = "\nwhile sum(os.times()[:2]) < 0.1: pass\nsys.exit(3)"
    cwd = calm.folder / "w %j $x"
    cwd.mkdir()
    options = ["--gpu", "1", "--cwd", cwd, "--env", "odd.name=it's\n$HOME"]
    job = calm.submit(*options, "--", program, "-c", show + work, *words)
    assert calm.finished(job).exit_code == 3
    assert calm.fact(job, "released").cpu_us >= 50_000
    argv, env, where = json.loads(calm.cluster.rota("logs", job).stdout)
    assert (argv, where, env["odd.name"]) == (words, str(cwd), "it's\n$HOME")
    assert (env["ROTA_JOB"], env["SLURM_JOB_ID"]) == (job, calm.fact(job, "dispatched").external)
    assert env["CUDA_VISIBLE_DEVICES"] in ("0", "1")
    assert "CUDA_DEVICE_ORDER" not in env
    assert not [name for name in env if "TOKEN" in name or name == "ROTA_URL"]
    assert "Comment=from-the-site" in calm.slurm.run("scontrol", "show", "job", env["SLURM_JOB_ID"])


def test_waiting_jobs_are_explained_reordered_and_removed(calm):
    calm.slurm.set_partition("DOWN")
    try:
        first = calm.submit_gated("first", 0, "--time-limit", "1s")
        second = calm.submit_gated("second", 0, "--priority", "5")
        calm.waits_for(first, "PartitionDown")
        assert "PartitionDown" in calm.cluster.rota("why", first).stdout
        eventually(lambda: calm.in_slurm(second).priority > calm.in_slurm(first).priority)
        manager = calm.cluster.children()["local-1"]
        manager.suspend()  # so the order is lost with it
        calm.cluster.rota("priority", first, "9")
        manager.kill()
        eventually(lambda: calm.in_slurm(first).priority > calm.in_slurm(second).priority)
        calm.cluster.rota("cancel", second)
        assert calm.finished(second).outcome == "cancelled"
        eventually(lambda: calm.in_slurm(second).state == "CANCELLED")
        assert not calm.facts(first, "stopping")
    finally:
        calm.slurm.set_partition("UP")
    assert "time limit" in calm.finished(first).reason
    assert calm.facts(first, "started")
    assert calm.runs("second") == 0


def test_term_comes_first_and_kill_only_after_the_grace(calm):
    loop = "echo ready; while :; do sleep 0.1; done"
    tidy = calm.submit("--grace", "1h", "--", "sh", "-c", f"trap 'sleep 1; exit 5' TERM; {loop}")
    deaf = calm.submit("--grace", "1s", "--", "sh", "-c", f"trap '' TERM; {loop}")
    for job in (tidy, deaf):
        calm.fact(job, "started")
        eventually(lambda job=job: "ready" in calm.cluster.rota("logs", job).stdout)
    calm.cluster.rota("cancel", tidy, deaf)
    for job, signals, code in ((tidy, ["TERM"], 5), (deaf, ["TERM", "KILL"], 137)):
        released = calm.fact(job, "released")
        assert (released.reason, released.exit_code) == ("cancelled", code)
        assert [fact.signal for fact in calm.facts(job, "signalled")] == signals


def test_a_job_cancelled_in_slurm_does_not_succeed_by_exiting_tidily(calm):
    script = 'trap "exit 0" TERM; echo ran >"$0.runs"; while :; do sleep 0.1; done'
    job = calm.submit("--", "sh", "-c", script, calm.folder / "evicted")
    eventually(lambda: calm.runs("evicted"))
    calm.slurm.run("scancel", calm.in_slurm(job).id)
    end = calm.finished(job)
    assert (end.outcome, end.reason) == ("failed", "Slurm ended it as CANCELLED")


def test_what_slurm_cannot_run_says_so(calm):
    assert "no Slurm node could hold cpu 9" in calm.finished(calm.submit("--cpu=9", "true")).reason
    gang = calm.submit("--count=2", "true")
    assert "other than Slurm" in calm.cluster.rota("why", gang).stdout
    calm.cluster.rota("cancel", gang)
    assert not calm.facts(gang, "made")


def test_bad_settings_are_refused(calm):
    for options, words in (
        (["--sbatch-arg=--array=1-9"], "--array"),
        (["--sbatch-arg=--partition=nowhere"], "no node in the partition nowhere"),
        (["--max-output=1Mi"], "--max-output"),
    ):
        result = calm.cluster.rota("node-manager", "--backend=slurm", *options, status=2)
        assert words in result.stderr


def test_a_node_with_processes_does_not_become_a_slurm_node(tmp_path):
    with Cluster(tmp_path / "c").up() as cluster:
        cluster.rota("submit", "sleep", "600")
        eventually(lambda: cluster.facts("allocation.started"))
        refusal = cluster.rota("node-manager", "--name=local-1", "--backend=slurm", status=2)
        assert "still has jobs on this machine" in refusal.stderr


def test_a_frozen_controller_loses_nothing_and_its_late_job_runs_once(rig):
    rig.up()
    assert rig.cluster.json("nodes")[0]["capacity"] == {
        "cpu_milli": 8000,
        "memory_bytes": 4000 << 20,
        "gpu_milli": 2000,
    }
    running, doomed = rig.submit_gated("running", 7), rig.submit_gated("doomed")
    rig.fact(running, "started"), rig.fact(doomed, "started")
    with rig.slurm.frozen():
        late = rig.submit_gated("late", 4)
        rig.cluster.rota("cancel", doomed)
        rig.sbatch_fails()
        rig.waits_for(late, "Slurm does not answer")
        assert "node-local-1: Slurm" in rig.cluster.rota("doctor", "--quick", status=1).stdout
        assert not rig.cluster.facts("allocation.released")
    rig.release("running", "late")
    assert [rig.finished(job).exit_code for job in (running, late)] == [7, 4]
    assert rig.finished(doomed).outcome == "cancelled"
    assert [rig.runs(name) for name in ("running", "late", "doomed")] == [1, 1, 1]
    assert len(rig.cluster.facts("job.locked")) == 3


def test_exit_codes_outlast_a_stopped_controller_that_forgets_and_a_restart(rig, tmp_path):
    (config := tmp_path / "config.yaml").write_text("start_timeout: 2s")
    rig.up("--config", config)
    job = rig.submit_gated("long", 42)
    rig.fact(job, "started")
    with rig.slurm.stopped(forget=True):
        rig.release("long")
        eventually(lambda: list(rig.cluster.folder.glob("nodes/*/slurm/*/exit*")))
        rig.cluster.stop()
        assert "still has jobs in Slurm" in rig.cluster.rota("up", status=2).stderr
        rig.up()
        later = rig.submit_gated("later", 5)
        rig.sbatch_fails()
        assert not rig.cluster.facts("allocation.released")
    assert rig.finished(job).exit_code == 42
    rig.release("later")
    assert rig.finished(later).exit_code == 5
    assert (rig.runs("long"), rig.runs("later")) == (1, 1)
    assert len(rig.cluster.facts("job.locked")) == 2


SLOW_SBATCH = """#!/bin/sh
# The first submission times out, and reaches Slurm only when the test runs `late`.
[ -e {folder}/late ] && exec {sbatch} "$@"
cat >{folder}/script
printf '%s\\0' "$@" >{folder}/late
echo 'sbatch: error: Socket timed out on send/recv operation' >&2
exit 1
"""


def test_a_copy_that_turns_up_late_is_cancelled_or_does_nothing(rig, tmp_path):
    (slow := tmp_path / "bin" / "sbatch").parent.mkdir()
    slow.write_text(SLOW_SBATCH.format(folder=tmp_path, sbatch=shutil.which("sbatch")))
    slow.chmod(0o755)
    rig.cluster.env["PATH"] = f"{slow.parent}:{os.environ['PATH']}"
    rig.up()
    job = rig.submit_gated("once")
    rig.fact(job, "started")

    def turn_up(*options):
        arguments = (tmp_path / "late").read_text().split("\0")[:-1]
        script = (tmp_path / "script").read_text()
        return rig.slurm.run("sbatch", *options, *arguments, input=script).strip()

    def ends_as(number, state):
        eventually(lambda: number in [each.id for each in rig.slurm.jobs(state)], state)

    watcher = rig.cluster.children()["queue-watcher"]
    watcher.suspend()
    try:
        ends_as(turn_up(), "FAILED")
    finally:
        watcher.resume()
    ends_as(turn_up("--begin=now+1hour"), "CANCELLED")
    rig.release("once")
    assert (rig.finished(job).outcome, rig.runs("once")) == ("succeeded", 1)


def test_a_restart_takes_jobs_back_cancels_orphans_and_touches_no_others(tmp_path):
    with rig_in(tmp_path, timeout_s=30) as rig:
        rig.up()
        kept, orphaned = rig.submit_gated("kept", 6), rig.submit_gated("orphaned")
        rig.fact(kept, "started"), rig.fact(orphaned, "started")
        orphan = rig.in_slurm(orphaned)
        waiting = ["sbatch", "--parsable", "--begin=now+1hour", "-o/dev/null", "--wrap=true"]
        others = [
            rig.slurm.run(*waiting, "--job-name=rota-0123456789ab-a1-abcdef-1").strip(),
            rig.slurm.run(*waiting, f"--job-name={orphan.name}", user="nobody", cwd="/").strip(),
        ]
        manager = rig.cluster.children()["local-1"]
        manager.suspend()
        shutil.rmtree(next(rig.cluster.folder.glob(f"nodes/*/slurm/{orphan.name[:-2]}")))
        manager.kill()
        psutil.wait_procs([manager], timeout=60)

        eventually(lambda: orphan.id in [each.id for each in rig.slurm.jobs("CANCELLED")])
        assert rig.fact(orphaned, "released").reason == "lost"
        rig.release("kept", "orphaned")
        assert (rig.finished(kept).exit_code, rig.runs("kept")) == (6, 1)
        assert rig.finished(orphaned).outcome == "succeeded"
        assert [each.id for each in rig.slurm.jobs("PENDING")] == others
        eventually(lambda: not list(rig.cluster.folder.glob("nodes/*/slurm/*")), "tidy folders")
