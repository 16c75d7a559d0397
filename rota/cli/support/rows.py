"""The rows of the tables of jobs, nodes and queues, which live commands and `replay` share."""

from rota.cli.support.local_time import local_time
from rota_events.model.resources import describe, dominant
from rota_events.protocol.views import JobView, NodeView, QueueView
from rota_events.times import SECOND, describe_duration, from_rfc3339


def details(view: JobView) -> str:
    """Return what a job's state does not say: its tasks' states, its exit code and its reason."""
    parts = [f"{count:,} {state}" for state, count in (view.tasks or {}).items() if count]
    if view.exit_code and view.tasks is None and "exit code" not in view.reason:
        parts.append(f"exit code {view.exit_code}")
    if view.tasks and view.tasks["cancelled"] and _is_cancelled_by_user(view):
        parts[-1] += view.reason.removeprefix("cancelled")
    elif view.reason and not (view.tasks and view.reason.endswith(" tasks failed")):
        parts.append(view.reason)
    elif view.wait_cause:
        parts.append(view.wait_cause)
    return ", ".join(parts)


def is_only_counted(view: JobView) -> bool:
    """Return whether this is a task that was sent ahead, or that a user cancelled before it ran.

    There may be hundreds of them, and their array's row says all that there is to say.
    """
    return view.sent_ahead or bool(view.array and not view.attempt and _is_cancelled_by_user(view))


def _is_cancelled_by_user(view: JobView) -> bool:
    return view.state == "cancelled" and view.reason.startswith("cancelled by ")


JOB_COLUMNS = ("JOB", "NAME", "STATE", "USER", "QUEUE", "PRIORITY", "RESOURCES", "NODES", "DETAILS")


def job_row(view: JobView) -> tuple[object, ...]:
    resources = describe(view.resources)
    return (
        view.job,
        view.name,
        view.state,
        view.user,
        view.queue,
        view.priority
        if view.own_priority is None
        else f"{view.priority} (own {view.own_priority})",
        f"{view.count} x {resources}" if view.count > 1 else resources,
        "" if view.state == "queued" else ",".join(dict.fromkeys(view.nodes)),
        details(view),
    )


TIMED_JOB_COLUMNS = (*JOB_COLUMNS[:-1], "SUBMITTED", "WAITED", "RAN", "LIMIT", "DETAILS")


def timed_job_row(view: JobView, now_us: int) -> tuple[object, ...]:
    """Return a job's row with its times. It has waited from its submission to its last start."""
    end_us = from_rfc3339(view.finished) if view.finished else now_us
    start_us = from_rfc3339(view.started) if view.started else end_us
    *first, last = job_row(view)
    return (
        *first,
        local_time(view.submitted),
        whole_seconds(start_us - from_rfc3339(view.submitted)),
        whole_seconds(end_us - start_us) if view.started else "",
        describe_duration(view.time_limit_us) if view.time_limit_us else "",
        last,
    )


def whole_seconds(duration_us: int) -> str:
    return describe_duration(max(round(duration_us / SECOND), 0) * SECOND)


NODE_COLUMNS = ("NODE", "STATE", "CAPACITY", "ALLOCATED", "JOBS", "POOL", "LABELS", "REASON")


def node_row(view: NodeView) -> tuple[object, ...]:
    return (
        view.node,
        f"{view.state} (test)" if view.test else view.state,
        describe(view.capacity),
        describe(view.allocated),
        len(view.jobs),
        view.pool or "",
        ",".join(f"{name}={value}" for name, value in sorted(view.labels.items())),
        view.reason,
    )


QUEUE_COLUMNS = (
    "QUEUE",
    "STATE",
    "RUNNING",
    "QUEUED",
    "ALLOCATED",
    "GUARANTEED",
    "MAX",
    "PAST USAGE",
)


MOST_USERS_SHOWN = 3


def _past_usage(view: QueueView) -> str:
    users = sorted(
        view.past_usage_by_user.items(), key=lambda each: -dominant(each[1], view.past_usage)
    )
    shown = [f"{user}: {describe(past)}" for user, past in users[:MOST_USERS_SHOWN]]
    more = ["..."] if len(users) > MOST_USERS_SHOWN else []
    return describe(view.past_usage) + (f" ({'; '.join(shown + more)})" if shown else "")


def queue_row(view: QueueView) -> tuple[object, ...]:
    return (
        view.queue,
        view.state,
        view.running,
        view.queued,
        describe(view.allocated),
        describe(view.guaranteed),
        describe(view.max) if view.max else "none",
        _past_usage(view),
    )
