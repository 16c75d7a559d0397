import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from msgspec.structs import replace

from rota.cli.testing import explore as command
from rota_events.model.resources import CPU
from rota_events.model.spec import Fake, JobSpec
from rota_events.times import DAY, HOUR
from rota_replay.explore.campaign import Campaign, Case
from rota_replay.explore.coverage import FACTS, FAULTS, unreached
from rota_replay.explore.judges.names import JUDGES
from rota_replay.explore.run import run_and_check
from rota_replay.scenario.model import NodeJoins, Scenario, Step, submission
from rota_replay.scenario.reader import parse_scenario, read_scenario
from rota_replay.scenario.writer import write_scenario
from rota_replay.simulator.run import simulate
from rota_services.scheduler.core.decision import DecisionBuilder
from tests.support.logs import assert_clean
from tests.support.paths import REPOSITORY
from tests.support.scenarios import scenarios_in

HERE = Path(__file__).parent
ONE_CORE = "steps:\n  - {at: 0, type: node.join, node: n1, capacity: {cpu: 1}}\n"
CANCEL_MEETS_EXIT = ONE_CORE + (
    "  - {at: 1, type: job.submit, name: a, duration: 9}\n"
    "  - {at: 5, type: job.submit, name: b, duration: 1}\n"
    "  - {at: 10, type: job.cancel, name: b}\n"
)


def rota(*arguments, cwd, status=0, **environment):
    command = [sys.executable, "-m", "rota", "explore", *map(str, arguments)]
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, timeout=170
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


@pytest.mark.timeout(600)
@pytest.mark.slow
def test_a_fixed_set_of_seeds_is_clean_and_reaches_nearly_everything():
    campaign = Campaign()
    campaign.try_seeds(range(1, 251))
    assert [(each.case.seed, each.rejection) for each in campaign.failures] == []
    missed = unreached(campaign.reached)
    assert (missed.facts, missed.faults) == ([], []), "let a workload or a fault bring each about"
    assert len(missed.reasons) <= 6, missed.reasons


def test_a_delay_by_a_tied_jobs_claim_is_not_called_overtaking():
    assert run_and_check(Case(407).scenario(None)).rejection is None


@scenarios_in(HERE / "finds")
def test_what_was_once_found_stays_fixed(path):
    assert run_and_check(read_scenario(path)).rejection is None


@scenarios_in(HERE.parent / "simulator" / "scenarios")
def test_a_story_passes_every_judge_as_written(path):
    assert run_and_check(read_scenario(path)).rejection is None


def test_a_run_that_waits_behind_a_job_that_never_ends_is_over_at_the_first_review():
    """It would otherwise go on for a simulated year, with every heartbeat."""
    endless, wide = (JobSpec(resources={CPU: n}, fake=Fake(duration_us=None)) for n in (1, 2))
    narrow = replace(endless, time_limit_us=400 * DAY)
    actions = NodeJoins(node="n", capacity={CPU: 2}), submission(endless, wide, narrow)
    scenario = Scenario(steps=[Step(at_us=0, action=each) for each in actions], heartbeats=True)
    times_us = []
    run_and_check(scenario, followers=[lambda link, _: times_us.append(link.record.at_us)])
    assert times_us[-1] == HOUR


@pytest.mark.parametrize("seed", range(1, 9))
def test_simulate_replays_a_seed_from_its_written_scenario(seed):
    scenario = Case(seed).scenario(None)
    assert (
        simulate(parse_scenario(write_scenario(scenario))).digest == run_and_check(scenario).digest
    )


@pytest.mark.parametrize("given", [[], ["s.yaml"]])
def test_the_digest_depends_on_the_seeds_alone(tmp_path, given):
    (tmp_path / "s.yaml").write_text(CANCEL_MEETS_EXIT)

    def report(seeds, processes, hash_seed):
        arguments = (*given, "--seeds", seeds, "--processes", processes, "--json")
        return json.loads(rota(*arguments, cwd=tmp_path, PYTHONHASHSEED=hash_seed).stdout)

    first = report("1-12", 1, "1")
    assert first == report("1-12", 3, "2")
    assert (first["runs"], first["failures"]) == (12, [])
    assert first["digest"] != report("1", 1, "1")["digest"]
    assert [each.name for each in tmp_path.iterdir()] == ["s.yaml"]


