"""The checker: it reads facts in order and says which rules they break.

It keeps its own books and shares no accounting with the scheduler, so it can disagree with it.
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
