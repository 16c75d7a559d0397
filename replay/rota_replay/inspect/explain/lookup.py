"""Looks up the facts about an id for one explanation, and reads each id's facts only once."""

from rota_events import facts
from rota_events.facts import Entry, Fact
from rota_replay.inspect.time_travel import LogReplayer, Position

FactTypes = type[Fact] | tuple[type[Fact], ...]

_SUBJECT_FIELDS = ("job", "node", "allocation", "queue")


class FactLookup:
    """The facts of a log up to one position, by the ids that they name.

    `allocations` holds every `allocation.made` among the facts that have been read so far.
    """

    def __init__(self, replayer: LogReplayer, upto: Position) -> None:
        self.replayer = replayer
        self.upto = upto
        self.allocations: dict[str, facts.AllocationMade] = {}
        self._read: dict[str, list[Entry]] = {}

    def about(self, name: str) -> list[Entry]:
        """Return the facts that name this id and, for a job or node, those of its allocations."""
        if name not in self._read:
            entries = self._read[name] = list(self.replayer.about(name, self.upto))
            made = (each.fact for each in entries if isinstance(each.fact, facts.AllocationMade))
            self.allocations.update((fact.allocation, fact) for fact in made)
        return self._read[name]

    def submission(self, job: str) -> Entry | None:
        """Return the fact that introduced the job, without reading past it."""
        entries = self._read.get(job) or self.replayer.about(job, self.upto)
        own = (each for each in entries if getattr(each.fact, "job", "") == job)
        return next((each for each in own if isinstance(each.fact, facts.Submitted)), None)

    def name_of(self, job: str) -> str:
        """Return the job's name, or "" if it has none or the log does not introduce it."""
        entry = self.submission(job)
        return entry.fact.name if entry and isinstance(entry.fact, facts.Submitted) else ""

    def last(self, name: str, types: FactTypes, before: int | None = None) -> Entry | None:
        """Return the last fact of these types whose subject is `name`, below `before` if given."""
        for entry in reversed(self.about(name)):
            fact = entry.fact
            in_range = before is None or entry.seq < before
            is_subject = any(getattr(fact, field, None) == name for field in _SUBJECT_FIELDS)
            if in_range and is_subject and isinstance(fact, types):
                return entry
        return None
