"""Translates the lines of YuniKorn's scheduler log, from version 1.4 on.

Goroutines log after they act, so their lines can cross. An allocation is therefore taken from the
last line about it and a release from the first, and where a line shows that an allocation exists
whose own line is still to come, that line is read early.
"""

import re
from collections.abc import Callable
from typing import Any

from rota_replay.importers.lines import Line
from rota_replay.importers.translator import UNKNOWN_NODE
from rota_replay.importers.yunikorn.log_syntax import amounts_in
from rota_replay.importers.yunikorn.partition import Application, Partition

_ALLOCATED = "scheduler allocation processed"
_LEAVING = "removing node from partition"
_CAPACITY_CHANGED = "updated available resources from"
_NO_NODE = "node not found while releasing allocation"
_OFF_THE_NODE = ("removing allocation from node", "replacing placeholder allocation on node")
_GONE_WITH_ITS_NODE = ("node removal: allocation removed", "allocation removed from node")
_ASK_REMOVED = "ask removed successfully from application"
_REASONS = {"PREEMPTED_BY_SCHEDULER": "preempted", "TIMEOUT": "timeout"}
_IDS = ("uuid", "UUID", "allocationID", "allocationId", "allocationUid")
_KEY_IN_TEXT = re.compile(r"allocationKey[= ]([^,\s]+)")
_ID_IN_TEXT = re.compile(r"(?:uuid|allocationID)=([^,\s]+)")
_MADE_IN_TEXT = re.compile(r"result=Allocated|Allocated true")
_LINES_IN_FLIGHT = 200
_LINES_OF_A_REMOVAL = 5_000
_REMOVAL_US = 60_000_000


