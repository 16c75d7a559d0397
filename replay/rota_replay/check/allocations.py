"""Checks the facts about allocations: what they are charged to, and that each ends only once."""

from rota_events import facts
from rota_events.model.resources import GPU, MILLI, add, describe_amount
from rota_replay.check import ahead, changes, placeholders, preemption, requests, waiting
from rota_replay.check.books import (
    AllocationAccount,
    Books,
    JobAccount,
    NodeAccount,
    PlaceholderAccount,
    QueueAccount,
    first_few,
)
from rota_replay.check.jobs import report_not_live, report_wrong_token

_STOPPING_REASONS = frozenset({"preempted", "replaced", "cancelled", "timeout"})


def made(books: Books, fact: facts.AllocationMade) -> None:
    """Check a new allocation, and charge it.

    It is charged whatever rule it breaks, so that its later facts make sense.
    """
    name = fact.allocation
    if name in books.allocations or name in books.released:
        live = books.allocations.get(name)
        earlier = live.made_seq if live else books.released.pop(name)
        books.report("unique-ids", f"Allocation {name} is made a second time.", earlier)
        if live:
            return
    if fact.replaces is not None:
        placeholders.replaced(books, fact.replaces, name)
    if fact.placeholder:
        books.placeholders[name] = PlaceholderAccount(books.seq)
    job, node = books.jobs.get(fact.job), books.nodes.get(fact.node)
    allocation = AllocationAccount(name, books.seq, job, node, fact.resources, fact.gpus)
    allocation.adopted = fact.adopted
    books.allocations[name] = allocation
    if job is None or node is None:
        _report_unknown_references(books, fact)
    elif job.kind.test != node.test:
        job_is, node_is = ("Test", "real") if job.kind.test else ("Real", "test")
        message = f"{job_is} job {job.id} is allocated on {node_is} node {node.name}."
        books.report("test-work-apart", message, job.submitted_seq, node.capacity_seq)
    if node is not None:
        _charge_node(books, allocation, node)
    if job is not None:
        _charge_job(books, allocation, job, fact)
        if job.sent or fact.predecessor:
            ahead.allocated(books, allocation, job, fact)
        if job.updated_seq:
            changes.allocated(books, job, fact)
        if job.spec and job.spec.one_per_node:
            requests.check_one_per_node(books, allocation, job)


def _report_unknown_references(books: Books, fact: facts.AllocationMade) -> None:
    unknown = []
    if fact.job in books.finished:
        report_not_live(books, fact.job, "allocated")
    elif fact.job not in books.jobs:
        unknown.append(f"job {fact.job}")
    if fact.node not in books.nodes:
        unknown.append(f"node {fact.node}")
    if unknown:
        books.report_unknown(*unknown)


def _charge_node(books: Books, allocation: AllocationAccount, node: NodeAccount) -> None:
    if (node.closed or node.lost_seq) and not allocation.adopted:
        books.report(
            "node-in-service",
            f"Allocation {allocation.id} is made on node {node.name}, "
            f"which is {node.closed or 'lost'}.",
            node.closed_seq or node.lost_seq,
        )
    used, capacity, over = node.used, node.capacity, None
    for resource, amount in allocation.resources.items():
        used[resource] = total = used.get(resource, 0) + amount
        if total > capacity.get(resource, 0) and amount > 0:
            over = resource
    if over is not None and not (allocation.adopted or node.capacity_unknown):
        books.report(
            "node-capacity",
            f"Allocation {allocation.id} takes node {node.name} to "
            f"{describe_amount(over, used[over])}, "
            f"above its capacity of {describe_amount(over, capacity.get(over, 0))}.",
            node.capacity_seq,
            *first_few(node.allocations.values()),
        )
    if share := _share_of(allocation):
        books.met.add("a share of a GPU")
    if allocation.gpus:
        books.met.add("`allocation.made` with `gpus`")
        _check_gpus(books, allocation, node)
    elif share and books.decisions > 1 and not capacity.get(GPU, 0) % MILLI:
        books.report("gpu-shares", f"Allocation {allocation.id} has a share, but is given no GPU.")
    node.allocations[allocation.id] = allocation.made_seq


