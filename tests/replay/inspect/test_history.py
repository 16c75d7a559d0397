"""The facts about one id, each with its origin."""

from rota_events.log.formats.full_export import full_lines
from rota_events.log.source import Source
from rota_events.log.sqlite.derived import mentioned
from rota_replay.inspect.history import FactFilter, cluster_history, history_of
from rota_replay.inspect.time_travel import LogReplayer
from tests.support.sample_logs import busy_entries, busy_links
from tests.support.simulated_logs import agreed, record, replayer_of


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


def test_the_notable_facts_say_what_people_changed(tmp_path):
    scenario = """
config:
  queues: {lab: {max: {cpu: 8}}, old: {}}
  pools: {p: {provider: simulated, capacity: {cpu: 1}, max_nodes: 8}}
steps:
  - {at: 0, type: job.submit, name: a, queue: lab, resources: {cpu: 2}}
  - {at: 10, type: job.submit, name: urgent, after: a, priority: 9}
  - {at: 20, type: job.reprioritize, name: a, priority: 20, user: ann}
  - {at: 30, type: job.update, name: a, retries: 2, user: ann}
  - at: 40
    type: config.set
    config:
      queues: {lab: {max: {cpu: 2}}}
      pools: {p: {provider: simulated, capacity: {cpu: 1}, max_nodes: 1}}
      node_timeout: 1m
"""
    with replayer_of(record(scenario, tmp_path / "log.db")) as replayer:
        chosen = FactFilter(since=replayer.position("+5s"), notable=True)
        story = cluster_history(replayer, chosen=chosen)
    types = [each.fact.type for each in story.entries]
    assert types[:3] == ["job.reprioritized", "job.updated", "config.applied"]
    assert story.sentences[2].split(": ")[1].split("; ") == [
        "queue lab's max went from (cpu 8) to (cpu 2)",
        "queue old was dropped",
        "pool p's max_nodes went from 8 to 1",
        "node_timeout went from 30s to 1m",
    ]


def test_a_cut_full_export_still_has_a_history(tmp_path):
    lines, warnings = list(full_lines(busy_links())), []
    (tmp_path / "cut").write_bytes(b"".join(lines[: busy_links()[2].record.seq]) + b'{"se')
    with Source(tmp_path / "cut", warnings.append) as source:
        replayer = LogReplayer(source)
        assert replayer.origin(1).input.type == "lead"
        assert replayer.origin(len(lines)) is None
    assert "no causes are known" in warnings[-1]
