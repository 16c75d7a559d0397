"""The name of every built-in rule, with what breaks it. The manual's list is written from this."""

RULES = {
    "drain-before-remove": (
        "A node is removed while it still has an allocation that has not been released."
    ),
    "node-in-service": (
        "An allocation is made on a node that is held, draining, leaving, removed, lost or still "
        "booting."
    ),
    "node-capacity": (
        "An allocation makes its node's unreleased allocations need more than the node's "
        "capacity, in a resource that the new allocation uses."
    ),
    "queue-max": (
        "An allocation takes its job's queue, or a queue above that one, over its `max`, in a "
        "resource that the new allocation uses."
    ),
    "one-fate": (
        "An allocation is told to stop twice, or is stopped, started or released after its "
        "release. The rule is also broken if an allocation is told to stop for one of the reasons"
        " `preempted`, `replaced`, `cancelled` and `timeout`, and is then released for another of"
        " them."
    ),
    "decide-before-preempt": (
        "An allocation is released as `preempted` although it was never told to stop, in a log "
        "that has shown such a decision for an earlier victim."
    ),
    "replace-once": (
        "An allocation replaces a placeholder that has already been replaced, or that was ended "
        "in another way, or something that is no placeholder. The rule is also broken if a "
        "placeholder is preempted after its replacement has been made."
    ),
    "one-live-attempt": (
        "A job is locked while it is already locked, while it still has an allocation, or with a "
        "token that is no higher than an earlier one. The rule is also broken if a job is "
        "allocated or unlocked with any token but that of its current lock."
    ),
    "terminal-runs-once": "A job that has a terminal is locked again after it has started.",
    "final-is-final": (
        "A job that has finished is locked, unlocked, allocated or finished again, or a job "
        "finishes while it still has an allocation."
    ),
    "no-lock-flapping": (
        "A job is unlocked as `displaced` twice, although nothing changed in between that could "
        "alter the scheduler's choice."
    ),
    "no-lock-churn": (
        "A job is locked and unlocked four times in a row with no allocation, whatever the reason "
        "given. An unlock does not count if the job is held, makes way for a named job of higher "
        "priority, or was waiting for a named node to boot."
    ),
    "first-seen-order": (
        "A job is locked while a job that was seen earlier is ready and still waits, although the"
        " two have the same queue, priority, resources, `count` and `class`."
    ),
    "dependencies-first": (
        "A job is locked although one of the jobs that it was deferred for has not succeeded."
    ),
    "dependency-condition": (
        "A job is locked although a job in its `after_any` has not ended, or a job in its "
        "`after_failed` has not ended without success."
    ),
    "counterpart-first": (
        "A task is locked although the task with the same index, in an array that its own array's "
        "`after_each` names, has not succeeded."
    ),
    "array-throttle": "A task is locked while `throttle` other tasks of its array are locked.",
    "not-before-begin": "A job is first locked before the time that its `begin` gives.",
    "not-while-held": "A job is locked while it is held.",
    "ahead-takes-over": (
        "A task that was sent ahead is allocated, and does not take over the room of an allocation "
        "of its size that has just exited on that node. One that is `adopted` need name none. The "
        "rule is also broken if a task is sent ahead unlocked, or to a node that is out of service."
    ),
    "ahead-is-recalled": (
        "A task that was sent ahead is not recalled when it is held or cancelled, or when its node "
        "goes out of service. The rule is also broken if it finishes while it is still sent ahead."
    ),
    "one-per-node": "Two members of a gang with `one_per_node` are allocated on the same node.",
    "signal-as-asked": (
        "An allocation is warned of its time limit twice, or with a signal that its job did not "
        "ask for."
    ),
    "requeue-as-asked": (
        "A job is requeued although it did not exit with its `requeue_on`, or more often than its "
        "`max_requeues`. The rule is also broken if such an exit, within that number, spends a "
        "retry or fails the job."
    ),
    "notice-once": (
        "A notice is submitted for a job that has not finished, has no `notify`, or has already "
        "had its notice."
    ),
    "absence-needs-fresh-look": (
        "An allocation is released as `missing` without proof. The proof is a successful look at "
        "its node that began after the allocation was dispatched or started, and did not find it."
    ),
    "term-before-kill": (
        "An allocation's process is sent KILL without having been sent TERM first."
    ),
    "grace-before-kill": "A process is sent KILL before its job's grace has passed since TERM.",
    "known-references": (
        "A fact is about a job, node or allocation that the log has not introduced."
    ),
    "unique-ids": "A job or allocation is introduced under an id that the log has already used.",
    "whole-gang": (
        "A member of a gang starts before all of the gang's `count` members have been allocated."
    ),
    "gpu-exclusive": (
        "Two unreleased allocations on one node are given the same GPU, and either of them has it "
        "whole."
    ),
    "gpu-shares": (
        "The shares of one GPU add up to more than the device, or a share is given several devices "
        "or none. Logs from 0.1.0, in which a fake job's fraction names no device, are excepted."
    ),
    "test-work-apart": "A test job is allocated on a real node, or a real job on a test node.",
    "inherit-from-dependant": (
        "A job inherits a priority above its queue's `max_priority`, or from a job that does not "
        "wait for it, has a lower priority, belongs to another user, is held or is being cancelled."
    ),
    "preemptible-only": (
        "A job with `preemptible: false` is preempted, other than at a drain's deadline."
    ),
    "priority-law": (
        "A job is preempted under the victim rule `priority`, although it is not in the "
        "preemptor's queue, its priority is not lower, or its queue does not set "
        "`preempt_lower_priority`."
    ),
    "guarantee-law": (
        "A job is preempted under the victim rule `guarantee`, although the preemptor's queue has"
        " no guarantee or would go above it, or the victim's queue is or would be below its own "
        "guarantee."
    ),
    "shortfall-law": (
        "A job is preempted under the victim rule `shortfall`, although it uses no resource in "
        "which the preemptor's queue stays within a guarantee, and its own queue stays at or above"
        " any guarantee that it has."
    ),
    "node-law": (
        "A job is preempted under the victim rule `node`, although the preemptor is not tied to "
        "that node, the victim is tied to it too, the victim's priority is not lower, or the "
        "victim is in another queue that is or would be below its guarantee."
    ),
    "max-law": (
        "A job is preempted under the victim rule `max`, although none of its queues is above its"
        " `max` in a resource that the job uses."
    ),
    "drain-law": (
        "A job is preempted under the victim rule `drain`, although no drain of its node has "
        "reached its deadline."
    ),
    "room-is-kept": (
        "A victim has been released, and the job for which it was preempted never claimed the room."
    ),
    "promise-is-kept": "A reservation's promised start moves later, and the fact names no cause.",
    "update-while-waiting": (
        "A job is updated while it is locked or after it has finished, or gets other resources or "
        "another time limit and keeps its promise or its claim."
    ),
    "update-takes-effect": (
        "A job is allocated other resources than its last update gave it, or gave its array before "
        "it was introduced."
    ),
    "retry-once": (
        "`rota retry` submits a job in place of one that has not finished, or of one that the same "
        "user has already retried."
    ),
    "preemption-is-free": "A job spends a retry or a start on an attempt that was preempted.",
    "displace-by-rank": (
        "A job is displaced for another job whose priority is not higher than its own."
    ),
}
