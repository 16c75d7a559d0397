import gzip
import json

import pytest

from rota_events.errors import BadInput
from rota_events.facts import JobSubmitted
from rota_events.log.formats import log_input
from rota_events.log.formats.full_export import full_lines
from rota_events.log.formats.jsonl import fact_lines
from rota_events.log.formats.timestamps import parse_timestamp
from rota_events.log.source import read_entries
from tests.support.sample_logs import busy_entries, busy_links

JOIN = '{"type":"node.joined","node":"n1","capacity":{"cpu_milli":1000}}\n'


@pytest.fixture
def read(tmp_path):
    def read(data):
        path, warnings = tmp_path / "log", []
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return list(read_entries(path, warnings.append)), warnings

    return read


def objects(lines):
    return [json.loads(line) for line in lines.splitlines()]


def without(lines, field):
    kept = ({k: v for k, v in each.items() if k != field} for each in objects(lines))
    return "\n".join(map(json.dumps, kept))


FORMS = {
    "plain": str,
    "no last newline": str.rstrip,
    "blank lines": lambda lines: "\n \n" + lines.replace("\n", "\n\n"),
    "bom and crlf": lambda lines: "\ufeff" + lines.replace("\n", "\r\n"),
    "cr": lambda lines: lines.replace("\n", "\r"),
    "utf-16": lambda lines: lines.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no bom": lambda lines: lines.encode("utf-16-be"),
    "gzip": lambda lines: gzip.compress(lines.encode()),
    "array": lambda lines: json.dumps(objects(lines)),
    "indented array": lambda lines: gzip.compress(json.dumps(objects(lines), indent=2).encode()),
    "as jq prints": lambda lines: "\n".join(json.dumps(o, indent=2) for o in objects(lines)),
    "no seq": lambda lines: without(lines, "seq"),
    "unknown fields": lambda lines: lines.replace('{"seq"', '{"host":[1,{}],"seq"'),
    "numbers as text": lambda lines: lines.replace('"token":1', '"token":"1"'),
    "nulls": lambda lines: lines.replace('"job.locked"', '"job.locked","x":null').replace(
        '"job.ready"', '"job.ready","reason":null'
    ),
    "utf-32": lambda lines: lines.encode("utf-32"),
    "full": lambda _: b"".join(full_lines(busy_links())),
}


@pytest.mark.parametrize("block", [97, 1 << 16])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_entries(read, monkeypatch, form, block):
    monkeypatch.setattr(log_input, "BLOCK_BYTES", block)
    lines = b"".join(fact_lines(busy_entries())).decode()
    assert read(FORMS[form](lines)) == (busy_entries(), [])


def test_a_gzipped_sqlite_log(read, busy):
    assert read(gzip.compress(busy.read_bytes())) == (busy_entries(), [])


@pytest.mark.parametrize(
    "spelling",
    [
        1772334000,
        1772334000.0,
        "1772334000",
        1772334000_000,
        1772334000_000_000,
        1772334000_000_000_000,
        "2026-03-01T03:00:00Z",
        "2026-03-01t03:00:00.000000000z",
        "2026-03-01 04:00:00+01:00",
        "2026-03-01 04:00:00 +0100",
        "2026-03-01 03:00:00 UTC",
        "2026/3/1 3:00",
        "20260301T030000Z",
        "Sun, 01 Mar 2026 03:00:00 GMT",
        "March 1, 2026 3:00 AM",
        "Sun Mar  1 03:00:00 UTC 2026",
        "Sun Mar 01 2026 04:00:00 GMT+0100",
        "2026-03-01 03:00:00 +0000 UTC",
        "2026.03.01_03:00",
        "1-Mar-2026 03:00",
        "1 Mar 2026 -0300",
        "2026/3/1 -0300",
        "Sund 1 Mar 2026 03:00",
    ],
)
def test_spellings_of_one_time(spelling):
    assert parse_timestamp(spelling) == 1772334000 * 10**6


@pytest.mark.parametrize(
    "spelling",
    [
        "01/02/2026",
        "1.2.26",
        "1 Mar 26",
        "March 2026",
        "Mar 1 03:00",
        "03:00",
        "Sunday",
        "soon",
        "1 Mar 2026 03:00 CST",
        "2026/2/30",
        "1 Mar 2026 3:00 +99",
        "1 " * 100000,
    ],
    ids=lambda spelling: spelling[:20],
)
def test_a_time_that_needs_a_guess_is_refused(spelling):
    with pytest.raises(ValueError, match="not an unambiguous time"):
        parse_timestamp(spelling)


