"""`connect` and `BlockingClient`, which makes the calls of `Client` from blocking code."""

import logging
import os
import re
import weakref
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable, Iterator
from contextlib import AsyncExitStack, suppress
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from rota.client.client import Client
from rota.client.loop_thread import LoopThread
from rota.client.specs import Command, job_spec
from rota_events.errors import BadInput, RotaError, Unreachable
from rota_events.model.spec import JobSpec
from rota_events.protocol.views import JobView

P = ParamSpec("P")
T = TypeVar("T")

log = logging.getLogger("rota")


def connect(
    dir: Path | str | None = None, url: str | None = None, *, patience: float = 3.0
) -> "BlockingClient":
    """Connect to a running cluster, and return a `BlockingClient`.

    The arguments are those of `Client`. Raises `Unreachable` if the cluster does not answer.
    """
    return BlockingClient(Client(dir, url, patience=patience))


def _blocking(
    call: Callable[Concatenate[Client, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["BlockingClient", P], T]:
    def method(self: "BlockingClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._thread.run(call(self._client, *args, **kwargs))

    wraps(call)(method)
    return method


def _iterating(
    call: Callable[Concatenate[Client, P], AsyncGenerator[T]],
) -> Callable[Concatenate["BlockingClient", P], Iterator[T]]:
    def method(self: "BlockingClient", /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        # If the caller stops early, the event loop closes the generator once it is dropped.
        items = call(self._client, *args, **kwargs)

        async def step() -> T:
            return await anext(items)

        with suppress(StopAsyncIteration):
            while True:
                yield self._thread.run(step())

    wraps(call)(method)
    return method


class BlockingClient:
    """A client whose calls block, which `rota.connect` returns.

    It has every call of `Client`, with the same arguments and errors, but for `submit`. It works
    where an event loop is already running, as in Jupyter, and threads may share it. Close it, or
    use it in `with`. Closing it leaves its jobs alone.
    """

    def __init__(self, client: Client) -> None:
        self._client = client
        self._noted: set[str] = set()
        self._thread = thread = LoopThread()
        opened = AsyncExitStack()
        self._close = weakref.finalize(self, lambda: thread.stop(opened.aclose()))
        self._close.atexit = False  # Other exit handlers may still have jobs to cancel.
        try:
            thread.run(opened.enter_async_context(client))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Close the connection. Calls that other threads are making raise `Unreachable`."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def submit(
        self,
        command: Command | JobSpec | None = None,
        *,
        key: str | None = None,
        timeout: float | None = 10.0,
        **options: object,
    ) -> "SubmittedJob":
        """Submit one job, array or gang, as `submit("make", cpu=4, memory="8Gi")`, and return it.

        The command and the options are those of `job_spec`, or give a `JobSpec` alone. `key` and
        `timeout` are as in `submit_all`.
        """
        if not isinstance(command, JobSpec):
            command = job_spec(command, **options)
        elif options:
            raise BadInput(f"a JobSpec is a whole job, so {', '.join(options)} cannot go with it")
        return self.submit_all([command], key=key, timeout=timeout)[0]

    def submit_all(
        self, jobs: Iterable[JobSpec], *, key: str | None = None, timeout: float | None = 10.0
    ) -> list["SubmittedJob"]:
        """Submit several jobs, so that either all are accepted or none is, and return them.

        Submitting again with the same `key` adds nothing, and returns the same jobs. The
        scheduler's notes go to the logger `rota` as warnings, each kind of note once.

        If the jobs are not committed within `timeout` seconds, or no scheduler is running, this
        raises `Unreachable` with the key under which they are stored. With `timeout=None` it waits.
        If the call is interrupted and has no `key`, the jobs are withdrawn.
        """
        used_key = os.urandom(12).hex() if key is None else key
        try:
            made = self._submit(list(jobs), key=used_key, timeout=timeout)
        except (KeyboardInterrupt, SystemExit):
            if key is None:  # Nobody could find these jobs again.
                with suppress(RotaError):
                    self.withdraw(used_key)
            raise
        if made.pending:
            raise Unreachable(
                "pending: the submission is stored, and its jobs will be queued when the scheduler "
                f"and a queue-watcher are running. Submit again with key={made.key!r} to get them, "
                "or give that key to `withdraw`"
            )
        for note in made.notes:
            # A program may submit thousands of like jobs, and would get a note for each.
            if (kind := re.sub(r"\bj\d+\b", "", note)) not in self._noted:
                self._noted.add(kind)
                log.warning("rota: %s", note)
        return [SubmittedJob(job, self) for job in made.jobs]

    _submit = _blocking(Client.submit)
    wait = _blocking(Client.wait)
    poll = _blocking(Client.poll)
    outstanding = _blocking(Client.outstanding)
    send = _blocking(Client.send)
    cancel = _blocking(Client.cancel)
    withdraw = _blocking(Client.withdraw)
    hold = _blocking(Client.hold)
    resume = _blocking(Client.resume)
    set_priority = _blocking(Client.set_priority)
    update = _blocking(Client.update)
    retry = _blocking(Client.retry)
    hold_node = _blocking(Client.hold_node)
    drain_node = _blocking(Client.drain_node)
    resume_node = _blocking(Client.resume_node)
    remove_node = _blocking(Client.remove_node)
    configure = _blocking(Client.configure)
    cluster = _blocking(Client.cluster)
    jobs = _blocking(Client.jobs)
    nodes = _blocking(Client.nodes)
    queues = _blocking(Client.queues)
    pools = _blocking(Client.pools)
    problems = _blocking(Client.problems)
    find = _blocking(Client.find)
    job = _blocking(Client.job)
    show = _blocking(Client.show)
    config = _blocking(Client.config)
    output = _iterating(Client.output)
    output_chunk = _blocking(Client.output_chunk)
    links = _iterating(Client.links)
    facts = _iterating(Client.facts)


class SubmittedJob(str):
    """The id of a job that was submitted, with the calls that concern that job.

    It is a string, so it can be given wherever a job is named, as in `after=job`.
    """

    _client: BlockingClient

    def __new__(cls, job: str, client: BlockingClient) -> Self:
        self = super().__new__(cls, job)
        self._client = client
        return self

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        """Pickle and copy only the id, since a connection cannot travel."""
        return str, (self.id,)

    @property
    def id(self) -> str:
        """The id as a plain string."""
        return str(self)

    def wait(self, timeout: float | None = None) -> JobView:
        """Wait until the job has finished, and return its view. A failed job raises nothing."""
        return self._client.wait(self.id, timeout=timeout)[0]

    def view(self) -> JobView:
        """Return the job's view as it is now."""
        return self._client.find(self.id).views[0]

    def output(self, *, attempt: int | None = None, rank: int = 0) -> str:
        """Return what the job has written so far, as text."""
        chunks = self._client.output(self.id, attempt=attempt, rank=rank)
        return b"".join(chunks).decode(errors="replace")

    def cancel(self) -> bool:
        """Stop the job for good, and return False if it had already finished."""
        return bool(self._client.cancel(self.id).jobs)
