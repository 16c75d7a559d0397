"""Spans follow elapsed time and users' times follow the wall clock, however that clock is set."""

import asyncio
from datetime import datetime
from random import Random

import msgspec
import pytest
from msgspec.structs import replace
from structlog.testing import capture_logs

from rota import JobSpec
from rota.cli.support.log_source import print_note
from rota_events import clocks, facts, inputs
from rota_events.bus.memory import MemoryBus
from rota_events.clock_steps import SteadyTimes, time_fields
from rota_events.facts import Entry
from rota_events.log.source import Source
from rota_events.protocol import subjects
from rota_events.protocol.wire import encode
from rota_events.state import Snapshot
from rota_events.times import DAY, HOUR, SECOND
from rota_replay.check import check
from rota_replay.explore.campaign import Case
from rota_replay.explore.run import run_and_check
from rota_replay.inspect.decide import decide_again
from rota_replay.inspect.time_travel import LogReplayer
from rota_replay.scenario.model import ClockJumps, Step
from rota_replay.simulator.store import Store
from rota_services.providers import reconcile
from rota_services.providers.core import MachineRequest
from rota_services.scheduler.core import Scheduler
from rota_services.scheduler.loop import InputBatch, SchedulerLoop
from rota_services.scheduler.server import shell
from tests.services.scheduler.server.test_shell import join, running

TIMES = """at backoff_until blocked_until booted capped_until deadline drain_deadline ends
    finished idle led_since lost made max_since old_lease overdue protected_until ready
    review silent since start_by started submitted until"""


def structs_in(kind, found):
    """Collect the structs that a type holds, short of those that people write."""
    if isinstance(kind, msgspec.inspect.StructType):
        written = kind.cls.__struct_config__.frozen and not issubclass(kind.cls, facts.Fact)
        if written or kind.cls in found:
            return found
        found.add(kind.cls)
        parts = [field.type for field in kind.fields]
    else:
        parts = [getattr(kind, name, None) for name in ("item_type", "value_type")]
        parts += [*getattr(kind, "types", ()), *getattr(kind, "item_types", ())]
    for part in filter(None, parts):
        structs_in(part, found)
    return found


def test_every_field_that_moves_with_the_clock_is_a_time():
    kinds = structs_in(msgspec.inspect.type_info(Snapshot | None), set(facts.FACT_TYPES.values()))
    moved = {name.removesuffix("_us") for kind in kinds for name in time_fields(kind)}
    assert moved == set(TIMES.split()), "list a time here, or a duration in clock_steps.DURATIONS"


def decided_with_steps(records, steps_us):
    """Decide the records again, with the clock set by a step before each."""
    scheduler, entries, ahead_us = Scheduler(), [], 0
    for record, step_us in zip(records, steps_us, strict=True):
        batch = record.inputs
        if step_us is not None and not isinstance(batch[0], inputs.StepClock):
            batch, ahead_us = [inputs.StepClock(by_us=step_us), *batch], ahead_us + step_us
        batch = [
            replace(each, booted_us=ahead_us) if isinstance(each, inputs.Lead) else each
            for each in batch
        ]
        decision = scheduler.decide(batch, 400 * DAY + record.at_us + ahead_us)
        entries += [Entry(0, decision.at_us, fact) for fact in decision.facts]
    return list(map(SteadyTimes().convert, entries))


@pytest.mark.parametrize("seed", range(1, 13))
def test_a_step_of_the_clock_changes_no_decision(seed):
    records, random = [], Random(seed)
    run_and_check(
        Case(seed).scenario(None), followers=[lambda link, _: records.append(link.record)]
    )
    steps_us = [random.choice([None, None, random.randint(-DAY, DAY)]) for _ in records]
    steps_us[0] = None
    unmoved = [each and 0 for each in steps_us]
    assert decided_with_steps(records, steps_us) == decided_with_steps(records, unmoved)


def test_explore_finds_a_scheduler_that_misses_steps(monkeypatch):
    def rejections():
        for seed in range(1, 4):
            scenario = Case(seed).scenario(None)
            jump = Step(at_us=20 * SECOND, action=ClockJumps(by_us=HOUR))
            with_jump = replace(scenario, steps=[*scenario.steps, jump])
            yield getattr(run_and_check(with_jump).rejection, "judge", None)

    assert set(rejections()) == {None}
    monkeypatch.setattr(SchedulerLoop, "_clock_step_us", lambda *_: 0)
    assert "wrong-time" in rejections()


