import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from rota_events.errors import BadInput
from rota_events.log.sqlite.reader import LogReader
from rota_events.times import SECOND
from rota_replay.check import check
from rota_replay.scenario.reader import parse_scenario, read_scenario
from rota_replay.simulator.clock import Clock
from rota_replay.simulator.network import Network
from rota_replay.simulator.run import simulate
from rota_replay.simulator.store import Store
from rota_replay.simulator.world import World
from tests.support.scenarios import check_scenario, entries, play, scenarios_in

STORIES = Path(__file__).parent / "scenarios"
ONE_CORE = "- {at: 0, type: node.join, node: n1, capacity: {cpu: 1}}\n"


def rota(*arguments, status=0, **env):
    command = [sys.executable, "-m", "rota", "simulate", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | env)
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    return result


@scenarios_in(STORIES)
def test_story(path, request):
    assert check_scenario(path, request).world.refusals == []


def test_figures():
    outcome = play(
        "- {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}\n"
        "- {at: 10, type: job.submit, name: a, duration: 100, resources: {cpu: 2}}\n"
        "- {at: 20, type: job.submit, name: b, duration: 5, array: 0-2}\n"
    )
    figures = outcome.metrics.figures()
    assert (figures.jobs, figures.max_wait, figures.makespan) == (4, 95, 110)
    assert figures.mean_wait == (0 + 90 + 90 + 95) / 4
    assert figures.mean_bounded_slowdown == pytest.approx((1 + 9.5 + 9.5 + 10) / 4)
    assert figures.utilization == pytest.approx((200 + 15) / 220)


def test_an_instant_is_one_record_with_exits_before_submissions_and_deadlines():
    outcome = play(
        ONE_CORE + "- {at: 1, type: job.submit, name: a, duration: 9, time_limit: 9}\n"
        "- {at: 10, type: job.submit, name: b, duration: 1}\n"
    )
    record = next(each for each in outcome.world.store.records if each.at_us == 10 * SECOND)
    assert [each.type for each in record.inputs] == ["node.progress", "job.submit"]
    assert [job.outcome for job in outcome.metrics.jobs.values()] == ["succeeded"] * 2


def test_jobs_that_never_ran_are_named_with_the_reason():
    outcome = play(
        ONE_CORE + "- {at: 1, type: job.submit, name: forever}\n"
        "- {at: 2, type: job.submit, name: wide, resources: {cpu: 2}}\n"
        "- {at: 2, type: job.submit, name: behind, array: 1-3}\n"
        "- {at: 2, type: job.submit, name: child, after: forever}\n"
    )
    reasons = {job.name: job.reason for job in outcome.never_ran}
    assert "cpu" in reasons.pop("wide")
    assert reasons == {
        "behind": "3 tasks: the room that it needs never came free",
        "child": "it waits for forever to finish",
    }


@pytest.mark.parametrize(
    "text",
    [
        "config: {pools: {p: {provider: simulated, capacity: {cpu: 1}}}}\n"
        "steps: [{type: provider.quota, nodes: 0}, {type: job.submit, name: a, duration: 1}]",
        "config: {pools: {p: {provider: local, capacity: {cpu: 1}, max_nodes: 2, boot_time: 20}}}\n"
        "steps: [{type: provider.quota, nodes: 1}, {type: job.submit, name: a, count: 2}]",
        ONE_CORE + "- {at: 1, type: node.lose, node: n1}\n- {type: job.submit, name: a}",
    ],
)
def test_a_hopeless_run_ends(text):
    assert [job.name for job in play(text).never_ran] == ["a"]


@pytest.mark.parametrize("exit", ["node.remove", "node.lose"])
def test_a_node_can_join_again(exit):
    play(
        ONE_CORE + f"- {{at: 1, type: {exit}, node: n1}}\n"
        "- {at: 50, type: job.submit, name: a, duration: 1}\n"
        "- {type: expect, never: job.locked, within: 49}\n"
        "- {at: 100, type: node.join, node: n1, capacity: {cpu: 1}}\n"
        "- {type: expect, facts: {type: job.finished, outcome: succeeded}}\n"
    )


def test_expectations_can_fail():
    outcome = simulate(
        parse_scenario(
            ONE_CORE + "- {type: job.submit, name: a, duration: 10}\n"
            "- {type: expect, facts: job.finished, within: 9}\n"
            "- {type: expect, facts: [job.finished, job.locked]}\n"
            "- {type: expect, never: {type: allocation.started, node: n1}}\n"
            "- {type: wait, when: node.lost}\n"
        )
    )
    started = next(each.seq for each in entries(outcome) if each.fact.type == "allocation.started")
    assert outcome.unmet == [
        "scenario:6: node.lost never came",
        "scenario:3: expected job.finished within 9s, and none came",
        "scenario:4: expected job.locked after job.finished, and none came",
        f"scenario:5: expected no allocation.started node=n1: see seq {started}",
    ]


