"""Checks preemptions against the victim rules, and that the freed room is claimed.

Only an `allocation.stopping` that names its victim rule, in `law`, is checked. A queue's usage is
counted without the allocations that are already stopping, since no job may be stopped for room that
is being freed anyway. A gang is stopped as a whole, so its later members need no ground of their
own on their node or under their queue's max.

Each `_fault` function returns why the preemption is not allowed, or "" if it is.
"""

from itertools import chain

from rota_events import facts
from rota_events.model.resources import describe_amount
from rota_replay.check.books import (
    AllocationAccount,
    Books,
    JobAccount,
    QueueAccount,
    UnclaimedPreemption,
)
from rota_replay.check.needs import preemption_by


def check_preemption(
    books: Books, allocation: AllocationAccount, victim: JobAccount, fact: facts.AllocationStopping
) -> None:
    """Check that the victim may be preempted, and that its victim rule applies."""
    books.met.update(("a preemption with a `law`", preemption_by(fact.law)))
    if fact.law != "drain" and victim.spec and not victim.spec.preemptible:
        message = f"Job {victim.id} is preempted, though it is not preemptible."
        books.report("preemptible-only", message, victim.submitted_seq, allocation.made_seq)
    preemptor = _find_job(books, fact.for_)
    if books.partial and not (
        preemptor and preemptor.submitted_seq and victim.queues[-1].configured_seq
    ):
        preemptor = None  # Its priority, its claim or the queue's settings came before the log.
    elif fault := _fault(books, allocation, victim, preemptor, fact):
        jobs = [victim, preemptor] if preemptor else [victim]
        books.report(
            f"{fact.law}-law",
            f"Job {victim.id} is preempted by the {fact.law} law, but {fault}.",
            allocation.made_seq,
            *chain.from_iterable((job.submitted_seq, job.priority_seq) for job in jobs),
            *(queue.configured_seq for job in jobs for queue in job.queues),
        )
    victim.preempted_seq = victim.preempted_seq or books.seq
    latest_first = reversed(books.claimants.values())
    if preemptor and not any(_same_class(preemptor, job) for job in latest_first):
        books.unclaimed_preemptions[allocation.id] = UnclaimedPreemption(preemptor, books.seq)


def _find_job(books: Books, name: str | None) -> JobAccount | None:
    if name and name not in books.jobs and name not in books.finished:
        books.report_unknown(f"job {name}")
    return books.jobs.get(name or "")


def _fault(
    books: Books,
    allocation: AllocationAccount,
    victim: JobAccount,
    preemptor: JobAccount | None,
    fact: facts.AllocationStopping,
) -> str:
    if victim.preempted_seq and fact.law in ("max", "drain", "node"):
        return ""
    if fact.law == "max":
        return _max_fault(allocation, victim)
    if fact.law == "drain":
        return _drain_fault(allocation, books.at_us)
    if fact.law not in ("priority", "guarantee", "shortfall", "node"):
        return ""
    if preemptor is None:
        unknown = fact.for_ and fact.for_ not in books.finished
        return "" if unknown else "no unfinished job is named that it makes way for"
    if fact.law == "priority":
        return _priority_fault(victim, preemptor)
    if fact.law == "node":
        return _node_fault(allocation, victim, preemptor)
    if fact.law == "shortfall":
        return _shortfall_fault(allocation, victim, preemptor)
    return _preemptor_guarantee_fault(preemptor, victim) or _victim_guarantee_fault(
        allocation, victim, preemptor
    )


def _max_fault(allocation: AllocationAccount, victim: JobAccount) -> str:
    above = any(
        allocation.resources.get(resource) and queue.staying(resource) > bound
        for queue in victim.queues
        for resource, bound in queue.max.items()
    )
    return "" if above else "none of its queues is above its max in a resource that it uses"


def _drain_fault(allocation: AllocationAccount, now_us: int) -> str:
    node = allocation.node
    if node is None or (node.drain_deadline_us is not None and node.drain_deadline_us <= now_us):
        return ""
    return f"no drain of node {node.name} has reached its deadline"


def _priority_fault(victim: JobAccount, preemptor: JobAccount) -> str:
    queue = victim.queues[-1]
    if preemptor.kind.queue != queue.name:
        return f"{preemptor.id} is in another queue"
    if not (queue.settings and queue.settings.preempt_lower_priority):
        return f"queue {queue.name} does not set preempt_lower_priority"
    return _priority_order_fault(victim, preemptor)


def _priority_order_fault(loser: JobAccount, winner: JobAccount) -> str:
    low, high = loser.kind.priority, winner.kind.priority
    return "" if low < high else f"its priority {low} is not below the {high} of {winner.id}"


def _node_fault(allocation: AllocationAccount, victim: JobAccount, preemptor: JobAccount) -> str:
    if allocation.node and not (preemptor.spec and preemptor.spec.node == allocation.node.name):
        return f"{preemptor.id} is not tied to node {allocation.node.name}"
    if victim.spec and victim.spec.node:
        return "it is tied to that node itself"
    return _priority_order_fault(victim, preemptor) or _victim_guarantee_fault(
        allocation, victim, preemptor
    )


