"""Every place that must know of each type of fact handles it, or ignores it on purpose."""

import re
from pathlib import Path
from typing import get_args

import pytest
from msgspec import convert, inspect, to_builtins
from msgspec.structs import replace

from rota_events import facts, inputs
from rota_events.state.fold.table import STEPS
from rota_events.state.lifecycles import LIFE_CYCLES
from rota_events.vocabulary import KNOWN_VALUES
from rota_replay.check.checker import HANDLERS
from rota_replay.scenario.patterns import FIELDS_NAMING_JOBS
from rota_replay.transform.extract import extractor, provider, recorded_jobs
from rota_replay.transform.redact import Redactor
from tests.support.paths import REPOSITORY
from tests.system.completeness.places import WORD, Place, fields_of, is_redacted_blindly, sample


def missing_from(known):
    return lambda types: [name for name, kind in types.items() if kind not in known]


def in_no_life_cycle(types):
    return set(types).difference(*(each.facts for each in LIFE_CYCLES))


def not_extracted(types):
    source = "".join(
        Path(each.__file__).read_text() for each in (extractor, provider, recorded_jobs)
    )
    named = re.findall(r"\bfacts\.(\w+)", source)
    return [name for name, kind in types.items() if kind.__name__ not in named]


def redacted_blindly(types):
    for kind in types.values():
        plain = sample(inspect.type_info(kind))
        for field in fields_of(kind):
            if is_redacted_blindly(replace(plain, **{field.name: sample(field.type)}), field.name):
                yield field.encode_name


def unknown_to_patterns(types):
    """Yield each text field that is neither a job's name nor one with a list of known values."""
    for name, kind in types.items():
        for field in fields_of(kind):
            key = field.encode_name
            is_known = key in FIELDS_NAMING_JOBS or (name, key) in KNOWN_VALUES
            if sample(field.type) in (WORD, [WORD]) and not is_known:
                yield f"{name}:{key}" if key == "reason" else key


def undocumented(types):
    page = (REPOSITORY / "docs/reference/facts.md").read_text()
    return set(types).difference(re.findall(r"^\| `([^`]+)` \|[^|]*\| \S.*\. \|$", page, re.M))


PLACES = [
    Place(
        "the fold",
        "give it a step in rota_events/state/fold/",
        missing_from(STEPS),
        {"They change no state.": "input.refused node.observed"},
    ),
    Place(
        "the life cycles",
        "enter it in a table of rota_events/state/lifecycles.py",
        in_no_life_cycle,
        {
            "They are about no job, allocation or node.": """leader.elected input.refused
                clock.stepped config.applied queue.configured queue.dropped pool.blocked
                pool.unblocked pool.capped group.formed policy.failed log.rewound"""
        },
    ),
    Place(
        "the checker",
        "give it a handler in rota_replay/check/checker.py",
        missing_from(HANDLERS),
        {"They change no capacity and no job's readiness.": "input.refused policy.failed"},
    ),
    Place(
        "redaction",
        "say in rota_replay/transform/redact.py what the field names",
        redacted_blindly,
        {
            "Any alias will do, since the text is at most compared with its like.": """address
                boot class cluster detail external home key labels location scheduler version""",
            "It keeps Rota's own policies, and the sample's text is not one.": "policy policies",
            "It keeps the types of inputs, and the sample's text is not one.": "input",
        },
    ),
    Place(
        "extraction",
        "read it in rota_replay/transform/extract/extractor.py",
        not_extracted,
        {
            "A simulation decides these afresh.": """input.refused queue.dropped pool.unblocked
                node.abandoned node.destroyed job.ready job.unreserved
                array.finished policy.failed pool.capped array.trimmed allocation.warned
                job.recalled""",
            "The records that the log has forgotten cannot be played.": "log.rewound",
            "A stretch has elapsed times, without the steps.": "clock.stepped",
            "Its jobs are read from the state, at each `job.deferred`.": "group.formed",
            "It is read as a `Submitted`.": "array.submitted",
            "A scenario cannot say how a start goes, only how long it takes.": """
                allocation.prepared allocation.dispatched allocation.waiting""",
        },
    ),
    Place(
        "scenario patterns",
        "list the field's values, or that it names a job, in rota_replay/scenario/patterns.py",
        unknown_to_patterns,
        {
            "They are names or ids, matched as they are.": """absent address after allocation array
                boot class cluster external gpus home input key name node nodes pool queue replaces
                scheduler user group jobs after_groups policy policies version after_any
                after_failed after_each predecessor""",
            "They are free text.": """detail input.refused:reason node.held:reason
                node.draining:reason node.leaving:reason job.unreserved:reason job.cancelling:reason
                job.finished:reason array.finished:reason allocation.waiting:reason""",
            "They only qualify a reason, which has its own list.": "blame spends",
            "A warning's is whichever the job asked for.": "signal",
        },
    ),
    Place(
        "the reference",
        "give it a docstring, and run `pytest tests/system/docs --regenerate`",
        undocumented,
    ),
]
each_place = pytest.mark.parametrize("place", PLACES, ids=lambda place: place.name)


@each_place
def test_no_fact_is_forgotten(place):
    assert place.complaints(facts.FACT_TYPES) == []


class NodeFenced(facts.NodeFact, frozen=True, kw_only=True, tag="node.fenced"):
    witness: str = ""


@each_place
def test_a_forgotten_fact_is_reported_with_its_place(place):
    (complaint,) = place.complaints(facts.FACT_TYPES | {"node.fenced": NodeFenced})
    assert re.match(f"{place.name} does not know (node.fenced|witness): ", complaint)


def test_a_needless_excuse_is_reported():
    place = Place("the fold", "", missing_from(STEPS), {"It is not so.": "job.locked"})
    (complaint,) = place.complaints({"job.locked": facts.JobLocked})
    assert complaint.startswith("the fold lists job.locked as ignored, but handles it")


@pytest.mark.parametrize(("name", "field"), KNOWN_VALUES)
def test_redaction_keeps_each_of_rotas_own_words(name, field):
    kind = facts.FACT_TYPES[name]
    plain = to_builtins(sample(inspect.type_info(kind)))
    kept = [Redactor().redact(convert(plain | {field: w}, kind)) for w in KNOWN_VALUES[name, field]]
    assert tuple(getattr(each, field) for each in kept) == KNOWN_VALUES[name, field]


def test_every_input_can_be_decoded():
    kinds = [each for each in vars(inputs).values() if isinstance(each, type)]
    concrete = {k for k in kinds if issubclass(k, inputs.Input) and not k.__subclasses__()}
    assert concrete == set(get_args(inputs.AnyInput)), "list the new input in `AnyInput`"
