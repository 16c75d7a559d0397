"""Keeps a user's policy to its contract, and turns each breach into a `PolicyError`.

The policy sees the state through read-only views, and is asked each question twice. Asking twice
does not catch a clock that moves slowly, or a hash that differs only between processes, so the
first calls are also watched for those.
"""

import reprlib
import sys
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

from rota_events.policies.base import Policy, PolicyError
from rota_events.policies.read_only import ChangesState, read_only
from rota_events.state import State
from rota_events.state.entities import Job, Node

CALLS_WATCHED = 1_000
_CLOCKS = ("time", "monotonic", "perf_counter", "process_time")
_UNREPEATABLE = {
    *("hash", "id", "getpid", "datetime.now", "datetime.utcnow", "datetime.today", "date.today"),
    *(clock + unit for clock in _CLOCKS for unit in ("", "_ns")),
}
_REPEATABLE = "it must give the same integer for the same arguments"


class GuardedPolicy(Policy):
    """Stands between the scheduler and the policy that a user wrote."""

    def __init__(self, name: str, policy: Policy) -> None:
        self._name = name
        self._policy = policy
        self._left_to_watch = CALLS_WATCHED
        self.backfills = bool(policy.backfills)
        self.reorders, self.scores = policy.reorders, policy.scores
        self.depth = None if policy.depth is None else max(int(policy.depth), 1)

    def order(self, job: Job, state: State, now_us: int) -> int:
        return self._ask("order", job, state, now_us) if self.reorders else 0

    def backfill_order(self, job: Job, state: State, now_us: int) -> int:
        if type(self._policy).backfill_order is Policy.backfill_order:
            return self.order(job, state, now_us)
        return self._ask("backfill_order", job, state, now_us)

    def score(self, job: Job, node: Node, state: State, now_us: int) -> int:
        return self._ask("score", job, node, state, now_us)

    def _ask(self, method: str, job: Job, *rest: object) -> int:
        call, views = getattr(self._policy, method), [read_only(each) for each in (job, *rest)]
        unrepeatable: list[str] = []
        try:
            first, second = call(*views), self._watched(call, views, unrepeatable)
        except ChangesState as error:
            problem = f"tried to change the state{_place_of(error)}"
        except (Exception, SystemExit) as error:
            problem = f"raised {describe_exception(error)}"
        else:
            if not isinstance(first, int):
                problem = f"returned {reprlib.repr(first)}, which is not an integer"
            elif unrepeatable:
                problem = f"is not deterministic, as it calls {unrepeatable[0]}(): {_REPEATABLE}"
            elif not isinstance(second, int) or first != second:
                both = f"{reprlib.repr(first)} and then {reprlib.repr(second)}"
                problem = f"is not deterministic, as it returned {both}: {_REPEATABLE}"
            else:
                return int(first)
        raise PolicyError(self._name, f"for job {job.id}, {method} {problem}")

    def _watched(self, call: Callable[..., object], views: list[Any], found: list[str]) -> object:
        """Make the call, and note each clock or hash that the policy's own module uses in it."""
        if not self._left_to_watch or sys.getprofile():
            return call(*views)
        self._left_to_watch -= 1
        module = getattr(call, "__module__", None)

        def note(frame: FrameType, event: str, function: Any) -> None:
            ours = event == "c_call" and frame.f_globals.get("__name__") == module
            if ours and function.__qualname__ in _UNREPEATABLE:
                found.append(function.__qualname__)

        sys.setprofile(note)
        try:
            return call(*views)
        finally:
            sys.setprofile(None)


def describe_exception(error: BaseException) -> str:
    """Return the exception's type and message, and the last place outside Rota that it passed."""
    return f"{type(error).__name__}: {str(error)[:300]}{_place_of(error)}"


def _place_of(error: BaseException) -> str:
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package != "rota_events" and package not in sys.stdlib_module_names:
            return f" ({frame.f_code.co_filename}:{line})"
    return ""
