"""Views of the state through which a user's policy can read it, and cannot change it.

They prevent accidents. They are no defence against code that sets out to get round them.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

from rota_events.state import State

STATE_NAMES = (
    *("allocations", "capacity", "config", "jobs", "nodes", "queues"),
    *("allocations_on", "expected_run_us", "in_queue", "on_node", "past_usage"),
)
"""What a policy may use of the state. The rest are indexes, which a restart builds differently."""
_SCALARS = (int, str, bool, float, type(None))


class ChangesState(Exception):
    """A policy tried to change what it was shown."""


def read_only(value: Any) -> Any:
    """Return a view of the value and of all that can be reached from it."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, Mapping):
        return _MappingView(value)
    if isinstance(value, list | tuple):
        return _ListView(map(read_only, value))
    return _ObjectView(value)


def _refuse(*arguments: object, **named: object) -> NoReturn:
    raise ChangesState


class _ListView(tuple[Any, ...]):
    __setitem__ = __delitem__ = append = extend = insert = _refuse
    pop = remove = clear = sort = reverse = _refuse


class _MappingView(Mapping[Any, Any]):
    """Gives its keys in sorted order, since their own order may differ after a restart."""

    __slots__ = ("_mapping",)
    __setitem__ = __delitem__ = pop = popitem = clear = update = setdefault = _refuse

    def __init__(self, mapping: Mapping[Any, Any]) -> None:
        self._mapping = mapping

    def __getitem__(self, key: Any) -> Any:
        return read_only(self._mapping[key])

    def __iter__(self) -> Iterator[Any]:
        return iter(sorted(self._mapping))

    def __len__(self) -> int:
        return len(self._mapping)

    def __repr__(self) -> str:
        return repr(self._mapping)


class _ObjectView:
    __slots__ = ("_viewed",)
    __setattr__ = __delattr__ = _refuse

    def __init__(self, viewed: Any) -> None:
        object.__setattr__(self, "_viewed", viewed)

    def __getattr__(self, name: str) -> Any:
        viewed = self._viewed
        if isinstance(viewed, State) and name not in STATE_NAMES:
            raise AttributeError(f"the state offers {', '.join(STATE_NAMES)}, and no {name}")
        value = getattr(viewed, name)
        if not callable(value):
            return read_only(value)
        if not isinstance(viewed, State):
            return _refuse
        return lambda *arguments, **named: read_only(value(*arguments, **named))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ObjectView) and self._viewed is other._viewed

    def __repr__(self) -> str:
        return repr(self._viewed)
