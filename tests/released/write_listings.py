"""Write names.json and commands.json. Only the released version runs this: see README.md."""

import ast
import inspect
import json
import sys
import typing
from functools import cache
from importlib import import_module
from pathlib import Path

from describing import command_line, fields_of, is_ours, members_of, own_classes, signature_of

import rota
from rota_events.facts import Fact

PUBLIC = [
    "rota",
    "rota.client",
    "rota.pytest_plugin",
    "rota_replay.check",
    "rota_events.inputs",
    "rota_events.files.document",
]
INNER = [
    "rota_replay.extract",
    "rota_replay.report",
    "rota_services.scheduler.core",
    "rota_services.scheduler.core.causes",
]


def names_of(module):
    """Return the module's `__all__`, or else the public names that it defines."""
    if module is rota:
        return list(rota._HOMES)
    if hasattr(module, "__all__"):
        return module.__all__
    names = []
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.Assign):
            names += [target.id for target in node.targets]
        elif isinstance(node, ast.AnnAssign):
            names.append(node.target.id)
        elif isinstance(node, ast.ClassDef | ast.FunctionDef):
            names.append(node.name)
    return [name for name in names if not name.startswith("_")]


@cache
def scope_of(module_name):
    """Return the module's globals, with what it imports only for type checking."""
    module = sys.modules[module_name]
    scope = dict(vars(module))
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            exec(ast.unparse(node.body), scope)
    return scope


def classes_in(hint):
    if isinstance(hint, list):
        for each in hint:
            yield from classes_in(each)
    elif origin := typing.get_origin(hint):
        yield from classes_in([origin, *typing.get_args(hint)])
    elif inspect.isclass(hint) and is_ours(hint):
        yield hint


def hints_of(thing):
    """Return the types that a function or class takes, returns or holds."""
    if not inspect.isclass(thing):
        for wrapper in ("fget", "func", "__wrapped__"):
            thing = getattr(thing, wrapper, thing)
        if not inspect.isfunction(thing):
            return [thing]
        return list(typing.get_type_hints(thing, scope_of(thing.__module__)).values())
    hints = [hints_of(member) for member in members_of(thing).values()]
    for cls in own_classes(thing):
        scope = scope_of(cls.__module__)
        declared = typing.get_type_hints(cls, None, scope)
        hints += [hint for name, hint in declared.items() if not name.startswith("_")]
        if inspect.isfunction(init := vars(cls).get("__init__")):
            hints += hints_of(init)
            for node in ast.walk(ast.parse(inspect.getsource(cls))):
                if isinstance(node, ast.AnnAssign) and getattr(node.target, "attr", "_")[0] != "_":
                    hints.append(eval(ast.unparse(node.annotation), scope))
    return hints + (thing.__subclasses__() if issubclass(thing, Fact) else [])


def describe(thing):
    if inspect.isfunction(thing):
        return {"signature": signature_of(thing)}
    if not (inspect.isclass(thing) and is_ours(thing)):
        return {}
    members = members_of(thing)
    properties = [name for name in members if not callable(getattr(thing, name))]
    description = {
        "signature": None if issubclass(thing, Exception) else signature_of(thing),
        "attributes": " ".join(fields_of(thing) + properties),
        "methods": {n: signature_of(getattr(thing, n)) for n in members if n not in properties},
    }
    return {key: value for key, value in description.items() if value}


def exported(module_names):
    modules = map(import_module, module_names)
    return {f"{m.__name__}:{name}": getattr(m, name) for m in modules for name in names_of(m)}


def path_of(cls):
    return f"{cls.__module__}:{cls.__qualname__}"


def listing():
    public, inner = exported(PUBLIC), exported(INNER)
    unvisited = list(public.values())
    while unvisited:
        thing = unvisited.pop()
        for cls in classes_in([thing, hints_of(thing)]):
            if path_of(cls) not in public:
                public[path_of(cls)] = cls
                unvisited.append(cls)
    reached = [cls for thing in inner.values() for cls in classes_in(hints_of(thing))]
    described = {path: describe(thing) for path, thing in (public | inner).items()}
    return dict(sorted(({path_of(cls): {} for cls in reached} | described).items()))


if __name__ == "__main__":
    folder = Path(__file__).parent
    (folder / "names.json").write_text(json.dumps(listing(), indent=1) + "\n")
    lines = [f" {json.dumps(path)}: {json.dumps(each)}" for path, each in command_line().items()]
    (folder / "commands.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
