"""Every built-in rule: its name, and what breaks it."""

RULES = {
    "drain-before-remove": "A node is removed while an allocation on it is not released.",
    "node-in-service": (
        "An allocation is made on a node that is held, draining, leaving, removed, lost "
        "or still booting."
    ),
    "node-capacity": (
        "An allocation takes its node's unreleased allocations above capacity "
        "in a resource it uses."
    ),
    "queue-max": (
        "An allocation takes its job's queue, or an ancestor, above its max in a resource it uses."
    ),
    "one-fate": (
        "An allocation is stopped twice; is stopped, started or released after its release; "
        "or is released for another stopping reason than it was first given."
    ),
    "one-live-attempt": (
        "A job is locked while locked, with an allocation unreleased, or with a token that does "
        "not rise; or is allocated or unlocked without the current lock's token."
    ),
    "final-is-final": (
        "A finished job is locked, unlocked, allocated or finished again; "
        "or a job finishes with an allocation unreleased."
    ),
    "no-lock-flapping": "A job is unlocked as `displaced` twice with nothing changed between.",
    "first-seen-order": (
        "A job is locked while an earlier-seen one waits that is ready "
        "and equal in queue, priority, resources, count and class."
    ),
    "absence-needs-fresh-look": (
        "An allocation is released as `missing` without a successful look at its node "
        "that began after its dispatch or start and did not find it."
    ),
    "term-before-kill": "An allocation gets KILL with no earlier TERM.",
    "known-references": "A fact is about a job, node or allocation not yet introduced.",
    "unique-ids": "A job or allocation is introduced under an id that the log has already used.",
    "whole-gang": "A gang's member starts before all `count` members were allocated.",
    "gpu-exclusive": "A GPU is given to two unreleased allocations of one node.",
    "test-work-apart": "A test job is allocated on a real node, or a real job on a test node.",
    "preemptible-only": (
        "A job with `preemptible: false` is preempted, other than at a drain's deadline."
    ),
    "priority-law": (
        "A preemption by `priority` takes a job of another queue or of no lower priority, "
        "or in a queue that does not ask for it."
    ),
    "guarantee-law": (
        "A preemption by `guarantee` serves a queue beyond its guarantee or without one, "
        "or pushes the victim's queue below its own."
    ),
    "node-law": (
        "A preemption by `node` serves a job not tied to that node, "
        "takes one that is tied to it or has no lower priority, "
        "or pushes another queue below its guarantee."
    ),
    "max-law": "A preemption by `max` takes from queues that are within their max.",
    "drain-law": "A preemption by `drain` comes before the node's drain has reached a deadline.",
    "room-is-kept": "A victim is gone and no room was ever kept for the job it made way for.",
    "preemption-is-free": "A preempted job spends a retry or a start on being queued again.",
    "displace-by-rank": "A job is displaced for one whose priority is not strictly higher.",
}
