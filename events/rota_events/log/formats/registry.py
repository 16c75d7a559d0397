"""The log formats that Rota knows, and the choice of one for a file."""

from pkgutil import resolve_name

from rota_events.log.formats.base import LogFormat
from rota_events.log.formats.log_input import LogInput

FORMATS = {
    # SQLite stays first, since opening a live log as a plain file would drop SQLite's locks on it.
    "sqlite": "rota_events.log.formats.sqlite:SqliteLog",
    "full-export": "rota_events.log.formats.full_export:FullExport",
    "json-array": "rota_events.log.formats.json_array:JsonArray",
    "jsonl": "rota_events.log.formats.jsonl:JsonLines",
}
"""Each format's name and its `module:class`, in the order in which they are asked."""

DEFAULT = "jsonl"
"""The format for a file that none recognises. Its errors name the line and what is wrong."""


def format_named(name: str) -> type[LogFormat]:
    """Import the format's class, so that a command loads only the formats that it tries."""
    found: type[LogFormat] = resolve_name(FORMATS[name])
    return found


def detect_format(file: LogInput) -> type[LogFormat]:
    """Return the first format that recognises the file, or else the default."""
    return format_named(next((name for name in FORMATS if format_named(name).sniff(file)), DEFAULT))
