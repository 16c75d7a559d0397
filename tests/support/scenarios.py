"""Runs a scenario file and compares its facts with the `.expected` file beside it.

`pytest --regenerate` writes those files afresh; read the diff before you commit it.
"""

from pathlib import Path

import msgspec
import pytest

from rota_events.facts import AllocationFact, AllocationMade, Submitted
from rota_events.model.ranges import size_of
from rota_events.model.resources import describe
from rota_replay.scenario.reader import parse_scenario, read_scenario
from rota_replay.simulator.run import simulate

LEFT_OUT = {"type", "spec", "class", "seen", "key", "test", "config", "settings", "home", "batch"}
AMOUNTS = {"resources", "capacity", "max", "guaranteed"}
JOBS = {"job", "for", "cause", "array"}


def play(scenario, **options):
    """The outcome of a Scenario, a file or YAML text, with every rule and expectation kept."""
    if isinstance(scenario, Path):
        scenario = read_scenario(scenario)
    elif isinstance(scenario, str):
        scenario = parse_scenario(scenario)
    outcome = simulate(scenario, **options)
    problems = [*map(str, outcome.violations), *outcome.unmet]
    assert not problems, "\n".join([*problems, transcript(outcome)])
    return outcome


def entries(outcome):
    return [entry for record in outcome.world.store.records for entry in record.entries()]


def transcript(outcome):
    """A fact a line, with jobs by name. The time, in seconds, stands where a record begins."""
    names, made, lines = {}, {}, []
    for record in outcome.world.store.records[1:]:
        time = _seconds(record.at_us)
        for fact in record.facts:
            if isinstance(fact, Submitted):
                names[fact.job] = fact.name or fact.job
            elif isinstance(fact, AllocationMade):
                made[fact.allocation] = fact
            lines.append(f"{time:>8}  {fact.type} {_words(fact, names, made)}".rstrip())
            time = ""
    lines += (f"never ran: {job.name or job.job}: {job.reason}" for job in outcome.never_ran)
    return "\n".join(lines) + "\n"


def check_scenario(path, request):
    """`request` is pytest's fixture."""
    outcome = play(path)
    expected = path.with_suffix(".expected")
    if request.config.getoption("--regenerate"):
        expected.write_text(transcript(outcome))
    elif not expected.exists():
        pytest.fail(f"{expected.name} is missing: run pytest --regenerate, and read it")
    assert transcript(outcome) == expected.read_text()
    return outcome


def scenarios_in(folder):
    """A mark that gives the test each scenario under the folder as `path`."""
    paths = sorted(Path(folder).rglob("*.yaml"))
    return pytest.mark.parametrize("path", paths, ids=[path.stem for path in paths])


def _words(fact, names, made):
    fields = {k: v for k, v in msgspec.to_builtins(fact).items() if k not in LEFT_OUT and v != []}
    if isinstance(fact, AllocationFact):
        origin = made[fields.pop("allocation")]
        subject = f"{fact.allocation} {names[origin.job]}@{origin.node}"
        fields = {k: v for k, v in fields.items() if k not in ("job", "node", "resources")}
    elif "job" in fields:
        subject = names[fields.pop("job")]
        usual = {"name": subject, "queue": "default", "priority": 0}
        if isinstance(fact, Submitted):
            fields = {k: v for k, v in fields.items() if usual.get(k) != v}
    else:
        subject = next((fields.pop(k) for k in ("node", "queue", "pool") if k in fields), "")
        if fields.get("incarnation") == 1:
            del fields["incarnation"]
    return " ".join(filter(None, [subject, *(_word(k, v, names) for k, v in fields.items())]))


def _word(key, value, names):
    if key in AMOUNTS:
        return f"{key}=({describe(value)})"
    if key in JOBS:
        return f"{key}={names.get(value, value)}"
    if key.endswith("_us"):
        return f"{key.removesuffix('_us')}={_seconds(value)}"
    if key == "tasks":
        return f"tasks={size_of(value['ranges'])}"
    if isinstance(value, list):
        return f"{key}={','.join(str(names.get(each, each)) for each in value)}"
    return key if value is True else f"{key}={value}"


def _seconds(microseconds):
    return f"{microseconds / 1e6:.6f}".rstrip("0").rstrip(".")
