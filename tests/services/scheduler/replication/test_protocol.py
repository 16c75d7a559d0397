"""The protocol's rules, with no server."""

import random

import pytest
from msgspec.structs import replace

from rota_events.errors import BadInput
from rota_services.scheduler.replication import frames, lease
from rota_services.scheduler.replication.frames import AppendOutcome, BlockAssembler, frame, unframe
from rota_services.scheduler.replication.lease import LEASE_US, LeaderLease
from rota_services.scheduler.replication.streams import require_safe_server


def read(messages):
    assembler = BlockAssembler()
    records = [each for message in messages for each in assembler.add(unframe(1, message))]
    return records, assembler.reached


@pytest.mark.parametrize("seed", range(20))
def test_a_block_counts_only_with_its_last_part(seed):
    rng, stream, committed = random.Random(seed), [], []
    for writer in range(30):
        first = len(committed) + 1
        block = [rng.randbytes(rng.randint(1, 9)).hex().encode() for _ in range(rng.randint(1, 3))]
        messages = frame(b"%d" % writer, first, block, rng.randint(1, 20))
        if rng.random() < 0.4:
            stream += messages[: rng.randrange(len(messages))]
        else:
            stream += messages
            committed += enumerate(block, first)
    assert read(stream) == (committed, len(committed))
    tail, _ = read(stream[rng.randrange(len(stream)) :])
    assert tail == committed[len(committed) - len(tail) :]


def test_one_writers_part_does_not_finish_anothers_record():
    old, new = frame(b"old", 1, [b"aabb"], 2), frame(b"new", 1, [b"ccdd"], 2)
    assert read([old[0], new[1]]) == ([], 0)
    assert read([old[0], *new, old[1]]) == ([(1, b"ccdd")], 1)


@pytest.mark.parametrize("message", [b"", b"{}", b"rota1 w 1 0\nx", b"rota1 w 1 -1 1\nx"])
def test_a_stranger_in_the_stream_is_named(message):
    with pytest.raises(frames.StreamDiverged, match="message 7"):
        unframe(7, message)


def test_blocks_keep_every_record_in_order():
    records = [b"aa", b"bb", b"c" * 9, b"d"]
    assert list(frames.blocks(records, 5)) == [[b"aa", b"bb"], [b"c" * 9], [b"d"]]


def test_only_the_exact_sequence_acknowledges():
    assert [each for each in (None, 0, 7, 8, 9) if frames.is_acknowledged(7, each)] == [8]


@pytest.mark.parametrize(
    ("found", "first", "last", "outcome"),
    [
        (b"mine", 1, 8, AppendOutcome.STORED),
        (b"theirs", 1, 8, AppendOutcome.OVERTAKEN),
        (None, 20, 30, AppendOutcome.OVERTAKEN),
        (None, 1, 7, AppendOutcome.ABSENT),
        (None, 1, 6, AppendOutcome.SHRUNK),
    ],
)
def test_reading_back(found, first, last, outcome):
    assert frames.read_back(b"mine", 7, found, first, last) is outcome


ALONE = LeaderLease(file="f", place="h:/a", inode=1, cluster="c")
COPY = LeaderLease(file="g", place="h:/b", inode=2, cluster="c")
LEADER = replace(ALONE, replicated=True, number=5)
STANDBY = replace(COPY, replicated=True, number=5)


@pytest.mark.parametrize(
    ("mine", "held", "words"),
    [
        (ALONE, None, ""),
        (replace(ALONE, file="restored", inode=9), ALONE, ""),
        (replace(ALONE, file="container", place="other:/a"), ALONE, ""),
        (LEADER, ALONE, ""),
        (STANDBY, LEADER, ""),
        (COPY, ALONE, "has no --replicas"),
        (STANDBY, ALONE, "has no --replicas"),
        (ALONE, LEADER, "use --replicas"),
        (replace(ALONE, cluster=""), ALONE, "is empty"),
        (replace(LEADER, cluster=""), ALONE, "is empty"),
        (replace(STANDBY, cluster="d"), LEADER, "is cluster d's"),
        (replace(STANDBY, number=4), LEADER, "had record 5"),
    ],
)
def test_who_may_take_the_lease(mine, held, words):
    objection = lease.objection(mine, held)
    assert words in objection
    assert bool(objection) == bool(words)


@pytest.mark.parametrize("mine", [ALONE, COPY, LEADER, STANDBY])
@pytest.mark.parametrize("held", [ALONE, LEADER])
def test_a_successor_outwaits_the_lease_unless_it_has_the_same_file(mine, held):
    before = lease.required_silence_us(mine, held, brings_history=True) if mine.replicated else 0
    waits_us = before + lease.wait_after_taking_us(mine, held)
    assert waits_us == 0 if mine.file == held.file else LEASE_US < waits_us < 3_000_000


@pytest.mark.parametrize("version", ["2.9.10", "2.10.26", "2.10.4"])
def test_old_servers_keep_one_copy_only(version):
    require_safe_server(version, 1)
    require_safe_server("2.11.0-beta", 3)
    with pytest.raises(BadInput, match=f"2.10.27 or later, and this is {version}"):
        require_safe_server(version, 2)
