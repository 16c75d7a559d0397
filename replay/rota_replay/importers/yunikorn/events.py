"""Translates YuniKorn's event records.

A record's message is `type/eventChangeType/eventChangeDetail`. Records do not say which
allocations are placeholders, or when a replacement begins.
"""

import re
from collections.abc import Callable

from rota_replay.importers.amounts import Amounts
from rota_replay.importers.lines import Line
from rota_replay.importers.translator import UNKNOWN_NODE
from rota_replay.importers.yunikorn.event_syntax import INSTANCE, amounts_of
from rota_replay.importers.yunikorn.partition import Partition

ALLOCATED, PUT_ON_NODE, OFF_THE_NODE = "2/2/200", "3/2/303", "3/3/303"
NODE_ADDED, NODE_REMOVED, SCHEDULABLE, RESIZED = "3/2/0", "3/3/300", "3/1/302", "3/1/304"
QUEUE_MAX, QUEUE_GUARANTEED = "4/1/403", "4/1/404"
_ASK_REMOVED, _REPLACED, _GONE_WITH_ITS_NODE = "2/3/100", "2/3/503", "2/3/504"
_REASONS = {"2/3/500": "exited", "2/3/501": "preempted", "2/3/502": "timeout"}
_ROUTINE = re.compile(r"5/\d/60\d|2/1/2\d\d|2/2/(0|203)|2/3/(0|202)|3/1/30[15]|4/\d/(0|40[0127])")
VICTIM = "Preempted by"
_PREEMPTOR = re.compile(r"Preempted by (\S+) from application ")
_EVENTS_IN_FLIGHT = 200
_EVENTS_OF_A_REMOVAL = 5_000


