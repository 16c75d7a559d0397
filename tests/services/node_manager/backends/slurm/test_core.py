"""The back end's decisions, against a model of Slurm."""

import random

import pytest
from msgspec.structs import replace

from rota_events.errors import BadInput
from rota_events.protocol.messages import Renice
from rota_events.times import DAY, SECOND
from rota_services.node_manager.backends.commands import Forget, Terminate
from rota_services.node_manager.backends.slurm.calls import (
    CallResult,
    SbatchCall,
    Scancel,
    SendTerm,
    SetNice,
)
from rota_services.node_manager.backends.slurm.core import KILL_MARGIN_US, UNWATCHED, SlurmCore
from rota_services.node_manager.backends.slurm.nice import nice_changes
from rota_services.node_manager.backends.slurm.records import ScriptMarks, SlurmRecord, end_of_run
from rota_services.node_manager.backends.slurm.site import parse_site, partitions_in
from rota_services.slurm.listing import SlurmJob, SqueueListing
from rota_services.slurm.polls import PollResult
from tests.support.slurm_model import SITE, ModelSlurm, launch, start

SILENCE = "Socket timed out"


class Bench:
    """`calls` wait until a test makes them. `reports` has the latest of each allocation."""

    def __init__(self):
        self.slurm = ModelSlurm()
        self.now_us = self.sessions = 0
        self.reports, self.made = {}, []
        self.restart()

    def restart(self, member_of="c"):
        self.sessions += 1
        kept = self.slurm.folders.load()
        self.reports |= {each.order.allocation: each.report for each in kept}
        self.core = SlurmCore("n", f"s{self.sessions}", SITE, self.slurm.folders, kept)
        self.core.member_of, self.calls = member_of, []
        self.give()

    def give(self, *events, after_us=0):
        self.now_us += after_us
        effects = self.core.handle(events, self.now_us)
        self.calls += effects.calls
        self.reports |= {report.allocation: report for report in effects.reports}
        self.question = effects.question or self.question

    def look(self):
        """A poll that begins now."""
        question = self.question
        return PollResult(
            session=question.session, number=question.number, listing=self.slurm.listing()
        )

    def make_calls(self):
        while self.calls:
            self.made.append(call := self.calls.pop(0))
            self.give(self.slurm.perform(call))

    def settle(self, rounds=3):
        for _ in range(rounds):
            self.make_calls()
            self.give(self.look(), after_us=SECOND)

    def running(self, **spec):
        self.give(launch("a1", **spec))
        self.make_calls()
        self.slurm.begin(self.slurm.jobs["1"])
        self.settle()
        assert self.reports["a1"].started
        return self.slurm.jobs["1"]


@pytest.fixture
def bench():
    return Bench()


def test_absence_counts_only_from_a_whole_poll_that_began_after_sbatch_returned(bench):
    bench.give(launch("a1"))
    bench.give(after_us=SECOND)
    stale = bench.look()
    bench.make_calls()
    bench.give(stale)
    bench.give(replace(bench.look(), listing=None, error=SILENCE))
    bench.give(replace(bench.look(), listing=SqueueListing(unreadable=1)))
    bench.give(replace(bench.look(), listing=SqueueListing(), session="another"))
    assert (bench.reports["a1"].dispatched, bench.reports["a1"].end) == ("1", None)
    bench.give(replace(bench.look(), listing=SqueueListing()))
    assert "forgotten before it ran" in bench.reports["a1"].end.detail


def test_an_sbatch_that_timed_out_is_looked_for_and_not_repeated(bench):
    bench.give(launch("a1"))
    bench.slurm.perform(call := bench.calls.pop())
    bench.give(CallResult(call, error=SILENCE))
    bench.give(after_us=DAY)
    assert not bench.calls
    bench.settle()
    assert (bench.reports["a1"].dispatched, bench.made) == ("1", [])


def test_a_copy_that_turns_up_after_the_second_try_is_cancelled(bench):
    bench.give(launch("a1"))
    bench.give(CallResult(late := bench.calls.pop(), error=SILENCE))
    bench.settle()
    bench.slurm.perform(late)
    bench.settle()
    assert [type(call) for call in bench.made] == [SbatchCall, Scancel]
    assert [job.state for job in bench.slurm.jobs.values()] == ["PENDING", "CANCELLED"]


