"""Reads a scenario: YAML or JSON with `config` and `steps`, a bare list of steps, or JSON Lines."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, get_args

from rota_events import inputs
from rota_events.errors import did_you_mean
from rota_events.facts import FACT_TYPES
from rota_events.files.config import config_from
from rota_events.files.document import parse_document, refuse_other_kinds
from rota_events.files.document_node import DocumentNode, Fields
from rota_events.files.jobs import CHANGE_FIELDS, check_jobs_in_file, job_from
from rota_events.files.text import read_text, source_name
from rota_events.vocabulary import KNOWN_VALUES
from rota_replay.scenario import model
from rota_replay.scenario.model import Action, Pattern, Scenario, Step
from rota_replay.scenario.patterns import expected_instead, fields_of

MAX_TIMES = 1_000_000


class StepFormat(NamedTuple):
    """How one type of step is written: the action that it makes, and its fields."""

    make: Callable[..., Action]
    fields: Fields
    required: tuple[str, ...] = ()


def _pattern(node: DocumentNode) -> Pattern:
    """Read a pattern. A type alone matches any fact of that type."""
    kind = node.get("type") if node.is_mapping else node
    if kind is None:
        raise node.error("`type` is missing: say which fact is meant")
    if kind.text() not in FACT_TYPES:
        raise kind.error(f"no fact is called {kind.text()[:80]!r}{_hint(kind, FACT_TYPES)}")
    if not node.is_mapping:
        return {"type": kind.text()}
    pattern: Pattern = node.fields(
        {name: (name, DocumentNode.text) for name in fields_of(kind.text())}
    )
    for name, text in pattern.items():
        # Under `never`, a slip would always pass. Only near misses are refused: reasons may grow.
        known = KNOWN_VALUES.get((kind.text(), name), ())
        if text not in known and (hint := did_you_mean(text[:80], known)):
            raise (node.get(name) or node).error(f"no {kind.text()} has that {name}{hint}")
    return pattern


def parse_pattern(text: str, source: str) -> Pattern:
    """Parse a pattern as a scenario writes it, or as words: `node.lost node=n1`."""
    if text.lstrip().startswith("{"):
        return _possible_pattern(parse_document(text, source))
    fields: dict[str, tuple[DocumentNode, DocumentNode]] = {}
    for word in re.finditer(r"""([^\s=]+=)?("[^"]*"|'[^']*'|\S+)""", text):
        key = DocumentNode(word[1][:-1] if word[1] else "type", source, 1, word.start() + 1)
        if word[0].endswith("=") or (fields and not word[1]):
            raise key.error(f"expected FIELD=VALUE, but found {word[0][:80]!r}")
        if key.text() in fields or key.text().startswith("x-"):
            raise key.error(f"{key.text()[:80]!r} is given twice, or is no field")
        value = word[2].strip("\"'")
        fields[key.text()] = key, DocumentNode(value, source, 1, word.start(2) + 1, quoted=True)
    return _possible_pattern(DocumentNode(fields, source, 1, 1))


def _possible_pattern(node: DocumentNode) -> Pattern:
    """Read a pattern, and refuse a value that its field can never have."""
    pattern = _pattern(node)
    for name, text in pattern.items():
        if expected := expected_instead(pattern["type"], name, text):
            raise (node.get(name) or node).error(f"{name} {expected}")
    return pattern


def _patterns(node: DocumentNode) -> list[Pattern]:
    return [_pattern(item) for item in (node.items() if node.is_list else [node])]


def _members(node: DocumentNode) -> list[Step]:
    steps = [_step(item) for item in node.items()]
    for item, step in zip(node.items(), steps, strict=True):
        if any(item.get(key) for key in TIMING):
            raise item.error("steps that go together share the timing of their `together`")
        if isinstance(step.action, model.Together | model.Expect | model.Wait | model.Simulated):
            raise item.error(f"{step.action.type} cannot be one of the steps of a `together`")
    return steps


