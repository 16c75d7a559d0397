"""`Executor`, a `concurrent.futures.Executor` that runs each call as a job."""

import atexit
import concurrent.futures
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, count, islice
from pathlib import Path
from typing import Any, Literal, ParamSpec, TypeVar

from msgspec.structs import replace

from rota.client.blocking import connect
from rota.client.specs import check_single, job_spec
from rota.executor import calls
from rota.executor.dispatcher import Call, Dispatcher
from rota_events.errors import BadInput
from rota_events.files.submitter import as_submitted
from rota_events.model.spec import MAX_NAME_LENGTH
from rota_events.model.validation import check_jobs

P = ParamSpec("P")
T = TypeVar("T")


class Executor(concurrent.futures.Executor):
    """Runs Python functions on a cluster, each call as one job.

    `options` describe every call's job in the words of `job_spec`, such as `cpu=2, memory="4Gi"`.
    At most `max_workers` jobs are in the cluster at once. `dir` and `url` name the cluster.

    Calls and results are pickled with cloudpickle, and travel as files below `folder`. The nodes
    must see that folder at the same path, and the jobs must be able to write to it. `python` is the
    interpreter on the nodes, which needs Rota and this program's minor version of Python.

    A future raises what its function raised, or `JobFailed` if the job ended with no result.
    Cancelling a future cancels its job, even one that is running.
    """

    def __init__(
        self,
        max_workers: int | None = None,
        *,
        folder: Path | str = ".",
        python: Path | str = sys.executable,
        dir: Path | str | None = None,
        url: str | None = None,
        **options: object,
    ) -> None:
        if max_workers is not None and max_workers < 1:
            raise BadInput(f"max_workers must be at least 1, not {max_workers}")
        check_single(options, "an executor")
        self._program = [os.fspath(python), "-u", "-m", calls.__name__]
        [self._spec] = as_submitted([job_spec(self._program, **options)], dir, url)
        check_jobs([self._spec])
        self._named = options.get("name") is not None
        self._numbers = count(1)
        self._folder = Path(folder).expanduser().absolute() / f".rota-calls-{os.urandom(8).hex()}"
        client = connect(dir, url)
        try:
            self._folder.mkdir(parents=True)
        except OSError as error:
            client.close()
            raise BadInput(f"the executor cannot keep files in its `folder`: {error}") from None
        self._dispatcher = Dispatcher(client, self._folder, max_workers or sys.maxsize)
        self._dispatcher.start()
        weakref.finalize(self, self._dispatcher.close, cancel=False)

    def submit(
        self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> concurrent.futures.Future[T]:
        """Run `fn(*args, **kwargs)` as a job, and return its future, whose `job` is the job's id.

        The arguments are pickled at once, so later changes to them do not reach the job.
        """
        self._dispatcher.check_open()
        path = self._folder / f"{next(self._numbers)}.call"
        command = [*self._program, str(path)]
        name = self._spec.name if self._named else _name_of(fn)
        call = Call(replace(self._spec, name=name, command=command), path)
        try:
            calls.write_call(path, partial(fn, *args, **kwargs))
        except Exception as error:
            call.set_exception(error)
        else:
            self._dispatcher.add(call)
        return call

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        **options: Any,
    ) -> Iterator[T]:
        """Return the results of `fn` for each item, in order. One job makes `chunksize` calls."""
        if chunksize < 1:
            raise BadInput(f"chunksize must be at least 1, not {chunksize}")
        rows = zip(*iterables, strict=False)

        def call_each(chunk: list[tuple[Any, ...]]) -> list[T]:
            return [fn(*row) for row in chunk]

        call_each.__name__ = _name_of(fn)
        chunks = iter(lambda: list(islice(rows, chunksize)), [])
        return chain.from_iterable(super().map(call_each, chunks, timeout=timeout, **options))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more calls, and remove the executor's files once its jobs have ended.

        `cancel_futures` cancels the jobs, including those that run. So does an interrupt that comes
        while this waits.
        """
        self._dispatcher.close(cancel_futures)
        if wait:
            _wait_for(self._dispatcher)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> Literal[False]:
        self.shutdown(cancel_futures=kind is not None and not issubclass(kind, Exception))
        return False


def _name_of(function: object) -> str:
    while isinstance(function, partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))[:MAX_NAME_LENGTH]


def _wait_for(dispatcher: Dispatcher) -> None:
    if dispatcher is threading.current_thread():  # A future's callback is shutting it down.
        return
    try:
        dispatcher.ended.wait()
    except KeyboardInterrupt:
        dispatcher.close(cancel=True)
        dispatcher.ended.wait()
        raise


@atexit.register
def _finish_calls() -> None:
    """Wait for the calls that are under way, as the standard executors do, except after Ctrl-C."""
    interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    dispatchers = [each for each in threading.enumerate() if isinstance(each, Dispatcher)]
    for dispatcher in dispatchers:
        dispatcher.close(cancel=interrupted)
    for dispatcher in dispatchers:
        _wait_for(dispatcher)
