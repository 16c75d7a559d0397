"""The routes of `rota web`, and the threads on which they are answered.

Questions about one state share a thread, since they share the states in memory. Those that read a
stretch of the log have other threads, so that a long explanation holds up no view. The search for
marks goes on only while no question is being answered.
"""

import asyncio
import gc
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from socket import socket
from threading import Event
from typing import Any, get_args, get_type_hints

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from rota_events.clocks import wall_us
from rota_events.errors import BadInput, RotaError, Unreachable
from rota_events.log.source import Source
from rota_replay.check import Checker
from rota_replay.inspect.time_travel import LogReplayer, UnknownId
from rota_replay.web.page import render_for_server
from rota_replay.web.server import queries
from rota_replay.web.server.abandoning import AbandonableReplayer, abandoned
from rota_replay.web.server.guards import HEADERS, Guard
from rota_replay.web.server.live import ActionName, LiveCluster
from rota_replay.web.server.log_answers import Cite, LogAnswers
from rota_replay.web.server.marks import MarkFinder
from rota_replay.web.server.output import OutputText, ReadOutput, as_text
from rota_replay.web.server.points import Points
from rota_replay.web.server.state_answers import StateAnswers

POLL_S = 0.2
COLLECT_EVERY_S = 600
LOG_THREADS = 3
MOST_BODY_BYTES = 16 * 1024


@dataclass
class Site:
    """What is served. Without a `cluster` it is only a log, on which nothing can be done."""

    name: str
    source: Source
    checker: Checker
    cite: Cite
    token: str
    hosts: Iterable[str] = ()
    cluster: LiveCluster | None = None
    read_output: ReadOutput | None = None
    read_only: bool = False


@asynccontextmanager
async def serving(site: Site, listener: socket) -> AsyncIterator[None]:
    """Answer on the socket while the block runs."""
    server = _Server(site)
    runner = web.AppRunner(
        server.application(), access_log=None, handler_cancellation=True, shutdown_timeout=1
    )
    await runner.setup()
    chores = [asyncio.create_task(each) for each in (server.read_ahead(), _collect_garbage())]
    try:
        await web.SockSite(runner, listener).start()
        yield
    finally:
        for chore in chores:
            chore.cancel()
        await runner.cleanup()
        server.close()


async def _collect_garbage() -> None:
    """Run full collections, which each restore of a large state puts off."""
    while True:
        await asyncio.sleep(COLLECT_EVERY_S)
        gc.collect()