def test_a_refusal_ends_the_allocation_in_slurms_words(bench):
    bench.give(launch("a1"))
    bench.give(CallResult(bench.calls.pop(), error="Invalid account", refused=True))
    bench.settle()
    end = bench.reports["a1"].end
    assert (end.how, end.detail, end.blame) == ("start-failed", "Invalid account", "node")


def test_slurm_is_told_to_kill_only_well_after_the_grace(bench):
    job = bench.running(grace_us=60 * SECOND)
    bench.give(Terminate("a1"))
    bench.give(CallResult(bench.calls.pop(), error=SILENCE))
    bench.give(after_us=DAY)
    assert bench.calls == [SendTerm(job.name)]
    bench.give(CallResult(bench.calls.pop()))
    bench.give(after_us=60 * SECOND + KILL_MARGIN_US - 1)
    assert not bench.calls
    bench.give(after_us=1)
    assert bench.calls == [Scancel(job.name)]


def test_a_node_that_has_not_been_accepted_cancels_nothing(bench):
    job = bench.running()
    bench.slurm.folders.saved.clear()
    bench.restart(member_of="")
    bench.settle()
    assert bench.slurm.in_state("RUNNING") == [job]
    bench.core.member_of = "c"
    bench.settle()
    assert bench.slurm.jobs["1"].state == "CANCELLED"


def test_a_job_says_when_nobody_polls(bench):
    bench.give(launch("a1"), after_us=60 * SECOND)
    assert bench.reports["a1"].waiting == UNWATCHED


def test_priorities_order_the_queue_and_then_nothing_changes(bench):
    for number, priority in enumerate([0, 0, 5, -3, 2**62]):
        bench.give(launch(f"a{number}", priority))
        bench.make_calls()
    bench.settle()
    bench.give(Renice(allocation="a3", priority=6))
    bench.settle()
    assert [job.id for job in sorted(bench.slurm.jobs.values(), key=lambda job: -job.priority)] == [
        *"54312"
    ]
    bench.made.clear()
    bench.slurm.begin(bench.slurm.jobs["5"])
    bench.settle()
    assert bench.made == []


def test_equal_priorities_need_no_nice(bench):
    bench.give(*(launch(f"a{number}") for number in range(20)))
    bench.settle()
    assert {job.nice for job in bench.slurm.jobs.values()} == {0}
    assert not any(isinstance(call, SetNice) for call in bench.made)


def test_nice_is_left_alone_where_it_does_nothing():
    job = SlurmJob(id="1", name="n", state="PENDING", priority=1)
    assert nice_changes([(1, job), (0, job)]) == []


@pytest.mark.parametrize(
    ("marks", "state", "slurms_code", "how", "code"),
    [
        (ScriptMarks(exit_code=7), None, 0, "exited", 7),
        (ScriptMarks(), "FAILED", 7, "exited", 7),
        (ScriptMarks(), "OUT_OF_MEMORY", 137, "exited", 137),
        (ScriptMarks(exit_code=0), "NODE_FAIL", 1, "exited", 0),
        (ScriptMarks(exit_code=0, term=True), "COMPLETED", 0, "exited", 0),
        (ScriptMarks(exit_code=0, term=True), "TIMEOUT", 0, "vanished", None),
        (ScriptMarks(exit_code=0, term=True), None, 0, "vanished", None),
        (ScriptMarks(), "CANCELLED", 0, "vanished", None),
        (ScriptMarks(), None, 0, "vanished", None),
    ],
)
def test_only_a_job_that_finished_its_work_succeeds(marks, state, slurms_code, how, code):
    record = SlurmRecord(stem="s", cluster="c", order=start("a1"), priority=0, report=None)
    job = state and SlurmJob(id="1", name="s-1", state=state, exit_code=slurms_code)
    end = end_of_run(record, marks, job)
    assert (end.how, end.exit_code) == (how, code)


SINFO = """\
a|main*|8|4000|2:00:00|(null)|
b|main*|4|1000|2:00:00|gpu:a100:2(S:0-1),gpu:t4:1,mps:100|
b|long|4|1000|infinite|gpu:a100:2(S:0-1),gpu:t4:1,mps:100|
"""


