"""Reads the JSON log of Arvados's cloud dispatcher.

A container is a job, a cloud instance is a node, and a crunch-run process is an allocation.
Goroutines write the lines, so a line may come late, and a line about an unlock is written before
the call, which may then fail.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from sortedcontainers import SortedList

from rota_events import facts
from rota_events.log.formats import LogInput
from rota_events.log.formats.timestamps import parse_timestamp
from rota_replay.importers.lines import Line, in_order, json_object, text_lines, well_typed
from rota_replay.importers.reader import Files, Reader
from rota_replay.importers.translator import Translator

_ROUTINE = (
    *("boot failed", "cancelling container because", "container finished -- ", "creating new"),
    *("container on hold -- ", "error cancelling container", "error locking", "error unlocking"),
    *("error requeueing", "FixStaleLocks finished", "kill attempt unsuccessful", "listening"),
    *("loaded initial instance list", "not locking: ", "not restarting yet: ", "quota error"),
    *("shutdown requested", "request", "response", "error starting crunch-run"),
)
_NOT_TEXT = {"PID": int, "Priority": int, "Signal": int, "isQuotaError": bool}
_NO_LOCKS = "when containers are locked, which the dispatcher logs only at the level `debug`"
_UNLOCK_FAILED = ("error unlocking", "error requeueing container")
_AFTER_AN_UNLOCK = (*_UNLOCK_FAILED, "lock succeeded", "unlock because", "requeueing", "dropping")


@dataclass(slots=True)
class _Container:
    """A container in the dispatcher's queue. One that came before the log has the `priority` 0.

    `end` is the state in which it left the queue, if its process has yet to end. `lock_unlogged`
    says that it started before its lock was logged.
    """

    priority: int = 0
    end: str = ""
    lock_unlogged: bool = False


class ArvadosReader(Reader):
    """Translates the dispatcher's lines."""

    def __init__(self, files: Files, log: Translator) -> None:
        super().__init__(files, log)
        self._containers: dict[str, _Container] = {}
        self._by_priority: SortedList[tuple[int, str]] = SortedList()
        self._pid: object = None
        self._has_started = False
        self._by_start: dict[str, Callable[[Line], None]] = {
            "adding container to queue": self._added,
            "lock succeeded": self._locked,
            "unlock because": self._unlocking,
            "requeueing locked container": self._unlocking,
            "starting container": self._starting,
            "crunch-run process started": self._starting,
            "crunch-run process detected": self._starting,
            "killing crunch-run process": self._killing,
            "sending signal": self._signalled,
            "crunch-run process ended": self._ended,
            "crunch-run process abandoned": self._ended,
            "dropping container from queue": self._dropped,
            "cancel container with no suitable instance type": self._fits_nothing,
            "create failed": self._create_failed,
            "instance appeared in cloud": self._appeared,
            "instance booted": self._booted,
            "boot probe succeeded": self._booted,
            "probes succeeded": self._booted,
            "set idle behavior": self._idle_behavior,
            "unkillable container": self._idle_behavior,
            "shutdown worker": self._shutting_down,
            "shutting down": self._shutting_down,
            "instance unresponsive": self._shutting_down,
            "new instance unresponsive": self._shutting_down,
            "instance disappeared in cloud": self._disappeared,
            "FixStaleLocks starting": self._dispatcher_starts,
        }
        self._starts = tuple(self._by_start)
        log.cannot_show("the sizes of containers and instances", "node-capacity")
        log.cannot_show("exit codes, or changes of priority")
        log.cannot_show("whether a vanished instance was drained first", "drain-before-remove")
        log.cannot_show(_NO_LOCKS, "no-lock-flapping", "no-lock-churn")

    def lines(self) -> Iterator[Line]:
        return in_order(self.files["arvados"], _parse)

    def read(self, line: Line) -> None:
        if (pid := line.fields.get("PID", self._pid)) != self._pid:
            if self._pid is not None:
                self._restart()
            self._pid, self._has_started = pid, False
        if line.message.startswith(self._starts):
            self.log.ignore()
            self._by_start[next(filter(line.message.startswith, self._starts))](line)

    def _dispatcher_starts(self, line: Line) -> None:
        if self._has_started:  # In a container, each run of the dispatcher has the same PID.
            self._restart()
        self._has_started = True

    def _restart(self) -> None:
        self.log.restarted()
        for uuid in [uuid for uuid, each in self._containers.items() if each.end]:
            self._finish(uuid)

    def _added(self, line: Line) -> None:
        uuid, fields = line.fields["ContainerUUID"], line.fields
        priority = fields.get("Priority", 0)
        kind = fields.get("InstanceType") or fields.get("InstanceTypes", "")
        self.log.submitted(uuid, priority=priority, name=kind)
        if earlier := self._containers.get(uuid):
            self._by_priority.discard((earlier.priority, uuid))
        self._containers[uuid] = _Container(priority)
        self._by_priority.add((priority, uuid))

    def _locked(self, line: Line) -> None:
        uuid = line.fields["ContainerUUID"]
        self.log.limits.pop(_NO_LOCKS, None)
        container = self._containers.get(uuid)
        if container and container.lock_unlogged:
            container.lock_unlogged = False
        elif not self._has_finished(uuid):
            # The API server locks only what is queued, so there was an unlock that has no line.
            self.log.unlocked(uuid, "lost")
            self.log.locked(uuid)

    def _unlocking(self, line: Line) -> None:
        uuid = line.fields["ContainerUUID"]
        if _unlock_fails(line, uuid):
            return
        displaced = line.message.startswith("unlock because")
        if displaced and _NO_LOCKS in self.log.limits and not self.log.is_locked(uuid):
            self._lock_without_a_line(uuid)
        container = self._containers.get(uuid)
        if displaced:
            self.log.unlocked(uuid, "displaced", for_=self._outranking(container))
        else:
            self.log.unlocked(uuid, "held" if line.fields.get("Priority") == 0 else "exited")
        if container:
            container.lock_unlogged = False

    def _lock_without_a_line(self, uuid: str) -> None:
        """Enter the lock that an unlock proves, since the API server unlocks nothing else."""
        if not self._has_finished(uuid):
            self.log.cannot_show(_NO_LOCKS)  # The unlocks are enough for the rules.
            self.log.locked(uuid)

    def _has_finished(self, uuid: str) -> bool:
        return self.log.has_seen(uuid) and not self.log.is_live(uuid)

    def _outranking(self, loser: _Container | None) -> str:
        """Return the container of the highest priority, unless the loser's is known to be as high.

        The line says that there is such a container, and does not name it.
        """
        priority, uuid = self._by_priority[-1] if self._by_priority else (0, "")
        return uuid if priority > (loser.priority if loser else 0) else ""

    def _starting(self, line: Line) -> None:
        uuid, instance = line.fields["ContainerUUID"], line.fields["Instance"]
        if instance in self.log.nodes_of(uuid) and line.message != "starting container":
            return
        self._booted(line)
        if self._has_finished(uuid):
            return  # It was cancelled as it started, and the dispatcher kills the process next.
        if line.message == "starting container":
            container = self._containers.setdefault(uuid, _Container())
            container.lock_unlogged = not self.log.is_locked(uuid)
        self.log.allocated(uuid, instance, adopted=line.message != "starting container")

    def _killing(self, line: Line) -> None:
        uuid, reason = line.fields["ContainerUUID"], str(line.fields.get("Reason", ""))
        # The process of a container that is complete is only tidied away.
        if self.log.nodes_of(uuid) and not self.log.stopping_as(uuid) and "Complete" not in reason:
            self.log.stopping(uuid, "cancelled", detail=reason)

    def _signalled(self, line: Line) -> None:
        self.log.signalled(line.fields["ContainerUUID"], int(line.fields["Signal"]))

    def _ended(self, line: Line) -> None:
        uuid = line.fields["ContainerUUID"]
        if line.fields["Instance"] in self.log.nodes_of(uuid):
            lost = line.message.endswith("abandoned")
            self._release(uuid, "lost" if lost else self.log.stopping_as(uuid) or "exited")

    def _release(self, uuid: str, reason: str) -> None:
        self.log.released(uuid, reason)
        if uuid in self._containers and self._containers[uuid].end:
            self._finish(uuid)

    def _dropped(self, line: Line) -> None:
        uuid, state = line.fields["ContainerUUID"], str(line.fields["State"])
        if self.log.is_live(uuid):
            self._containers.setdefault(uuid, _Container()).end = state
            if not self.log.nodes_of(uuid):  # A container's state is final before its process ends.
                self._finish(uuid)

    def _finish(self, uuid: str) -> None:
        container = self._containers.pop(uuid)
        self._by_priority.discard((container.priority, uuid))
        state = container.end
        if state == "Complete":
            self.log.finished(uuid)
        else:
            self.log.finished(uuid, "cancelled", f"it left the dispatcher's queue as {state}")

    def _fits_nothing(self, line: Line) -> None:
        uuid = line.fields["ContainerUUID"]
        if not self.log.has_seen(uuid):
            self.log.submitted(uuid)
            self.log.finished(uuid, "cancelled", "no instance type is suitable")

    def _create_failed(self, line: Line) -> None:
        fields = line.fields
        self.log.emit(
            facts.PoolBlocked(
                pool=str(fields.get("InstanceType", "")),
                reason="quota" if fields.get("isQuotaError") else "error",
                until_us=line.at_us or 0,
                detail=str(fields.get("error", "")),
            )
        )

    def _appeared(self, line: Line) -> None:
        self.log.node_booting(line.fields["Instance"])

    def _booted(self, line: Line) -> None:
        if self.log.state_of(line.fields["Instance"]) == "booting":
            self.log.node_joined(line.fields["Instance"])

    def _idle_behavior(self, line: Line) -> None:
        instance, behavior = line.fields["Instance"], line.fields.get("IdleBehavior", "drain")
        if behavior == "run":
            self.log.node_resumed(instance)
        elif behavior == "hold":
            self.log.node_held(instance)
        else:
            self.log.node_draining(instance)

    def _shutting_down(self, line: Line) -> None:
        instance = line.fields.get("Instance", "")
        if self.log.state_of(instance) == "booting":
            self.log.node_removed(instance)
        elif instance:
            idle = line.message == "shutdown worker"
            self.log.node_leaving(instance, "idle" if idle else line.message[:40])

    def _disappeared(self, line: Line) -> None:
        instance = line.fields["Instance"]
        for uuid in self.log.jobs_on(instance):
            self._release(uuid, "lost")
        self.log.node_removed(instance)
        self.log.emit(facts.NodeDestroyed(node=instance))


def _unlock_fails(line: Line, uuid: str) -> bool:
    for later in line.ahead():
        if later.fields.get("ContainerUUID") == uuid and later.message.startswith(_AFTER_AN_UNLOCK):
            return later.message.startswith(_UNLOCK_FAILED)
    return False


def _parse(file: LogInput) -> Iterator[Line]:
    for line in text_lines(file):
        fields = json_object(line.text)
        with suppress(KeyError, ValueError):
            line.at_us, line.message = parse_timestamp(fields["time"]), str(fields["msg"])
            line.fields = well_typed(fields, _NOT_TEXT)
            line.routine = fields.get("level") == "debug" or line.message.startswith(_ROUTINE)
        yield line
