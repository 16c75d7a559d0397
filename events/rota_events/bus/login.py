"""Opening one connection to a NATS server, and saying why that failed without showing a secret."""

import base64
import logging
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from nats import errors
from nats.aio.client import Client

from rota_events.bus.connection import Connection, Tls
from rota_events.bus.work_queue import NATS_ERRORS
from rota_events.errors import BadInput, Unreachable

PING_S = 3
# With another server to go to, one that is silent is not waited for as long.
SHORT_WAIT_S = 1
MAX_UNANSWERED_PINGS = 3

# nats-py upgrades a plain stream to TLS, which has asyncio print this whenever a server hangs up.
logging.getLogger("asyncio").addFilter(lambda record: "eof_received()" not in str(record.msg))


class Refused(Unreachable):
    """The server is there, and did not accept the secret."""


class _DiscardingClient(Client):
    """A client that discards what it has not sent when its connection breaks.

    nats-py would try to send it, and then either wait for a frozen server or raise halfway through
    closing, which leaves its subscriptions' tasks behind and prints a traceback.
    """

    async def _close(self, status: int, do_cbs: bool = True) -> None:
        if not self.is_connected:
            self._pending, self._pending_data_size = [], 0
        await super()._close(status, do_cbs)


class Connector:
    """Opens connections that never reconnect by themselves, and reports their errors and ends."""

    def __init__(
        self,
        connection: Connection,
        inbox: str,
        on_error: Callable[[Client, Exception], None],
        on_closed: Callable[[Client], None],
    ) -> None:
        self._connection = connection
        self._on_error, self._on_closed = on_error, on_closed
        self._last_error: Exception | None = None
        self._options: dict[str, Any] = _login_options(connection) | {
            "inbox_prefix": inbox.encode() + b"-api",
            "allow_reconnect": False,
            # With no limit on these two, no call of nats-py waits for the socket without a timeout.
            "pending_size": 0,
            "flusher_queue_size": 0,
            "max_reconnect_attempts": 1,
            "reconnect_time_wait": 0,
            "ping_interval": SHORT_WAIT_S if len(connection.servers) > 1 else PING_S,
            "max_outstanding_pings": MAX_UNANSWERED_PINGS,
        }

    async def connect(self, server: str, timeout: int) -> Client:
        """Log in to one server. Raises `Refused` or `Unreachable`, with the reason in words."""
        client = _DiscardingClient()

        async def on_error(error: Exception) -> None:
            self._last_error = error
            self._on_error(client, error)

        async def on_closed() -> None:
            self._on_closed(client)

        try:
            await client.connect(
                server,
                **self._options,
                connect_timeout=timeout,
                error_cb=on_error,
                closed_cb=on_closed,
            )
        except NATS_ERRORS as error:
            cause = self._last_error if isinstance(error, errors.NoServersError) else error
            with suppress(*NATS_ERRORS, AssertionError):
                await client.close()
            if "invalid" in str(error) and "url" in str(error):
                raise BadInput(f"{self._connection!r} is not a NATS address") from None
            kind = Refused if _is_refusal(cause) else Unreachable
            reason = _describe_failure(cause, self._connection)
            raise kind(f"cannot reach NATS at {self._connection!r}: {reason}") from None
        return client


def _login_options(connection: Connection) -> dict[str, Any]:
    options: dict[str, Any] = {"token": connection.token or None}
    if connection.password:
        options |= {"user": connection.user, "password": connection.password}
    if connection.seed:
        options |= _key_options(connection)
    if connection.tls:
        options |= {"tls": _context(connection.tls), "tls_hostname": connection.tls.server_name}
    return options


def _key_options(connection: Connection) -> dict[str, Any]:
    import nkeys  # slow to import, and a private server needs none

    try:
        pair = nkeys.from_seed(bytearray(connection.seed.encode()))
    except (nkeys.NkeysError, ValueError, IndexError):
        raise BadInput("the key in the credentials file is damaged") from None
    if not connection.jwt:
        return {"nkeys_seed_str": connection.seed}
    # Not nats-py's own reader of the file, which takes the last byte of a line to be its end.
    return {
        "user_jwt_cb": connection.jwt.encode,
        "signature_cb": lambda nonce: base64.b64encode(pair.sign(nonce.encode())),
    }


def _context(tls: Tls) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cadata=tls.authority or None)
        if tls.certificate:
            context.load_cert_chain(tls.certificate, tls.key or None)
    except (OSError, TypeError, ValueError) as error:
        raise BadInput(f"cannot use the certificates for TLS: {error}") from None
    return context


def _is_refusal(error: Exception | None) -> bool:
    return "authorization" in str(error).lower()


def _describe_failure(error: Exception | None, connection: Connection) -> str:
    if _is_refusal(error) and connection.enrolled:
        return f"it does not know the key of {connection.user!r}, which may have been revoked"
    if _is_refusal(error):
        return (
            "it refused the secret (set ROTA_CREDENTIALS, ROTA_TOKEN_FILE, "
            "or ROTA_USER and ROTA_PASSWORD_FILE)"
        )
    if isinstance(error, ssl.SSLCertVerificationError):
        hint = "is it another cluster?" if connection.enrolled else "set ROTA_TLS_CA"
        return f"its certificate is not trusted: {error.verify_message} ({hint})"
    if isinstance(error, errors.SecureConnWantedError):
        return "it offers no TLS, so nothing was sent to it"
    if isinstance(error, ConnectionRefusedError):
        return "nothing is listening there (is `rota up` running?)"
    return str(error) or "no answer"
