"""Writes a scenario as people would, with one step on each line, using the reader's own tables."""

from decimal import Decimal
from typing import Any

import yaml
from msgspec import Struct, structs

from rota_events.files.config import CONFIG_FIELDS, POOL_FIELDS, QUEUE_FIELDS
from rota_events.files.document_node import Fields
from rota_events.files.jobs import FAKE_FIELDS, JOB_FIELDS
from rota_events.files.units import parse_duration
from rota_events.inputs import Submit
from rota_events.model.config import Config, PoolConfig, QueueConfig
from rota_events.model.resources import CPU, GPU, MEMORY, Resources
from rota_events.model.spec import ArraySpec, Fake, JobSpec, Signal
from rota_events.times import describe_duration
from rota_replay.scenario.model import Scenario, Step
from rota_replay.scenario.reader import STEP_FORMATS, TIMING

AMOUNTS = {"resources", "capacity", "max", "guaranteed", "user_max"}
TABLES: dict[type, Fields] = {
    Config: CONFIG_FIELDS,
    QueueConfig: QUEUE_FIELDS,
    PoolConfig: POOL_FIELDS,
}


def write_scenario(scenario: Scenario) -> str:
    """Return YAML that reads back as the same scenario."""
    lines = [] if scenario.config is None else [f"config: {_flow(_written('', scenario.config))}"]
    lines += ["heartbeats: true", "steps:"] if scenario.heartbeats else ["steps:"]
    lines += (f"  - {_flow(each)}" for step in scenario.steps for each in _steps(step))
    return "\n".join(lines) + "\n"


def write_config(config: Config) -> str:
    """Return YAML that reads back as the same configuration, with every setting of its top."""
    fields = {
        key: _with_units(attribute, getattr(config, attribute))
        for key, (attribute, _) in CONFIG_FIELDS.items()
    }
    return yaml.safe_dump(fields, sort_keys=False, width=2**30)


def _with_units(attribute: str, value: Any) -> Any:
    """Return a setting as it is written, with a duration in words where those are exact."""
    if attribute in ("queues", "pools"):
        return {name: _with_units("", each) for name, each in value.items()}
    if isinstance(value, Struct):
        table = TABLES[type(value)]
        names = ((key, table[key][0]) for key in _fields(value, table))
        return {key: _with_units(name, getattr(value, name)) for key, name in names}
    if attribute.endswith("_us") and parse_duration(describe_duration(value)) == value:
        return describe_duration(value)
    return _written(attribute, value)


def _flow(value: object) -> str:
    return yaml.safe_dump(value, default_flow_style=True, sort_keys=False, width=2**30).strip()


def _steps(step: Step) -> list[dict[str, Any]]:
    """Return a step as it is written. A submission of several jobs becomes one step for each."""
    action = step.action
    head = {**_fields(step, TIMING), "type": action.type}
    if not isinstance(action, Submit):
        return [head | _fields(action, STEP_FORMATS[action.type].fields)]
    user = {"user": action.user} if action.user else {}
    return [head | _job(spec) | user for spec in action.jobs]


def _job(spec: JobSpec) -> dict[str, Any]:
    fields = _fields(spec, JOB_FIELDS) | _fields(spec.fake or Fake(), FAKE_FIELDS)
    if spec.terminal:
        fields["terminal"] = True
    if CPU not in spec.resources:
        fields["resources"]["cpu"] = 0
    return fields


def _fields(value: Struct, table: Fields) -> dict[str, Any]:
    """Return the fields that differ from their defaults, as they are written."""
    defaults = {
        field.name: field.default_factory() if callable(field.default_factory) else field.default
        for field in structs.fields(value)
    }
    return {
        key: _written(attribute, getattr(value, attribute))
        for key, (attribute, _) in table.items()
        if getattr(value, attribute) != defaults[attribute]
    }


def _written(attribute: str, value: Any) -> Any:
    if attribute.endswith(("_us", "_micro")):
        return _decimal(value, 6)
    if attribute in AMOUNTS:
        return _amounts(value)
    if attribute in ("queues", "pools"):
        return {name: _written("", each) for name, each in value.items()}
    if attribute == "steps":
        return [each for step in value for each in _steps(step)]
    if attribute == "jobs" and len(value) == 1:
        return value[0]
    if isinstance(value, ArraySpec):
        ranges = (
            f"{first}-{last}{f':{step}' if step > 1 else ''}" for first, last, step in value.ranges
        )
        return {"lines": list(value.lines)} if value.lines else ",".join(ranges)
    if isinstance(value, Signal):
        return f"{value.name}@{_decimal(value.before_us, 6)}"
    if isinstance(value, Struct):
        return _fields(value, TABLES[type(value)])
    return _copy(value)


def _copy(value: Any) -> Any:
    """Return a deep copy, since YAML would write an object that it meets twice as an alias."""
    if isinstance(value, dict):
        return {key: _copy(each) for key, each in value.items()}
    return [_copy(each) for each in value] if isinstance(value, list) else value


def _amounts(amounts: Resources) -> dict[str, Any]:
    written: dict[str, Any] = {}
    for name, amount in amounts.items():
        if name in (CPU, GPU):
            written[name.removesuffix("_milli")] = _decimal(amount, 3)
        elif name == MEMORY:
            units = ((30, "Gi"), (20, "Mi"), (10, "Ki"))
            whole = (f"{amount >> bits}{unit}" for bits, unit in units if amount % (1 << bits) == 0)
            written["memory"] = next(whole, amount)
        else:
            written[name] = amount
    return written


def _decimal(scaled: int, places: int) -> int | float | str:
    """Return the exact value of a scaled integer, as text if a float would round it."""
    exact = Decimal(scaled).scaleb(-places)
    if exact == int(exact):
        return int(exact)
    return float(exact) if Decimal(repr(float(exact))) == exact else str(exact)
