"""`rota check`: which rules a log breaks, and the facts that show it."""

import sys
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from textwrap import fill
from typing import Annotated

import typer
from msgspec.structs import asdict

from rota.cli.support.citing import entries_at, quoted
from rota.cli.support.log_source import (
    LogArguments,
    LogFormatName,
    ReaderFile,
    follow_entries,
    open_log,
)
from rota.cli.support.options import Dir, Json, RuleFiles, Url
from rota.cli.support.output import plain, print_json, print_note, print_table
from rota_events.facts import Entry
from rota_events.log.citations import citation_of
from rota_replay.check import RULES, Checker, Rule, Violation, load_rules
from rota_replay.wording import describe_event

MOST_EXPLAINED = 100
RECENT_FACTS = 100_000


def check(
    log: LogArguments = None,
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
    brief: Annotated[
        bool, typer.Option("--brief", help="Only count the rules that the log did not exercise.")
    ] = False,
    format: LogFormatName = None,
    reader: ReaderFile = None,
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
      rota check scheduler.log.1.gz scheduler.log queues.yaml
    """
    rules = load_rules(rule_files or [])
    if list_rules:
        _list(rules, as_json)
        return
    checker = Checker(rules, only=only or (), ignore=ignore or (), partial=partial)
    if follow:
        broken = _follow(follow_entries(log, folder, url, 0, format, reader), checker, as_json)
        raise typer.Exit(1 if broken else 0)
    with open_log(log, folder, url, again=not as_json, format=format, reader=reader) as source:
        findings = checker.run(source.entries())
        for warning in findings.warnings:
            print_note(warning)
        findings.warnings = [*source.warnings, *findings.warnings]
        if reading := source.format.reading:
            findings.unexercised = checker.unexercised(also=reading.unjudged)
        if as_json and reading:
            entries = entries_at(source.entries(), _seqs_of(findings.violations))
            violations = [_with_lines(each, entries) for each in findings.violations]
            print_json(asdict(findings) | {"violations": violations, "source": reading})
        elif as_json:
            print_json(findings)
        else:
            _explain(findings.violations, source.entries())
            if reading and reading.limits:
                print(_wrapped(f"These files do not show {'; '.join(reading.limits)}."))
            if findings.unexercised:
                idle = findings.unexercised
                which = f"{len(idle)} of the rules" if brief else ", ".join(idle)
                print(_wrapped(f"Not exercised by these facts: {which}."))
            if reading:
                read = f"Read as {reading.format}: {reading.lines:,} lines"
                print(plain(f"{read}, of which {reading.unknown_lines:,} not understood."))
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
                entries = entries_at(reversed(recent), _seqs_of(violations))
                for violation in violations:
                    print_json(_with_lines(violation, entries))
            elif violations:
                _explain(violations, recent)
                sys.stdout.flush()
    print_note(summary(checker.events, broken))
    return broken


def _wrapped(text: str) -> str:
    return fill(plain(text), 100, subsequent_indent="  ", break_on_hyphens=False)


def _seqs_of(violations: list[Violation]) -> set[int]:
    return {seq for each in violations for seq in (each.seq, *each.related)}


def _with_lines(violation: Violation, entries: Mapping[int, Entry]) -> dict[str, object]:
    """Return a violation's JSON, with the lines of another scheduler's log that it rests on."""
    seqs = [seq for seq in (violation.seq, *violation.related) if seq in entries]
    lines = [each.fields() for seq in seqs if (each := citation_of(entries[seq]))]
    return asdict(violation) | (lines[0] | {"related_lines": lines[1:]} if lines else {})


def summary(events: int, broken: int) -> str:
    """Return the line that says how many facts were checked and how many violations were found."""
    result = {0: "no rule broken", 1: "1 violation"}.get(broken, f"{broken:,} violations")
    return f"{events:,} {'fact' if events == 1 else 'facts'} checked: {result}."


def _explain(violations: list[Violation], entries: Iterable[Entry]) -> None:
    """Print each violation with its facts.

    The entries are read only as far as the last fact to be shown.
    """
    shown = violations[:MOST_EXPLAINED]
    found = entries_at(entries, _seqs_of(shown))
    for violation in shown:
        _print_violation(violation, found)
    if len(violations) > len(shown):
        print(f"{len(violations) - len(shown):,} more are not shown; --json lists them all.")


def _print_violation(violation: Violation, entries: Mapping[int, Entry]) -> None:
    at_fault = citation_of(entries[violation.seq]) if violation.seq in entries else None
    place = f" ({at_fault.place})" if at_fault else ""
    print(plain(f"{violation.rule} at seq {violation.seq}{place}: {violation.message}"))
    seqs = sorted([*violation.related, violation.seq])
    width = len(str(seqs[-1]))
    for seq in seqs:
        pointer = ">" if seq == violation.seq else " "
        text = describe_event(entries[seq].fact) if seq in entries else "(too long ago to show)"
        print(f"  {pointer} {seq:>{width}}  {plain(text)}")
        if seq in entries and (citation := citation_of(entries[seq])):
            print(f"    {'':>{width}}    {quoted(citation)}")
    print()
