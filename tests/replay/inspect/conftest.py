"""A log in each of its forms."""

from contextlib import ExitStack

import pytest

from rota_events.log.formats.full_export import full_lines
from rota_events.log.maintenance.copying import write_records_only
from rota_events.log.source import Source
from rota_replay.inspect.time_travel import LogReplayer
from tests.support.sample_logs import busy_links, sql


@pytest.fixture
def replayers(busy, tmp_path):
    """One log three times: with snapshots and indexes, with neither, and as text."""
    assert 0 < sql(busy, "SELECT mentions FROM indexed")[0][0] < len(busy_links())
    write_records_only(busy_links(), tmp_path / "bare.db")
    (tmp_path / "full.jsonl").write_bytes(b"".join(full_lines(busy_links())))
    with ExitStack() as stack:
        paths = (busy, tmp_path / "bare.db", tmp_path / "full.jsonl")
        yield [LogReplayer(stack.enter_context(Source(path, pytest.fail))) for path in paths]
