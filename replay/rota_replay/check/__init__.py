"""The checker, which reads facts in order and says which rules they break.

It keeps its own books and shares no accounting with the scheduler, so that the two can disagree.

| Module                   | Holds                                                    |
|--------------------------|----------------------------------------------------------|
| rules                    | The name and meaning of every built-in rule              |
| checker                  | The pass over the facts, and the handler for each type   |
| books                    | The checker's own account of the cluster                 |
| nodes, jobs, allocations | The handlers for the facts about each of those           |
| waiting                  | The waiting jobs of each class, for `first-seen-order`   |
| dependencies             | What each job waits for, for `dependencies-first`        |
| requests                 | The checks that a job gets what its spec asks for        |
| ahead                    | The checks of the tasks that are sent ahead              |
| preemption               | The checks of victim rules and claims                    |
| changes                  | The checks of updates and retries                        |
| placeholders, signals    | The checks of replacements, and of TERM and KILL         |
| partial                  | The accounts of a log that begins mid-stream             |
| needs                    | What a log must hold to exercise each rule               |
| custom                   | Users' own rules                                         |
"""

from rota_replay.check.books import Books, Violation
from rota_replay.check.checker import Checker, Findings, check
from rota_replay.check.custom import Rule, load_rules, rule
from rota_replay.check.rules import RULES

__all__ = [
    "RULES",
    "Books",
    "Checker",
    "Findings",
    "Rule",
    "Violation",
    "check",
    "load_rules",
    "rule",
]