def _check_gpus(books: Books, allocation: AllocationAccount, node: NodeAccount) -> None:
    share, sharing = _share_of(allocation), []
    for name in node.allocations:
        other = books.allocations[name]
        if not (shared := [gpu for gpu in other.gpus if gpu in allocation.gpus]):
            continue
        if not (share and _share_of(other)):
            message = f"Allocation {allocation.id} is given GPU {shared[0]}, which {name} holds."
            books.report("gpu-exclusive", message, other.made_seq)
            return
        sharing.append(other)
    if share and len(allocation.gpus) > 1:
        message = f"Allocation {allocation.id} has a share, but is given several GPUs."
        books.report("gpu-shares", message)
    elif (total := share + sum(map(_share_of, sharing))) > MILLI:
        message = (
            f"Allocation {allocation.id} takes GPU {allocation.gpus[0]} of node {node.name} "
            f"to {describe_amount(GPU, total)}."
        )
        books.report("gpu-shares", message, *first_few(each.made_seq for each in sharing))


def _share_of(allocation: AllocationAccount) -> int:
    amount = allocation.resources.get(GPU, 0)
    return amount if amount < MILLI else 0


def _charge_job(
    books: Books, allocation: AllocationAccount, job: JobAccount, fact: facts.AllocationMade
) -> None:
    job.allocations[allocation.id] = allocation.made_seq
    job.idle_unlocks = None
    if fact.replaces is None:
        job.members_made += 1
    if fact.token != job.token:
        report_wrong_token(books, job, fact.token, "allocated")
        waiting.update(books, job)
    over = None
    for queue in job.queues:
        used, bound = queue.used, queue.max
        for resource, amount in allocation.resources.items():
            used[resource] = total = used.get(resource, 0) + amount
            if resource in bound and total > bound[resource] and amount > 0:
                over = queue, resource
    if over is not None and not fact.adopted:
        _report_over_max(books, allocation, *over)


def _report_over_max(
    books: Books, allocation: AllocationAccount, queue: QueueAccount, resource: str
) -> None:
    sharing = (
        other.made_seq
        for other in books.allocations.values()
        if other.job and other.resources.get(resource) and queue in other.job.queues
    )
    books.report(
        "queue-max",
        f"Allocation {allocation.id} takes queue {queue.name} to "
        f"{describe_amount(resource, queue.used[resource])}, "
        f"above its max of {describe_amount(resource, queue.max[resource])}.",
        queue.configured_seq,
        *first_few(sharing),
    )


def _report_not_allocated(books: Books, name: str, what: str) -> None:
    if name in books.released:
        message = f"Allocation {name} is {what} after its release."
        books.report("one-fate", message, books.released[name])
    else:
        books.report_unknown(f"allocation {name}")


def mentioned(books: Books, fact: facts.AllocationFact) -> bool:
    """Return whether the allocation is known, and report it if not.

    The facts that need only this check may rightly come after the release.
    """
    known = fact.allocation in books.allocations or fact.allocation in books.released
    if not known:
        books.report_unknown(f"allocation {fact.allocation}")
    return known


def dispatched(books: Books, fact: facts.AllocationDispatched) -> None:
    allocation = books.allocations.get(fact.allocation)
    if allocation is None:
        mentioned(books, fact)
    else:
        allocation.known_seq, allocation.dispatched = allocation.known_seq or books.seq, True


def started(books: Books, fact: facts.AllocationStarted) -> None:
    allocation = books.allocations.get(fact.allocation)
    if allocation is None:
        _report_not_allocated(books, fact.allocation, "started")
        return
    allocation.known_seq = allocation.known_seq or books.seq
    job = allocation.job
    if job and job.spec and job.spec.terminal:
        books.met.add("the start of a job with a terminal")
        job.terminal_seq = books.seq
    # Only Rota, whose jobs have a spec, promises to allocate every member first.
    if job is None or job.spec is None or job.kind.members == 1:
        return
    books.met.add("the start of a gang with a `spec`")
    if job.members_made < job.kind.members:
        books.report(
            "whole-gang",
            f"A member of gang {job.id} starts with only {job.members_made} "
            f"of its {job.kind.members} members allocated.",
            job.submitted_seq,
            *first_few(job.allocations.values()),
        )


def stopping(books: Books, fact: facts.AllocationStopping) -> None:
    books.check_word("allocation.stopping", "reason", fact.reason)
    if fact.law:
        books.check_word("allocation.stopping", "law", fact.law)
    allocation = books.allocations.get(fact.allocation)
    if allocation is None:
        _report_not_allocated(books, fact.allocation, "stopped")
    elif allocation.stopping_seq:
        _report_second_fate(books, allocation, f"stopped as {fact.reason}")
    else:
        allocation.stopping, allocation.stopping_seq = fact.reason, books.seq
        allocation.stopping_us = books.at_us
        if fact.reason == "preempted":
            books.met.add("`allocation.stopping` as `preempted`")
            books.last_preemption_seq = books.seq
        if placeholder := books.placeholders.get(allocation.id):
            placeholders.ending(books, allocation.id, placeholder, fact.reason)
        if allocation.job is not None and allocation.job.submitted_seq and fact.law:
            preemption.check_preemption(books, allocation, allocation.job, fact)
        count_as_stopping(allocation)


