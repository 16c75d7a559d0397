"""Stores a submission in the work queue, and waits for the scheduler to commit it."""

import asyncio

from msgspec import Struct

from rota.client.session import ASK_AGAIN_S, LOST_ANSWER_S, Session, encode_text, read_reply
from rota_events.bus import Message, NoAnswer, NobodyListening
from rota_events.errors import BadInput, Unreachable
from rota_events.inputs import Submit, Withdraw
from rota_events.model.validation import Invalid
from rota_events.protocol import subjects
from rota_events.protocol.messages import Reply
from rota_events.protocol.queries import FindJobs, Found

LOOK_UP_EVERY_S = 1.0
ELECTION_S = 20.0
SLOWEST_BYTES_PER_S = 200_000


class Submission(Struct, frozen=True, kw_only=True):
    """The result of `Client.submit`.

    `jobs` has one id for each job or array. `repeat` is true if the key had been used before, so
    that nothing was added. `notes` are the scheduler's warnings, and `seq` is a position in the log
    at which the jobs exist.

    A `pending` submission has no ids yet. It is stored, and will be committed when the scheduler
    and a queue-watcher are running. Its `key` finds the jobs then, and makes it harmless to submit
    them again.
    """

    key: str
    jobs: list[str] = []
    pending: bool = False
    repeat: bool = False
    notes: list[str] = []
    seq: int = 0


async def submit(
    session: Session, request: Submit, timeout: float | None, *, new_key: bool = False
) -> Submission:
    """Store the request, and return its result once it is committed or `timeout` has passed.

    `new_key` says that the key has never been used, so whatever is found under it comes from this
    call. If NATS loses the request meanwhile, it is stored again.
    """
    key, data = request.key, encode_text(request)
    with session.bus.expecting() as (reply_to, answer):
        message = Message(subjects.submit(session.bus.user), data, reply_to)
        safe = f"to submit again with key {key}"
        await _store(session, message, safe)
        now = asyncio.get_running_loop().time
        stored_at, repeat_after, check_after = now(), LOST_ANSWER_S, LOST_ANSWER_S
        limit = float("inf") if timeout is None else timeout + len(data) / SLOWEST_BYTES_PER_S
        while True:
            left = stored_at + limit - now()
            await asyncio.wait([answer], timeout=max(0, min(LOOK_UP_EVERY_S, left)))
            # The answer is lost if the connection was down when it came.
            found, running = (None, True) if answer.done() else await _look_up(session, key)
            if answer.done():
                reply = read_reply(answer.result())
                repeat = reply.repeat and not new_key
                return Submission(
                    key=key, jobs=reply.jobs, repeat=repeat, notes=reply.notes, seq=reply.seq
                )
            waited = now() - stored_at
            overdue = waited >= limit or (
                timeout is not None and not running and waited >= session.patience
            )
            if found and found.jobs and (overdue or waited >= LOST_ANSWER_S):
                return Submission(key=key, jobs=[job.id for job in found.jobs], seq=found.seq)
            if found and found.refusal and (overdue or waited >= repeat_after):
                if new_key:
                    raise Invalid(found.refusal)
                if timeout is None:
                    # That refusal may be of an earlier use of the key. Only an answer tells.
                    await _store(session, message, safe)
                    repeat_after = 2 * waited
            if overdue:
                return Submission(key=key, pending=True)
            if found and not (found.jobs or found.refusal) and waited >= check_after:
                check_after = waited + LOST_ANSWER_S
                if await _is_lost(session, message, key) and not answer.done():
                    await _store(session, message, safe)


async def _is_lost(session: Session, message: Message, key: str) -> bool:
    """Return whether the submission is in neither the work queue nor the log.

    It enters the log before it leaves the queue, so the queue is asked first.
    """
    if await session.bus.has_queued(message.subject):
        return False
    found, _ = await _look_up(session, key)
    return found is not None and not (found.jobs or found.refusal)


async def withdraw(session: Session, request: Withdraw) -> Reply | None:
    """Store the request behind the submission, and return its reply, or None if none comes soon."""
    subject = subjects.submit(session.bus.user)
    if request.owner not in ("", session.bus.user):
        if not session.admin:
            raise BadInput(f"only {request.owner} or an admin may withdraw their submission")
        subject += subjects.AS_ADMIN
    with session.bus.expecting() as (reply_to, answer):
        await _store(session, Message(subject, encode_text(request), reply_to), "to try again")
        await asyncio.wait([answer], timeout=session.patience)
        return read_reply(answer.result()) if answer.done() else None


async def _store(session: Session, message: Message, safe: str) -> None:
    """Put the message in the work queue, trying again until NATS confirms it.

    A server that is there but does not confirm may be electing a leader, so it gets longer.
    `safe` ends the sentence that tells the user what to do after an error.
    """
    now = asyncio.get_running_loop().time
    began, patience = now(), session.patience
    while True:
        try:
            return await session.bus.enqueue(message)
        except NoAnswer as error:
            if not isinstance(error, NobodyListening):
                patience = max(patience, ELECTION_S)
            if now() >= began + patience:
                raise Unreachable(f"{error}; it is safe {safe}") from None
        await asyncio.sleep(ASK_AGAIN_S)


async def _look_up(session: Session, key: str) -> tuple[Found | None, bool]:
    """Return what the key has given so far, and whether a scheduler is running."""
    try:
        return await session.ask_once(FindJobs(key=key), Found, LOOK_UP_EVERY_S, 0), True
    except NoAnswer as error:
        return None, not isinstance(error, NobodyListening)
