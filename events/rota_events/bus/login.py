"""From a `Connection` to nats-py's arguments, and from its refusals to words with no secret."""

import base64
import logging
import ssl
from typing import Any

from nats import errors

from rota_events.bus.connection import Connection, Tls
from rota_events.errors import BadInput

_DEEDS = {
    "submit": "submit jobs",
    "control": "change jobs",
    "admin": "act as an admin",
    "publish": "publish test events",
    "query": "look at the cluster",
    "output": "read jobs' output",
    "any-output": "read others' output",
}


# nats-py upgrades a plain stream to TLS, which has asyncio print this whenever a server hangs up.
logging.getLogger("asyncio").addFilter(lambda record: "eof_received()" not in str(record.msg))


def login_options(connection: Connection) -> dict[str, Any]:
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


def is_refusal(error: Exception | None) -> bool:
    return "authorization" in str(error).lower()


def explain(error: Exception | None, connection: Connection) -> str:
    if is_refusal(error) and connection.enrolled:
        return f"it does not know the key of {connection.user!r}, which may have been revoked"
    if is_refusal(error):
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


def denied_subject(error: Exception) -> str:
    """Where the server would not let a message go, in lower case as nats-py gives it."""
    return str(error).partition('permissions violation for publish to "')[2].partition('"')[0]


def denial(subject: str, connection: Connection) -> BadInput:
    deed = _DEEDS.get(subject.partition(".")[2].partition(".")[0], f"publish to {subject}")
    who = f"the {connection.role} {connection.user!r}" if connection.role else repr(connection.user)
    return BadInput(f"permission denied: {who} may not {deed}")
