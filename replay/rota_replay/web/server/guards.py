"""Refuses requests that lack the token, or that another site's page has made.

A foreign Host is how a site reaches a loopback server by pointing its own name at it. The token is
never a cookie, since a browser sends a host's cookies to all of its ports.
"""

from collections.abc import Iterable
from contextlib import suppress
from hmac import compare_digest
from urllib.parse import urlsplit

from aiohttp import web

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")

HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
"""The headers of every response."""


class Guard:
    """Knows the token, and the names by which the server may be called beside its own address."""

    def __init__(self, token: str, names: Iterable[str]) -> None:
        self._token = token.encode()
        self._names = {*LOOPBACK_NAMES, *(name.lower() for name in names)}

    def refusal(self, request: web.Request) -> tuple[int, str] | None:
        """Return the status and the words with which to refuse the request, if it is refused."""
        host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
        own_address = request.get_extra_info("sockname", ("",))[0]
        if _name_in(host) not in {*self._names, own_address}:
            return 403, "this server does not go by that name: see --allow-host"
        if origin is not None and origin not in (f"http://{host}", f"https://{host}"):
            return 403, "another site's page may not ask this server"
        bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
        given = bearer or request.query.get("token", "")
        if not compare_digest(given.encode(errors="replace"), self._token):
            return 401, "the token is missing or wrong: use the address that `rota web` printed"
        return None


def _name_in(host: str) -> str | None:
    with suppress(ValueError):
        return urlsplit(f"//{host}").hostname
    return None
