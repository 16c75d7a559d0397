"""Runs coroutines for blocking code, on an event loop in a thread of its own.

The caller's thread may already run a loop, as in Jupyter, and that loop is never touched. The
connection also stays alive between calls, while the caller does other things.
"""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import CancelledError, Future
from typing import Any, TypeVar

from rota_events.errors import Unreachable

T = TypeVar("T")

CLOSED = "the client is closed"


class LoopThread:
    """An event loop that runs in a daemon thread until `stop`. Any thread may use it."""

    def __init__(self) -> None:
        self._process = os.getpid()
        self._lock = threading.RLock()
        self._stopped = False
        self._loop = asyncio.new_event_loop()
        self._last: Future[Coroutine[Any, Any, None]] = Future()
        self._thread = threading.Thread(target=self._serve, name="rota-client", daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        async def until_stopped() -> None:
            await (await asyncio.wrap_future(self._last))

        # On its way out, the runner cancels the calls that are still under way.
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(until_stopped())

    def run(self, call: Coroutine[Any, Any, T]) -> T:
        """Return the coroutine's result. An interrupt, such as Ctrl-C, cancels it."""
        if os.getpid() != self._process:
            call.close()
            raise Unreachable("a client does not survive a fork: call `rota.connect` again")
        with self._lock:
            if self._stopped:
                call.close()
                raise Unreachable(CLOSED)
            future = asyncio.run_coroutine_threadsafe(call, self._loop)
        try:
            return future.result()
        except CancelledError:
            raise Unreachable(CLOSED) from None
        finally:
            future.cancel()

    def stop(self, last: Coroutine[Any, Any, None]) -> None:
        """Run one last coroutine, and end the thread. Call this only once."""
        if os.getpid() != self._process:
            last.close()
            return
        with self._lock:
            self._stopped = True
        self._last.set_result(last)
        if threading.current_thread() is not self._thread:  # The garbage collector runs anywhere.
            self._thread.join()