def test_seq_and_time_carry_on_where_left_out(read):
    entries, warnings = read(JOIN + '{"at":1.5,' + JOIN[1:] + JOIN + '{"seq":9,' + JOIN[1:] + JOIN)
    assert [entry[:2] for entry in entries] == [(n, 1_500_000) for n in (1, 2, 3, 9, 10)]
    assert [each.partition(", ")[2] for each in warnings] == [
        "line 4: `seq` jumps from 3 to 9: facts may be missing"
    ]


def test_an_unknown_type_is_warned_of_once_and_keeps_its_place(read):
    entries, [warning] = read(JOIN + '{"type":"node.joind"}\n' * 2 + JOIN)
    assert [entry.seq for entry in entries] == [1, 4]
    assert "line 2" in warning
    assert "did you mean 'node.joined'" in warning


def test_another_programs_fields_do_not_clash_with_ours(read):
    fields = {"job": 7, "queue": "q", "priority": 0, "resources": {}, "name": None, "spec": "x"}
    [entry], [warning] = read(json.dumps({"type": "job.submitted", **fields}))
    assert entry.fact == JobSubmitted(job="7", queue="q", priority=0, resources={})
    assert "`spec`" in warning


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"oops", "not JSON"),
        (JOIN[:30].encode(), "not JSON"),
        (b"7", "not a JSON object"),
        (b'{"node":"n1"}', "needs a `type`"),
        (b'{"type":"node.removed"}', "missing required field `node`"),
        (b'{"type":"job.locked","job":"j","token":"x"}', r"Expected `int`.*\$.token"),
        (b'{"type":"queue.configured","queue":"q","max":3}', r"\$.max"),
        (b'{"type":"node.removed","node":"\xff"}', "not UTF-8"),
        (b'{"type":"node.removed","node":"n","seq":"x"}', "not a whole number"),
        (b'{"type":"node.removed","node":"n","at":"01/02/2026"}', "not an unambiguous time"),
        (b'{"type":"node.removed","node":"n","at":1e300}', "not an unambiguous time"),
        (b'{"x":' + b"[" * 100_000, "not JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_line_is_named(read, line, cause):
    with pytest.raises(BadInput, match=f"line 2002: .*{cause}"):
        read(JOIN.encode() * 2000 + b"\n" + line + b"\n" + JOIN.encode())


def test_a_file_cut_anywhere_in_its_last_fact_keeps_the_others(read):
    last = '{"type":"node.held","node":"né","x":{"y":[true,1.5]}}'
    for start in (JOIN * 2, f"[{JOIN},{JOIN},"):
        for size in range(1, len(last.encode())):
            entries, [warning] = read(start.encode() + last.encode()[:size])
            assert len(entries) == 2
            assert "line 3" in warning
            assert "cut" in warning


def test_cut_gzip_is_reported(read):
    entries, warnings = read(gzip.compress(b"".join(fact_lines(busy_entries())))[:-500])
    assert entries == busy_entries()[: len(entries)]
    assert "cut short" in warnings[0]


@pytest.mark.parametrize("data", ["", "\n\n", "[]", "\ufeff", '{"type":"x"}', JOIN[:9], b"\0" * 99])
def test_no_known_fact_is_an_error(read, data):
    with pytest.raises(BadInput):
        read(data)


def test_a_missing_file_and_a_folder(tmp_path):
    for path in (tmp_path / "none", tmp_path):
        with pytest.raises(BadInput, match="cannot read"):
            list(read_entries(path, pytest.fail))


@pytest.mark.parametrize("form", [str, lambda lines: json.dumps(objects(lines))])
def test_facts_before_the_first_time_take_that_time(read, form):
    timed = '{"type":"node.held","node":"n1","at":"2026-03-01T03:00:00Z"}\n'
    entries, _ = read(form(JOIN * 2_000 + timed))
    assert {entry.at_us for entry in entries} == {parse_timestamp("2026-03-01T03:00:00Z")}