def _places(node: DocumentNode) -> list[int]:
    return [item.integer(1, MAX_TIMES) for item in node.items()]


def _percent(node: DocumentNode) -> int:
    return node.integer(0, 100)


def _one_of(choices: object) -> Callable[[DocumentNode], str]:
    return lambda node: node.choice(get_args(choices))


def _hint(node: DocumentNode, known: dict[str, Any]) -> str:
    return did_you_mean(node.text()[:80].lower(), known) or f" (known: {', '.join(known)})"


TIMING: Fields = {
    "at": ("at_us", DocumentNode.duration),
    "when": ("when", _pattern),
    "delay": ("delay_us", DocumentNode.duration),
}
_USER: Fields = {"user": ("user", DocumentNode.name)}
_NODE: Fields = {"node": ("node", DocumentNode.name)}
_NODE_REQUEST: Fields = {**_NODE, **_USER, "reason": ("reason", DocumentNode.text)}
_SIZED: Fields = {**_NODE, "capacity": ("capacity", DocumentNode.capacity)}
_JOBS: Fields = {**_USER, "name": ("jobs", DocumentNode.texts)}
_JOB_CHANGE: Fields = {**_JOBS, **CHANGE_FIELDS}
_JOB: Fields = {"name": ("name", DocumentNode.name)}
_TIMES: Fields = {"times": ("times", lambda node: node.integer(1, MAX_TIMES))}
_DOWN: Fields = {"down_for": ("down_for_us", DocumentNode.duration)}
_MESSAGE: Fields = {**_NODE, **_TIMES, "message": ("message", _one_of(model.Message))}
_BY: Fields = {"by": ("by_us", DocumentNode.duration)}
_FOR: Fields = {"for": ("for_us", DocumentNode.duration)}
_SEED: Fields = {"seed": ("seed", DocumentNode.integer)}
_WORKER: Fields = {"worker": ("worker", _one_of(model.Worker))}
_LATE: Fields = {**_MESSAGE, **_BY}
_FALTER: Fields = {**_NODE, **_FOR, **_BY, "failing": ("failing", _percent), **_SEED}
_WITHIN: Fields = {"within": ("within_us", DocumentNode.duration)}

