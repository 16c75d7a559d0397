"""Packs a timeline and the page's static files into one HTML file.

The log's text is compressed and in base64, so none of it is ever read as markup. The page's content
security policy lets only its own script run, and lets nothing be fetched.
"""

import gzip
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from string import Template

import msgspec

from rota_replay.web.timeline import Timeline

_SCRIPTS = ("model.js", "draw.js", "panel.js", "main.js")


def render(timeline: Timeline) -> str:
    """Return the HTML of the page that shows this timeline."""
    script = "\n".join(map(_source, _SCRIPTS))
    data = gzip.compress(msgspec.json.encode(timeline), compresslevel=4, mtime=0)
    return Template(_source("page.html")).substitute(
        style=_source("page.css"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        data=b64encode(data).decode(),
    )


def _source(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")
