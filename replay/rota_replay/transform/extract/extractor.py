"""Finds the facts that had a cause outside the scheduler, and turns them into actions.

In a record, the inputs come before the placements. So an input that follows a placement in the same
instant belongs to a new record, which is how the batches are recovered from facts alone.
"""

from collections import deque
from itertools import chain

from msgspec.structs import replace

from rota_events import facts, inputs
from rota_events.facts import Entry
from rota_events.model.config import Config, QueueConfig
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.state.fold import apply
from rota_replay.scenario import model
from rota_replay.scenario.model import Action
from rota_replay.transform.extract.initial_state import InitialStateBuilder
from rota_replay.transform.extract.provider import ProviderExtractor
from rota_replay.transform.extract.recorded_jobs import RecordedJob
from rota_replay.transform.extract.stretch import Stretch
from rota_replay.transform.extract.transcript import (
    Exit,
    TimedAction,
    Transcript,
    config_of,
    queue_name,
)
from rota_replay.transform.extract.unknown_sizes import UnknownSizes

_PLACING = (facts.JobLocked, facts.JobReserved, facts.AllocationMade)
_SEQS_REMEMBERED = 10_000


def transcribe(stretch: Stretch) -> Transcript:
    """Return the transcript of a stretch, with the actions that build its initial state."""
    state = stretch.state()
    transcript = Transcript(next(stretch.entries()).at_us)
    InitialStateBuilder(transcript, state).write()
    extractor = _Extractor(transcript, state)
    for entry in stretch.entries():
        extractor.read(entry)
    extractor.close()
    if stretch.timeless:
        transcript.notes["the log has no times, so each fact takes a second"] += 1
    return transcript