class Events:
    """Reads the records. `limits` has each queue's `max` and `guaranteed`, as far as is known."""

    def __init__(self, partition: Partition) -> None:
        self._partition, self._log = partition, partition.log
        self.limits: dict[str, dict[str, Amounts]] = {}
        self._instance = ""
        self._cordoned = ""
        self._placed: dict[str, str] = {}
        """The node of each waiting ask that has been put on one."""
        self._read_early: set[str] = set()
        self._vacated: dict[str, str] = {}
        """For an application, the node of the placeholder that it is replacing."""
        self._handlers: dict[str, Callable[[Line], None]] = {
            INSTANCE: self._instance_named,
            NODE_ADDED: self._node_added,
            SCHEDULABLE: self._schedulable,
            RESIZED: self._resized,
            NODE_REMOVED: self._node_removed,
            QUEUE_MAX: self._limit_changed,
            QUEUE_GUARANTEED: self._limit_changed,
            "4/3/0": self._queue_removed,
            "4/3/401": self._queue_removed,
            "4/2/405": self._app_added,
            "4/3/405": self._app_removed,
            "2/2/201": self._asked,
            _ASK_REMOVED: self._ask_removed,
            "2/3/102": self._ask_timed_out,
            "3/2/306": self._reserved,
            "3/3/306": self._reserved,
            PUT_ON_NODE: self._put_on_node,
            OFF_THE_NODE: self._off_the_node,
            ALLOCATED: self._allocated,
            "1/0/0": self._remark,
            _REPLACED: self._replaced,
            _GONE_WITH_ITS_NODE: self._gone_with_its_node,
            **dict.fromkeys(_REASONS, self._released),
        }

    def knows(self, line: Line) -> bool:
        return line.message in self._handlers or bool(_ROUTINE.fullmatch(line.message))

    def read(self, line: Line) -> None:
        if handler := self._handlers.get(line.message):
            handler(line)
        if self.knows(line):
            self._log.ignore()

    def _instance_named(self, line: Line) -> None:
        if self._instance not in ("", line.fields["uuid"]):
            self._partition.restarted()
        self._instance = line.fields["uuid"]

    def _node_added(self, line: Line) -> None:
        node = line.fields["objectID"]
        self._log.node_joined(node, amounts_of(line))
        if self._cordoned == node:
            self._log.node_held(node, "it is not schedulable")

    def _schedulable(self, line: Line) -> None:
        node, open_ = line.fields["objectID"], line.fields["message"].endswith("true")
        self._cordoned = "" if open_ else node
        if not self._log.state_of(node) and _next_of_nodes(line, node) == NODE_ADDED:
            return  # A new node says this before it is added.
        if open_:
            self._log.node_resumed(node)
        else:
            self._log.node_held(node, "it is not schedulable")

    def _resized(self, line: Line) -> None:
        self._log.node_resized(line.fields["objectID"], amounts_of(line))

    def _limit_changed(self, line: Line) -> None:
        queue = line.fields["objectID"]
        if queue == "root":
            self._root_max_changed(line)
            return
        amounts, limits = amounts_of(line), self.limits.setdefault(queue, {})
        which = "max" if line.message == QUEUE_MAX else "guaranteed"
        limits[which] = amounts if any(amounts.values()) else {}
        self._log.queue_configured(queue, **limits)

    def _queue_removed(self, line: Line) -> None:
        if any(self.limits.pop(line.fields["objectID"], {}).values()):
            self._log.queue_configured(line.fields["objectID"])

    def _root_max_changed(self, line: Line) -> None:
        """Remove a node whose removal ends next, since its capacity leaves at this moment."""
        still_on_it = []
        for later in line.ahead(_EVENTS_OF_A_REMOVAL):
            is_root = later.message == QUEUE_MAX and later.fields.get("objectID") == "root"
            if is_root or later.message in (NODE_ADDED, SCHEDULABLE, RESIZED):
                return
            if later.message == _GONE_WITH_ITS_NODE:
                still_on_it.append(later)
            elif later.message == NODE_REMOVED:
                node = later.fields["objectID"]
                for each in still_on_it:
                    self._enter_on(each, node)
                self._node_removed(later)
                return

    def _enter_on(self, line: Line, node: str) -> None:
        """Enter the allocation that a line is about, if no record has put it on its node."""
        key, app, amounts = self._key(line), line.fields["objectID"], amounts_of(line)
        with self._log.citing(line):
            if self._log.has_seen(key):
                self._partition.found_on(key, node)
            else:
                self._partition.allocated(app, key, node, amounts, adopted=True)

    def _node_removed(self, line: Line) -> None:
        self._log.node_leaving(line.fields["objectID"])
        self._log.node_removed(line.fields["objectID"])

    def _app_added(self, line: Line) -> None:
        self._partition.app(line.fields["referenceID"]).queue = line.fields["objectID"]

    def _app_removed(self, line: Line) -> None:
        self._partition.app_removed(line.fields["referenceID"])
        self._vacated.pop(line.fields["referenceID"], None)

    def _key(self, line: Line) -> str:
        return self._partition.key_of(line.fields["referenceID"])

    def _asked(self, line: Line) -> None:
        self._partition.asked(line.fields["objectID"], self._key(line), amounts_of(line))

    def _ask_removed(self, line: Line) -> None:
        self._partition.withdrawn(self._key(line), "its ask was removed")

    def _ask_timed_out(self, line: Line) -> None:
        """Every ask of the gang gets this record, even one whose allocation is already a victim."""
        key = self._key(line)
        if self._log.nodes_of(key) and not self._log.stopping_as(key):
            self._log.stopping(key, "timeout", detail="its gang's placeholders timed out")
        self._partition.withdrawn(key, "timeout")

    def _reserved(self, line: Line) -> None:
        node = line.fields["objectID"] if line.message == "3/2/306" else None
        self._log.reserved(self._key(line), node)

    def _put_on_node(self, line: Line) -> None:
        """Allocate now if the application's record follows. Otherwise it is undone, or a swap."""
        key, node = line.fields["referenceID"], line.fields["objectID"]
        ask = self._partition.asks.get(key)
        for later in line.ahead(_EVENTS_IN_FLIGHT):
            name, app = later.fields.get("referenceID", ""), later.fields.get("objectID")
            ours = ask is not None and app == ask.app
            if later.message == ALLOCATED and (name == key or ours):
                if name != key and name in self._partition.asks:
                    break
                # One with no ask was recovered after a restart, or asked for before the records.
                self._partition.allocated(str(app), key, node, amounts_of(line), adopted=not ask)
                self._partition.also_called(key, name)
                self._read_early.add(name)
                return
            undone = later.message == OFF_THE_NODE and name == key
            if undone or (ours and later.message == _REPLACED) or later.message == PUT_ON_NODE:
                break
        self._placed[key] = node
        if len(self._placed) > _EVENTS_OF_A_REMOVAL:  # Other schedulers' pods never get a record.
            del self._placed[next(iter(self._placed))]

    def _off_the_node(self, line: Line) -> None:
        self._placed.pop(line.fields["referenceID"], None)

    def _allocated(self, line: Line) -> None:
        app, name = line.fields["objectID"], line.fields["referenceID"]
        if name in self._read_early:
            self._read_early.remove(name)
            return
        asks, numbered = self._partition.asks, name.rpartition("-")[0]  # 1.5 numbers its keys.
        key = numbered if name not in asks and numbered in asks else name
        vacated = self._vacated.pop(app, "")
        node = self._placed.pop(key, vacated) or UNKNOWN_NODE
        adopted = bool(vacated) or key not in asks
        self._partition.allocated(app, key, node, amounts_of(line), adopted=adopted)
        self._partition.also_called(key, name)

    def _remark(self, line: Line) -> None:
        key, message = line.fields["objectID"], line.fields.get("message", "")
        if message.startswith(VICTIM):
            if not self._log.has_seen(key):
                app, amounts = line.fields["referenceID"], amounts_of(line)
                self._partition.allocated(app, key, UNKNOWN_NODE, amounts, adopted=True)
            by = _PREEMPTOR.match(message)
            self._partition.stopping(key, "preempted", by[1] if by else "", "" if by else message)

    def _replaced(self, line: Line) -> None:
        key = self._key(line)
        self._vacated[line.fields["objectID"]] = next(iter(self._log.nodes_of(key)), UNKNOWN_NODE)
        self._partition.released(key, "replaced")

    def _gone_with_its_node(self, line: Line) -> None:
        key = self._key(line)
        for node in self._log.nodes_of(key):
            if node != UNKNOWN_NODE:
                self._log.node_leaving(node)
        self._partition.released(key, "node-removed")

    def _released(self, line: Line) -> None:
        key = self._key(line)
        if any(self._never_leaves(line, key, node) for node in self._log.nodes_of(key)):
            self._partition.stranded(key)
        else:
            self._partition.released(key, _REASONS[line.message])

    def _never_leaves(self, line: Line, key: str, node: str) -> bool:
        """Return whether the node is removed, and no record takes the allocation off it."""
        if self._log.state_of(node) == "open" and not _closes_during_release(line, key, node):
            return False
        removed = not self._log.state_of(node)
        for later in line.ahead(_EVENTS_OF_A_REMOVAL):
            if later.fields.get("objectID") == node:
                if later.message == OFF_THE_NODE and later.fields.get("referenceID") == key:
                    return False
                removed |= later.message == NODE_REMOVED
        return removed


def _closes_during_release(line: Line, key: str, node: str) -> bool:
    """Return whether the node's removal may begin before the release has reached the node."""
    for later in line.ahead(_EVENTS_IN_FLIGHT):
        if later.message in (OFF_THE_NODE, _ASK_REMOVED) and later.fields.get("referenceID") == key:
            break
        if later.message == SCHEDULABLE and later.fields.get("objectID") == node:
            return True
    return False


def _next_of_nodes(line: Line, node: str) -> str:
    """Return the message of the next record about the node."""
    ahead = line.ahead(_EVENTS_IN_FLIGHT)
    return next((each.message for each in ahead if each.fields.get("objectID") == node), "")
