"""Keeps Python's garbage collector from passing over objects that are known not to be garbage."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

MANY_OBJECTS = 100_000


@contextmanager
def collector_paused() -> Iterator[None]:
    """Run a block that makes lasting objects and no cycle, with the collector switched off.

    The collector would pass over them several times, which takes longer than making them.
    """
    if not gc.isenabled():
        yield
        return
    gc.disable()
    before = gc.get_count()[0]
    try:
        yield
    finally:
        if gc.get_count()[0] - before > MANY_OBJECTS:
            skip_young_collections()
        gc.enable()


def skip_young_collections() -> None:
    """Move every object to the oldest generation, where only a full collection looks at it.

    This puts off the next full collection, so a process that does it often must run its own.
    """
    if not gc.get_freeze_count():  # Or it would thaw what the program itself has frozen.
        gc.freeze()
        gc.unfreeze()
