"""Loads and runs users' own rules.

Such a rule is a function of a fact and of the books as they stood just before that fact. Each
check starts its rules afresh, so what a rule remembers lasts for one log.
"""

import runpy
import traceback
from collections.abc import Callable, Iterable
from inspect import getsourcefile, signature
from pathlib import Path
from typing import Any, NamedTuple

from rota_events.errors import BadInput, did_you_mean
from rota_events.facts import FACT_TYPES, Fact
from rota_replay.check.books import Books
from rota_replay.check.rules import RULES

RuleResult = str | tuple[str, Iterable[int]] | None
RuleFunction = Callable[[Any, Books], RuleResult] | Callable[[Any, Books, Any], RuleResult]


class RuleError(BadInput):
    """A user's rule raised, or returned what no rule may."""


class Rule(NamedTuple):
    """A user's rule: its name, the types of fact that it sees, and the function that tests them.

    `file` is the file that defined it, if it was loaded from one.
    """

    name: str
    types: tuple[type[Fact], ...]
    judge: Callable[..., RuleResult]
    file: Path | None = None

    def apply(self, books: Books, fact: Fact) -> None:
        """Test one fact, and report a violation to the books.

        Raise BadInput if the function fails.
        """
        try:
            result = self.judge(fact, books)
        except Exception as error:
            place = describe_error(error, str(self.file or getsourcefile(self.judge)))
            raise RuleError(f"rule {self.name} failed at seq {books.seq}: {place}") from error
        match result:
            case None:
                pass
            case str():
                books.report(self.name, result)
            case (str() as message, list() | tuple() | set() as related):
                books.report(self.name, message, *related)
            case _:
                raise RuleError(
                    f"rule {self.name} returned {result!r} at seq {books.seq}: "
                    "return None, a message, or a message and a list of related seqs"
                )


def rule(name: str, *types: str) -> Callable[[RuleFunction], Rule]:
    """Make a rule of a function that takes a fact and the books.

    The function sees the facts of these types, or every fact if none is named. It returns None if
    the fact is fine, and otherwise a message, or a message and the `seq` of each related fact. If
    it takes a third argument, that is a dict of its own, which is empty at the start of each log.
    """
    if name in RULES:
        raise BadInput(f"{name} is the name of a built-in rule")
    for each in types:
        if each not in FACT_TYPES:
            raise BadInput(f"no fact has the type {each!r}{did_you_mean(each, FACT_TYPES)}")
    return lambda judge: Rule(name, tuple(FACT_TYPES[each] for each in types or FACT_TYPES), judge)


def load_rules(paths: Iterable[Path]) -> list[Rule]:
    """Run Python files, and return the rules that they define."""
    rules = []
    for path in paths:
        try:
            defined = runpy.run_path(str(path)).values()
        except Exception as error:
            raise BadInput(describe_error(error, str(path))) from error
        found = [each._replace(file=path) for each in defined if isinstance(each, Rule)]
        if not found:
            raise BadInput(f"{path} defines no rule: mark a function with @rule(NAME, TYPE)")
        rules += found
    return rules


def started_afresh(rules: Iterable[Rule]) -> list[Rule]:
    """Return the rules for one check: each with an empty dict, and its file run again."""
    rules = list(rules)
    files = dict.fromkeys(each.file for each in rules if each.file)
    again = {(each.file, each.name, each.types): each for each in load_rules(files)}
    return [_with_memory(again.get((each.file, each.name, each.types), each)) for each in rules]


def _with_memory(rule: Rule) -> Rule:
    required = (each.default is each.empty for each in signature(rule.judge).parameters.values())
    if sum(required) < 3:
        return rule
    memory: dict[Any, Any] = {}
    file = rule.file or Path(getsourcefile(rule.judge) or "")
    return rule._replace(judge=lambda fact, books: rule.judge(fact, books, memory), file=file)


def describe_error(error: Exception, file: str) -> str:
    """Return an error that a user's code raised, with its last line in that file."""
    frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename == file]
    place = f"{file}:{frames[-1].lineno}" if frames else file
    kind = "" if isinstance(error, BadInput) else f"{type(error).__name__}: "
    return f"{place}: {kind}{error}"
