"""A document of too many values is refused before it is built, and no other is."""

import json
import tracemalloc

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from rota_events.errors import BadInput
from rota_events.files import document, value_count

TEXTS = st.text('ab,:[]{}"\\ -#', max_size=6)
VALUES = st.recursive(
    TEXTS | st.integers() | st.booleans() | st.none(),
    lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner),
    max_leaves=20,
)


def size(value):
    if isinstance(value, dict):
        return 1 + sum(1 + size(each) for each in value.values())
    return 1 + sum(map(size, value)) if isinstance(value, list) else 1


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(VALUES, min_size=1), st.integers(1, 9))
def test_the_count_is_exact_wherever_the_text_is_cut(value, at_once):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(value_count, "_SLICE", at_once)
        for text in (json.dumps(value), json.dumps(value, indent=1), yaml.safe_dump(value)):
            assert value_count.has_more_values_than(size(value) - 1, text)
            assert not value_count.has_more_values_than(size(value), text)


@pytest.mark.parametrize("text", ["[" + "[]," * 50_000 + "[]]", "- a\n" * 50_001], ids=len)
def test_too_many_are_refused_with_no_tree(text, monkeypatch):
    monkeypatch.setattr(document, "MAX_VALUES", 50_000)
    tracemalloc.start()
    try:
        with pytest.raises(BadInput, match="over the limit of 50,000 values"):
            document.parse_document(text, "big")
        assert tracemalloc.get_traced_memory()[1] < 5 * len(text)
    finally:
        tracemalloc.stop()