class _Server:
    def __init__(self, site: Site) -> None:
        self._site, self._replayer = site, LogReplayer(site.source)
        self._guard = Guard(site.token, site.hosts)
        self._points = Points(self._replayer, live=site.cluster is not None)
        self._marks = MarkFinder(self._replayer, site.checker)
        self._state = StateAnswers(self._replayer, self._points, self._marks)
        self._state_thread, self._log_threads = map(ThreadPoolExecutor, (1, LOG_THREADS))
        self._questions = 0
        self._html = render_for_server()
        self._inode = site.source.log.path.stat().st_ino if site.source.log else 0

    def close(self) -> None:
        for threads in (self._state_thread, self._log_threads):
            threads.shutdown(wait=False, cancel_futures=True)

    def application(self) -> web.Application:
        app = web.Application(middlewares=[self._guarded], client_max_size=MOST_BODY_BYTES)
        state = self._state
        log = LogAnswers(
            AbandonableReplayer(self._site.source),
            self._points,
            self._marks,
            self._site.cite,
            lambda query: self._state_thread.submit(state.standing, query).result(),
        )
        add = partial(self._add_question, app)
        for answer in (state.moment, state.nodes, state.node, state.why_node, state.queues):
            add(answer, self._state_thread)
        for of_jobs in (state.waiting, state.jobs, state.job, state.causes):
            add(of_jobs, self._state_thread)
        for of_log in (log.why, log.history, log.violations, log.timeline):
            add(of_log, self._log_threads)
        for quick in (log.marks, log.next_mark, self.status):
            add(quick, None)
        app.router.add_get("/", self._page)
        app.router.add_get("/api/output", _answering(queries.OutputQuery, self._output))
        for action in get_args(ActionName):
            app.router.add_post(f"/api/{action}", partial(self._act, action))
        return app

    def _add_question(
        self, app: web.Application, answer: Callable[[Any], object], threads: Executor | None
    ) -> None:
        """Add the route that is named after `answer`, whose parameters are those of its query."""

        async def on_its_thread(query: object) -> bytes:
            is_over = Event()

            def encoded_answer() -> bytes:
                abandoned.set(is_over)
                # An answer shares parts of a state, so it is encoded before that can move on.
                return msgspec.json.encode(answer(query))

            self._questions += 1
            try:
                return await asyncio.get_running_loop().run_in_executor(threads, encoded_answer)
            except KeyError as error:
                if not self._marks.violations:
                    raise
                raise BadInput(f"the log breaks rules, and contradicts itself on {error}") from None
            finally:
                self._questions -= 1
                is_over.set()

        path = f"/api/{answer.__name__.replace('_', '-')}"
        app.router.add_get(path, _answering(get_type_hints(answer)["query"], on_its_thread))

    async def read_ahead(self) -> None:
        """Restore the last state, which a page asks for first, and then search for marks."""
        with suppress(BadInput, KeyError):  # The page's own question will meet the same error.
            await asyncio.wrap_future(self._state_thread.submit(self._state.moment, queries.At()))
        while True:
            if self._questions:
                await asyncio.sleep(POLL_S / 10)
            elif not await asyncio.to_thread(self._marks.read_some):
                await asyncio.sleep(POLL_S)

    @web.middleware
    async def _guarded(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            refusal = self._guard.refusal(request)
            response = _error(*refusal) if refusal else await handler(request)
        except RotaError as error:
            statuses = {UnknownId: 404, Unreachable: 503}
            status = next((n for kind, n in statuses.items() if isinstance(error, kind)), 400)
            response = _error(status, str(error))
        except web.HTTPException as error:
            response = _error(error.status, error.reason.lower())
        response.headers.update(HEADERS)
        return response

    async def _page(self, request: web.Request) -> web.Response:
        return web.Response(text=self._html, content_type="text/html")

    def status(self, query: queries.Parameters) -> dict[str, Any]:
        site, marks, log = self._site, self._marks, self._site.source.log
        if log and not (log.path.exists() and log.path.stat().st_ino == self._inode):
            raise Unreachable(f"{log.path} was removed or replaced: start `rota web` again")
        first, last = self._points.first, self._points.last()
        return {
            "name": site.name,
            "live": site.cluster is not None,
            "lost": site.cluster.problem if site.cluster else "",
            "can_act": site.cluster is not None and not site.read_only,
            "has_output": site.read_output is not None,
            "first": {"seq": first.seq, "at_us": first.at_us},
            "last": {"seq": last.seq, "at_us": last.at_us},
            "now_us": max(wall_us(), last.at_us) if site.cluster else last.at_us,
            "checked": marks.checked,
            "check_problem": marks.problem,
            "violations": len(marks.violations),
            "notable": len(marks.notable),
        }

    async def _output(self, query: queries.OutputQuery) -> OutputText:
        if self._site.read_output is None:
            raise BadInput("a log holds no output, and this one has no cluster or run beside it")
        return as_text(query.job, await self._site.read_output(query))

    async def _act(self, action: ActionName, request: web.Request) -> web.Response:
        if self._site.cluster is None:
            return _error(403, f"this is a log and not a cluster, so it cannot {action} a job")
        if self._site.read_only:
            return _error(403, f"the server was started with --read-only, so it cannot {action}")
        try:
            job = msgspec.json.decode(await request.read(), type=queries.Action).job
        except msgspec.DecodeError as error:
            raise BadInput(f'the body must be like {{"job": "j1"}}: {error}') from None
        return _json(await asyncio.shield(self._site.cluster.act(action, job)))


def _answering(
    kind: type[queries.Parameters], answer: Callable[[Any], Awaitable[object]]
) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        given = {name: text for name, text in request.query.items() if name != "token"}
        if repeated := [name for name in given if len(request.query.getall(name)) > 1]:
            raise BadInput(f"the parameter {repeated[0][:80]!r} is given twice")
        try:
            query = msgspec.convert(given, kind, strict=False)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise BadInput(f"a parameter is wrong: {error}") from None
        return _json(await answer(query))

    return handle


def _json(value: object, status: int = 200) -> web.Response:
    body = value if isinstance(value, bytes) else msgspec.json.encode(value)
    return web.Response(body=body, status=status, content_type="application/json")


def _error(status: int, message: str) -> web.Response:
    return _json({"error": message}, status)
