"""`rota check`: which rules a log breaks, and the facts that show it."""

import sys
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from textwrap import fill
from typing import Annotated

import typer

from rota.cli.support.log_source import LogArgument, follow_entries, open_log
from rota.cli.support.options import Dir, Json, RuleFiles, Url
from rota.cli.support.output import plain, print_json, print_note, print_table
from rota_events.facts import Entry, Fact
from rota_replay.check import RULES, Checker, Rule, Violation, load_rules
from rota_replay.wording import describe_event

MOST_EXPLAINED = 100
RECENT_FACTS = 100_000


def check(
    log: LogArgument = None,
    follow: Annotated[
        bool,
        typer.Option(
            "--follow", "-f", help="Keep checking new facts as they are written, until Ctrl-C."
        ),
    ] = False,
    rule_files: RuleFiles = None,
    only: Annotated[
        list[str] | None,
        typer.Option(help="Check this rule and no other. May be repeated.", metavar="RULE"),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(help="Do not check this rule. May be repeated.", metavar="RULE"),
    ] = None,
    partial: Annotated[
        bool,
        typer.Option(
            "--partial",
            help="The log begins mid-stream, so accept jobs, nodes and allocations that it has "
            "not introduced.",
        ),
    ] = False,
    list_rules: Annotated[
        bool,
        typer.Option("--list", help="List the rules and what breaks each one, and check nothing."),
    ] = False,
    folder: Dir = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Check that a log breaks none of the scheduling rules.

    One such rule is that no node is given more than its capacity. Each violation is printed with
    the facts that show it. The exit status is 1 if a rule is broken.

    \b
    Examples:
      rota check
      rota check old.db --rules my_rules.py
    """
    rules = load_rules(rule_files or [])
    if list_rules:
        _list(rules, as_json)
        return
    checker = Checker(rules, only=only or (), ignore=ignore or (), partial=partial)
    if follow:
        broken = _follow(follow_entries(log, folder, url), checker, as_json)
        raise typer.Exit(1 if broken else 0)
    with open_log(log, folder, url, again=not as_json) as source:
        findings = checker.run(source.entries())
        for warning in findings.warnings:
            print_note(warning)
        if as_json:
            print_json(findings)
        else:
            _explain(findings.violations, source.entries())
            if findings.unexercised:
                print(_unexercised(findings.unexercised))
            print(summary(findings.events, len(findings.violations)))
    raise typer.Exit(1 if findings.violations else 0)


def _list(rules: list[Rule], as_json: bool) -> None:
    table = RULES | {rule.name: rule.judge.__doc__ or "" for rule in rules}
    if as_json:
        print_json(table)
    else:
        print_table(["RULE", "BROKEN WHEN"], table.items())


def _follow(batches: Iterable[list[Entry]], checker: Checker, as_json: bool) -> int:
    recent: deque[Entry] = deque(maxlen=RECENT_FACTS)
    broken = warned = 0
    with suppress(KeyboardInterrupt):
        for batch in batches:
            recent.extend(batch)
            violations = checker.feed_all(batch)
            broken += len(violations)
            if len(checker.books.unknown_words) > warned:
                for warning in checker.warnings()[warned:]:
                    print_note(warning)
                warned = len(checker.books.unknown_words)
            if as_json:
                for violation in violations:
                    print_json(violation)
            elif violations:
                _explain(violations, recent)
                sys.stdout.flush()
    print_note(summary(checker.events, broken))
    return broken


def _unexercised(rules: list[str]) -> str:
    return fill(
        plain(f"Not exercised by these facts: {', '.join(rules)}."),
        100,
        subsequent_indent="  ",
        break_on_hyphens=False,
    )


def summary(events: int, broken: int) -> str:
    """Return the line that says how many facts were checked and how many violations were found."""
    result = {0: "no rule broken", 1: "1 violation"}.get(broken, f"{broken:,} violations")
    return f"{events:,} {'fact' if events == 1 else 'facts'} checked: {result}."


def _explain(violations: list[Violation], entries: Iterable[Entry]) -> None:
    """Print each violation with its facts.

    The entries are read only as far as the last fact to be shown.
    """
    shown = violations[:MOST_EXPLAINED]
    wanted = {seq for each in shown for seq in (each.seq, *each.related)}
    facts: dict[int, Fact] = {}
    for seq, _, fact in entries if wanted else ():
        if seq in wanted:
            facts.setdefault(seq, fact)
            if len(facts) == len(wanted):
                break
    for violation in shown:
        _print_violation(violation, facts)
    if len(violations) > len(shown):
        print(f"{len(violations) - len(shown):,} more are not shown; --json lists them all.")


def _print_violation(violation: Violation, facts: Mapping[int, Fact]) -> None:
    print(plain(f"{violation.rule} at seq {violation.seq}: {violation.message}"))
    seqs = sorted([*violation.related, violation.seq])
    width = len(str(seqs[-1]))
    for seq in seqs:
        pointer = ">" if seq == violation.seq else " "
        text = describe_event(facts[seq]) if seq in facts else "(too long ago to show)"
        print(f"  {pointer} {seq:>{width}}  {plain(text)}")
    print()
