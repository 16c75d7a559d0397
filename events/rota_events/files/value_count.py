"""Counts a document's values without building it, so that one of too many is refused cheaply."""

import re
from collections import Counter
from contextlib import suppress
from itertools import islice

import yaml

Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

_SLICE = 1 << 20
_NOT_JSON = re.compile(r"[^-+.\deEtrufalsn,:\[\]{}]")
_NO_BLANKS = dict.fromkeys(map(ord, " \t\n\r"))
_VALUES = (yaml.ScalarEvent, yaml.AliasEvent, yaml.SequenceStartEvent, yaml.MappingStartEvent)


def has_more_values_than(most: int, text: str) -> bool:
    """Return whether the YAML or JSON text surely has more values, with each alias counted once.

    Each value but the first needs one of a few marks, and no mark gives more than three, so most
    files need no closer look.
    """
    if len(text) * 3 < most or 3 * sum(map(text.count, ",:-?[{")) < most:
        return False
    count = _count_json(text) if text.lstrip().startswith(("{", "[")) else None
    return (_count_yaml(text, most) if count is None else count) > most


def _count_json(text: str) -> int | None:
    """Count by the marks outside strings, or return None if what is there is not JSON's."""
    text = text.replace("\\\\", "").replace('\\"', "")
    count, in_string, last = 1, False, ""
    for start in range(0, len(text), _SLICE):
        parts = text[start : start + _SLICE].split('"')
        if in_string:
            parts[:1] = ["", ""] if len(parts) > 1 else [""]
        in_string = len(parts) % 2 == 0 or (in_string and len(parts) == 1)
        marks = ("0".join(parts[::2]) + "0" * in_string).translate(_NO_BLANKS)
        if _NOT_JSON.search(marks):
            return None
        count += sum(map(marks.count, ",:[{")) - sum(map((last + marks).count, ("[]", "{}")))
        last = marks[-1:] or last
    return count


def _count_yaml(text: str, most: int) -> int:
    events = map(type, iter(Loader(text).get_event, None))
    count = 0
    with suppress(yaml.YAMLError):  # Reading it in earnest says what is wrong.
        while count <= most and (kinds := Counter(islice(events, _SLICE))):
            count += sum(kinds[kind] for kind in _VALUES)
    return count
