"""Aligns two sequences of facts, and finds where they part (`rota log diff`).

Each fact is put into words that do not depend on ids or times, and the nth fact with some words is
paired with the nth such fact of the other side. The longest run of pairs that is in the same order
on both sides is the alignment. Any other pair has moved, which is harmless if all of these hold:

- It keeps its place among the facts of its job, among the submissions, and among the locks. The
  reports about a gang's members may change places with each other.
- It passes no change to the cluster, such as a node's removal, and is not one itself.
- On both sides it passes only nodes' reports, or only facts within a second of it.
"""

from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import msgspec

from rota_events import facts
from rota_events.facts import Entry, Fact
from rota_events.times import SECOND
from rota_replay.wording import describe_value

SAME_MOMENT_US = SECOND

_ARRIVALS = (facts.NodeCreated, facts.NodeJoined)
_MEMBERS_REPORTS = (
    facts.AllocationPrepared,
    facts.AllocationStarted,
    facts.AllocationSignalled,
    facts.AllocationReleased,
)
_REPORTS = (*_ARRIVALS, *_MEMBERS_REPORTS, facts.Finished)
_NAMING_JOBS = frozenset(("job", "for", "cause", "array", "after", "jobs"))
_NAMING_ALLOCATIONS = frozenset(("replaces", "absent"))
_INCIDENTAL = frozenset(
    (
        *("type", "allocation", "name", "seen", "key", "class", "spec", "test", "detail"),
        *("cluster", "scheduler", "boot", "decisions", "allow_test_events", "allocations_skipped"),
        *("home", "incarnation", "batch", "address", "location", "external", "as_of", "heard_seq"),
        "peak_memory_bytes",
    )
)
"""The fields that may differ between two runs that did the same. So may all times."""


class DescribedFact(NamedTuple):
    """A fact in words that two runs share. `subject` is its job or node, if it has one."""

    entry: Entry
    text: str
    subject: str


class Mismatch(NamedTuple):
    """A fact that only one side has, or one that the sides have in different places.

    `place` is the index of the first side's fact at or before which it belongs.
    """

    place: int
    first: DescribedFact | None
    second: DescribedFact | None


class Alignment(NamedTuple):
    """How two sequences compare.

    Of the `same` facts, `reordered` have moved harmlessly. `drift_us` is the most by which an
    aligned fact's time since the first aligned fact differs between the sides.
    """

    same: int
    reordered: int
    drift_us: int
    mismatches: list[Mismatch]


def align(first: Sequence[DescribedFact], second: Sequence[DescribedFact]) -> Alignment:
    """Compare two sequences of facts. The mismatches are in the first's order."""
    unpaired: defaultdict[str, deque[int]] = defaultdict(deque)
    for index, each in enumerate(second):
        unpaired[each.text].append(index)
    pairs = {i: unpaired[e.text].popleft() for i, e in enumerate(first) if unpaired[e.text]}
    aligned = _longest_in_order(pairs)
    aligned_second = [pairs[each] for each in aligned]
    ours = _Side(first, pairs, aligned)
    theirs = _Side(second, {j: i for i, j in pairs.items()}, aligned_second)
    mismatches, reordered, in_order = [], 0, set(aligned)
    for i, each in enumerate(first):
        if (j := pairs.get(i)) is None:
            mismatches.append(Mismatch(i, each, None))
        elif i in in_order:
            continue
        elif (
            ours.changes[i] == theirs.changes[j]
            and ours.in_job[i] == theirs.in_job[j]
            and ours.may_move(i, bisect_left(aligned_second, j))
            and theirs.may_move(j, bisect_left(aligned, i))
        ):
            reordered += 1
        else:
            mismatches.append(Mismatch(i, each, second[j]))
    same = len(first) - len(mismatches)
    for j in sorted(index for left in unpaired.values() for index in left):
        before = bisect_left(aligned_second, j)
        mismatches.append(Mismatch(aligned[before - 1] + 1 if before else 0, None, second[j]))
    offsets = [first[i].entry.at_us - second[pairs[i]].entry.at_us for i in aligned]
    drift_us = max((abs(each - offsets[0]) for each in offsets), default=0)
    return Alignment(same, reordered, drift_us, sorted(mismatches, key=lambda each: each.place))