def _unshared_queues(job: JobAccount, other: JobAccount) -> list[QueueAccount]:
    """Return the job's queues below the ancestor that it has in common with the other."""
    shared = {queue.name for queue in other.queues}
    return [queue for queue in job.queues if queue.name not in shared]


def _preemptor_guarantee_fault(preemptor: JobAccount, victim: JobAccount) -> str:
    fault = f"no guarantee applies to {preemptor.id} that the victim does not share"
    for queue in _unshared_queues(preemptor, victim):
        for resource, amount in sorted(preemptor.kind.resources):
            if resource not in queue.guaranteed:
                continue
            if (
                queue.staying(resource) + amount * preemptor.kind.members
                > queue.guaranteed[resource]
            ):
                return f"{preemptor.id} would take {_describe(queue, resource, 'above')}"
            fault = ""
    return fault


def _victim_guarantee_fault(
    allocation: AllocationAccount, victim: JobAccount, preemptor: JobAccount
) -> str:
    for queue in _unshared_queues(victim, preemptor):
        spare = {
            resource: queue.staying(resource) - guarantee
            for resource, guarantee in queue.guaranteed.items()
            if allocation.resources.get(resource)
        }
        for resource, amount in spare.items():
            if 0 <= amount < allocation.resources[resource]:
                return f"that pushes {_describe(queue, resource, 'below')}"
        if spare and max(spare.values()) < 0:
            return f"queue {queue.name} is already below its guarantee"
    return ""


def _shortfall_fault(
    allocation: AllocationAccount, victim: JobAccount, preemptor: JobAccount
) -> str:
    fault = f"it uses nothing of which {preemptor.id} has a guarantee of its own"
    for resource, amount in sorted(preemptor.kind.resources):
        ours = [q for q in _unshared_queues(preemptor, victim) if resource in q.guaranteed]
        taken, wanted = allocation.resources.get(resource), amount * preemptor.kind.members
        if not ours or not taken:
            continue
        above = [q for q in ours if q.staying(resource) + wanted > q.guaranteed[resource]]
        below = [
            queue
            for queue in _unshared_queues(victim, preemptor)
            if resource in queue.guaranteed
            and queue.staying(resource) - taken < queue.guaranteed[resource]
        ]
        if above:
            fault = f"{preemptor.id} would take {_describe(above[0], resource, 'above')}"
        elif below:
            fault = f"that leaves {_describe(below[0], resource, 'below')}"
        else:
            return ""
    return fault


def _describe(queue: QueueAccount, resource: str, side: str) -> str:
    guarantee = describe_amount(resource, queue.guaranteed[resource])
    return f"queue {queue.name} {side} its guarantee of {guarantee}"


def check_unlock(books: Books, job: JobAccount, fact: facts.JobUnlocked) -> None:
    """Check that a preempted job spends nothing, and that a displaced one was outranked."""
    if fact.spends and job.preempted_seq and not job.ended_by_itself:
        message = f"Job {job.id} spends a {fact.spends} on an attempt that was preempted."
        books.report("preemption-is-free", message, job.preempted_seq)
    winner = _find_job(books, fact.for_) if fact.reason == "displaced" else None
    if not (winner and winner.submitted_seq and job.submitted_seq):
        return
    books.met.add("`job.unlocked` as `displaced`, with `for`")
    if fault := _priority_order_fault(job, winner):
        books.report(
            "displace-by-rank",
            f"Job {job.id} is displaced, but {fault}.",
            *(job.submitted_seq, job.priority_seq, winner.submitted_seq, winner.priority_seq),
        )


def _same_class(one: JobAccount, other: JobAccount) -> bool:
    return one.kind == other.kind


def note_claim(books: Books, served: JobAccount) -> None:
    """Mark the preemptions for this job's class as claimed, since it has a claim or a lock.

    Any job of the same class may take the preemptor's place.
    """
    for name in [
        name
        for name, unclaimed in books.unclaimed_preemptions.items()
        if _same_class(unclaimed.preemptor, served)
    ]:
        del books.unclaimed_preemptions[name]


def report_unclaimed_preemptions(books: Books) -> None:
    """Report each victim that is gone although nobody has claimed its room.

    One decision may release a victim before it makes the claim, so this waits for time to move on.
    """
    for name, unclaimed in list(books.unclaimed_preemptions.items()):
        if unclaimed.released_seq and unclaimed.released_us < books.at_us:
            del books.unclaimed_preemptions[name]
            books.report(
                "room-is-kept",
                f"Allocation {name} made way for {unclaimed.preemptor.id}, "
                "but no room was kept for it.",
                unclaimed.stopping_seq,
                unclaimed.preemptor.submitted_seq,
                seq=unclaimed.released_seq,
            )
