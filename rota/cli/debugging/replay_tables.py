"""Prints a replayed cluster, or what changed in it, as tables."""

from rota.cli.support.output import print_table
from rota_events.protocol.views import ClusterView
from rota_replay.inspect.differences import Change, Changes
from rota_replay.wording import describe_value


def print_cluster(view: ClusterView, limit: int | None) -> None:
    # These load the client, which JSON output does not need.
    from rota.cli.support.rows import (
        JOB_COLUMNS,
        NODE_COLUMNS,
        OUTCOMES,
        QUEUE_COLUMNS,
        job_row,
        node_row,
        queue_row,
        without_counted_tasks,
    )

    jobs = list(without_counted_tasks(view.jobs, but=OUTCOMES)) if limit else view.jobs
    print(f"As of seq {view.seq}, {view.at}" if view.seq else "Before the first fact")
    for header, rows, total in (
        (NODE_COLUMNS, map(node_row, view.nodes[:limit]), len(view.nodes)),
        (QUEUE_COLUMNS, map(queue_row, view.queues[:limit]), len(view.queues)),
        (JOB_COLUMNS, map(job_row, jobs[:limit]), len(jobs)),
    ):
        print()
        print_table(header, rows)
        if limit and total > limit:
            print(f"and {total - limit:,} more; --all shows every one.")


def print_changes(found: Changes) -> None:
    print(f"From seq {found.since} to {found.seq}: {len(found.changes):,} changed")
    if found.changes:
        rows = ((each.kind, each.id, each.name, _change(each)) for each in found.changes)
        print_table(("KIND", "ID", "NAME", "CHANGE"), rows)


def _change(change: Change) -> str:
    before, after = change.before, change.after
    if before is None or after is None:
        return f"new, {after['state']}" if after else "gone"
    return "; ".join(
        f"{field} {describe_value(field, before[field])} -> {describe_value(field, value)}"
        for field, value in after.items()
    )
