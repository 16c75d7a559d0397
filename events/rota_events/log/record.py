"""The record, which is the unit of the log.

A record holds one decision, is stored whole or not at all, and names the hash of the one before.
"""

from collections.abc import Iterator
from hashlib import sha256
from itertools import count, repeat

import msgspec

from rota_events.facts import AnyFact, Entry
from rota_events.inputs import AnyInput
from rota_events.model.spec import Value

FORMAT = 1


class Record(Value, frozen=True, kw_only=True):
    """One decision's inputs and facts. `number` counts from 1, and `seq` is the first fact's.

    `caused[i]` is how many facts, in order, input `i` led to at once. The facts after those came
    from deadlines and from placing work.
    """

    format: int
    cluster: str
    epoch: int
    number: int
    seq: int
    at_us: int
    previous: str
    inputs: list[AnyInput]
    caused: list[int]
    facts: list[AnyFact]

    @property
    def last_seq(self) -> int:
        return self.seq + len(self.facts) - 1

    def entries(self) -> Iterator[Entry]:
        # Calling `Entry` would run Python code for each fact, which slows every pass over a log.
        fields = zip(count(self.seq), repeat(self.at_us), self.facts)
        return map(tuple.__new__, repeat(Entry), fields)


class RecordStart(Value, frozen=True, kw_only=True):
    """The `seq` and the time of a record's first fact, which are much quicker to decode."""

    seq: int
    at_us: int


encode_record = msgspec.json.Encoder().encode
decode_record = msgspec.json.Decoder(Record).decode
decode_start = msgspec.json.Decoder(RecordStart).decode


def hash_of(stored: bytes) -> str:
    return sha256(stored).hexdigest()
