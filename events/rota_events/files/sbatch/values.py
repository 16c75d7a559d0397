"""Times, sizes, arrays and file names as `sbatch` reads them."""

import re

from rota_events.errors import BadInput
from rota_events.files.begin import check_begin
from rota_events.files.units import MAX_AMOUNT, parse_array, parse_duration, ranges_of
from rota_events.model.output_paths import as_pattern
from rota_events.model.ranges import size_of
from rota_events.model.spec import IndexRange
from rota_events.times import MINUTE

MAX_INDEX = 4_000_000
MOST_MERGED_INDEXES = 100_000
NOT_AN_ARRAY = "4294967294"
"""What Slurm makes of `%a` in a job that is not an array."""

_TIME = re.compile(r"(?:(\d{1,9})-)?(\d{1,9}(?::\d{1,9}){0,2})", re.ASCII)
_SIZE = re.compile(r"(\d{1,18})(?:([kmgt])b?)?", re.ASCII | re.IGNORECASE)
_SYMBOL = re.compile(r"%(?:%|(\d{0,2})([AaJjNnstux]))")
_NUMBERS = {
    "A": "array_number",
    "a": "index",
    "J": "number",
    "j": "number",
    "n": "rank",
    "t": "rank",
}
_TEXTS = {"N": "{host}", "u": "{user}", "x": "{name}", "s": "batch"}


def time_limit_us(text: str) -> int | None:
    """Read `--time`, rounded up to minutes. A bare number is minutes, and 0 is no limit."""
    if text.lower() in ("infinite", "unlimited", "-1"):
        return None
    if not (match := _TIME.fullmatch(text)):
        forms = "MINUTES, MINUTES:SECONDS, HOURS:MINUTES:SECONDS or DAYS-HOURS[:MINUTES[:SECONDS]]"
        raise BadInput(f"expected {forms}, not {text[:80]!r}")
    parts = match[2].split(":")
    units = "hms" if match[1] or len(parts) == 3 else "ms"
    worded = f"{match[1] or 0}d" + "".join(map("".join, zip(parts, units, strict=False)))
    return -(-parse_duration(worded) // MINUTE) * MINUTE or None


def memory_bytes(text: str) -> int:
    """Read a size, rounded up to MiB. A bare number is MiB, and units are powers of 1024."""
    if not (match := _SIZE.fullmatch(text)):
        raise BadInput(f"expected a whole number with K, M, G or T, as in 4G, not {text[:80]!r}")
    kibibytes: int = int(match[1]) * 1024 ** "kmgt".index((match[2] or "m").lower())
    if kibibytes << 10 > MAX_AMOUNT:
        raise BadInput(f"{text!r} is too large")
    return -(-kibibytes // 1024) << 20


def array_ranges(text: str) -> list[IndexRange]:
    """Read `--array` without its throttle. An index that is named twice counts once."""
    ranges = parse_array(text.removeprefix("[").removesuffix("]"))
    if max(last for _, last, _ in ranges) > MAX_INDEX:
        raise BadInput(f"an index is at most {MAX_INDEX:,}, as in Slurm")
    if len(ranges) > 1 and size_of(ranges) <= MOST_MERGED_INDEXES:
        return ranges_of({index for a, b, step in ranges for index in range(a, b + 1, step)})
    return ranges


def path_pattern(text: str, is_array: bool) -> str:
    """Return Rota's pattern for one of Slurm's. A backslash turns all of its symbols off."""
    if "\\" in text:
        return as_pattern(text.replace("\\", ""))

    def replaced(match: re.Match[str]) -> str:
        width, letter = match.groups()
        if letter == "a" and not is_array:
            return NOT_AN_ARRAY
        if letter in _NUMBERS:
            return f"{{{_NUMBERS[letter]}{width and ':' + width}}}"
        return _TEXTS.get(letter, "%")

    return _SYMBOL.sub(replaced, as_pattern("/dev/null" if text == "none" else text))


def has_symbols(text: str) -> bool:
    """Return whether a path has one of the symbols that Slurm fills in, such as `%j`."""
    return any(match[2] for match in _SYMBOL.finditer(text))


def begin(text: str) -> str:
    """Return Rota's `begin` for Slurm's, which has some more words and forms of a date."""
    text = {"fika": "15:00", "teatime": "16:00", "today": "now"}.get(text.lower(), text)
    if match := re.fullmatch(r"(\d\d)/?(\d\d)/?(\d\d)(T.+)?", text):
        text = f"20{match[3]}-{match[1]}-{match[2]}{match[4] or ''}"
    return check_begin(text)


def job_reference(text: str) -> str:
    """Return Rota's reference for a job's number: `j7` for `7`, and `j7.3` for `7_3`."""
    if "$" in text:
        raise BadInput("variables are not expanded in #SBATCH lines; give `rota submit` --after")
    match = re.fullmatch(r"(\d+)(?:_(\d+|\*))?", text)
    if not match:
        return text
    return f"j{match[1]}" if match[2] in (None, "*") else f"j{match[1]}.{match[2]}"
