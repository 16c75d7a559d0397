"""Checking the logs that tests yield."""

from pathlib import Path

from rota_events.log.reading import read_entries
from rota_replay.check import check


def assert_clean(log):
    """The log, a path or entries, has facts and breaks no rule. Returns its entries."""
    warnings = []
    entries = list(read_entries(log, warnings.append) if isinstance(log, str | Path) else log)
    assert not warnings, warnings
    assert entries, "the log is empty"
    violations = check(entries).violations
    assert not violations, _explain(violations, entries)
    return entries


def _explain(violations, entries):
    facts = {entry.seq: entry.fact for entry in entries}
    lines = []
    for violation in violations[:5]:
        lines.append(f"{violation.rule} at {violation.seq}: {violation.message}")
        lines += [f"  {seq}: {facts.get(seq)}" for seq in [*violation.related, violation.seq]]
    return "\n".join(lines)
