"""Encodes and decodes messages as JSON.

Whoever can reach a subject can send anything to it, so decoding trusts nothing.
"""

from typing import TypeVar

import msgspec

from rota_events.errors import BadInput

T = TypeVar("T")

MAX_REASON_LENGTH = 500

encode = msgspec.json.Encoder().encode


def decode(data: bytes, decoder: msgspec.json.Decoder[T]) -> T:
    """Return the decoded message. Raise BadInput however the bytes are malformed."""
    try:
        return decoder.decode(data)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadInput(str(error)[:MAX_REASON_LENGTH]) from None
