"""Cuts a failing log down to the few facts that break one rule.

Dropping facts can create a violation that never happened: without a release, a node overflows. So
the search is pinned to one fact that really broke the rule. It drops whole jobs and nodes before
single facts, and a fact that breaks a rule because of a cut is cut too. Facts keep their `seq`
until the end. Only if cuts alone leave a second rule broken is the result repaired.
"""

import sys
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from rota_events import facts
from rota_events.errors import BadInput, did_you_mean
from rota_events.facts import Entry
from rota_events.log.citations import citation_of, cited
from rota_replay.check import RULES, Rule, Violation, check
from rota_replay.transform.repairs import ADDED, repaired_versions

_MOST_VIOLATIONS_TRIED = 10


class ShrunkLog(NamedTuple):
    """The result of shrinking. `entries` are numbered from 1, and `kept` holds their old seqs.

    `mended` holds the new seqs of the facts that a repair added or changed. `inseparable` names the
    other rules that are still broken.
    """

    rule: str
    entries: list[Entry]
    kept: list[int]
    inseparable: list[str]
    mended: list[int]


def shrink(
    entries: Sequence[Entry],
    rule: str | None = None,
    rules: Sequence[Rule] = (),
    keep_related: bool = False,
) -> ShrunkLog:
    """Return a log that breaks `rule` and from which no single fact can be dropped.

    The default rule is the first one that the log breaks. With `keep_related`, the facts that the
    violation cites stay, whether or not they are needed.
    """
    known = [*RULES, *(each.name for each in rules)]
    if rule is not None and rule not in known:
        raise BadInput(f"there is no rule {rule!r}{did_you_mean(rule, known)}")
    for earlier, later in pairwise(entries):
        if later.seq <= earlier.seq:
            raise BadInput(f"cannot shrink a log in which seq {later.seq} follows {earlier.seq}")
    violations = check(entries, rules).violations
    if not violations:
        raise BadInput("the log breaks no rule, so there is nothing to shrink")
    rule = rule or violations[0].rule
    targets = [each for each in violations if each.rule == rule]
    if not targets:
        broken = ", ".join(sorted({each.rule for each in violations}))
        raise BadInput(f"the log does not break {rule}; it breaks {broken}")
    reductions = []
    for target in targets[:_MOST_VIOLATIONS_TRIED]:
        reduction = _Reduction(entries, violations, target, rules)
        reduction.run(keep_related)
        reductions.append(reduction)
        if not reduction.other_rules():
            break
    best = min(reductions, key=lambda each: (len(each.other_rules()), len(each.entries)))
    kept = [entry.seq for entry in best.entries]
    result = ShrunkLog(rule, renumber(best.entries), kept, best.other_rules(), [])
    result = _repaired(result, rules, keep_related) if result.inseparable else result
    if rule not in {each.rule for each in check(result.entries, rules).violations}:
        raise BadInput(
            f"the small log does not break {rule} when it is checked by itself, so it was not "
            "written: the rule depends on the numbers of facts, or remembers earlier logs"
        )
    return result


def _repaired(cut: ShrunkLog, rules: Sequence[Rule], keep_related: bool) -> ShrunkLog:
    """Return the first repaired version that breaks only its rule, shrunk again, or else `cut`."""
    for version in repaired_versions(cut.entries):
        last = version[-1].seq
        # What a repair adds comes just before the last fact, so only those move.
        entries = [
            cited(each._replace(seq=last + index), citation_of(each))
            if each.seq in (ADDED, last)
            else each
            for index, each in enumerate(version)
        ]
        violations = check(entries, rules).violations
        if {each.rule for each in violations} != {cut.rule}:
            continue
        reduction = _Reduction(entries, violations, violations[-1], rules)
        reduction.run(keep_related)
        left = {each.seq for each in reduction.entries}
        stay = [old for old, new in zip(version, entries, strict=True) if new.seq in left]
        kept = [cut.kept[each.seq - 1] for each in stay if each.seq != ADDED]
        changed = [seq for seq, each in enumerate(stay, 1) if each not in cut.entries]
        return ShrunkLog(cut.rule, renumber(reduction.entries), kept, [], changed)
    return cut


