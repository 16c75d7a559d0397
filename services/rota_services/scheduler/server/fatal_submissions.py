"""Finds the submission that keeps killing the scheduler, for example by exhausting its memory.

A process that is killed can say nothing. So before the scheduler works on submissions, it counts a
death against each of them in a file beside its log, and afterwards it takes those back. A
submission that only waited is never counted. One that has been counted is decided on by itself, so
that those which shared its decision are cleared at the next try.

The file is not synced, since the system keeps what a killed process wrote. Nothing else depends on
it, so a failure to read or write it is passed over.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import structlog

from rota_events.inputs import Reject
from rota_events.state.finished import History

log = structlog.get_logger()

MOST_DEATHS = 3
REASON = (
    f"the scheduler died {MOST_DEATHS} times while it worked on this submission, and has set it "
    "aside: it may have run out of memory, so submit fewer jobs at a time, with a new key"
)

SubmissionKey = tuple[str, str]
"""A user, and the key of their submission."""

_FILE = msgspec.json.Decoder(list[tuple[SubmissionKey, int]])


class DeathCounts:
    """Counts how many schedulers of the log at `path` have died while working on a submission."""

    def __init__(self, path: Path, history: History) -> None:
        self._path = path.with_name(f"{path.name}-deciding")
        self._history = history
        self._file: int | None = None
        self._length = 0
        self._deaths: dict[SubmissionKey, int] = {}
        self._at_work: list[list[SubmissionKey]] = []
        self._set_aside: set[SubmissionKey] = set()
        with suppress(OSError, ValueError):
            stored = self._path.read_bytes()
            self._length = len(stored)
            self._deaths = dict(_FILE.decode(stored))
        for (user, key), deaths in self._deaths.items():
            log.warning("a scheduler died on a submission", user=user, key=key, times=deaths)

    def is_suspect(self, submission: SubmissionKey) -> bool:
        return submission in self._deaths

    def refusal(self, submission: SubmissionKey) -> Reject | None:
        """Return the input to decide on in the submission's place, if it is to be set aside."""
        if self._deaths.get(submission, 0) >= MOST_DEATHS and not self._history.keyed(*submission):
            self._set_aside.add(submission)  # Copies of it may follow its refusal.
        if submission not in self._set_aside:
            return None
        return Reject(input="job.submit", reason=REASON, user=submission[0], key=submission[1])

    @contextmanager
    def working_on(self, submissions: list[SubmissionKey]) -> Iterator[None]:
        """Count a death against the submissions, unless the process lives to leave the block."""
        if not submissions:
            yield
            return
        self._at_work.append(submissions)
        self._write()
        try:
            yield
        finally:
            self._at_work = [each for each in self._at_work if each is not submissions]
            self._write()

    def stop_counting(self) -> None:
        """Take back the deaths of the work in hand, since it only waits for the disk or NATS."""
        if self._at_work:
            self._at_work = []
            self._write()

    def settled(self, submissions: Iterable[SubmissionKey]) -> None:
        """Forget submissions that have been committed or refused."""
        if self._deaths and [each for each in submissions if self._deaths.pop(each, 0)]:
            self._write()

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None
        if not self._deaths:
            with suppress(OSError):
                self._path.unlink()

    def _write(self) -> None:
        at_work = {each: self._deaths.get(each, 0) + 1 for some in self._at_work for each in some}
        # Spaces cover the rest of a longer text, so that one call replaces it whole.
        text = msgspec.json.encode(list((self._deaths | at_work).items())).ljust(self._length)
        self._length = len(text)
        with suppress(OSError):
            if self._file is None:
                self._file = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
            os.pwrite(self._file, text, 0)
