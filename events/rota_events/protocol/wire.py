"""Messages are JSON. Whoever can reach a subject can send anything, so decoding never trusts."""

from typing import TypeVar

import msgspec

from rota_events.errors import BadInput

T = TypeVar("T")

MAX_REASON_LENGTH = 500

encode = msgspec.json.Encoder().encode


def decode(data: bytes, decoder: msgspec.json.Decoder[T]) -> T:
    """Raises BadInput for every way in which bytes can be malformed."""
    try:
        return decoder.decode(data)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadInput(str(error)[:MAX_REASON_LENGTH]) from None