def test_an_undisturbed_run_says_what_it_did_not_reach():
    missed = unreached(run_and_check(parse_scenario(CANCEL_MEETS_EXIT)).reached)
    assert missed.faults == FAULTS
    assert {"node.lost", "job.finished"} & set(missed.facts) == {"node.lost"} < set(FACTS)
    assert "allocation.released missing" in missed.reasons
    assert "allocation.released exited" not in missed.reasons


def test_every_order_of_a_race_is_tried_once():
    holds = "".join(f"  - {{at: 1, type: node.hold, node: x{n}}}\n" for n in range(3))
    campaign = Campaign(parse_scenario(ONE_CORE + holds + holds.replace("at: 1", "at: 2")))
    campaign.try_every_order(1000)
    assert (campaign.runs, campaign.complete) == ((2 * 3 * 2) ** 2, True)


def test_an_order_that_breaks_an_expectation_is_written_and_replays(tmp_path):
    (tmp_path / "s.yaml").write_text(
        CANCEL_MEETS_EXIT + "  - {at: 0, type: expect, never: {type: job.locked, job: b}}\n"
    )
    rota("s.yaml", cwd=tmp_path)
    rota("s.yaml", "--exhaustive", "--no-expect", cwd=tmp_path)
    report = json.loads(rota("s.yaml", "--exhaustive", "--json", cwd=tmp_path, status=1).stdout)
    failure = report["failures"][0]
    assert report["complete"] and 0 < len(report["failures"]) < report["runs"]
    assert "expected no job.locked" in failure["message"]
    assert "job.locked" in {entry.fact.type for entry in assert_clean(tmp_path / failure["log"])}
    assert "inputs.reorder" in (tmp_path / failure["scenario"]).read_text()
    again = rota(failure["scenario"], "--keep", 0, cwd=tmp_path, status=1)
    assert "expectation: " in again.stdout


def test_seeds_add_faults_to_a_scenario_and_a_failure_names_its_seed(tmp_path):
    (tmp_path / "s.yaml").write_text(
        CANCEL_MEETS_EXIT + "  - {at: 0, type: expect, never: node.lost}\n"
    )
    rota("s.yaml", "--seeds", "1-20", cwd=tmp_path)
    failed = rota("s.yaml", "--seeds", "1-20", "--expect", "--keep", 1, cwd=tmp_path, status=1)
    seed = failed.stdout.split(":")[0].removeprefix("seed ")
    (small,) = tmp_path.glob(f"rota-failures/seed-{seed}-*.yaml")
    assert len(read_scenario(small).steps) <= 7
    assert_clean(small.with_suffix(".db"))
    rota("s.yaml", "--seeds", seed, "--expect", cwd=tmp_path, status=1)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--seeds", "9-1"], "a rising range"),
        (["--seeds", "many"], "a rising range"),
        (["--exhaustive"], "give a SCENARIO"),
        (["missing.yaml"], "missing.yaml"),
        (["s.yaml", "--exhaustive", "--max-runs", 2], "more than 2 orders"),
    ],
)
def test_bad_usage_is_explained(tmp_path, arguments, complaint):
    (tmp_path / "s.yaml").write_text(CANCEL_MEETS_EXIT)
    assert complaint in rota(*arguments, cwd=tmp_path, status=2).stderr


def test_an_interrupt_reports_the_runs_so_far(monkeypatch, capsys):
    def interrupt_the_second(campaign, known):
        if campaign.runs == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(command, "_progress", lambda show: interrupt_the_second)
    with pytest.raises(typer.Exit) as ended:
        command.explore(seeds="1-99", processes=1, json=True)
    report = json.loads(capsys.readouterr().out)
    assert (ended.value.exit_code, report["runs"], report["complete"]) == (130, 2, False)


def test_state_that_is_not_in_the_log_is_noticed(monkeypatch):
    emit = DecisionBuilder.emit

    def emit_and_remember(decision, fact):
        emit(decision, fact)
        decision.state.snapshot.removed["unlogged"] = ("", 0)

    monkeypatch.setattr(DecisionBuilder, "emit", emit_and_remember)
    assert (
        run_and_check(parse_scenario(CANCEL_MEETS_EXIT)).rejection.judge == "restores-differently"
    )


def test_the_manual_has_every_judge():
    manual = (REPOSITORY / "docs/how-to/explore.md").read_text()
    assert [name for name, what in JUDGES.items() if f"| `{name}` | {what} |" not in manual] == []
