"""The rows of the tables of jobs, nodes and queues, which live commands and `replay` share."""

from collections.abc import Container, Iterator

from rota.cli.support.local_time import local_time
from rota_events.model.resources import describe, dominant
from rota_events.protocol.views import JobView, NodeView, QueueView
from rota_events.times import SECOND, describe_duration, from_rfc3339

OUTCOMES = ("succeeded", "failed", "cancelled")


def details(view: JobView) -> str:
    """Return what a job's state does not say: its tasks' states, its exit code and its reason."""
    parts = [f"{count:,} {state}" for state, count in (view.tasks or {}).items() if count]
    if view.exit_code and view.tasks is None and "exit code" not in view.reason:
        parts.append(f"exit code {view.exit_code}")
    counted = view.tasks and view.reason.endswith((" tasks failed", " tasks were cancelled"))
    cause = view.reason if view.reason and not counted else view.wait_cause
    return ("; " if view.tasks else ", ").join(filter(None, [", ".join(parts), cause]))


def without_counted_tasks(views: list[JobView], but: Container[str]) -> Iterator[JobView]:
    """Leave out the tasks of which their array's row says enough, `but` for those in some states.

    Those succeeded, were sent ahead, or never ran and have the array's priority and reason.
    """
    arrays = {view.job: (view.priority, view.reason) for view in views if view.tasks}
    for view in views:
        if view.array in arrays and view.state not in but:
            alike = (view.priority, view.reason) == arrays[view.array]
            with_array = alike and view.reason and not view.attempt
            if view.state == "succeeded" or view.sent_ahead or with_array:
                continue
        yield view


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
        f"{view.running:,}",
        f"{view.queued:,}",
        describe(view.allocated),
        describe(view.guaranteed),
        describe(view.max) if view.max else "none",
        _past_usage(view),
    )
