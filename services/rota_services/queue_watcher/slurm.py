"""Runs one `squeue` for all the Slurm node-managers that have asked since the last one began."""

import asyncio

import msgspec
import structlog
from msgspec.structs import replace

from rota_events.bus import Bus, Message, decode, encode
from rota_events.errors import BadInput
from rota_events.protocol import subjects
from rota_services.slurm import commands
from rota_services.slurm.polls import LONGEST_PERIOD_S, NAME_PREFIX, PollRequest, PollResult
from rota_services.slurm.requests import SlurmError

log = structlog.get_logger()

SHORTEST_PERIOD_S = 0.1

_QUESTION = msgspec.json.Decoder(PollRequest)


def check_polling(period_s: float) -> float:
    commands.require_slurm()
    if not SHORTEST_PERIOD_S <= period_s <= LONGEST_PERIOD_S:
        raise BadInput(f"--slurm-poll is from {SHORTEST_PERIOD_S} to {LONGEST_PERIOD_S} seconds")
    return period_s


class SlurmWatcher:
    """Answers poll requests, and waits for `period_s` after each poll to spare Slurm."""

    def __init__(self, bus: Bus, period_s: float) -> None:
        self._bus = bus
        self._period_s = period_s
        self._questions: dict[tuple[str, str], PollRequest] = {}
        self._asked = asyncio.Event()
        self._view = ""
        self._error = ""

    async def run(self) -> None:
        unsubscribe = await self._bus.subscribe(subjects.ALL_SLURM_QUESTIONS, self._take)
        try:
            while True:
                await self._asked.wait()
                self._asked.clear()
                questions, self._questions = self._questions, {}
                poll = await self._poll()
                for (node, _), question in questions.items():
                    answer = self._answer(question, poll)
                    self._bus.publish(subjects.slurm_poll(node), encode(answer))
                await asyncio.sleep(self._period_s)
        finally:
            unsubscribe()

    def _take(self, message: Message) -> None:
        try:
            question = decode(message.data, _QUESTION)
            self._questions[subjects.speaker(message.subject), question.session] = question
            self._asked.set()
        except BadInput as error:
            log.warning("ignored an unreadable message", subject=message.subject, reason=str(error))

    async def _poll(self) -> PollResult:
        try:
            self._view = self._view or await commands.whose_view()
            listing = await commands.squeue()
        except SlurmError as error:
            if str(error) != self._error:
                log.warning("squeue failed", reason=str(error))
            self._error = str(error)
            return PollResult(session="", number=0, error=f"Slurm does not answer: {error}")
        if self._error:
            log.info("squeue works again")
            self._error = ""
        jobs = [job for job in listing.jobs if job.name.startswith(NAME_PREFIX)]
        return PollResult(session="", number=0, listing=replace(listing, jobs=jobs))

    def _answer(self, question: PollRequest, poll: PollResult) -> PollResult:
        if poll.listing is not None and question.view != self._view:
            # To this node, every one of its jobs would look absent.
            error = f"the queue-watcher sees the jobs of {self._view}, not of {question.view}"
            poll = replace(poll, listing=None, error=error)
        return replace(poll, session=question.session, number=question.number)
