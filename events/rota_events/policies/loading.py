"""Imports a user's policy.

This runs the user's code, so it is called only with a name that the person who started the process
gave: on the command line, or in a file named there. A name from a message or a log never gets here.
"""

import sys
from collections.abc import Callable
from importlib import import_module, invalidate_caches
from pathlib import Path

from rota_events.errors import BadInput, did_you_mean
from rota_events.policies.base import Policy
from rota_events.policies.guard import GuardedPolicy, describe_exception
from rota_events.policies.registry import LOADED, is_at_hand, name_problem

_METHODS = ("order", "backfill_order", "score")


def load_policy(name: str, folder: str | Path = ".") -> None:
    """Import the policy `module:name`, so that a scheduler in this process may use it.

    The module is looked for on Python's path, then in `folder`, and then in the current folder.
    The name of a built-in policy is accepted, and loads nothing.
    """
    if problem := name_problem(name):
        raise BadInput(problem)
    if is_at_hand(name):
        return
    folders = list(dict.fromkeys(str(Path(each).resolve()) for each in (folder, ".")))
    sys.path += [each for each in folders if each not in sys.path]
    invalidate_caches()
    module_name, _, attribute = name.partition(":")
    try:
        module = import_module(module_name)
        found = getattr(module, attribute, None)
        if isinstance(found, type) and issubclass(found, Policy):
            found = found()
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(
            f"{error.name}."
        ):
            where = f"Python's path or in {' or '.join(folders)}"
            raise BadInput(f"policy {name}: there is no module {module_name} on {where}") from None
        raise BadInput(f"policy {name}: loading it raised {describe_exception(error)}") from None
    if found is None:
        where = getattr(module, "__file__", None) or module_name
        hint = did_you_mean(attribute, dir(module))
        raise BadInput(f"policy {name}: {where} has no {attribute}{hint}")
    LOADED[name] = GuardedPolicy(name, _as_policy(name, found))


def _as_policy(name: str, found: object) -> Policy:
    if isinstance(found, Policy):
        kind = type(found)
        if found.backfills and all(getattr(kind, m) is getattr(Policy, m) for m in _METHODS):
            raise BadInput(f"policy {name} defines none of {', '.join(_METHODS)}")
        return found
    if isinstance(found, type) or not callable(found):
        raise BadInput(f"policy {name} is neither a subclass of rota.Policy nor a function")
    return _ordered_by(found)


def _ordered_by(function: Callable[..., int]) -> Policy:
    class Ordered(Policy):
        order = staticmethod(function)

    return Ordered()
