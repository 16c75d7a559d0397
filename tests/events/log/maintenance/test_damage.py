"""Whatever is done to the file, a reader gets the true facts or an error, and salvage the rest."""

import json
import random
from contextlib import suppress

import pytest
from msgspec.structs import replace

from rota_events.errors import BadInput
from rota_events.log.chain import DamagedLog, seal
from rota_events.log.formats.full_export import full_lines
from rota_events.log.maintenance.copying import salvage_file
from rota_events.log.maintenance.verifying import verify
from rota_events.log.source import Source, read_entries
from rota_events.log.sqlite.reader import LogReader
from rota_events.log.sqlite.writer import LogWriter
from tests.support.logs import assert_clean
from tests.support.sample_logs import busy_entries, busy_links, rota, sql


def damage_of(path):
    with Source(path, lambda _: None) as source:
        return verify(source).damage


def answers(path):
    with LogReader(path) as log:
        names = ("j1", "j2.3", "secret-bad")
        return list(log.entries()), list(log.finished_jobs()), [log.finished(n) for n in names]


def assert_named_and_salvaged(path, number):
    assert damage_of(path).number == number
    read = []
    with pytest.raises(DamagedLog, match=f"record {number}:"):
        read.extend(read_entries(path, pytest.fail))
    assert read == [entry for link in busy_links()[: number - 1] for entry in link.record.entries()]
    before, saved = path.read_bytes(), path.with_name("saved.db")
    assert salvage_file(path, saved).head == busy_links()[number - 2].head
    assert path.read_bytes() == before
    assert assert_clean(saved) == read
    assert damage_of(saved) is None


@pytest.mark.parametrize("seed", range(8))
def test_a_changed_byte_or_deleted_rows_are_named(busy, seed):
    dice = random.Random(seed)
    number = dice.randint(2, len(busy_links()))
    if seed % 2:
        body = bytearray(busy_links()[number - 1].stored)
        body[dice.randrange(len(body))] ^= 1 << dice.randrange(8)
        sql(busy, "UPDATE records SET body = ? WHERE number = ?", bytes(body), number)
    else:
        last = number + dice.choice([0, 3, 10_000])
        sql(busy, "DELETE FROM records WHERE number BETWEEN ? AND ?", number, last)
    assert_named_and_salvaged(busy, number)


def test_a_cut_tail_stops_a_scheduler(busy):
    last = len(busy_links())
    sql(busy, "DELETE FROM records WHERE number = ?", last)
    with pytest.raises(DamagedLog, match=f"record {last}: it is missing"):
        LogWriter(busy)
    assert_named_and_salvaged(busy, last)


@pytest.mark.parametrize(("index", "named"), [(4, 6), (-1, None)])
def test_a_record_forged_with_its_hash_breaks_the_chain(busy, index, named):
    forged = seal(replace(busy_links()[index].record, epoch=2))
    number = forged.record.number
    update = "UPDATE records SET body = ?, hash = ? WHERE number = ?"
    sql(busy, update, forged.stored, forged.hash, number)
    assert damage_of(busy).number == (named or number)


def test_any_flipped_bit_or_truncation_is_found_or_changes_nothing(busy, tmp_path):
    whole, truth, dice, found = busy.read_bytes(), answers(busy), random.Random(1), 0
    used = [place for place, byte in enumerate(whole) if byte]
    for trial in range(120):
        data = bytearray(whole)
        if trial % 4:
            data[dice.choice(used)] ^= 1 << dice.randrange(8)
        else:
            del data[dice.randrange(len(data)) :]
        path = tmp_path / f"{trial}.db"
        path.write_bytes(data)
        try:
            sound = damage_of(path) is None
        except BadInput:
            sound = False
        found += not sound
        if sound:
            assert answers(path) == truth
        with suppress(BadInput):
            assert list(read_entries(path, pytest.fail)) == truth[0]
        if trial % 3 == 0:
            with suppress(BadInput):
                saved = salvage_file(path, tmp_path / f"{trial}-saved.db").head
                assert saved == busy_links()[saved.number - 1].head
    assert found > 90


def test_a_file_cut_in_half_is_salvaged_as_far_as_it_goes(busy):
    busy.write_bytes(busy.read_bytes()[: busy.stat().st_size * 2 // 3])
    with pytest.raises(DamagedLog):
        LogWriter(busy)
    number = damage_of(busy).number
    assert number > 10
    assert_named_and_salvaged(busy, number)


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("UPDATE snapshots SET body = body || x'00'", "snapshot"),
        ("UPDATE snapshots SET seq = seq - 1", "snapshot"),
        ("DELETE FROM finished WHERE job = 'j1'", "index of finished jobs"),
        ("UPDATE finished SET checksum = 0 WHERE job = 'j1'", "index of finished jobs"),
        ("UPDATE keys SET job = 'j9'", "index of keys"),
        ("DELETE FROM mentions WHERE id = 'a1'", "index of ids"),
        ("DELETE FROM head", "its head table"),
    ],
)
def test_what_is_derived_is_verified_and_rebuilt(busy, tmp_path, statement, cause):
    truth = answers(busy)
    sql(busy, statement)
    assert cause in damage_of(busy).cause
    salvage_file(busy, tmp_path / "saved.db")
    assert answers(tmp_path / "saved.db") == truth


def test_a_bad_snapshot_is_passed_over(busy):
    with LogWriter(busy) as log:
        truth = log.restore().snapshot
    for (number,) in sql(busy, "SELECT number FROM snapshots ORDER BY number DESC"):
        sql(busy, "UPDATE snapshots SET body = zeroblob(9) WHERE number = ?", number)
        with LogWriter(busy) as log:
            assert log.snapshot_before()[1] < number
            assert log.restore().snapshot == truth


def test_a_full_export_that_lost_any_line_or_its_tail_is_damaged(tmp_path):
    lines, path = list(full_lines(busy_links()[:12])), tmp_path / "full.jsonl"
    for place in range(1, len(lines)):
        for kept in (lines[:place], lines[:place] + lines[place + 1 :]):
            path.write_bytes(b"".join(kept))
            holder = next(each for each in busy_links() if each.record.last_seq > place)
            assert damage_of(path).number == holder.record.number


def test_verify_and_salvage_as_commands(busy, tmp_path):
    assert b"sound" in rota("log", "verify", "--dir", tmp_path).stdout
    sql(busy, "DELETE FROM records WHERE number = 9")
    report = json.loads(rota("log", "verify", busy, "--json", status=1).stdout)
    assert (report["records"], report["damage"]) == (8, {"record": 9, "cause": "it is missing"})
    assert b"record 9" in rota("log", "export", busy, status=2).stderr
    assert b"record 9" in rota("log", "backup", busy, "-o", tmp_path / "b.db", status=2).stderr
    assert not (tmp_path / "b.db").exists()
    saved = json.loads(rota("log", "salvage", busy, "-o", tmp_path / "s.db", "--json").stdout)
    assert saved["facts_lost"] == len(busy_entries()) - busy_links()[7].record.last_seq
    assert b"never written over" in rota("log", "salvage", busy, "-o", busy, status=2).stderr
