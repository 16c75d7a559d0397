"""A `map` over several processes that keeps its order, so no result depends on their number."""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from itertools import chain, islice
from multiprocessing import connection, parent_process
from typing import TypeVar

from rota_events.policies.loading import load_policy
from rota_events.policies.registry import LOADED

Item = TypeVar("Item")
Result = TypeVar("Result")

CHUNKS_AHEAD = 8


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(
    work: Callable[[Item], Result], items: Iterable[Item], processes: int, chunk: int
) -> Iterator[Result]:
    """Yield `work` of each item, in order. It reads only a little ahead, so items may be many."""
    remaining = iter(items)
    chunks = iter(lambda: list(islice(remaining, chunk)), [])
    opening = list(islice(chunks, processes))
    if len(opening) < 2:
        yield from map(work, chain(*opening, remaining))
        return
    pool = ProcessPoolExecutor(len(opening), initializer=_follow_parent, initargs=(list(LOADED),))
    try:
        pending: deque[Future[list[Result]]] = deque()
        for each in chain(opening, chunks):
            pending.append(pool.submit(_work_through, work, each))
            if len(pending) > CHUNKS_AHEAD * processes:
                yield from pending.popleft().result()
        for future in pending:
            yield from future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _work_through(work: Callable[[Item], Result], chunk: list[Item]) -> list[Result]:
    return [work(each) for each in chunk]


def _follow_parent(policies: list[str]) -> None:
    """Load the parent's policies, leave interrupts to it, and exit if it is killed."""
    for name in policies:
        load_policy(name)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if parent := parent_process():
        threading.Thread(target=_exit_after, args=(parent.sentinel,), daemon=True).start()


def _exit_after(sentinel: int) -> None:
    connection.wait([sentinel])
    os._exit(1)
