"""The facts about one id, each with its origin."""

from rota_events.log.formats.full_export import full_lines
from rota_events.log.source import Source
from rota_events.log.sqlite.derived import mentioned
from rota_replay.inspect.history import history_of
from rota_replay.inspect.time_travel import LogReplayer
from tests.support.sample_logs import busy_entries, busy_links
from tests.support.simulated_logs import agreed


def test_every_history_is_the_same_with_and_without_the_index(replayers):
    for name in {name for entry in busy_entries() for name in mentioned(entry.fact) if name}:
        assert agreed(replayers, lambda t, name=name: history_of(t, name)).entries


def test_a_jobs_history_has_its_allocations_and_causes(replayers):
    story = agreed(replayers, lambda t: history_of(t, "secret-next"))
    causes = {e.fact.type: story.origins[e.seq].input for e in story.entries}
    assert {kind: each and each.type for kind, each in causes.items()}.items() >= {
        "job.submitted": "job.submit",
        "job.deferred": "job.submit",
        "job.ready": "node.progress",
        "job.locked": None,
        "allocation.made": None,
        "allocation.started": "node.progress",
        "allocation.released": "node.progress",
        "job.finished": "node.progress",
    }.items()


def test_a_cut_full_export_still_has_a_history(tmp_path):
    lines, warnings = list(full_lines(busy_links())), []
    (tmp_path / "cut").write_bytes(b"".join(lines[: busy_links()[2].record.seq]) + b'{"se')
    with Source(tmp_path / "cut", warnings.append) as source:
        replayer = LogReplayer(source)
        assert replayer.origin(1).input.type == "lead"
        assert replayer.origin(len(lines)) is None
    assert "no causes are known" in warnings[-1]
