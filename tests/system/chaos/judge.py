"""What must hold after a chaos run, by the logs and by what the jobs themselves wrote."""

from collections import Counter
from itertools import groupby
from pathlib import Path

from rota_events.log.sqlite.reader import LogReader

COUNTED = ("leader.elected", "node.lost", "clock.stepped")


def judge(site, schedulers, specs, acknowledged, readers):
    first, *others = schedulers
    for name in others:
        assert records_of(site, name) == records_of(site, first), f"{name}'s log differs"
    site.rota("check", site.log_of(first))
    site.rota("replay", site.log_of(first), "--decide")

    backlog = set(readers.backlog)
    submitted = [fact for fact in site.facts_of(first, "job.submitted") if fact.job not in backlog]
    assert sorted((fact.name, fact.job) for fact in submitted) == sorted(acknowledged.items())
    assert len(acknowledged) == len(specs)
    ends = {fact.job: fact for fact in site.facts_of(first, "job.finished")}
    assert set(readers.told) == {(job, end.outcome) for job, end in ends.items()}, "a wait lied"
    runs = 0
    for spec in specs:
        end = ends[acknowledged[spec.name]]
        assert end.outcome == "succeeded", (spec.name, spec.on_disconnect, end)
        lines = Path(spec.cwd, spec.name).read_text().splitlines()
        assert not (fault := fault_in(spec.on_disconnect, lines)), f"{spec.name} {fault}"
        runs += sum(line.endswith("start") for line in lines)
    counts = Counter(fact.type for fact in site.facts_of(first, *COUNTED))
    return {
        "jobs": len(specs),
        "runs": runs,
        "leaders": counts["leader.elected"],
        "nodes lost": counts["node.lost"],
        "clock steps logged": counts["clock.stepped"],
        "waits": readers.waits,
        "listings": readers.listings,
        "records": site.head(first).number,
    }


def records_of(site, name):
    with LogReader(site.log_of(name)) as log:
        return [link.stored for link in log.links()]


def fault_in(mode, lines):
    """What is wrong with a job's own account of its runs. A line is an attempt and a word."""
    entries = [line.split() for line in lines]
    starts = [attempt for attempt, word in entries if word == "start"]
    if not any(word == "end" for _, word in entries):
        return "never ran to its end"
    if len(set(starts)) < len(starts):
        return "ran one attempt twice"
    if mode == "wait" and len(starts) > 1:
        return "ran twice"
    stretches = [int(attempt) for attempt, _ in groupby(attempt for attempt, _ in entries)]
    if mode == "stop" and stretches != sorted(set(stretches)):
        return "ran twice at once"
    return ""
