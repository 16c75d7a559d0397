"""A log past a limit is refused in little memory, and a long one within it is read in little."""

import gzip
import json
import tracemalloc
from contextlib import contextmanager

import pytest

from rota_events.errors import BadInput
from rota_events.log.formats import json_array, log_input
from rota_events.log.source import Source

MIB = 1 << 20
FACT = {"type": "node.held", "node": "n1", "reason": 'a \\ "b" \u00e9 }' * 100, "x": [True, -1.5]}


@contextmanager
def within(most_bytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < most_bytes
    finally:
        tracemalloc.stop()


def count(path):
    with Source(path, pytest.fail) as source:
        return sum(entry.fact.reason == FACT["reason"] for entry in source.entries())


@pytest.mark.parametrize(
    ("start", "filling"),
    [(b"[", b" "), (b"[", b"\n"), (b'[{"a":"', b"a"), (b'[{"a":[', b"[],"), (b"", b"a")],
)
def test_a_gzip_bomb_is_refused(tmp_path, monkeypatch, start, filling):
    monkeypatch.setattr(json_array, "MAX_VALUE_BYTES", MIB)
    monkeypatch.setattr(log_input, "MAX_LINE_BYTES", 32 * MIB)
    monkeypatch.setattr(log_input, "MOST_HELD_BYTES", MIB)
    (tmp_path / "bomb").write_bytes(gzip.compress(start) + gzip.compress(filling * MIB) * 4096)
    with within(12 * MIB), pytest.raises(BadInput, match="limit of"):
        count(tmp_path / "bomb")


@pytest.mark.parametrize("indent", [None, 1])
def test_an_array_is_not_held_whole(tmp_path, indent):
    (tmp_path / "few").write_text(json.dumps([FACT], indent=indent))
    (tmp_path / "log").write_text(json.dumps([FACT] * 4000, indent=indent))
    assert count(tmp_path / "few") == 1
    with within((tmp_path / "log").stat().st_size // 2):
        assert count(tmp_path / "log") == 4000


@pytest.mark.parametrize("at_once", range(1, 8))
def test_a_value_may_be_cut_anywhere_between_reads(tmp_path, monkeypatch, at_once):
    monkeypatch.setattr(log_input, "BLOCK_BYTES", at_once)
    (tmp_path / "log").write_text(json.dumps([FACT] * 3, indent=1))
    assert count(tmp_path / "log") == 3
