"""Plays the cluster's users, through the real client. They ask again until they are answered."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any, Protocol

from msgspec.structs import replace

from rota_events import inputs
from rota_events.bus import Bus, Message, encode
from rota_events.errors import BadInput, Unreachable
from rota_events.log.chain import Link
from rota_events.model.spec import Fake, JobSpec
from rota_events.protocol import subjects
from rota_events.protocol.messages import Reply
from rota_events.protocol.views import JobView
from rota_replay.explore.full.cluster import run_connected
from rota_replay.explore.full.history import TrueLog
from rota_replay.explore.full.kernel import Host, Kernel, Process
from rota_replay.explore.full.machine import as_real
from rota_replay.explore.judges.names import Rejected
from rota_replay.simulator.intake import TrackedSubmission

USERS = ("ann", "bob")
PATIENCE_S = 5
ASK_AGAIN_S = 0.5
FLOOD_EVERY_S = 0.008
NO_SUCH_JOB = "no-such-job"
POISON = "poison"
QUICK_JOB = JobSpec(fake=Fake(duration_us=0))


class RotaClient(Protocol):
    """What is used here of `rota.client.Client`, which this package is below."""

    @property
    def bus(self) -> Bus: ...
    async def submit(self, jobs: Sequence[JobSpec], *, key: str, timeout: None) -> Any: ...
    async def send(self, request: inputs.AnyRequest) -> Reply: ...
    async def wait(self, *jobs: str) -> list[JobView]: ...
    async def cluster(self, *, finished: bool) -> object: ...
    async def find(self, *jobs: str, tasks: bool) -> object: ...
    async def outstanding(self) -> object: ...
    def output(self, job: str) -> AsyncIterator[bytes]: ...
    def links(self, *, follow: bool) -> AsyncIterator[Link]: ...


class ClientClass(Protocol):
    def __call__(self, *, bus: Bus) -> RotaClient: ...


Action = Callable[[RotaClient], Awaitable[object]]


class Users:
    """Carries out what users do. `unanswered` describes the requests that are still open."""

    def __init__(self, kernel: Kernel, client_class: ClientClass, history: TrueLog) -> None:
        self.host = Host(kernel, "desk")
        self.unanswered: dict[int, str] = {}
        self.awaited: dict[int, list[str]] = {}
        """The jobs of each `wait` that has not returned."""
        self._kernel = kernel
        self._client_class = client_class
        self._history = history
        self._numbers = count(1)
        self._to_do: dict[str, asyncio.Queue[Action]] = {}

    def do(self, user: str, action: Action) -> None:
        if user not in self._to_do:
            self._to_do[user] = asyncio.Queue()
            Process(self.host, user, run_connected(self._serve, user))
        self._to_do[user].put_nowait(action)

    async def _serve(self, bus: Bus) -> None:
        client = self._client_class(bus=bus)
        async with asyncio.TaskGroup() as tasks:
            while True:
                tasks.create_task(self._judged(await self._to_do[bus.user].get(), client))

    async def _judged(self, action: Action, client: RotaClient) -> None:
        with self._kernel.judging():
            await action(client)

    def request(self, request: inputs.AnyRequest) -> None:
        user = request.user or USERS[0]
        if isinstance(request, inputs.Submit):
            self.submit(user, request.jobs)
        else:
            self.ask(user, request.type, lambda client: client.send(request))

    def ask(
        self, user: str, what: str, action: Action, patience_s: int | None = PATIENCE_S
    ) -> None:
        """Repeat the action until it is answered. A refusal is an answer."""
        self.unanswered[number := next(self._numbers)] = f"{user}'s {what}"

        async def insist(client: RotaClient) -> None:
            while True:
                with suppress(Unreachable, TimeoutError):
                    with suppress(BadInput):
                        async with asyncio.timeout(patience_s):
                            await action(client)
                    del self.unanswered[number]
                    return
                await asyncio.sleep(ASK_AGAIN_S)

        self.do(user, insist)

    def submit(self, user: str, jobs: list[JobSpec], key: str = "") -> None:
        key = f"{key or 'key'}-{next(self._numbers)}"
        request = inputs.Submit(jobs=[as_real(each) for each in jobs], key=key, user=user)
        tracked = self._history.submissions[key] = TrackedSubmission(request, lambda reply: None)

        async def submit(client: RotaClient) -> None:
            done = await client.submit(request.jobs, key=key, timeout=None)
            tracked.replies.append(Reply(seq=done.seq, jobs=done.jobs))
            self._history.judge_known(done.seq, f"the answer to {key}")
            if self._kernel.random() < 0.3:
                self.awaited[number := next(self._numbers)] = done.jobs
                self.do(user, partial(self._wait, number))

        self.ask(user, f"submission {key}", submit, None)

    async def _wait(self, number: int, client: RotaClient) -> None:
        jobs = self.awaited[number]
        while number in self.awaited:
            try:
                views = await client.wait(*jobs)
            except Unreachable:
                await asyncio.sleep(ASK_AGAIN_S)
                continue
            del self.awaited[number]
            for view in views:
                if view.state != (outcome := self._history.outcomes.get(view.job, "unfinished")):
                    told = f"wait says that {view.job} has {view.state}"
                    raise Rejected("answer-before-commit", f"{told}; in the log it is {outcome}")
        self.ask(client.bus.user, "look at a job", lambda client: client.find(*jobs, tasks=True))
        with suppress(BadInput, Unreachable):  # its node may have gone
            async for _ in client.output(jobs[0]):
                pass

    def look_around(self) -> None:
        self.ask(USERS[0], "list of jobs", lambda client: client.cluster(finished=True))
        self.ask(USERS[0], "outstanding jobs", lambda client: client.outstanding())

    def follow_log(self) -> None:
        async def follow(client: RotaClient) -> None:
            while True:
                with suppress(Unreachable):
                    async for link in client.links(follow=True):
                        self._history.judge_link(link, "a record that was sent to a follower")
                await asyncio.sleep(ASK_AGAIN_S)

        self.do(USERS[0], follow)

    def flood(self, for_us: int) -> None:
        """Keep the scheduler's inbox from ever being empty, with requests that it refuses."""
        until_us = self._kernel.now_us + for_us

        async def repeat(client: RotaClient) -> None:
            request = encode(inputs.Cancel(jobs=[NO_SUCH_JOB]))
            while self._kernel.now_us < until_us:
                client.bus.publish(subjects.admin(client.bus.user), request)
                await asyncio.sleep(FLOOD_EVERY_S)

        self.do(USERS[1], repeat)

    def poison(self) -> None:
        """Submit a job on which every decision will fail, and a harmless one beside it."""
        self.submit(USERS[0], [replace(QUICK_JOB, name=POISON)], POISON)
        self.submit(USERS[0], [QUICK_JOB])

    def send_garbage(self) -> None:
        async def send(client: RotaClient) -> None:
            bus = client.bus
            for subject in (subjects.admin, subjects.query, subjects.report, subjects.intake):
                bus.publish(subject(bus.user), b"[]")
            bus.publish(subjects.publish(bus.user), b'{"run": "r", "inputs": []}')
            with suppress(Unreachable):
                await bus.enqueue(Message(subjects.submit(bus.user), b"{"))

        self.do(USERS[1], send)