def test_a_site_knows_what_none_of_its_nodes_could_run():
    site = parse_site("v", SINFO, [])
    assert site.total == {"cpu_milli": 12000, "memory_bytes": 5000 << 20, "gpu_milli": 3000}
    assert parse_site("v", SINFO, ["main", "long"]).total == site.total
    assert not site.objection(start("a1", resources={"cpu_milli": 8000, "licence": 1}))
    assert "could hold" in site.objection(start("a1", 0, {"cpu_milli": 5000, "gpu_milli": 1000}))
    assert "not a share of one" in site.objection(start("a1", 0, {"gpu_milli": 250}))
    assert "time limit" in site.objection(start("a1", time_limit_us=DAY))
    assert not parse_site("v", SINFO, ["long"]).objection(start("a1", time_limit_us=DAY))
    assert "gang" in site.objection(start("a1", count=2))
    assert "cut off" in site.objection(start("a1", on_disconnect="stop"))
    assert "--time=120" in site.options(start("a1", time_limit_us=7200 * SECOND))
    assert "--time=61" in site.options(start("a1", time_limit_us=3600 * SECOND))
    with pytest.raises(BadInput, match="partition other"):
        parse_site("v", SINFO, ["other"])


def test_the_sites_arguments_are_checked():
    assert partitions_in(["--part=a,b", "--exclusive", "--comment=a b"]) == ["a", "b"]
    for option in ("-p", "script.sh", "--array=1-3", "--wai", "--"):
        with pytest.raises(BadInput):
            partitions_in([option])


@pytest.mark.parametrize("seed", range(60))
def test_under_any_faults_a_command_runs_at_most_once_and_its_end_is_true(bench, seed):
    chance, slurm = random.Random(seed), bench.slurm
    unlaunched = [f"a{number}" for number in range(8)]
    late_calls, late_polls, told_to_stop, ends = [], [], set(), {}

    def take(items):
        return items.pop(chance.randrange(len(items)))

    def allocation_of(name):
        return name.split("-")[2]

    def run_something():
        for job in chance.sample(live := slurm.in_state("PENDING", "RUNNING"), min(len(live), 1)):
            if job.state == "PENDING":
                slurm.begin(job)
            else:
                slurm.finish(job, int(allocation_of(job.name)[1:]))

    def collect_ends():
        for name, report in bench.reports.items():
            if report.end and name not in ends:
                assert name not in [allocation_of(job.name) for job in slurm.in_state("RUNNING")]
                ends[name] = report
                bench.give(Forget(name))

    for _ in range(300):
        move = chance.randrange(12)
        if move == 0 and unlaunched:
            bench.give(launch(take(unlaunched), chance.randrange(3)))
        elif move == 1 and bench.calls:
            bench.give(slurm.perform(take(bench.calls)))
        elif move == 2 and bench.calls:
            late_calls += [call := take(bench.calls)] * chance.randrange(2)
            bench.give(CallResult(call, error=SILENCE))
        elif move == 3 and late_calls:
            slurm.perform(take(late_calls))
        elif move in (4, 5):
            late_polls.append(bench.look())
        elif move in (6, 7) and late_polls:
            bench.give(take(late_polls), after_us=chance.randrange(3 * SECOND))
        elif move == 8:
            run_something()
        elif move == 9 and chance.random() < 0.2:
            late_calls += bench.calls
            bench.restart()
        elif move == 10 and chance.random() < 0.2 and bench.reports:
            told_to_stop.add(name := chance.choice(sorted(bench.reports)))
            bench.give(Terminate(name))
        elif move == 11:
            slurm.forget_finished()
        collect_ends()
    bench.give(*map(launch, unlaunched))
    for _ in range(100):
        bench.settle(1)
        run_something()
        collect_ends()
    for call in late_calls:
        slurm.perform(call)
    bench.settle()

    runs = list(map(allocation_of, slurm.runs))
    assert len(ends) == 8
    assert not slurm.in_state("PENDING", "RUNNING")
    for name, report in ends.items():
        assert runs.count(name) == report.started
        if report.end.how == "exited":
            assert report.end.exit_code == int(name[1:])
        else:
            assert (report.end.how, name in told_to_stop) == ("stopped", True)