class SchedulerLog:
    """Reads the log's lines. `beside_events` says that the events cover the same time."""

    def __init__(self, partition: Partition) -> None:
        self._partition, self._log = partition, partition.log
        self.beside_events = False
        self._root_max: tuple[dict[str, int], dict[str, int]] = {}, {}
        self._on_node: dict[str, Any] = {}
        self._found = ""
        self._read_early: dict[str, None] = {}
        self._unnamed_victims: list[Line] = []
        self._has_passed_over = False
        self._replacing: tuple[str, str] = "", ""
        self._handlers: dict[str, Callable[[Line], None]] = {
            "servicecontext start all services": self._starts,
            "updating root queue max resources": self._root_max_changed,
            f"{_CAPACITY_CHANGED} added node": self._node_added,
            _LEAVING: self._node_leaving,
            f"{_CAPACITY_CHANGED} removed node": self._node_removed,
            "added application to partition": self._app_added,
            "application completed and removed from queue": self._app_removed,
            "application removed from partition": self._app_removed,
            "removing terminated application from the application list": self._app_removed,
            "app is not found, skipping while removing the node": self._app_removed,
            "ask added successfully to application": self._asked,
            _ASK_REMOVED: self._ask_removed,
            "allocation ask is reserved": self._reserved,
            "allocation ask is unreserved": self._reserved,
            "node allocation processed": self._put_on_node,
            "allocation found on queue": self._found_on_queue,
            "reservation found for allocation found on queue": self._found_on_queue,
            _ALLOCATED: self._allocated,
            "node was removed while allocating": self._allocated_too_late,
            "target node was removed while allocating": self._allocated_too_late,
            "recovered allocation": self._recovered,
            "added existing allocation": self._recovered,
            "external allocation placed": self._recovered,
            "updated allocated resources for application": self._resized,
            "preempting task": self._preempting,
            "preempting victim for quota change preemption": self._preempting,
            "preempting victims for quota change preemption": self._preempting,
            "scheduler replace placeholder processed": self._swap_begins,
            "replacing placeholder allocation": self._swap_confirmed,
            "replacing placeholder allocation on node": self._swapped,
            "allocation removed from node and replacement confirmed": self._swapped_by_removal,
            "inflight placeholder replacement reversed due to node removal": self._swap_undone,
            "removing allocation from application": self._releasing,
            "remove all allocations": self._releasing_all,
            "removing allocation from node": self._off_the_node,
            _NO_NODE: self._stranded,
            **dict.fromkeys(_GONE_WITH_ITS_NODE, self._gone_with_its_node),
        }

    def read(self, line: Line) -> None:
        if handler := self._handlers.get(line.message):
            handler(line)
        elif line.message.startswith("placeholder timeout, releasing"):
            self._timed_out(line)
        elif line.message.startswith("allocation is already released"):
            self._victim_passed_over(line)
        elif line.message.startswith("found victims for") and "quota" not in line.message:
            self._unnamed_victims += [line] * min(int(line.fields.get("no.of victims", 1)), 1_000)
            del self._unnamed_victims[:-10_000]
        else:
            return
        self._log.ignore()

    def _key(self, line: Line) -> str:
        if not (key := self._key_if_any(line)):
            raise KeyError("allocationKey")
        return key

    def _key_if_any(self, line: Line) -> str:
        """Return the key of the ask that a line is about, in whichever way it names that."""
        fields = line.fields
        if in_text := _KEY_IN_TEXT.search(fields.get("allocation", "")):
            return in_text[1]
        return self._partition.key_of(_first(fields, "allocationKey", "allocKey", "ask", *_IDS))

    def _starts(self, line: Line) -> None:
        self._partition.restarted()
        self._read_early.clear()

    def _root_max_changed(self, line: Line) -> None:
        old, new = (amounts_in(line.fields[name]) for name in ("current max", "new max"))
        self._root_max = old, new
        about_nodes = (line.message, _CAPACITY_CHANGED, _LEAVING, "adding node")
        ahead = (e.message for e in line.ahead(_LINES_IN_FLIGHT))
        if next((e for e in ahead if e.startswith(about_nodes)), "").startswith(_CAPACITY_CHANGED):
            return
        if not self.beside_events and _growth(old, new):
            self._log.cannot_show("which node grew, so no node's capacity is known after that")
            for node in self._log.nodes():
                self._log.node_resized(node, None)

    def _node_added(self, line: Line) -> None:
        """The line has only the partition's total, so the node's capacity is what that gained."""
        old, new = self._root_max
        told = new == amounts_in(line.fields["partitionResource"])
        self._log.node_joined(line.fields["nodeID"], _growth(old, new) if told else None)
        self._root_max = {}, {}

    def _node_leaving(self, line: Line) -> None:
        node, partition = line.fields["nodeID"], self._partition
        draining, drained = line.message == _LEAVING, []
        for later in line.ahead(_LINES_OF_A_REMOVAL):
            draining &= not later.message.startswith(_CAPACITY_CHANGED)
            is_over = later.message in (_LEAVING, "adding node to partition")
            if is_over or (later.at_us or 0) > (line.at_us or 0) + _REMOVAL_US:
                break
            if later.message in _GONE_WITH_ITS_NODE and later.fields.get("nodeID") == node:
                if not (key := self._key_if_any(later)):
                    continue
                with self._log.citing(later):
                    if not self._log.nodes_of(key) and not partition.was_released(key):
                        # It came before the log, or its own line is still to come.
                        self._adopt(later.fields.get("appID", ""), key, node)
                    elif not draining:
                        partition.found_on(key, node)
                drained += [later] * draining
        self._log.node_leaving(node)
        for later in drained:  # Its queue may give the room to another pod before this is logged.
            with self._log.citing(later):
                self._gone_with_its_node(later)

    def _adopt(self, app: str, key: str, node: str, resources: str = "") -> None:
        """Enter an allocation that a line takes for granted."""
        self._partition.allocated(app, key, node, amounts_in(resources), adopted=True)
        self._note_read_early(key)

    def _note_read_early(self, key: str) -> None:
        self._read_early[key] = None
        if len(self._read_early) > _LINES_OF_A_REMOVAL:
            del self._read_early[next(iter(self._read_early))]

    def _was_read_early(self, *names: str) -> bool:
        found = [name for name in names if name in self._read_early]
        for name in found:
            del self._read_early[name]
        return bool(found)

    def _catch_up(self, line: Line, keys: list[str]) -> None:
        """Read the line of the allocation in flight, if it is of one of these waiting asks."""
        waiting = {k for k in keys if k in self._partition.asks and not self._log.nodes_of(k)}
        for later in line.ahead(_LINES_IN_FLIGHT) if waiting else ():
            if later.message.startswith("ask added") and later.fields.get("ask") in waiting:
                return
            if later.message == _ALLOCATED:  # One goroutine allocates, so only one is in flight.
                if (key := later.fields.get("allocationKey")) in waiting:
                    with self._log.citing(later):
                        self._allocated(later)
                    self._note_read_early(key)
                return

    def _node_removed(self, line: Line) -> None:
        if self._log.state_of(line.fields["nodeID"]) != "leaving":  # It began before the log.
            self._node_leaving(line)
        self._log.node_removed(line.fields["nodeID"])

    def _gone_with_its_node(self, line: Line) -> None:
        self._partition.released(self._key(line), "node-removed")

    def _app_added(self, line: Line) -> None:
        app = self._partition.app(line.fields["applicationID"])
        app.queue, app.whole = line.fields["placed queue"].lower(), True

    def _app_removed(self, line: Line) -> None:
        self._partition.app_removed(_first(line.fields, "applicationID", "appID"))

    def _asked(self, line: Line) -> None:
        fields = line.fields
        key, resources = fields["ask"], amounts_in(fields["pendingDelta"])
        placeholder, user = fields.get("placeholder") is True, fields.get("user", "")
        self._read_early.pop(key, None)
        self._partition.asked(fields["appID"], key, resources, placeholder, user)

    def _ask_removed(self, line: Line) -> None:
        key = line.fields["ask"]
        keys = [key] if key else self._partition.keys_of(line.fields["appID"])
        self._catch_up(line, keys)
        for each in keys:
            self._partition.withdrawn(each, "its ask was removed")

    def _reserved(self, line: Line) -> None:
        node = None if line.message.endswith("unreserved") else line.fields["node"]
        self._log.reserved(line.fields["allocationKey"], node)

    def _put_on_node(self, line: Line) -> None:
        """Remember the line. It comes before the queue's check, which may undo it."""
        self._on_node = line.fields

    def _found_on_queue(self, line: Line) -> None:
        fields = line.fields
        self._found = fields["allocation"] if _MADE_IN_TEXT.search(fields["allocation"]) else ""
        if fields["appID"] in self._partition.apps and "queueName" in fields:
            self._partition.apps[fields["appID"]].queue = fields["queueName"]

    def _allocated(self, line: Line) -> None:
        fields, self._found = line.fields, ""
        key, other_name = fields["allocationKey"], _first(fields, *_IDS)
        if not self._was_read_early(key, other_name):
            resources = amounts_in(fields["allocatedResource"])
            placeholder = fields.get("placeholder") is True
            node = fields["targetNode"]
            self._partition.allocated(fields["appID"], key, node, resources, placeholder)
            self._partition.also_called(key, other_name)

    def _allocated_too_late(self, line: Line) -> None:
        """The core gives up after it has charged the allocation that it last found."""
        found, self._found = self._found, ""
        key, other_name = _KEY_IN_TEXT.search(found), _ID_IN_TEXT.search(found)
        names = [each[1] for each in (key, other_name) if each]
        if not key or self._was_read_early(*names) or self._log.nodes_of(key[1]):
            return
        node = line.fields["nodeID"]
        if (named := re.search(r"Node=([^,\s]+)", found)) and named[1] != node:
            node = named[1]  # Only the node that it had reserved is gone.
        self._partition.allocated(line.fields["appID"], key[1], node, {})
        self._partition.also_called(key[1], names[-1])
        if line.message.startswith("target"):  # These versions let the ask wait again.
            self._partition.released(key[1], "node-removed")

    def _recovered(self, line: Line) -> None:
        fields, key = line.fields, self._key(line)
        on_node = self._on_node if self._on_node.get("allocationKey") == key else {}
        resources = amounts_in(on_node.get("allocatedResource", ""))
        app, placeholder = fields["appID"], fields.get("placeholder") is True
        if not self._log.nodes_of(key):
            self._partition.asked(app, key, resources, placeholder)
            node = on_node.get("targetNode", UNKNOWN_NODE)
            self._partition.allocated(app, key, node, resources, placeholder, adopted=True)
            self._partition.also_called(key, _first(fields, *_IDS))

    def _resized(self, line: Line) -> None:
        key, resources = line.fields["alloc"], amounts_in(line.fields["updatedResources"])
        if (nodes := self._log.nodes_of(key)) and not self._log.stopping_as(key):
            self._log.released(key, "replaced", detail="it was resized")
            self._partition.allocated(line.fields["appID"], key, nodes[0], resources, adopted=True)

    def _preempting(self, line: Line) -> None:
        fields = line.fields
        key = _first(fields, "victimAllocationKey", "victim allocation key", "allocationKey")
        if not key:
            raise KeyError("victimAllocationKey")
        self._catch_up(line, [key])
        if not self._log.has_seen(key):
            app = _first(fields, "victimApplicationID", "victim application", "applicationID")
            node = _first(fields, "victimNodeID", "victim node", "nodeID") or UNKNOWN_NODE
            sizes = "victimAllocatedResource", "victim allocated resources", "allocatedResources"
            self._adopt(app, key, node, _first(fields, *sizes))
        detail = "its queue is over its quota" if "quota" in line.message else ""
        self._partition.stopping(key, "preempted", fields.get("askAllocationKey", ""), detail)

    def _victim_passed_over(self, line: Line) -> None:
        """Note that this may be a second fate. No line lists the notices that are sent."""
        if not self._has_passed_over:
            self._has_passed_over = True
            self._log.cannot_show(
                "whether the resource manager was still told to preempt a victim that was "
                f"already being released, such as {self._key(line)} at {line.citation().place}"
            )

    def victim_named(self, event: Line, key: str) -> None:
        """Take a victim from the events, if the log has only counted it."""
        named = (e for e in event.ahead(_LINES_IN_FLIGHT) if e.message.startswith("preempting"))
        is_logged = self._log.stopping_as(key) == "preempted" or any(
            key in each.fields.values() for each in named
        )
        if self._unnamed_victims and not is_logged:
            self._unnamed_victims.pop(0)
            self._partition.stopping(key, "preempted", detail=event.fields["message"])

    def _timed_out(self, line: Line) -> None:
        """The line gives a count and no keys, so it is used only if the count leaves no choice."""
        fields, log = line.fields, self._log
        app = self._partition.apps.get(fields["AppID"], Application())
        count = fields.get("releasing", fields.get("releasing placeholders"))
        held = [key for key, ask in app.asks.items() if ask.placeholder and log.nodes_of(key)]
        free = [key for key in held if not log.stopping_as(key)]
        choices = [free]
        if "preempted" not in fields:  # Otherwise the line says that it has left the victims out.
            choices.append([key for key in held if log.stopping_as(key) in ("", "preempted")])
            if "placeholders being replaced" not in fields:
                choices.append(held)
        for key in next((each for each in choices if len(each) == count and app.whole), ()):
            log.stopping(key, "timeout", detail="its gang's placeholders timed out")

    def _swap_begins(self, line: Line) -> None:
        fields, partition = line.fields, self._partition
        real, app = fields["allocationKey"], fields["appID"]
        names = [value for name, value in fields.items() if name.startswith("placeholder released")]
        placeholder = partition.key_of(names[0] if names else fields["placeholder released"])
        self._found = ""
        if not self._log.has_seen(placeholder):
            partition.allocated(app, placeholder, UNKNOWN_NODE, {}, placeholder=True, adopted=True)
        if not self._log.has_seen(real):
            partition.asked(app, real, {})
        partition.stopping(placeholder, "replaced", real)
        if real in partition.asks and placeholder in partition.asks:
            partition.asks[real].swap, partition.asks[placeholder].swap = placeholder, real
            partition.also_called(real, _first(fields, *_IDS))

    def _swap_confirmed(self, line: Line) -> None:
        key = self._key(line)
        ask = self._partition.asks.get(key)
        real = ask.swap if ask else ""
        self._replacing = key, real
        outcome = self._outcome(line, key)
        if outcome != _NO_NODE:
            self._partition.released(key, "replaced")
        if outcome not in _OFF_THE_NODE:
            self._partition.swap_undone(real)

    def _swapped(self, line: Line) -> None:
        placeholder, real = self._replacing
        if placeholder == self._key(line):
            self._take_over(placeholder, real, line.fields["allocation nodeID"])

    def _swapped_by_removal(self, line: Line) -> None:
        placeholder = self._key(line)
        ask = self._partition.asks.get(placeholder)
        self._partition.released(placeholder, "replaced")
        self._take_over(placeholder, ask.swap if ask else "", line.fields["replacement nodeID"])

    def _take_over(self, placeholder: str, real: str, node: str) -> None:
        ask = self._partition.asks.get(real)
        if not self._was_read_early(real) and ask and not self._log.nodes_of(real):
            self._partition.allocated(ask.app, real, node, {}, adopted=True, replaces=placeholder)

    def _swap_undone(self, line: Line) -> None:
        for key in (self._key(line), line.fields.get("replacement allocationKey", "")):
            self._partition.swap_undone(key)

    def _outcome(self, line: Line, key: str) -> str:
        """Return the message of the line that says how a release went, if there is one."""
        ends = (_NO_NODE, *_OFF_THE_NODE, _ASK_REMOVED)
        for later in line.ahead() if self._log.nodes_of(key) else ():
            if later.message in ends and self._key_if_any(later) == key:
                return later.message
            if later.message == line.message:  # One goroutine releases, so this one is over.
                break
        return ""

    def _releasing(self, line: Line) -> None:
        key, kind = self._key(line), line.fields["terminationType"]
        self._catch_up(line, [key])
        if self._outcome(line, key) == _NO_NODE:
            return
        reason, log = _REASONS.get(kind, "exited"), self._log
        unannounced = reason == "preempted" and log.nodes_of(key) and not log.stopping_as(key)
        if unannounced and self._unnamed_victims:
            with log.citing(self._unnamed_victims.pop(0)):
                log.stopping(key, reason, detail="a pod that must run on its node needs the room")
        self._partition.released(key, reason, kind)

    def _releasing_all(self, line: Line) -> None:
        for key in self._partition.keys_of(line.fields["appID"]):
            self._partition.released(key, "exited")

    def _off_the_node(self, line: Line) -> None:
        self._partition.released(self._key(line), "exited")

    def _stranded(self, line: Line) -> None:
        key = self._key(line)
        if not self._log.has_seen(key):
            self._adopt(line.fields["appID"], key, line.fields["nodeID"])
        self._partition.stranded(key)


def _first(fields: dict[str, Any], *names: str) -> str:
    """Return the first of these fields that the line has, or ""."""
    return next((str(fields[name]) for name in names if name in fields), "")


def _growth(old: dict[str, int], new: dict[str, int]) -> dict[str, int]:
    return {name: more for name, amount in new.items() if (more := amount - old.get(name, 0)) > 0}
