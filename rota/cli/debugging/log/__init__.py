"""`rota log`, a group of commands that copy, verify, query and compare logs.

exports.py has those that read or print JSON Lines, and maintenance.py those that look after a log's
file. printing.py is shared by the two. Each other command has a module of its own name.
"""

import typer

from rota.cli.debugging.log import diff, exports, maintenance, scenario, sql

app = typer.Typer(
    help="Export, verify, back up, archive, follow, query or compare the scheduler's log.",
    no_args_is_help=True,
)
app.command()(exports.export)
app.command("import")(exports.import_)
app.command()(exports.follow)
app.command()(maintenance.verify)
app.command()(maintenance.backup)
app.command()(maintenance.salvage)
app.command()(maintenance.archive)
app.command()(scenario.scenario)
app.command()(sql.sql)
app.command()(diff.diff)
