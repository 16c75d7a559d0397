"""The reference pages that are written from the code."""

import inspect
import json
import re
import typing
from pathlib import PosixPath

import msgspec
from typer.main import get_command

from rota.cli.main import COMMANDS, build
from rota_events import facts, inputs
from rota_events.protocol import messages, subjects, views
from rota_events.state.lifecycles import ABSENT, LIFE_CYCLES
from rota_replay.check import RULES
from rota_replay.check.needs import NEEDS
from tests.system.docs import asyncapi

NOTICE = "<!-- Written from the code by `pytest tests/system/docs --regenerate`. -->"
SCHEMAS = {
    "fact": facts.AnyFact,
    "input": inputs.AnyInput,
    "orders": messages.Orders,
    "cluster": views.ClusterView,
}


def page(title, *parts):
    return "\n\n".join([f"# {title}\n{NOTICE}", *parts]) + "\n"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(each.replace('|', '&#124;') for each in r)} |" for r in lines)


def one_line(text):
    return " ".join((text or "").split())


def kinds(union):
    for kind in typing.get_args(union):
        fields = msgspec.structs.fields(kind)
        names = (each.encode_name + "?" * (not each.required) for each in fields)
        yield f"`{kind.__struct_config__.tag}`", ", ".join(names), one_line(kind.__doc__)


def facts_page():
    return page(
        "Facts and inputs",
        "`rota log export` prints one fact a line, with its `seq` and `at`. Amounts are integers"
        " with the unit in the name, and times ending in `_us` are microseconds since the Unix"
        " epoch. A field marked `?` is left out when it has its default. Readers pass over unknown"
        " fields, and warn of unknown types.",
        "JSON Schemas: " + ", ".join(f"[{name}](schemas/{name}.json)" for name in SCHEMAS) + "."
        " The last is what `replay --json` prints; `jobs`, `nodes` and `queues` print its lists.",
        "## Facts",
        table(["Type", "Fields", "Meaning"], kinds(facts.AnyFact)),
        "## Inputs",
        "A record holds the inputs that led to its facts; `rota log export --full` prints them.",
        table(["Type", "Fields", "Meaning"], kinds(inputs.AnyInput)),
    )


LIFE_CYCLE_NOTES = {
    "job": (
        "A job",
        "This table also serves a gang and each task of an array. A job is `locked` once the"
        " scheduler has committed to an attempt, and `running` once a process of that attempt has"
        " started. Each lock has a higher token, and a report under an older token is refused. A"
        " finished job's state is shown as its outcome: `succeeded`, `failed` or `cancelled`. That"
        " is final, and `rota retry` submits a new job.",
    ),
    "array": (
        "An array",
        "An array is never locked, since its tasks are. It is `running` from the first start of"
        " any of its tasks until all of them have finished.",
    ),
    "allocation": (
        "An allocation",
        "An allocation's resources count as used in every state until it is released. Only a"
        " gang's placeholder is `prepared`, and only work that is handed to an outside system, such"
        " as Slurm, is `dispatched`. `node.leaving` stops every allocation on that node.",
    ),
    "node": (
        "A node",
        "Only a pool's node is `requested` and `booting`. A node takes new work only while it is"
        " `up` and in touch. A node that is not a pool's may join again after its removal.",
    ),
    "contact": (
        "Contact with a node",
        "A node that has joined is also either in touch or lost. This is kept apart from the states"
        " above, so that a hold or a drain outlasts a silence. `rota nodes` shows a lost node as"
        " `lost`, unless it is leaving.",
    ),
}


def diagram(life_cycle):
    """Return a Mermaid diagram, with one arrow for all the facts that join the same two states."""
    arrows = {}
    for state, row in life_cycle.moves.items():
        for fact, target in row.items():
            ends = ("[*]" if each == ABSENT else each.replace(" ", "_") for each in (state, target))
            arrows.setdefault(" --> ".join(ends), []).append(fact)
    labels = [f'state "{s}" as {s.replace(" ", "_")}' for s in life_cycle.moves if " " in s]
    lines = [*labels, *(f"{arrow}: {', '.join(names)}" for arrow, names in arrows.items())]
    return "\n    ".join(["```mermaid\nstateDiagram-v2", *lines]) + "\n```"


def transitions(life_cycle):
    for state, row in life_cycle.moves.items():
        moves = ", ".join(f"`{fact}` to `{target}`" for fact, target in row.items())
        stays = ", ".join(f"`{fact}`" for fact in life_cycle.stays.get(state, ()))
        yield f"`{state}`", moves or "None: this state is final.", stays or "None."