class _Reduction:
    """Drops facts from a log for as long as the target violation remains.

    `entries` is the smallest log so far, and `tolerated` holds its violations. No cut may add one.
    """

    def __init__(
        self,
        entries: Sequence[Entry],
        violations: list[Violation],
        target: Violation,
        rules: Sequence[Rule],
    ) -> None:
        self.entries = list(entries)
        self.tolerated = {(each.rule, each.seq) for each in violations}
        self.target = target
        self.rules = rules
        self.pinned = {target.seq, *target.related}

    def other_rules(self) -> list[str]:
        """Return the rules that the log still breaks, apart from the target's."""
        return sorted({name for name, _ in self.tolerated} - {self.target.rule})

    def run(self, keep_related: bool) -> None:
        """Drop whole jobs and nodes, then types of fact, then single facts until none can go."""
        self._attempt([entry for entry in self.entries if entry.seq <= self.target.seq])
        subject = _subjects(self.entries)
        self._drop_uncited_jobs(subject)
        self._reduce(subject.__getitem__)
        types = {seq: seq if seq in self.pinned else fact.type for seq, _, fact in self.entries}
        self._reduce(types.__getitem__, step=1)
        self._reduce(_itself)
        if not keep_related:
            self.pinned = {self.target.seq}
        size = None
        while size != len(self.entries):
            size = len(self.entries)
            self._reduce(_itself, step=1)

    def _drop_uncited_jobs(self, subject: dict[int, Hashable]) -> None:
        """Try to drop all jobs that the violation does not cite, or else those that have finished.

        One of these guesses usually leaves little to search.
        """
        cited = {subject[seq] for seq in self.pinned if seq in subject}
        for kind in (facts.JobSubmitted, facts.JobFinished):
            jobs = {subject[seq] for seq, _, fact in self.entries if isinstance(fact, kind)} - cited
            if self._attempt([each for each in self.entries if subject[each.seq] not in jobs]):
                return

    def _reduce(self, part_of: Callable[[int], Hashable], step: int = sys.maxsize) -> None:
        """Try to drop all the parts, then each half, each quarter, and so on down to each one."""
        needed = {part_of(entry.seq) for entry in self.entries if entry.seq in self.pinned}
        while step:
            present = dict.fromkeys(part_of(entry.seq) for entry in reversed(self.entries))
            parts = [part for part in present if part not in needed]
            step = min(step, len(parts)) or 1
            for first in range(0, len(parts), step):
                cut = set(parts[first : first + step])
                self._attempt([each for each in self.entries if part_of(each.seq) not in cut])
            step //= 2

    def _attempt(self, candidate: list[Entry]) -> bool:
        """Take the smaller log if the target still breaks, and return whether it was taken.

        Facts that the cut leaves in violation are dropped with it.
        """
        while len(candidate) < len(self.entries):
            broken = {(each.rule, each.seq) for each in check(candidate, self.rules).violations}
            at_fault = {seq for _, seq in broken - self.tolerated}
            if (self.target.rule, self.target.seq) not in broken or at_fault & self.pinned:
                break
            if not at_fault:
                self.entries, self.tolerated = candidate, broken
                return True
            candidate = [entry for entry in candidate if entry.seq not in at_fault]
        return False


def _itself(seq: int) -> int:
    return seq


def _subjects(entries: Iterable[Entry]) -> dict[int, Hashable]:
    """Return the job or node that each fact is about, by `seq`.

    An allocation's facts are about its job.
    """
    subject: dict[int, Hashable] = {}
    job_of: dict[str, str] = {}
    for seq, _, fact in entries:
        if isinstance(fact, facts.AllocationFact):
            if isinstance(fact, facts.AllocationMade):
                job_of[fact.allocation] = fact.job
            subject[seq] = "job", job_of.get(fact.allocation)
        elif isinstance(fact, facts.JobFact):
            subject[seq] = "job", fact.job
        elif isinstance(fact, facts.NodeFact):
            subject[seq] = "node", fact.node
        else:
            subject[seq] = seq
    return subject


def renumber(entries: Sequence[Entry]) -> list[Entry]:
    """Number the facts from 1, keeping how each `as_of` and `seen` compares with the rest."""
    seqs = [entry.seq for entry in entries]
    seen = _renumber_seen(entries)
    result = []
    for new_seq, (seq, at_us, fact) in enumerate(entries, 1):
        if isinstance(fact, facts.NodeObserved):
            fact = replace(fact, as_of=bisect_right(seqs, fact.as_of))
        elif isinstance(fact, facts.Submitted) and seq in seen:
            by_default = seen[seq] == new_seq and not getattr(fact, "array", "")
            fact = replace(fact, seen=None if by_default else seen[seq])
        result.append(cited(Entry(new_seq, at_us, fact), citation_of(entries[new_seq - 1])))
    return result


def _renumber_seen(entries: Sequence[Entry]) -> dict[int, int]:
    """Return the new `seen` of each submission, by its old `seq`.

    If any `seen` points at a dropped fact, all of them are replaced by their ranks.
    """
    old: dict[int, int] = {}
    of_job: dict[str, int] = {}
    for seq, _, fact in entries:
        if isinstance(fact, facts.Submitted):
            default = of_job.get(getattr(fact, "array", ""), seq)
            old[seq] = of_job[fact.job] = default if fact.seen is None else fact.seen
    new = {entry.seq: position for position, entry in enumerate(entries, 1)}
    if not new.keys() >= set(old.values()):
        new = {seen: rank for rank, seen in enumerate(sorted(set(old.values())), 1)}
    return {seq: new[seen] for seq, seen in old.items()}
