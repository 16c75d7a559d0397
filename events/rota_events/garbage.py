"""Keeps Python's garbage collector from passing over objects that are known not to be garbage."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

MANY_OBJECTS = 100_000


@contextmanager
def collector_paused() -> Iterator[None]:
    """Run a block that makes many lasting objects and no cycle, with the collector switched off.

    The collector would pass over them several times, which takes longer than making them. So they
    also go straight into its oldest generation, unless the program has frozen objects of its own.
    """
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        if gc.get_count()[0] > MANY_OBJECTS and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()
        gc.enable()
