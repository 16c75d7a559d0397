"""Encodes and decodes messages as JSON.

Whoever can reach a subject can send anything to it, so decoding trusts nothing.
"""

from functools import cache
from typing import Any, TypeVar

import msgspec

from rota_events.errors import BadInput, did_you_mean

T = TypeVar("T")

MAX_REASON_LENGTH = 500

encode = msgspec.json.Encoder().encode
_UNTYPED = msgspec.json.Decoder()


def decode(data: bytes, decoder: msgspec.json.Decoder[T]) -> T:
    """Return the decoded message. Raise BadInput however the bytes are malformed."""
    try:
        return decoder.decode(data)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadInput(str(error)[:MAX_REASON_LENGTH]) from None


def decode_strictly(data: bytes, decoder: msgspec.json.Decoder[T]) -> T:
    """Decode as `decode` does, and also refuse a field that the message's type does not have.

    This is for what people write by hand, where a misspelt field would change what is asked.
    """
    value = decode(data, decoder)
    if problem := find_unknown_field(data, value):
        raise BadInput(problem)
    return value


def find_unknown_field(data: bytes, value: object) -> str:
    """Describe the first field of `data` that its decoded `value` has no place for, if any."""
    if encode(value) == data:  # Rota wrote it, which saves a slow walk through a large message.
        return ""
    try:
        _refuse_unknown_fields(decode(data, _UNTYPED), value, "$")
    except BadInput as error:
        return str(error)
    return ""


@cache
def _attributes(kind: type[msgspec.Struct]) -> dict[str, str]:
    return dict(zip(kind.__struct_encode_fields__, kind.__struct_fields__, strict=True))


def _refuse_unknown_fields(sent: Any, value: object, path: str) -> None:
    if isinstance(value, msgspec.Struct) and isinstance(sent, dict):
        known = _attributes(type(value))
        for name, each in sent.items():
            if name in known:
                _refuse_unknown_fields(each, getattr(value, known[name]), f"{path}.{name}")
            elif name != value.__struct_config__.tag_field:
                hint = did_you_mean(name[:80], known)
                raise BadInput(f"Unknown field {name[:80]!r}{hint} - at `{path[:300]}`")
    elif isinstance(value, dict):
        for name, each in value.items():
            _refuse_unknown_fields(sent.get(name), each, f"{path}.{name}")
    elif isinstance(value, list) and value and isinstance(value[0], msgspec.Struct):
        for index, each in enumerate(value):
            _refuse_unknown_fields(sent[index], each, f"{path}[{index}]")
