"""Finds the policy that a state's configuration names. Looking one up never loads any code."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from rota_events.policies import classic, responsive
from rota_events.policies.base import Policy

if TYPE_CHECKING:
    from rota_events.state import State

POLICIES: dict[str, Policy] = {
    "fifo": classic.Fifo(),
    "easy": classic.Easy(),
    "shortest-backfill": classic.ShortestBackfill(),
    "responsive": responsive.Responsive(),
}
LOADED: dict[str, Policy] = {}
"""The users' policies that `loading` has imported into this process, by `module:name`."""
FALLBACK = "easy"
"""Stands in for a user's policy that has failed or is not loaded."""

_USER_POLICY = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*:[^\W\d]\w*")


def name_problem(name: str) -> str:
    """Return why no policy could have this name, or an empty text."""
    if name in POLICIES or _USER_POLICY.fullmatch(name):
        return ""
    return (
        f"no policy is called {name!r}: use {', '.join(POLICIES)}, or module:name for one of your "
        "own, such as my_policy:Shortest for a class in my_policy.py"
    )


def policy_of(state: State) -> Policy:
    """Return the policy that is in force, or the fallback if its code is not at hand."""
    snapshot = state.snapshot
    name = snapshot.config.policy
    if name in POLICIES:
        return POLICIES[name]
    return LOADED[name] if name in snapshot.policies and name in LOADED else POLICIES[FALLBACK]


def is_at_hand(name: str) -> bool:
    """Return whether this process has the policy's code."""
    return name in POLICIES or name in LOADED


def describe_fallback(state: State) -> str:
    """Return why `policy_of` gives the fallback, or an empty text if it does not."""
    name, snapshot = state.config.policy, state.snapshot
    if name in POLICIES or (name in snapshot.policies and name in LOADED):
        return ""
    if name in snapshot.policies:
        return (
            f"the scheduler uses the policy {name}, whose code is not loaded here, so the order of "
            f"waiting jobs is not known and is taken to be that of {FALLBACK}"
        )
    problem = snapshot.policy_failures.get(name, "the scheduler was started without loading it")
    return f"{FALLBACK} stands in for the policy {name}: {problem}"
