"""Sets up workers' diagnostics on standard error, as text on a terminal and otherwise as JSON.

After `set_up`, any module logs with `structlog.get_logger()`. Keys are one or two words.
ROTA_LOG_LEVEL is `debug`, `info`, `warning` or `error`.
"""

import logging
import os
import sys

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from rota_events.errors import BadInput

LEVELS = ("debug", "info", "warning", "error")


def set_up(worker: str, default_level: str = "info") -> None:
    level = (os.environ.get("ROTA_LOG_LEVEL") or default_level).lower()
    if level not in LEVELS:
        raise BadInput(f"ROTA_LOG_LEVEL is {level!r}: use one of {', '.join(LEVELS)}")

    def name_worker(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
        event.setdefault("worker", worker)
        return event

    structlog.configure(
        processors=[
            name_worker,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso", key="at"),
            *_renderers(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(getattr(logging, level.upper())),
        logger_factory=lambda *_: _Stderr(),
    )


def _renderers() -> list[Processor]:
    if not sys.stderr.isatty():
        return [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    # repr keeps users' text from steering the terminal. Rich tracebacks would print locals,
    # and so secrets.
    console = structlog.dev.ConsoleRenderer(
        repr_native_str=True,
        timestamp_key="at",
        exception_formatter=structlog.dev.plain_traceback,
    )
    return [console]


class _Stderr:
    """Writes to standard error and ignores failures, so that a full disk cannot stop a worker."""

    def msg(self, line: str) -> None:
        try:
            sys.stderr.write(line + "\n")
            sys.stderr.flush()
        except OSError:
            return

    debug = info = warning = error = critical = exception = msg