class _Extractor:
    """Reads a stretch fact by fact, and adds to its transcript."""

    def __init__(self, transcript: Transcript, state: State) -> None:
        self._transcript, self._jobs, self._state = transcript, transcript.jobs, state
        self._ordinary = {name for name, node in state.nodes.items() if node.joined}
        self._batch = 1 + max((timed.batch for timed in transcript.actions), default=0)
        self._requested: set[tuple[str, str]] = set()
        self._recent: deque[tuple[int, int]] = deque(maxlen=_SEQS_REMEMBERED)
        self._provider = ProviderExtractor(transcript)
        self._last: dict[str, int] = {}
        """Where each node's latest removal or restart stands among the actions."""
        self._sizes = UnknownSizes(state)
        self._placed = self._preempts = False
        self._returned = ""
        """The job that the last fact unlocked. If it was ahead, its array's update comes next."""
        self._failed_starts: dict[RecordedJob, list[tuple[int, str]]] = {}

    def read(self, entry: Entry) -> None:
        seq, at_us, fact = entry
        state = self._state
        if at_us != self._transcript.ended_us:
            self._next_batch()
        self._transcript.ended_us = at_us
        self._recent.append((seq, at_us))
        if state.pools:
            self._provider.read(state, fact)
        if isinstance(fact, facts.AllocationFact):
            self._of_allocation(fact, at_us)
        elif isinstance(fact, facts.NodeFact):
            self._of_node(fact, at_us)
        elif isinstance(fact, facts.JobFact):
            self._of_job(fact)
        is_new = isinstance(fact, facts.Submitted) and fact.job not in state.jobs
        apply(state, seq, at_us, fact)
        if is_new and isinstance(fact, facts.Submitted):
            self._submitted(fact)
        elif isinstance(fact, facts.JobDeferred):
            self._deferred(fact)
        elif isinstance(fact, facts.AllocationMade):
            self._jobs.begin(state.allocations[fact.allocation], at_us)
            self._sizes.note_usage(state, fact.node)
        else:
            self._of_cluster(fact)
        self._placed |= isinstance(fact, _PLACING)
        self._returned = fact.job if isinstance(fact, facts.JobUnlocked) else ""

    def close(self) -> None:
        self._blame_nodes()
        self._sizes.fill_in(self._transcript)
        self._complete_config()

    def _blame_nodes(self) -> None:
        """Turn failed starts into faults of their nodes, unless the job's command was bad.

        Only at the end of the stretch is it known which commands were bad.
        """
        transcript = self._transcript
        sound = {
            recorded_job: each
            for recorded_job, each in self._failed_starts.items()
            if not recorded_job.bad_command
        }
        transcript.actions = [
            timed
            for timed in transcript.actions
            if not (
                isinstance(timed.what, Exit)
                and timed.what.at_its_start
                and timed.what.recorded_job in sound
            )
        ]
        for at_us, node in chain.from_iterable(sound.values()):
            transcript.add_earlier(at_us, model.StartsFail(node=node))

    def _complete_config(self) -> None:
        """Fill in what the log did not say of its configuration.

        Another program's log need not declare its queues, and never declares its policy.
        """
        transcript = self._transcript
        if self._state.snapshot.epoch:
            transcript.reconfigure(transcript.with_boot_times)
            return

        def completed(config: Config) -> Config:
            queues = {
                recorded_job.spec.queue: QueueConfig() for recorded_job in self._jobs.all
            } | config.queues
            if self._preempts:
                eager = {"preempt_lower_priority": True, "preempt_after_us": 0}
                queues = {name: replace(queue, **eager) for name, queue in queues.items()}
            return replace(config, queues=queues)

        transcript.notes["the log names no policy, so Rota's default stands in"] += 1
        if self._preempts:
            transcript.notes["the log has preemptions, so each queue preempts at once"] += 1
        transcript.reconfigure(completed)

    def _next_batch(self) -> None:
        self._batch += 1
        self._requested.clear()
        self._placed = False

    def _add(self, what: Action | RecordedJob | Exit) -> None:
        if self._placed:
            self._next_batch()
        self._transcript.actions.append(TimedAction(self._transcript.ended_us, self._batch, what))

    def _submitted(self, fact: facts.Submitted) -> None:
        if isinstance(fact, facts.JobSubmitted) and self._jobs.get(fact.array):
            self._jobs.add_task(fact)
        else:
            self._add(self._jobs.add(self._state.jobs[fact.job], queue_name(fact.queue)))

    def _deferred(self, fact: facts.JobDeferred) -> None:
        """Record a job's dependencies and its `begin`, when it is first deferred."""
        job, recorded_job = self._state.jobs.get(fact.job), self._jobs.get(fact.job)
        if job and recorded_job and recorded_job.job == job.id:
            waits = recorded_job.spec.dependencies or recorded_job.spec.begin
            if fact.awaited or (fact.reason == "begin" and not waits):
                self._jobs.note_waits(self._state, job, job.submitted_us)

    def _of_job(self, fact: facts.JobFact) -> None:
        job, recorded_job = self._state.jobs.get(fact.job), self._jobs.get(fact.job)
        if job is None or recorded_job is None:
            return
        names = [self._jobs.name(job.id)]
        array = self._state.jobs.get(job.array) if recorded_job.job != job.id else None
        match fact:
            case facts.JobHeld() if not (array and array.held):
                self._add(inputs.Hold(jobs=names))
            case facts.JobResumed() if ("resume", job.array) not in self._requested or not array:
                self._add(inputs.Resume(jobs=names))
                self._requested.add(("resume", job.id))
            case facts.JobReprioritized(own=None) | facts.ArrayReprioritized(own=None):
                if ("priority", job.array) not in self._requested or not array:
                    self._add(inputs.Reprioritize(jobs=names, priority=fact.priority))
                    self._requested.add(("priority", job.id))
            case facts.JobSent():
                recorded_job.sent_ahead = True
            case facts.JobUpdated() if not (array and job.id == self._returned):
                self._add(_as_request(fact, job, names))
            case facts.JobCancelling() if not (array and array.cancelling):
                parent = self._jobs.name(fact.cause)
                if not any(parent == each for _, each in recorded_job.spec.dependencies):
                    self._cancel(job.id, recorded_job)
            case facts.JobFinished(outcome="cancelled") if not job.cancelling:
                self._cancel(job.id, recorded_job)

    def _cancel(self, job: str, recorded_job: RecordedJob) -> None:
        if not recorded_job.cancelled:
            self._add(inputs.Cancel(jobs=[self._jobs.name(job)]))
            recorded_job.cancelled = recorded_job.job == job

    def _of_allocation(self, fact: facts.AllocationFact, at_us: int) -> None:
        allocation = self._state.allocations.get(fact.allocation)
        attempt = self._jobs.follow(fact, at_us)
        recorded_job = allocation and self._jobs.get(allocation.job)
        if not (allocation and attempt and recorded_job):
            return
        name, node = self._jobs.name(allocation.job), allocation.node
        foreign = not self._state.snapshot.epoch
        match fact:
            case facts.AllocationStopping(reason="preempted"):
                self._preempts = self._placed = True
            case facts.AllocationStopping(reason="cancelled") if foreign and not fact.detail:
                self._cancel(allocation.job, recorded_job)
            case facts.AllocationReleased(reason="exited"):
                job = self._state.jobs.get(allocation.job)
                if job and (len(job.allocations) == 1 or fact.exit_code) and not job.ending:
                    self._add(
                        Exit(recorded_job, model.JobExits(name=name, exit_code=attempt.exit_code))
                    )
            case facts.AllocationReleased(reason="evicted"):
                self._add(model.JobIsEvicted(name=name))
            case facts.AllocationReleased(reason="vanished"):
                self._add(model.JobVanishes(name=name))
            case facts.AllocationReleased(reason="start-failed"):
                self._failed_starts.setdefault(recorded_job, []).append((allocation.made_us, node))
                self._add(Exit(recorded_job, model.JobExits(name=name), at_its_start=True))
            case facts.AllocationReleased(reason="lost" | "node-removed") if node in self._last:
                self._without_confirming(node, at_us, confirmed=fact.exit_code is not None)

    def _without_confirming(self, node: str, at_us: int, confirmed: bool) -> None:
        """Make a removal forced, or a restart a reboot, if its work went with it unconfirmed."""
        timed = self._transcript.actions[self._last[node]]
        if timed.at_us != at_us or confirmed:
            return
        if isinstance(timed.what, inputs.RemoveNode):
            timed = timed._replace(what=replace(timed.what, force=True))
        else:
            timed = timed._replace(what=model.NodeReboots(node=node))
        self._transcript.actions[self._last[node]] = timed

    def _of_node(self, fact: facts.NodeFact, at_us: int) -> None:
        name, node = fact.node, self._state.nodes.get(fact.node)
        match fact:
            case facts.NodeJoined() if not (node and node.pool):
                self._ordinary.add(name)
                lifetime_us = None if fact.ends_us is None else max(fact.ends_us - at_us, 1)
                self._add(
                    model.NodeJoins(
                        node=name,
                        capacity=fact.capacity,
                        labels=fact.labels,
                        lifetime_us=lifetime_us,
                        takes_ahead=fact.takes_ahead,
                    )
                )
            case _ if node is None or not node.joined:
                pass
            case facts.NodeResized():
                labels = None if fact.labels == node.labels else fact.labels
                self._add(model.NodeResizes(node=name, capacity=fact.capacity, labels=labels))
            case facts.NodeHeld():
                self._add(inputs.HoldNode(node=name, reason=fact.reason))
            case facts.NodeDraining():
                within_us = None if fact.deadline_us is None else max(fact.deadline_us - at_us, 0)
                self._add(inputs.DrainNode(node=name, reason=fact.reason, within_us=within_us))
            case facts.NodeResumed():
                self._add(inputs.ResumeNode(node=name))
            case facts.NodeLeaving() | facts.NodeRemoved() if node and node.mode != "leaving":
                if name in self._ordinary or getattr(fact, "reason", "") not in ("idle", "lost"):
                    self._add(inputs.RemoveNode(node=name))
                    self._last[name] = len(self._transcript.actions) - 1
            case facts.NodeRestarted():
                self._add(model.NodeRestarts(node=name))
                self._last[name] = len(self._transcript.actions) - 1
                if node and node.silent_us is not None:
                    self._transcript.add_earlier(at_us, model.NodeReturns(node=name))
                    self._requested.add(("return", name))
            case facts.NodeLost() if fact.reason != "stray-work":
                silent_us = max(at_us - self._state.config.node_timeout_us, node.since_us + 1)
                self._transcript.add_earlier(silent_us, model.NodeFallsSilent(node=name))
            case facts.NodeReturned() if ("return", name) not in self._requested:
                self._add(model.NodeReturns(node=name))
            case facts.NodeObserved():
                began_us = next((us for seq, us in self._recent if seq >= fact.as_of), at_us)
                poll = model.NodeIsPolled(node=name, takes_us=at_us - began_us, ok=fact.ok)
                self._transcript.add_earlier(began_us, poll)

    def _of_cluster(self, fact: facts.Fact) -> None:
        transcript, state = self._transcript, self._state
        foreign_queue = isinstance(fact, facts.QueueConfigured) and not state.snapshot.epoch
        if isinstance(fact, facts.ConfigApplied) or foreign_queue:
            config = config_of(state) if foreign_queue else state.config
            if self._jobs.all:
                self._add(inputs.Configure(config=config))
            else:
                transcript.config = config
        elif isinstance(fact, facts.LeaderElected) and fact.epoch > 1:
            self._next_batch()
            self._add(model.Crash())
            self._placed = True


def _as_request(fact: facts.JobUpdated, job: Job, names: list[str]) -> inputs.Update:
    """Return a request for only what the fact changes, since a task may differ from its array."""
    amounts = dict.fromkeys(job.resources, 0) | fact.resources
    return inputs.Update(
        jobs=names,
        resources={name: n for name, n in amounts.items() if n != job.resources.get(name)},
        time_limit_us=None if fact.time_limit_us == job.spec.time_limit_us else fact.time_limit_us,
        retries=None if fact.retries == job.spec.retries else fact.retries,
    )
