"""Descriptions of Python objects and of the command line, as JSON that two versions can compare."""

import dis
import inspect
from functools import cached_property

from typer.main import get_command

SPECIAL = {"__aenter__", "__aexit__", "__enter__", "__exit__", "__iter__", "__len__", "__call__"}
MEMBER_TYPES = (property, cached_property, classmethod, staticmethod)


def signature_of(function):
    """Return the signature as Python writes it, with no types and `...` for each default."""
    signature = inspect.signature(function)
    bare = [
        each.replace(annotation=each.empty, default=each.empty if is_required(each) else ...)
        for each in signature.parameters.values()
    ]
    text = str(inspect.Signature(bare)).replace("=Ellipsis", "=...")
    return f"async {text}" if inspect.iscoroutinefunction(function) else text


def is_required(parameter):
    return parameter.default is parameter.empty


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("rota")


def own_classes(cls):
    return [each for each in cls.__mro__ if is_ours(each)]


def members_of(cls):
    """Return the class's public methods and properties by name, inherited ones included."""
    return {
        name: member
        for each in reversed(own_classes(cls))
        for name, member in vars(each).items()
        if not name.startswith("_") or name in SPECIAL
        if inspect.isfunction(member) or isinstance(member, MEMBER_TYPES)
    }


def fields_of(cls):
    """Return the public fields of a Struct or NamedTuple, or those that `__init__` assigns."""
    names = [*getattr(cls, "__struct_fields__", ()), *getattr(cls, "_fields", ())]
    for each in own_classes(cls):
        if inspect.isfunction(init := vars(each).get("__init__")):
            names += [op.argval for op in dis.get_instructions(init) if op.opname == "STORE_ATTR"]
    return [name for name in dict.fromkeys(names) if not name.startswith("_")]


def command_line():
    """Return each command's parameters: an option by each flag, an argument by its place."""
    from rota.cli.main import COMMANDS, build

    return dict(_commands(get_command(build(list(COMMANDS))), "rota"))


def _commands(command, path):
    parameters = {}
    arguments = [each for each in command.params if not each.opts[0].startswith("-")]
    for each in command.params:
        words = [f"argument {arguments.index(each) + 1}"] if each in arguments else each.opts
        traits = {
            "required": each.required,
            "switch": getattr(each, "is_flag", False),
            "repeatable": each.multiple or each.nargs == -1,
            "variable": each.envvar,
        }
        for word in (*words, *each.secondary_opts):
            parameters[word] = {name: value for name, value in traits.items() if value}
    yield path, parameters
    for name, each in getattr(command, "commands", {}).items():
        yield from _commands(each, f"{path} {name}")