STEP_FORMATS = {
    "node.join": StepFormat(
        model.NodeJoins,
        {
            **_SIZED,
            "labels": ("labels", DocumentNode.text_mapping),
            "lifetime": ("lifetime_us", DocumentNode.duration),
            "takes_ahead": ("takes_ahead", DocumentNode.boolean),
        },
        ("node", "capacity"),
    ),
    "node.resize": StepFormat(
        model.NodeResizes,
        {**_SIZED, "labels": ("labels", DocumentNode.text_mapping)},
        ("node", "capacity"),
    ),
    "node.hold": StepFormat(inputs.HoldNode, _NODE_REQUEST, ("node",)),
    "node.drain": StepFormat(
        inputs.DrainNode,
        {**_NODE_REQUEST, "deadline": ("within_us", DocumentNode.duration)},
        ("node",),
    ),
    "node.resume": StepFormat(inputs.ResumeNode, _NODE_REQUEST, ("node",)),
    "node.remove": StepFormat(
        inputs.RemoveNode, {**_NODE_REQUEST, "force": ("force", DocumentNode.boolean)}, ("node",)
    ),
    "node.lose": StepFormat(model.NodeFallsSilent, _NODE, ("node",)),
    "node.return": StepFormat(model.NodeReturns, _NODE, ("node",)),
    "node.restart": StepFormat(model.NodeRestarts, {**_NODE, **_DOWN}, ("node",)),
    "node.reboot": StepFormat(
        model.NodeReboots, {**_NODE, **_DOWN, "wiped": ("wiped", DocumentNode.boolean)}, ("node",)
    ),
    "node.clone": StepFormat(model.NodeIsCloned, {**_NODE, **_FOR}, ("node", "for")),
    "log.rewind": StepFormat(model.LogGoesBack, _FOR, ("for",)),
    "node.pause": StepFormat(model.NodePauses, {**_NODE, **_FOR}, ("node", "for")),
    "node.drift": StepFormat(
        model.NodeDrifts,
        {**_NODE, "speed": ("speed", lambda node: node.integer(1, 1000))},
        ("node", "speed"),
    ),
    "node.poll": StepFormat(
        model.NodeIsPolled,
        {**_NODE, "takes": ("takes_us", DocumentNode.duration), "ok": ("ok", DocumentNode.boolean)},
        ("node",),
    ),
    "node.fail_starts": StepFormat(model.StartsFail, {**_NODE, **_TIMES}, ("node",)),
    "slurm.falter": StepFormat(model.SlurmFalters, _FALTER, ("node", "for")),
    "kubernetes.falter": StepFormat(model.KubernetesFalters, _FALTER, ("node", "for")),
    "kubernetes.occupy": StepFormat(
        model.StrangerArrives, {**_SIZED, **_FOR}, ("node", "capacity", "for")
    ),
    "kubernetes.evict": StepFormat(model.PodsAreEvicted, _NODE, ("node",)),
    "kubernetes.cordon": StepFormat(
        model.NodeIsCordoned,
        {**_NODE, **_FOR, "deleted": ("deleted", DocumentNode.boolean)},
        ("node", "for"),
    ),
    "job.cancel": StepFormat(
        inputs.Cancel, {**_JOBS, "abandoned": ("abandoned", DocumentNode.boolean)}, ("name",)
    ),
    "job.hold": StepFormat(inputs.Hold, _JOBS, ("name",)),
    "job.resume": StepFormat(inputs.Resume, _JOBS, ("name",)),
    "job.reprioritize": StepFormat(
        inputs.Reprioritize,
        {**_JOBS, "priority": ("priority", DocumentNode.priority)},
        ("name", "priority"),
    ),
    "job.update": StepFormat(inputs.Update, _JOB_CHANGE, ("name",)),
    "job.retry": StepFormat(inputs.Retry, _JOB_CHANGE, ("name",)),
    "job.exit": StepFormat(
        model.JobExits,
        {**_JOB, "exit_code": ("exit_code", lambda node: node.integer(0, 255))},
        ("name",),
    ),
    "job.evict": StepFormat(model.JobIsEvicted, _JOB, ("name",)),
    "job.vanish": StepFormat(model.JobVanishes, _JOB, ("name",)),
    "config.set": StepFormat(
        inputs.Configure, {**_USER, "config": ("config", config_from)}, ("config",)
    ),
    "message.drop": StepFormat(model.Drop, _MESSAGE, ("message",)),
    "message.delay": StepFormat(model.Delay, _LATE, ("message", "by")),
    "message.repeat": StepFormat(model.Repeat, _LATE, ("message",)),
    "message.storm": StepFormat(
        model.Storm,
        {
            **_FOR,
            **_NODE,
            "dropped": ("drop", _percent),
            "repeated": ("repeat", _percent),
            "delayed": ("delay", _percent),
            **_BY,
            **_SEED,
        },
        ("for",),
    ),
    "provider.fail": StepFormat(
        model.ProviderFails,
        {
            **_TIMES,
            "error": ("error", _one_of(model.ProviderError)),
            "pool": ("pool", DocumentNode.name),
            "retry_after": ("retry_after_us", DocumentNode.duration),
        },
        ("error",),
    ),
    "provider.quota": StepFormat(model.ProviderQuota, {"nodes": ("nodes", DocumentNode.integer)}),
    "provider.reclaim": StepFormat(model.Reclaim, _NODE, ("node",)),
    "worker.crash": StepFormat(model.Crash, {**_DOWN, **_WORKER}),
    "worker.pause": StepFormat(model.Pause, {**_FOR, **_WORKER}, ("for",)),
    "bus.outage": StepFormat(model.Outage, _FOR, ("for",)),
    "clock.jump": StepFormat(
        model.ClockJumps, {**_BY, "back": ("back", DocumentNode.boolean)}, ("by",)
    ),
    "append.delay": StepFormat(model.AppendIsSlow, _BY, ("by",)),
    "append.fail": StepFormat(
        model.AppendFails, {"stored": ("stored", DocumentNode.boolean), **_DOWN}
    ),
    "inputs.reorder": StepFormat(
        model.Reorder,
        {
            "race": ("race", lambda node: node.integer(1, MAX_TIMES)),
            "order": ("order", _places),
            "apart": ("apart", DocumentNode.boolean),
        },
        ("order",),
    ),
    "faults.end": StepFormat(model.Calm, {}),
    "wait": StepFormat(model.Wait, {}),
    "expect": StepFormat(
        model.Expect, {**_WITHIN, "facts": ("facts", _patterns), "never": ("never", _patterns)}
    ),
    "together": StepFormat(model.Together, {"steps": ("steps", _members)}, ("steps",)),
}
_COMMON = ("type", *TIMING)


