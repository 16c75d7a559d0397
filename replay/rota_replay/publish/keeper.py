"""Runs the fakes of `rota publish --keep` in a process of their own, between scenarios too.

So kept nodes go on sending heartbeats, and kept jobs go on running. The keeper has the test-event
lease all the while, and ends once `rota publish --clear` has taken that from it.
"""

from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass

import msgspec

from rota_events.bus import Bus, Handler, Message
from rota_events.clocks import steady_us
from rota_events.errors import BadInput
from rota_events.log.chain import Link
from rota_events.model.spec import Name, Value
from rota_events.protocol import subjects
from rota_events.protocol.publishing import KEEPER_PREFIX
from rota_events.protocol.wire import decode_strictly, encode
from rota_events.times import SECOND
from rota_replay.publish.publisher import Publication, PublishRun, refuse_simulated_steps
from rota_replay.publish.remote import Call, FakesKept, LeaseTaken
from rota_replay.scenario.model import Scenario

SETTLED_US = SECOND // 5
ABANDONED_US = 10 * SECOND


class PlayKept(Value, frozen=True, kw_only=True):
    """Asks the keeper to play a scenario, and to leave its fakes in place.

    The asker repeats it, with the same `id`, until the answer has a `result` or an `error`. Once
    the scenario has begun, the repeats may leave it out. It ends early with `interrupt`, or if the
    repeats stop.
    """

    id: Name
    scenario: Scenario | None = None
    wait: bool = False
    interrupt: bool = False


class KeptProgress(Value, frozen=True, kw_only=True):
    """The answer to `PlayKept`. Until the scenario has `begun`, another keeper may be given it."""

    begun: bool = False
    result: Publication | None = None
    error: str = ""


_REQUEST = msgspec.json.Decoder(PlayKept)


@dataclass
class _Play:
    """A scenario that the keeper has accepted, and how far it has got."""

    scenario: Scenario
    wait: bool
    asked_us: int = 0
    interrupt: bool = False
    begun: bool = False
    outcome: KeptProgress | None = None

    @property
    def abandoned(self) -> bool:
        return steady_us() - self.asked_us > ABANDONED_US


class Keeper(PublishRun):
    """Plays the scenarios that its user sends, one after another, on the same fakes."""

    prefix = KEEPER_PREFIX
    renew_every_s = 0.2  # A refusal is how it learns that it has been cleared.

    def __init__(
        self, bus: Bus, call: Call, links: AsyncGenerator[Link], note: Callable[[str], None]
    ) -> None:
        super().__init__(bus, call, links, note)
        self._plays: dict[str, _Play] = {}
        self._cleared: list[str] = []

    async def keep(self, ready: Callable[[], None]) -> None:
        """Keep the fakes until they are cleared, or remove them when interrupted."""
        is_ready = False

        async def work() -> None:
            nonlocal is_ready
            self._cleared = await self._clear()
            is_ready = True
            ready()
            while not self._interrupted:
                await self._player.play(lambda: self._interrupted or bool(self._next()))
                if play := self._next():
                    play.outcome = await self._play(play)
            await self._clear()

        try:
            await self._with_lease(work)
        except (LeaseTaken, FakesKept):
            if not is_ready:  # Afterwards, losing the lease is how a keeper ends.
                raise

    def _handlers(self) -> dict[str, Handler]:
        return super()._handlers() | {subjects.fakes(self._bus.user): self._on_request}

    def _next(self) -> _Play | None:
        return next((play for play in self._plays.values() if play.outcome is None), None)

    def _on_request(self, message: Message) -> None:
        try:
            progress = self._progress_of(decode_strictly(message.data, _REQUEST))
        except BadInput as error:
            progress = KeptProgress(error=str(error))
        self._bus.answer(message, encode(progress))

    def _progress_of(self, request: PlayKept) -> KeptProgress:
        if request.scenario and request.id not in self._plays:
            self._plays = {
                name: each
                for name, each in self._plays.items()
                if not (each.outcome and each.abandoned)
            }
            self._plays[request.id] = _Play(request.scenario, request.wait)
            self._remote.changed.set()
        play = self._plays.get(request.id)
        if play is None:
            return KeptProgress()
        play.asked_us, play.interrupt = steady_us(), request.interrupt
        return play.outcome or KeptProgress(begun=play.begun)

    async def _play(self, play: _Play) -> KeptProgress:
        player, remote = self._player, self._remote

        def interrupted() -> bool:
            return self._interrupted or play.interrupt or play.abandoned

        def over() -> bool:
            if self._has_steps_left() or not player.quiet_for(SETTLED_US):
                return False
            return self._has_settled(jobs_too=play.wait)

        if interrupted():
            return KeptProgress(result=Publication(interrupted=True))
        await remote.caught_up(await remote.renew_lease())  # A cleared keeper must play nothing.
        play.begun = True
        result = Publication(first_seq=remote.seq + 1, cleared=self._cleared)
        player.refusals.clear()
        try:
            refuse_simulated_steps(play.scenario)
            self._refuse_real_nodes(play.scenario)
            await self._begin(play.scenario)
            await player.play(lambda: interrupted() or over())
            result.interrupted = interrupted()
            result.unmet = [] if result.interrupted else player.script.failures()
        except (LeaseTaken, FakesKept):
            raise
        except BadInput as error:
            return KeptProgress(begun=True, error=str(error))
        finally:
            player.begin([])
        self._cleared = []
        result.last_seq, result.refused = remote.seq, list(player.refusals)
        result.kept = [
            *(node.name for node in remote.fake_nodes()),
            *(job.name or job.id for job in remote.fake_jobs() if not job.array),
        ]
        return KeptProgress(begun=True, result=result)