def count_as_stopping(allocation: AllocationAccount) -> None:
    """Count the allocation in its queues' `stopping`, once.

    That is due when it is told to stop, or when its node begins to leave.
    """
    if allocation.job is not None and not allocation.on_its_way_out:
        allocation.on_its_way_out = True
        for queue in allocation.job.queues:
            add(queue.stopping, allocation.resources)


def _report_second_fate(books: Books, allocation: AllocationAccount, what: str) -> None:
    if placeholder := books.placeholders.get(allocation.id):
        placeholder.ending = ""  # One fault gets one report.
    books.report(
        "one-fate",
        f"Allocation {allocation.id} is {what}, "
        f"though it was already stopping as {allocation.stopping}.",
        allocation.made_seq,
        allocation.stopping_seq,
    )


def released(books: Books, fact: facts.AllocationReleased) -> None:
    name, reason = fact.allocation, fact.reason
    books.changed_seq = books.seq
    if reason != "exited":
        books.check_word("allocation.released", "reason", reason)
    allocation = books.allocations.pop(name, None)
    if allocation is None:
        _report_not_allocated(books, name, "released again")
        return
    books.released[name] = books.seq
    books.vacated = allocation if reason == "exited" else None
    if allocation.stopping_seq and reason != allocation.stopping and reason in _STOPPING_REASONS:
        _report_second_fate(books, allocation, f"released as {reason}")
    if reason == "preempted" and not allocation.stopping_seq:
        _check_undecided_preemption(books, allocation)
    if books.placeholders and (placeholder := books.placeholders.get(name)):
        placeholders.ending(books, name, placeholder, reason)
    if reason == "missing" and allocation.made_seq:
        books.met.add("`allocation.released` as `missing`")
        _check_absence(books, allocation)
    if books.unclaimed_preemptions and (unclaimed := books.unclaimed_preemptions.get(name)):
        unclaimed.released_seq, unclaimed.released_us = books.seq, books.at_us
    if fact.exit_code and allocation.job:
        requests.released(books, allocation.job, fact)
    _uncharge(books, allocation, reason)


def _check_undecided_preemption(books: Books, allocation: AllocationAccount) -> None:
    """Report a victim that nobody chose, unless the choice may lie outside this log."""
    elsewhere = allocation.adopted or allocation.dispatched or not allocation.made_seq
    if books.last_preemption_seq and not elsewhere:
        books.report(
            "decide-before-preempt",
            f"Allocation {allocation.id} is released as preempted, but was never chosen as a "
            "victim, as others were.",
            allocation.made_seq,
            books.last_preemption_seq,
        )


def _uncharge(books: Books, allocation: AllocationAccount, reason: str) -> None:
    node, job, amounts = allocation.node, allocation.job, allocation.resources.items()
    if node is not None:
        del node.allocations[allocation.id]
        for resource, amount in amounts:
            node.used[resource] -= amount
    if job is None:
        return
    del job.allocations[allocation.id]
    for queue in job.queues:
        for resource, amount in amounts:
            queue.used[resource] -= amount
        if allocation.on_its_way_out:
            add(queue.stopping, allocation.resources, -1)
    if reason == "timeout" or reason not in _STOPPING_REASONS:
        job.ended_by_itself = True
    if job.token is None:
        waiting.update(books, job)


def _check_absence(books: Books, allocation: AllocationAccount) -> None:
    """Report a release as `missing` that no fresh, successful look supports."""
    as_of = allocation.absent_as_of
    if as_of is None:
        fault = "no successful look at its node lists it as absent"
    elif not allocation.known_seq:
        fault = "it was never dispatched or started"
    elif as_of < allocation.known_seq:
        fault = (
            f"the look began at seq {as_of}, "
            f"before its dispatch or start at seq {allocation.known_seq}"
        )
    else:
        return
    books.report(
        "absence-needs-fresh-look",
        f"Allocation {allocation.id} is released as missing, but {fault}.",
        allocation.known_seq or allocation.made_seq,
        allocation.look_seq,
    )
