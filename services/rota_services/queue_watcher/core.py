"""Makes the queue-watcher's decisions, with no I/O and no clock.

Submissions are forwarded oldest first, one batch at a time, so that none overtakes another. A batch
is sent until it is answered, and its keys make a repeat harmless. Only an answer, which follows the
commit, lets a submission leave the work queue. A malformed one goes the same way, as a `Reject`, so
that the log records it first. So does one that a `Withdraw` behind it in the queue takes back.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec
from msgspec.structs import replace
from sortedcontainers import SortedDict

from rota_events.errors import BadInput
from rota_events.inputs import WITHDRAWN, Reject, Submit, Withdraw
from rota_events.model.validation import check_jobs
from rota_events.protocol import subjects
from rota_events.protocol.messages import Reply
from rota_events.protocol.wire import decode, find_unknown_field
from rota_events.times import SECOND

MAX_BATCH = 250
MAX_BATCH_BYTES = 1 << 20
FIRST_RETRY_US = 2 * SECOND
LAST_RETRY_US = 30 * SECOND
# A standby takes over within this time, and should not then wait for a longer pause to end.
BACK_OFF_AFTER_US = 5 * SECOND
RETRY_US_PER_BYTE = 2
UNHEARD_RETRY_US = SECOND // 10

Queued = Submit | Withdraw | Reject


class _Envelope(msgspec.Struct):
    """A submission may leave its `type` out, so it cannot be decoded as one of a union."""

    type: str = ""


_ENVELOPE = msgspec.json.Decoder(_Envelope)
_SUBMIT = msgspec.json.Decoder(Submit)
_WITHDRAW = msgspec.json.Decoder(Withdraw)


class SubmissionBatch(NamedTuple):
    """Submissions that are sent together. A repeat keeps its `number`, so a late answer counts."""

    number: int
    inputs: list[Queued]


class Settled(NamedTuple):
    """A submission's reply. The shell sends it, and then removes the submission from the queue."""

    position: int
    reply: Reply


def read_submission(
    subject: str,
    data: bytes,
    problem: str = "",
    reply: str = "",
    on_unknown_field: Callable[[str], None] | None = None,
) -> Queued:
    """Decode a submission or a withdrawal. Its user is the subject's, whatever the body says.

    It is refused if it wants its `reply` anywhere but in that user's inbox. An unknown field is
    only reported, since programs have always been allowed to send one.
    """
    user = key = ""
    try:
        own_subject = subject.removesuffix(subjects.AS_ADMIN)
        user = subjects.speaker(own_subject)
        if problem:
            raise BadInput(problem)
        request: Submit | Withdraw
        if decode(data, _ENVELOPE).type == "job.withdraw":
            request = decode(data, _WITHDRAW)
        else:
            request = decode(data, _SUBMIT)
            key = request.key
            check_jobs(request.jobs)
        if reply and not subjects.is_own_inbox(own_subject, reply):
            raise BadInput(subjects.describe_unsafe_reply(own_subject, reply))
    except BadInput as error:
        return Reject(input="job.submit", reason=str(error), user=user, key=key)
    if on_unknown_field and (unknown := find_unknown_field(data, request)):
        on_unknown_field(unknown)
    if isinstance(request, Withdraw):
        return replace(request, user=user, admin=subject != own_subject, found=False, earlier=[])
    return replace(request, user=user, admin=False, earlier=[], past={})


class QueueWatcher:
    """Batches submissions.

    After any event, and at `next_deadline_us()`, send what `due` returns.
    """

    def __init__(self) -> None:
        self._pending: SortedDict[int, tuple[Queued, int]] = SortedDict()
        self._positions: list[int] = []
        self._number = 0
        self._retry_us = 0
        self._retry_at_us = 0
        self._back_off_at_us = 0

    def take(self, position: int, submission: Queued, size: int = 0) -> None:
        """Accept a submission.

        `position` is its place in the work queue, and `size` is in bytes.
        """
        if isinstance(submission, Withdraw) and position not in self._pending:
            submission = replace(submission, found=self._withdraw(submission))
        self._pending.setdefault(position, (submission, size))

    def _withdraw(self, request: Withdraw) -> bool:
        """Put a refusal in the place of the submission, and return whether it was in hand.

        If it has been sent already, the scheduler gets the request after it, and cancels its jobs.
        """
        owner = request.owner or request.user
        if owner != request.user and not request.admin:
            return False
        positions = [
            position
            for position, (each, _) in self._pending.items()
            if isinstance(each, Submit) and (each.user, each.key) == (owner, request.key)
        ]
        refusal = Reject(input="job.submit", reason=WITHDRAWN, user=owner, key=request.key)
        self._pending.update(dict.fromkeys(positions, (refusal, 0)))
        return bool(positions)

    def due(self, now_us: int) -> SubmissionBatch | None:
        if not self._positions:
            if not self._pending:
                return None
            self._begin_batch()
            self._back_off_at_us = now_us + BACK_OFF_AFTER_US
        elif now_us < self._retry_at_us:
            return None
        self._retry_at_us = now_us + self._retry_us
        if self._retry_at_us >= self._back_off_at_us and self._retry_us < LAST_RETRY_US:
            self._retry_us *= 2
        return SubmissionBatch(
            self._number, [self._pending[position][0] for position in self._positions]
        )

    def next_deadline_us(self) -> int | None:
        if self._positions:
            return self._retry_at_us
        return 0 if self._pending else None

    def nobody_listened(self, now_us: int) -> None:
        """Retry soon, since the last try reached no scheduler and no answer can come."""
        self._retry_at_us = now_us + UNHEARD_RETRY_US
        self._retry_us = self._patience_us()

    def answered(self, number: int, replies: Iterable[Reply]) -> list[Settled]:
        answers = list(replies)
        if number != self._number or len(answers) != len(self._positions):
            return []
        positions, self._positions = self._positions, []
        for position in positions:
            del self._pending[position]
        return list(map(Settled, positions, answers))

    def _begin_batch(self) -> None:
        size = 0
        for position in self._pending.islice(stop=MAX_BATCH):
            size += self._pending[position][1]
            if self._positions and size > MAX_BATCH_BYTES:
                break
            self._positions.append(position)
        self._number += 1
        self._retry_us = self._patience_us()

    def _patience_us(self) -> int:
        size = sum(self._pending[position][1] for position in self._positions)
        return FIRST_RETRY_US + size * RETRY_US_PER_BYTE