def _longest_in_order(pairs: dict[int, int]) -> list[int]:
    """Return the keys of a longest increasing subsequence of the values."""
    ends: list[int] = []
    previous: dict[int, int | None] = {}
    for key, value in pairs.items():
        length = bisect_left(ends, value, key=pairs.__getitem__)
        previous[key] = ends[length - 1] if length else None
        ends[length : length + 1] = [key]
    keys, last = [], ends[-1] if ends else None
    while last is not None:
        keys.append(last)
        last = previous[last]
    return keys[::-1]


class _Side:
    """One sequence, with what is needed to judge a move in constant time."""

    def __init__(
        self, described: Sequence[DescribedFact], pairs: dict[int, int], aligned: list[int]
    ) -> None:
        self._entries = entries = [each.entry for each in described]
        self._aligned = aligned
        shared = [each.fact if index in pairs else None for index, each in enumerate(entries)]
        self.changes = list(accumulate(int(bool(f and _changes_cluster(f))) for f in shared))
        """How many changes to the cluster have come up to each fact."""
        decided = (bool(fact and not isinstance(fact, _REPORTS)) for fact in shared)
        self._decisions = list(accumulate(decided, initial=0))
        orders: defaultdict[object, list[int]] = defaultdict(list)
        self.in_job: dict[int, int] = {}
        """How many facts of its job each fact comes after, leaving out those that it may pass."""
        all_before: Counter[str] = Counter()
        fixed_before: Counter[str] = Counter()
        for index in sorted(pairs):
            fact, subject = entries[index].fact, described[index].subject
            if isinstance(fact, _MEMBERS_REPORTS):
                self.in_job[index] = fixed_before[subject]
                orders[fact.allocation].append(index)
            else:
                self.in_job[index] = all_before[subject]
                fixed_before[subject] += 1
            all_before[subject] += 1
            for kind in (facts.Submitted, facts.JobLocked):
                if isinstance(fact, kind):
                    orders[kind].append(index)
        neighbours = (pair for order in orders.values() for pair in pairwise(order))
        self._out_of_order = {i for a, b in neighbours if pairs[a] > pairs[b] for i in (a, b)}

    def may_move(self, index: int, aligned_before: int) -> bool:
        """Return whether the fact may move to just after this many of the aligned facts."""
        entry = self._entries[index]
        if index in self._out_of_order or _changes_cluster(entry.fact):
            return False
        later = aligned_before > bisect_left(self._aligned, index)
        farthest = self._aligned[aligned_before - 1 if later else aligned_before]
        low, high = sorted((index, farthest))
        only_reports = self._decisions[low] == self._decisions[high + 1]
        return only_reports or abs(self._entries[farthest].at_us - entry.at_us) <= SAME_MOMENT_US


def _changes_cluster(fact: Fact) -> bool:
    return not isinstance(fact, (facts.JobFact, facts.AllocationFact, *_ARRIVALS))


def describe_facts(entries: Iterable[Entry]) -> Iterator[DescribedFact]:
    """Yield each fact with jobs by their names, and allocations by their jobs and nodes.

    The second job with a name is `name#2`.
    """
    names: dict[str, str] = {}
    uses: Counter[str] = Counter()
    made: dict[str, tuple[str, str]] = {}

    def word(field: str, value: Any) -> str:
        if field in _NAMING_JOBS or field in _NAMING_ALLOCATIONS:
            ids: list[str] = value if isinstance(value, list) else [value]
            if field in _NAMING_JOBS:
                return ",".join(names.get(each, each) for each in ids)
            return ",".join("@".join(made.get(each, (each,))) for each in ids)
        text = describe_value(field, value)
        whole = not text.endswith("…") and not text.startswith("{")
        return text if whole else msgspec.json.encode(value, order="sorted").decode()

    for entry in entries:
        fact = entry.fact
        if isinstance(fact, facts.Submitted):
            uses[name := fact.name or fact.job] += 1
            names[fact.job] = name if uses[name] == 1 else f"{name}#{uses[name]}"
        elif isinstance(fact, facts.AllocationMade):
            made[fact.allocation] = names.get(fact.job, fact.job), fact.node
        fields = msgspec.to_builtins(fact)
        if isinstance(fact, facts.AllocationFact):
            job, node = made.get(fact.allocation, (fact.allocation, ""))
            fields = {"job": "", "node": node} | fields | {"job": job}
        words = {
            field: value if field == "job" and "allocation" in fields else word(field, value)
            for field, value in fields.items()
            if field not in _INCIDENTAL and not field.endswith("_us") and value not in ("", [], {})
        }
        text = " ".join([fact.type, *(f"{field}={value}" for field, value in words.items())])
        yield DescribedFact(entry, text, words.get("job") or words.get("node", ""))