@pytest.mark.parametrize(
    ("boot", "set_us", "noticed_us"),
    [
        ("same", DAY, [DAY]),
        ("same", -DAY, [-DAY]),
        ("same", SECOND // 2, []),
        ("other", -DAY, [HOUR - DAY]),
        ("other", DAY, []),
    ],
)
def test_a_clock_that_was_set_between_two_schedulers_is_noticed(boot, set_us, noticed_us):
    store = Store()
    for its_boot, steady_us, ahead_us in (("same", 0, 0), (boot, HOUR, set_us)):
        loop = SchedulerLoop(store.restore(), store.history, boot=its_boot)
        loop.add(InputBatch([inputs.Lead(cluster="c")]))
        uncommitted = loop.decide(store.head, 400 * DAY + steady_us + ahead_us, steady_us)
        store.commit(uncommitted.link, [])
        loop.committed(uncommitted)
    assert [each.by_us for each in store.records[1].facts[:-1]] == noticed_us
    assert store.head.at_us == 400 * DAY + HOUR + set_us
    assert loop.decide(store.head, store.head.at_us + HOUR, HOUR, slept_us=HOUR) is None


async def test_limits_follow_elapsed_time_on_a_real_scheduler(tmp_path, monkeypatch):
    bus, path, ahead_us = MemoryBus("ann"), tmp_path / "log.db", 0
    monkeypatch.setattr(shell, "wall_us", lambda: clocks.wall_us() + ahead_us)

    async def start(client, number, limit_us):
        await client.submit(JobSpec(command="true", time_limit_us=limit_us))
        report = inputs.Report(allocation=f"a{number}", token=1, started=True)
        progress = inputs.Progress(node="n", incarnation=1, batch=number + 1, reports=[report])
        bus.publish(subjects.report("n"), encode(progress))
        await reaches(client, lambda fact: fact == facts.AllocationStarted(allocation=f"a{number}"))

    async def reaches(client, wanted):
        async with asyncio.timeout(30):
            while not any([wanted(each.fact) async for each in client.facts()]):
                await asyncio.sleep(0.02)

    def age_s(view):
        return (clocks.wall_us() + ahead_us) / SECOND - datetime.fromisoformat(view).timestamp()

    with capture_logs() as logs:
        async with running(bus, path) as client:
            node = replace(join("n"), capacity={"cpu_milli": 2000})
            bus.publish(subjects.report("n"), encode(node))
            await start(client, 1, HOUR)
            ahead_us = DAY
            await start(client, 2, 2 * SECOND)
            view = await client.cluster()
            assert view.clock_set.startswith("1d forward at ")
            assert all(0 <= age_s(job.started) < 60 for job in view.jobs)
        ahead_us = 0
        async with running(bus, path) as client:
            await reaches(client, lambda fact: fact.type == "allocation.stopping")
            assert all(0 <= age_s(job.started) < 60 for job in (await client.cluster()).jobs)
    warned = [each["by"] for each in logs if each["event"] == "the clock was set"]
    assert warned == ["1d forward", "1d back"]

    with Source(path, print_note) as source:
        entries = list(source.entries())
        assert check(entries).violations == []
        assert decide_again(source.log.records()).difference is None
        replayer = LogReplayer(source)
        assert replayer.state_at(replayer.position("-0s")).seq == entries[-1].seq
    steady = {each.fact.type: each for each in map(SteadyTimes().convert, entries)}
    stopped = [each.fact.allocation for each in entries if each.fact.type == "allocation.stopping"]
    assert stopped == ["a2"]
    ran_us = steady["allocation.stopping"].at_us - steady["allocation.started"].at_us
    assert 2 * SECOND <= ran_us < 30 * SECOND


@pytest.mark.parametrize("set_us", [DAY, -DAY])
def test_a_providers_patience_follows_elapsed_time(monkeypatch, set_us):
    request, seen = MachineRequest(until_us=clocks.wall_us() + HOUR), reconcile.RequestClocks()
    seen.ahead_us("p-1", request, HOUR)
    monkeypatch.setattr(reconcile, "wall_us", lambda: clocks.wall_us() + set_us)
    restarted = [reconcile.RequestClocks()] if set_us < 0 else []
    for each in (seen, *restarted):
        left_us = request.until_us - each.ahead_us("p-1", request, HOUR) - clocks.steady_us()
        assert left_us == pytest.approx(HOUR, abs=30 * SECOND)