def test_a_misspelt_never_does_not_pass():
    def unmet(pattern):
        steps = "- {type: job.submit, name: fit, array: 0-1, duration: 1}\n"
        steps += f"- {{type: expect, never: {{type: allocation.stopping, {pattern}}}}}\n"
        return "".join(simulate(parse_scenario(ONE_CORE + steps)).unmet)

    assert unmet("job: 'fit[1]', for: j7, node: n1, reason: preempted") == ""
    assert "did you mean 'fit'" in unmet("job: fitt")
    assert "node 'n2', which the scenario does not have" in unmet("node: n2")
    with pytest.raises(BadInput, match="did you mean 'cancelled'"):
        unmet("reason: canceled")


def test_a_fault_that_meets_nothing_is_reported():
    steps = (
        "- {type: message.drop, message: order, node: n2}\n"
        "- {type: message.drop, message: order, times: 2}\n"
        "- {type: provider.fail, error: quota}\n"
        "- {type: job.submit, duration: 1}\n"
    )
    refusals = simulate(parse_scenario(ONE_CORE + steps)).world.refusals
    assert [each.partition(" had no effect")[0] for each in refusals] == [
        "scenario:2: message.drop",
        "scenario:4: provider.fail",
    ]


def test_the_world_takes_heartbeats_a_slow_network_and_a_slow_commit():
    clock = Clock()

    class Slow(Network):
        def delays_us(self, message, node):
            return [30_000, 700_000]

    class Sluggish(Store):
        def append(self, link, finished, done):
            clock.after(50_000, lambda: Store.append(self, link, finished, done))

    scenario = replace(read_scenario(STORIES / "lost-and-back.yaml"), heartbeats=True)
    world = World(scenario, network=Slow(clock), store=Sluggish())
    world.run(until_us=600 * SECOND)
    assert [job.outcome for job in world.store.history.jobs.values()] == ["succeeded"] * 3
    log = [entry for record in world.store.records for entry in record.entries()]
    assert {"node.lost", "node.returned"} <= {entry.fact.type for entry in log}
    assert check(log).violations == []


def test_the_digest_is_the_same_in_any_process_and_is_the_logs_hash(tmp_path):
    story, log = STORIES / "lost-and-back.yaml", tmp_path / "log.db"
    first = json.loads(rota(story, "--json", "--seed", 3, PYTHONHASHSEED="1").stdout)
    second = json.loads(rota(story, "--json", "--seed", 3, "--log", log, PYTHONHASHSEED="2").stdout)
    assert first == second
    assert (first["jobs"], first["skipped"]) == (3, 0)
    assert [each.name for each in tmp_path.iterdir() if each.name != "log.db"] == []
    with LogReader(log) as reader:
        assert reader.head.hash == first["digest"]
        findings = check(reader.entries())
    assert (findings.events, findings.violations) == (first["events"], [])
    before = log.read_bytes()
    assert "already exists" in rota(story, "--log", log, status=2).stderr
    assert log.read_bytes() == before


def test_a_refused_step_is_reported_and_a_failed_expectation_is_a_no(tmp_path):
    path = tmp_path / "s.yaml"
    path.write_text(ONE_CORE + "- {type: job.submit, queue: nope}\n- {type: node.lose, node: n2}\n")
    notes = rota(path).stderr
    assert "s.yaml:2: job.submit was refused" in notes
    assert "s.yaml:3: node.lose was refused: no node 'n2' has joined" in notes
    path.write_text(ONE_CORE + "- {type: expect, facts: job.locked}\n")
    assert "s.yaml:2: expected job.locked" in rota(path, status=1).stderr


def test_a_trace_runs_under_the_configuration_given(tmp_path):
    trace, config = tmp_path / "history.txt", tmp_path / "fifo.yaml"
    trace.write_text(
        "JobID|Submit|ElapsedRaw|NCPUS|TimelimitRaw\n"
        "1|100|120|1|2\n2|101|60|2|1\n3|102|10|1|1\n1.0|100|60|1|\n"
    )
    config.write_text("policy: fifo")
    easy = json.loads(rota(trace, "--cpu", 2, "--json").stdout)
    fifo = json.loads(rota(trace, "--cpu", 2, "--json", "--config", config).stdout)
    assert (easy["jobs"], easy["skipped_by_reason"]) == (3, {"job step": 1})
    assert (easy["max_wait"], fifo["max_wait"]) == (119, 178)


def test_a_node_that_joins_again_with_work_the_log_let_go_of_returns():
    play(
        ONE_CORE + "- {at: 0, type: node.join, node: n2, capacity: {cpu: 1}}\n"
        "- {at: 1, type: job.submit, name: a, count: 2, start_delay: 20, stop_delay: 5}\n"
        "- {at: 21, type: job.cancel, name: a}\n"
        "- {at: 21, type: node.join, node: n2, capacity: {cpu: 1}}\n"
        "- {at: 100, type: job.submit, name: b, count: 2, duration: 1}\n"
        "- {type: expect, facts: {type: job.finished, job: b, outcome: succeeded}}\n"
    )
