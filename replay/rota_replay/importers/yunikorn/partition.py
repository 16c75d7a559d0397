"""Follows YuniKorn's applications and asks, for the readers of both its log and its events."""

from dataclasses import dataclass, field

from rota_replay.importers.amounts import Amounts
from rota_replay.importers.translator import UNKNOWN_NODE, Translator

UNKNOWN_QUEUE = "root.(unknown)"
STOPS = ("preempted", "replaced", "timeout")
_RELEASES_REMEMBERED = 10_000
_OUTCOMES = {"exited": "succeeded", "preempted": "failed", "node-removed": "failed"}


@dataclass(slots=True)
class Ask:
    """An ask whose job is live.

    `withdrawn` is why the ask was removed, if its allocation has outlived it. `swap` is the other
    ask of a replacement that is under way. `ids` are the other names of its allocation.
    """

    app: str
    placeholder: bool = False
    withdrawn: str = ""
    swap: str = ""
    evicted: bool = False
    ids: tuple[str, ...] = ()


@dataclass(slots=True)
class Application:
    """An application. It is `whole` if the log has it from its start, and so has all its asks."""

    queue: str = UNKNOWN_QUEUE
    whole: bool = False
    asks: dict[str, Ask] = field(default_factory=dict)


class Partition:
    """The live applications and asks.

    The resource manager repeats releases, and the core ignores those that come too late, so a
    release of what is gone is passed on only if it gives the allocation a second fate.
    """

    def __init__(self, log: Translator) -> None:
        self.log = log
        self.apps: dict[str, Application] = {}
        self.asks: dict[str, Ask] = {}
        self._keys: dict[str, str] = {}
        self._released: dict[str, tuple[str, str]] = {}
        """For the keys and ids of the latest releases, the key and the reason."""

    def key_of(self, name: str) -> str:
        """Return the ask's key for an allocation's id, which is another name before version 1.6."""
        return self._keys.get(name) or self._released.get(name, (name,))[0]

    def also_called(self, key: str, name: str) -> None:
        if name and name != key and (ask := self.asks.get(key)):
            self._keys[name] = key
            ask.ids += (name,)

    def was_released(self, key: str) -> bool:
        return key in self._released and not self.log.nodes_of(key)

    def app(self, name: str) -> Application:
        return self.apps.get(name) or self.apps.setdefault(name, Application())

    def asked(
        self, app: str, key: str, resources: Amounts, placeholder: bool = False, user: str = ""
    ) -> Ask:
        if key not in self.asks:
            owner = self.app(app)
            self.log.submitted(key, resources, queue=owner.queue, name=app, user=user)
            self.asks[key] = owner.asks[key] = Ask(app, placeholder)
        self._released.pop(key, None)
        self.asks[key].withdrawn = ""
        return self.asks[key]

    def allocated(
        self,
        app: str,
        key: str,
        node: str,
        resources: Amounts,
        placeholder: bool = False,
        *,
        adopted: bool = False,
        replaces: str = "",
    ) -> None:
        if key not in self.asks and (adopted or not self.log.has_seen(key)):
            self.log.assumed["job"] += 1
            self.asked(app, key, resources, placeholder)
        self._released.pop(key, None)
        ask = self.asks.get(key, Ask(app))
        ask.swap, ask.evicted, ask.placeholder = "", False, ask.placeholder or placeholder
        self.log.allocated(
            key, node, resources, placeholder=ask.placeholder, replaces=replaces, adopted=adopted
        )

    def found_on(self, key: str, node: str) -> None:
        """Move an allocation whose node was unknown to the node that a line now names."""
        if self.log.nodes_of(key) == [UNKNOWN_NODE] and key in self.asks:
            reason = self.log.stopping_as(key) or "replaced"
            self.log.released(key, reason, detail="the log now names its node")
            self.log.allocated(key, node, placeholder=self.asks[key].placeholder, adopted=True)

    def stopping(self, key: str, reason: str, for_: str = "", detail: str = "") -> None:
        """Pass on the core's decision, unless the pod has just ended by itself or with its node."""
        if self.log.nodes_of(key) or self._released.get(key, ("", ""))[1] in STOPS:
            self.log.stopping(key, reason, for_, detail)

    def released(self, key: str, reason: str, detail: str = "") -> None:
        if not self.log.nodes_of(key):
            earlier = self._released.get(key, ("", ""))[1]
            if earlier != reason and earlier in STOPS and reason in STOPS:
                self.log.released(key, reason, detail=detail)
            return
        self.log.released(key, reason, detail=detail)
        ask = self.asks.get(key)
        for name in (key, *(ask.ids if ask else ())):
            self._released[name] = key, reason
        while len(self._released) > _RELEASES_REMEMBERED:
            del self._released[next(iter(self._released))]
        if ask and reason != "replaced":
            self.swap_undone(ask.swap)
        if ask and reason == "node-removed" and not ask.withdrawn:
            ask.evicted = True
            self.log.unlocked(key, reason)
        else:
            self.finish(key, _OUTCOMES.get(reason, "cancelled"), detail or reason)

    def swap_undone(self, key: str) -> None:
        """The ask is no longer about to replace a placeholder."""
        if ask := self.asks.get(key):
            ask.swap = ""
            if ask.withdrawn:
                self.withdrawn(key, ask.withdrawn)

    def withdrawn(self, key: str, reason: str) -> None:
        """Remove an ask. Its allocation, if it has one, is released by a line of its own."""
        if ask := self.asks.get(key):
            ask.withdrawn = reason
            if ask.evicted:
                self.finish(key, "failed", "node-removed")
            elif not self.log.nodes_of(key) and not ask.swap:
                self.finish(key, "cancelled", reason)

    def finish(self, key: str, outcome: str, reason: str) -> None:
        if ask := self.asks.pop(key, None):
            owner = self.apps[ask.app]
            del owner.asks[key]
            if not owner.asks and owner.queue == UNKNOWN_QUEUE:
                del self.apps[ask.app]
            for name in ask.ids:
                self._keys.pop(name, None)
            self.log.finished(key, outcome, "" if outcome == "succeeded" else reason)

    def stranded(self, key: str) -> None:
        """The pod has left its application, and nothing has taken it off its node or queue."""
        if self.log.nodes_of(key):
            self.finish(key, "succeeded", "")

    def keys_of(self, app: str) -> list[str]:
        return list(self.apps[app].asks) if app in self.apps else []

    def app_removed(self, app: str) -> None:
        """Free all that an application still had when it left its queue."""
        for key in self.keys_of(app):
            self.released(key, "exited", "its application was removed")
            self.finish(key, "cancelled", "its application was removed")
        self.apps.pop(app, None)

    def restarted(self) -> None:
        """Forget all nodes and pods. YuniKorn keeps no state, and is told of them again."""
        self.log.restarted()
        for node in self.log.nodes():
            self.log.node_leaving(node, "the scheduler restarted")
            self.log.node_removed(node)
        for key in list(self.asks):
            self.finish(key, "cancelled", "the scheduler restarted")
        self.apps.clear()
        self._released.clear()
