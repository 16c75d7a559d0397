"""Writes the actions that bring an empty cluster to the state in which a stretch begins.

A running job must get its own nodes without being tied to them, so it is submitted while all other
nodes are held. That happens at its true time, so that its age and its time limit are right. The
waiting jobs come last, in their order.
"""

from rota_events import inputs
from rota_events.state import State
from rota_events.state.cluster import oldest_first
from rota_events.state.entities import Job, Node
from rota_events.state.waiting import arrival_of
from rota_replay.scenario import model
from rota_replay.scenario.model import Action
from rota_replay.transform.extract.recorded_jobs import RecordedJob
from rota_replay.transform.extract.transcript import (
    Exit,
    TimedAction,
    Transcript,
    config_of,
    queue_name,
)


class InitialStateBuilder:
    """Adds to a transcript the actions that build one state."""

    def __init__(self, transcript: Transcript, state: State) -> None:
        self._transcript, self._state = transcript, state
        self._nodes = [node for node in state.nodes.values() if node.joined]
        self._open = {node.name for node in self._nodes}
        running = oldest_first(
            each for each in state.allocations.values() if each.job in state.jobs
        )
        self._running = {each.job: each.made_us for each in reversed(running)}
        self._order = list(dict.fromkeys(each.job for each in running))
        self._now_us = min([state.at_us, *self._running.values()])
        self._batch = 0
        self._submitted_us: dict[str, int] = {}

    def write(self) -> None:
        state, transcript = self._state, self._transcript
        transcript.config = config_of(state)
        self._add(*map(self._join, self._nodes))
        for name in self._order:
            self._now_us = max(self._now_us, self._running[name])
            allocations = state.allocations_of(state.jobs[name])
            self._leave_open({each.node for each in allocations})
            self._add(self._add_job(state.jobs[name]))
            for each in allocations:
                transcript.jobs.begin(each, state.at_us)
        self._restore_nodes()
        for job in sorted(state.jobs.values(), key=arrival_of):
            if job.id not in self._running and (job.tasks is None or job.tasks.pending):
                self._now_us = max(self._now_us, min(job.submitted_us, state.at_us))
                self._add(self._add_job(job), *self._requests(job))
        self._now_us = max(self._now_us, state.at_us)
        for name in self._order:
            self._add(*self._requests(state.jobs[name]))
        self._add(*(inputs.RemoveNode(node=n.name) for n in self._nodes if n.mode == "leaving"))
        for job in state.jobs.values():
            if job.id in self._submitted_us:
                transcript.jobs.note_waits(state, job, self._submitted_us[job.id])

    def _add(self, *batch: Action | RecordedJob | Exit) -> None:
        self._batch += 1
        self._transcript.actions += (TimedAction(self._now_us, self._batch, each) for each in batch)

    def _join(self, node: Node) -> model.NodeJoins:
        if node.pool:
            self._transcript.notes["pools' nodes that were already up join as ordinary nodes"] += 1
        lifetime_us = None if node.ends_us is None else max(node.ends_us - self._now_us, 1)
        return model.NodeJoins(
            node=node.name,
            capacity=node.capacity,
            labels=node.labels,
            lifetime_us=lifetime_us,
            takes_ahead=node.takes_ahead,
        )

    def _leave_open(self, wanted: set[str]) -> None:
        """Resume the wanted nodes, and hold all the others."""
        wanted &= {node.name for node in self._nodes}
        self._add(
            *(inputs.HoldNode(node=name) for name in sorted(self._open - wanted)),
            *(inputs.ResumeNode(node=name) for name in sorted(wanted - self._open)),
        )
        self._open = wanted

    def _restore_nodes(self) -> None:
        self._leave_open({node.name for node in self._nodes if node.mode == "up"})
        for node in self._nodes:
            if node.mode == "draining":
                deadline_us = node.drain_deadline_us
                within_us = None if deadline_us is None else max(deadline_us - self._now_us, 0)
                self._add(inputs.DrainNode(node=node.name, within_us=within_us))
            if node.silent_us is not None:
                silent_us = node.silent_us - self._state.config.node_timeout_us
                self._now_us = max(self._now_us, silent_us)
                self._add(model.NodeFallsSilent(node=node.name))

    def _add_job(self, job: Job) -> RecordedJob:
        self._submitted_us[job.id] = self._now_us
        if job.deferred == "backoff":
            self._transcript.notes["jobs that were backing off at the start are ready at once"] += 1
        return self._transcript.jobs.add(job, queue_name(job.queue))

    def _requests(self, job: Job) -> list[Action]:
        names = [self._transcript.jobs.name(job.id)]
        held: list[Action] = [inputs.Hold(jobs=names)] if job.held else []
        return [*held, inputs.Cancel(jobs=names)] if job.cancelling else held
