"""Packs the page's static files into one HTML document, with or without a log's timeline.

The scripts are ordinary modules, which an import map carries inside the document, so nothing is
built and nothing is fetched. A log's text is compressed and in base64, so none of it is ever read
as markup. The content security policy lets only the page's own scripts run.
"""

import gzip
from base64 import b64encode
from hashlib import sha256
from pathlib import Path
from string import Template

import msgspec

from rota_replay.web.timeline import Timeline

_STATIC = Path(__file__).with_name("static")


def render(timeline: Timeline) -> str:
    """Return the HTML of a report, which holds this timeline and can connect to nothing."""
    data = gzip.compress(msgspec.json.encode(timeline), compresslevel=4, mtime=0)
    return _document(data, connect="'none'")


def render_for_server() -> str:
    """Return the HTML of the page that asks its own server for everything."""
    return _document(b"", connect="'self'")


def _document(data: bytes, connect: str) -> str:
    modules = {
        f"rota/{path.relative_to(_STATIC)}": _data_address(path)
        for path in sorted(_STATIC.rglob("*.js"))
    }
    imports = msgspec.json.encode({"imports": modules})
    styles = (path.read_text("utf-8") for path in sorted(_STATIC.rglob("*.css")))
    return Template((_STATIC / "page.html").read_text("utf-8")).substitute(
        style="\n".join(styles),
        imports=imports.decode(),
        nonce=sha256(imports + data).hexdigest(),  # No text in the log can foresee it.
        connect=connect,
        data=b64encode(data).decode(),
    )


def _data_address(script: Path) -> str:
    named = script.read_bytes() + f"//# sourceURL=rota/{script.relative_to(_STATIC)}".encode()
    return f"data:text/javascript;base64,{b64encode(named).decode()}"
