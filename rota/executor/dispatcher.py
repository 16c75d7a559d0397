"""Submits an executor's calls, follows their jobs and completes their futures, in one thread.

It polls for the jobs that have finished. That holds nothing open in the scheduler, however many
calls there are, and needs no repair after a restart.
"""

import os
import shutil
import threading
import time
from collections import deque
from concurrent.futures import BrokenExecutor, Future, InvalidStateError
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from rota.client.blocking import BlockingClient
from rota.client.failures import JobFailed, describe_failure
from rota.executor.calls import outcome_path, read_outcome
from rota_events.errors import BadInput, Unreachable
from rota_events.model.spec import JobSpec
from rota_events.protocol.views import JobView

CALLS_IN_A_SUBMISSION = 1_000
SHORTEST_PAUSE_S = 0.02
LONGEST_PAUSE_S = 1.0
JOBS_POLLED_PER_S = 5_000


class Call(Future[Any]):
    """The future of one call. `job` is the id of its job, or empty until that is submitted.

    It never counts as `running`, so that `cancel` works at any time, and stops the job.
    """

    def __init__(self, spec: JobSpec, path: Path) -> None:
        super().__init__()
        self.job = ""
        self.spec = spec
        self.path = path

    def complete(self, value: object, error: BaseException | None) -> None:
        """Give the future its result or its exception, unless it has just been cancelled."""
        with suppress(InvalidStateError):
            if error is None:
                self.set_result(value)
            else:
                self.set_exception(error)


class Dispatcher(threading.Thread):
    """Keeps up to `most_jobs` calls in the cluster. At its end, it removes `folder`."""

    def __init__(self, client: BlockingClient, folder: Path, most_jobs: int) -> None:
        super().__init__(name="rota-executor", daemon=True)
        self.ended = threading.Event()  # An interrupted `join` cannot be trusted a second time.
        self._client = client
        self._folder = folder
        self._most_jobs = most_jobs
        # Both are reentrant, since the garbage collector may call `close` at any point.
        self._lock = threading.RLock()
        self._wake: SimpleQueue[None] = SimpleQueue()
        self._closed = False
        self._unfinished: set[Call] = set()
        self._unsent: deque[Call] = deque()
        self._cancelled: deque[Call] = deque()
        # Only this thread uses these.
        self._sending: list[Call] = []
        self._key = ""
        self._sent: dict[str, Call] = {}

    def add(self, call: Call) -> None:
        """Queue a call for submission. Raises RuntimeError after `close`."""
        with self._lock:
            self.check_open()
            self._unfinished.add(call)
            call.add_done_callback(lambda _: self._forget(call))
            self._unsent.append(call)
        self._wake.put(None)

    def check_open(self) -> None:
        if self._closed:
            raise RuntimeError("cannot schedule new futures after shutdown")

    def close(self, cancel: bool) -> None:
        """Let the thread end once every call has, and with `cancel`, cancel them."""
        with self._lock:
            self._closed = True
            calls = list(self._unfinished) if cancel else []
        for call in calls:
            call.cancel()
        self._wake.put(None)

    def _forget(self, call: Call) -> None:
        with self._lock:
            self._unfinished.discard(call)
        if call.cancelled():
            call.set_running_or_notify_cancel()  # Otherwise `as_completed` would wait for ever.
            self._cancelled.append(call)
            self._wake.put(None)

    def run(self) -> None:
        try:
            self._dispatch()
        except Exception as error:
            self.close(cancel=False)
            for call in list(self._unfinished):
                broken = BrokenExecutor(f"the executor lost track of its jobs: {error}")
                broken.__cause__ = error
                call.complete(None, broken)
        finally:
            self._client.close()
            shutil.rmtree(self._folder, ignore_errors=True)
            self.ended.set()

    def _dispatch(self) -> None:
        pause, poll_at = SHORTEST_PAUSE_S, 0.0
        while not self._closed or self._unsent or self._sending or self._sent:
            try:
                if self._submit():
                    pause = SHORTEST_PAUSE_S
                self._cancel()
                if time.monotonic() >= poll_at:
                    finished = self._client.poll(*self._sent)
                    pause = SHORTEST_PAUSE_S if finished else min(1.3 * pause, LONGEST_PAUSE_S)
                    poll_at = time.monotonic() + len(self._sent) / JOBS_POLLED_PER_S
                    for job in finished:
                        self._collect(self._sent.pop(job.job), job)
            except Unreachable:
                pause = LONGEST_PAUSE_S
            with suppress(Empty):
                self._wake.get(timeout=pause)
                while True:
                    self._wake.get_nowait()

    def _submit(self) -> bool:
        """Submit the calls that there is room for, and return whether there were any."""
        if not self._sending:  # Otherwise the last try may have arrived, and its key is kept.
            self._key = os.urandom(12).hex()
            room = min(self._most_jobs - len(self._sent), CALLS_IN_A_SUBMISSION)
            while self._unsent and len(self._sending) < room:
                if not (call := self._unsent.popleft()).cancelled():
                    self._sending.append(call)
        if not self._sending:
            return False
        specs = [call.spec for call in self._sending]
        try:
            jobs = self._client.submit_all(specs, key=self._key, timeout=None)
        except BadInput as refusal:
            for call in self._sending:
                call.complete(None, BadInput(str(refusal)))
        else:
            for call, job in zip(self._sending, jobs, strict=True):
                call.job = job.id
                self._sent[call.job] = call
        self._sending = []
        return True

    def _cancel(self) -> None:
        calls = [self._cancelled.popleft() for _ in range(len(self._cancelled))]
        try:
            if jobs := [call.job for call in calls if call.job in self._sent]:
                self._client.cancel(*jobs)
        except Unreachable:
            self._cancelled.extend(calls)
            raise
        for call in calls:
            if not call.job:
                call.path.unlink(missing_ok=True)

    def _collect(self, call: Call, job: JobView) -> None:
        outcome = None if call.cancelled() else self._outcome(call, job)
        call.path.unlink(missing_ok=True)
        for attempt in range(1, job.attempt + 1):
            outcome_path(call.path, attempt).unlink(missing_ok=True)
        if outcome:
            call.complete(*outcome)

    def _outcome(self, call: Call, job: JobView) -> tuple[object, BaseException | None]:
        try:
            return read_outcome(outcome_path(call.path, job.attempt), job.job)
        except OSError as error:
            failure = describe_failure(self._client, job)
            if job.state == "succeeded":
                failure += f"\nIts result cannot be read: {error}"
            return None, JobFailed(failure, job)
