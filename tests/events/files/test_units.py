import pytest

from rota_events.errors import BadInput
from rota_events.files import units


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("cpu", "2", ("cpu_milli", 2000)),
        ("cpu", "0.07", ("cpu_milli", 70)),
        ("cpu", "500m", ("cpu_milli", 500)),
        ("cpu", "0.0001", ("cpu_milli", 1)),
        ("gpu", "1", ("gpu_milli", 1000)),
        ("memory", "4Gi", ("memory_bytes", 4 << 30)),
        ("memory", "1.5GiB", ("memory_bytes", 3 << 29)),
        ("memory", "512M", ("memory_bytes", 512_000_000)),
        ("memory", "2 gb", ("memory_bytes", 2_000_000_000)),
        ("memory", "1e9", ("memory_bytes", 10**9)),
        ("licence", "010", ("licence", 10)),
    ],
)
def test_amounts(name, text, expected):
    assert units.parse_amount(name, text) == expected


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("cpu", "-1", "expected cpu"),
        ("cpu", "0,5", "expected cpu"),
        ("cpu", "nan", "expected cpu"),
        ("memory", "4Gx", "expected memory"),
        ("memory", "1e99", "too large"),
        ("mem", "4Gi", "did you mean 'memory'"),
        ("CPU", "2", "as 'cpu'"),
        ("licence", "1.5", "whole number"),
        ("licence", "9" * 5000, "whole number"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_amounts(name, text, cause):
    with pytest.raises(BadInput, match=cause):
        units.parse_amount(name, text)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90", 90),
        ("0.25", 0.25),
        ("90s", 90),
        ("250ms", 0.25),
        ("1h30m", 5400),
        ("1.5 Hours", 5400),
        ("1d 2h", 93600),
        ("10:00", 600),
        ("02:00:00", 7200),
        ("1-12:00:00", 129600),
        ("1-12", 129600),
        ("1-12:30", 131400),
    ],
)
def test_durations(text, seconds):
    assert units.parse_duration(text) == seconds * 1_000_000


@pytest.mark.parametrize("text", ["", "-5", "soon", "1h30", "10:75", "1:2:3:4", "1e30", "5 ſ"])  # noqa: RUF001
def test_bad_durations(text):
    with pytest.raises(BadInput):
        units.parse_duration(text)


def test_arrays():
    assert units.parse_array("0-99") == [(0, 99, 1)]
    assert units.parse_array("9, 1,5") == [(1, 1, 1), (5, 5, 1), (9, 9, 1)]
    assert units.parse_array("0-99:10") == [(0, 90, 10)]
    assert units.ranges_of([7, 1, 2, 3]) == [(1, 3, 1), (7, 7, 1)]
    for text in ("", "5-1", "1-5:0", "-1", "a", "1,,2", "0-99999999999999999999"):
        with pytest.raises(BadInput):
            units.parse_array(text)