def read_scenario(path: str | Path) -> Scenario:
    return parse_scenario(read_text(path), source_name(path))


def parse_scenario(text: str, source: str = "scenario") -> Scenario:
    document = _document(text, source)
    if document.is_list:
        scenario = Scenario(steps=_steps(document))
    elif document.get("type"):
        scenario = Scenario(steps=[_step(document)])
    else:
        refuse_other_kinds(document, "steps", "a scenario lists `steps:`")
        fields: Fields = {
            "config": ("config", config_from),
            "heartbeats": ("heartbeats", DocumentNode.boolean),
            "steps": ("steps", _steps),
        }
        scenario = Scenario(**{"steps": [], **document.fields(fields)})
    if not scenario.steps:
        raise document.error("the scenario has no steps: list them under `steps:`")
    return scenario


def _document(text: str, source: str) -> DocumentNode:
    """Parse the text as one document, or as JSON Lines if its first two lines are whole objects."""
    lines = [
        (number, line)
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip() and not line.lstrip().startswith("#")
    ]
    opening = [line.strip() for _, line in lines[:2]]
    if len(opening) == 2 and opening[0].endswith("}") and all(each[0] == "{" for each in opening):
        return DocumentNode(
            [parse_document(line, source, number) for number, line in lines], source, 1, 1
        )
    return parse_document(text, source)


def _steps(node: DocumentNode) -> list[Step]:
    return [_step(item) for item in node.items()]


def _step(node: DocumentNode) -> Step:
    timing = {
        attribute: read(value)
        for key, (attribute, read) in TIMING.items()
        if (value := node.get(key))
    }
    return Step(action=_action(node), place=f"{node.source}:{node.line}", **timing)


def _action(node: DocumentNode) -> Action:
    kind = node.get("type")
    if kind is None:
        raise node.error("a step is a mapping with a `type`, such as node.join or job.submit")
    if kind.text() == "job.submit":
        spec = job_from(node, fake=True, ignored=(*_COMMON, *_USER))
        check_jobs_in_file([spec], [node])
        user = node.get("user")
        return model.submission(spec, user=user.name() if user else "")
    step_format = STEP_FORMATS.get(kind.text())
    if step_format is None:
        hint = _hint(kind, {"job.submit": None, **STEP_FORMATS})
        raise kind.error(f"no step is called {kind.text()[:80]!r}{hint}")
    action = step_format.make(**node.fields(step_format.fields, step_format.required, _COMMON))
    if isinstance(action, model.Expect) and not (action.facts or action.never):
        raise node.error("say what to expect, with `facts`, `never` or both")
    return action
