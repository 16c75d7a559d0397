"""`rota report`: the web page of a log, as one HTML file."""

from pathlib import Path

from rota.cli.debugging.check import summary
from rota.cli.support.citing import quoted_lines
from rota.cli.support.log_source import (
    LogArguments,
    LogFormatName,
    ReaderFile,
    open_log,
)
from rota.cli.support.options import Dir, Json, RuleFiles, Url
from rota.cli.support.output import plain, print_json
from rota.cli.support.output_file import Output, refuse_to_overwrite, save
from rota.cli.support.policies import LoadRecordedPolicy, load_policies
from rota_replay.check import load_rules
from rota_replay.web import chart, render


def report(
    output: Output,
    log: LogArguments = None,
    rule_files: RuleFiles = None,
    load_policy: LoadRecordedPolicy = None,
    format: LogFormatName = None,
    reader: ReaderFile = None,
    folder: Dir = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Write a log as a web page, with a timeline of its nodes and jobs.

    The result is one HTML file that works offline, and has the views of `rota web`. It also marks
    any violations of the rules.

    \b
    Example:
      rota report -o timeline.html
    """
    refuse_to_overwrite(output, log)
    rules = load_rules(rule_files or [])
    load_policies(load_policy)
    with open_log(log, folder, url, format=format, reader=reader) as source:
        timeline = chart(source.entries(), plain(Path(source.name).name), rules)
        timeline.sources = quoted_lines(source, timeline.violations)
    save(output, render(timeline).encode())
    events, broken = len(timeline.facts.seq), len(timeline.violations)
    if as_json:
        sizes = {"jobs": timeline.job_count, "nodes": len(timeline.nodes)}
        print_json({"events": events, **sizes, "violations": broken})
    elif output != "-":
        print(plain(f"Wrote {output}. {summary(events, broken)}"))