def life_cycles_page():
    parts = [
        "These diagrams and tables show the states of jobs, allocations and nodes, and which"
        " [facts](facts.md) lead from one state to another. Rota's scheduler writes a fact about a"
        " thing only in a state whose row lists that fact, and"
        " [`rota explore`](../how-to/explore.md)"
        " fails a run in which it does otherwise. A thing is `absent` before the log introduces it,"
        " and a node is absent again when it has gone. The diagrams draw that state as a dot.",
        "A log that another program wrote need not keep to the tables. Rota still reads it, and"
        " takes each fact at its word.",
    ]
    for life_cycle in LIFE_CYCLES:
        title, note = LIFE_CYCLE_NOTES[life_cycle.name]
        header = ["State", "Facts that change the state", "Facts that leave it as it is"]
        parts += [f"## {title}", note, diagram(life_cycle), table(header, transitions(life_cycle))]
    return page("Life cycles", *parts)


def rules_page():
    return page(
        "Rules",
        "`rota check` reports a violation at the fact that breaks the rule, and goes on."
        " [Add your own](../how-to/check-a-log.md).",
        table(
            ["Rule", "Broken when", "A log puts it to the test if it has"],
            ((f"`{name}`", text, needs(name)) for name, text in RULES.items()),
        ),
    )


def needs(rule):
    phrases = [each if " " in each else f"`{each}`" for each in NEEDS[rule]]
    return " and ".join(phrases) or "any fact"


def command_line():
    return get_command(build(list(COMMANDS)))


def leaves(command, path):
    if not hasattr(command, "commands"):
        yield path, command
    for name, each in getattr(command, "commands", {}).items():
        yield from leaves(each, f"{path} {name}")


def option(parameter):
    named = parameter.opts[0].startswith("-")
    flags = ", ".join(parameter.opts + parameter.secondary_opts)
    usage = f"{flags} {parameter.metavar or ''}" if named else parameter.metavar
    name = (usage or parameter.name.upper()).strip().replace("|", " or ")
    variable = f"`{parameter.envvar}`" if isinstance(parameter.envvar, str) else ""
    meaning = one_line(parameter.help)
    if type(parameter.default) in (str, int, float, PosixPath) and parameter.default != "":
        meaning += f" Default: `{parameter.default}`."
    return f"`{name}`", variable, meaning


def arguments(rows):
    """A column of variables only where a command has any."""
    if any(variable for _, variable, _ in rows):
        return table(["Argument", "Variable", "Meaning"], rows)
    return table(["Argument", "Meaning"], [(name, meaning) for name, _, meaning in rows])


def example_block(examples):
    """Return the examples that end a command's help, without their heading, as a code block."""
    lines = [line.strip() for line in examples.strip().splitlines()[1:]]
    return "\n".join(["<!-- not run: the names are made up -->", "```sh", *lines, "```"])


def commands_page():
    parts = [
        "Results go to standard output, progress and errors to standard error. The exit status is 0"
        " if all is well, 1 if the answer is no, 2 for bad usage or unusable input, and 3 if the"
        " cluster cannot be reached.",
        "Many commands take these common options:",
    ]
    commands = dict(leaves(command_line(), "rota"))
    common = {each.opts[0]: each for each in commands["rota nodes"].params}
    parts.append(arguments([option(each) for each in common.values()]))
    for path, command in commands.items():
        shown = [each for each in command.params if not each.hidden]
        shared = [f"`{flag}`" for flag in common if any(flag in each.opts for each in shown)]
        own = [option(each) for each in shown if each.opts[0] not in common]
        text, _, examples = command.help.partition("\b")
        parts += [f"## {path}", *map(one_line, text.strip().split("\n\n"))]
        parts += [example_block(examples)] if examples else []
        parts += [f"It takes the common options {', '.join(shared)}."] if shared else []
        parts += [arguments(own)] if own else []
    return page("Commands", *parts)


def schema(kind):
    described = msgspec.json.schema(kind)
    text = json.dumps(
        {"$schema": "https://json-schema.org/draft/2020-12/schema", **described}, indent=1
    )
    return re.sub(r"(\\n)+ *", " ", text) + "\n"


def pages():
    """By path under docs/reference."""
    return {
        "facts.md": facts_page(),
        "life-cycles.md": life_cycles_page(),
        "rules.md": rules_page(),
        "subjects.md": page(
            "Subjects",
            inspect.getdoc(subjects),
            "[The AsyncAPI document](asyncapi.json) has the schema of every body and reply, and"
            " [Use NATS directly](../how-to/use-nats-directly.md) has a program that sends some.",
            "## Orders",
            inspect.getdoc(messages),
        ),
        "asyncapi.json": asyncapi.text(),
        "commands.md": commands_page(),
        **{f"schemas/{name}.json": schema(kind) for name, kind in SCHEMAS.items()},
    }
