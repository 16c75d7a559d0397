"""Lists what a log must hold for each rule to be put to the test.

A need is a type of fact, or a phrase that a handler adds to the books' `met` when it comes upon it.
"""

SENT_AHEAD = "`job.sent`, or `allocation.made` with a `predecessor`"
_MADE = "allocation.made"
_DISPLACED = "`job.unlocked` as `displaced`"


def preemption_by(law: str) -> str:
    return f"a preemption with the `law` `{law}`"


NEEDS: dict[str, tuple[str, ...]] = {
    "drain-before-remove": (_MADE, "node.removed"),
    "node-in-service": (_MADE, "a node that is out of service"),
    "node-capacity": (_MADE, "`node.joined` with a known capacity"),
    "queue-max": (_MADE, "`queue.configured` with a `max`"),
    "one-fate": ("allocation.released",),
    "decide-before-preempt": ("`allocation.stopping` as `preempted`",),
    "replace-once": ("`allocation.made` with `replaces`",),
    "one-live-attempt": ("job.submitted",),
    "terminal-runs-once": ("the start of a job with a terminal",),
    "final-is-final": ("job.finished",),
    "no-lock-flapping": (_DISPLACED,),
    "no-lock-churn": ("job.unlocked",),
    "first-seen-order": ("job.submitted", "job.locked"),
    "inherit-from-dependant": ("an inherited priority",),
    "dependencies-first": ("job.deferred", "job.locked"),
    "dependency-condition": ("`job.deferred` with `after_any` or `after_failed`", "job.locked"),
    "counterpart-first": ("`job.deferred` with `after_each`", "job.locked"),
    "array-throttle": ("an array with `throttle`",),
    "not-before-begin": ("a job with `begin`",),
    "not-while-held": ("job.held", "job.locked"),
    "ahead-takes-over": (SENT_AHEAD,),
    "ahead-is-recalled": ("job.sent",),
    "one-per-node": ("a gang with `one_per_node`",),
    "signal-as-asked": ("allocation.warned",),
    "requeue-as-asked": ("a job with `requeue_on`",),
    "notice-once": ("a notice",),
    "absence-needs-fresh-look": ("`allocation.released` as `missing`",),
    "term-before-kill": ("a KILL",),
    "grace-before-kill": ("a KILL after TERM, of a job with a `spec`",),
    "known-references": (),
    "unique-ids": ("job.submitted",),
    "whole-gang": ("the start of a gang with a `spec`",),
    "gpu-exclusive": ("`allocation.made` with `gpus`",),
    "gpu-shares": ("a share of a GPU",),
    "test-work-apart": (_MADE, "a test node or job"),
    "preemptible-only": ("a preemption with a `law`",),
    "priority-law": (preemption_by("priority"),),
    "guarantee-law": (preemption_by("guarantee"),),
    "shortfall-law": (preemption_by("shortfall"),),
    "node-law": (preemption_by("node"),),
    "max-law": (preemption_by("max"),),
    "drain-law": (preemption_by("drain"),),
    "room-is-kept": ("a preemption with a `law`",),
    "promise-is-kept": ("`job.reserved` with `start_by_us`",),
    "update-while-waiting": ("job.updated",),
    "update-takes-effect": ("job.updated", _MADE),
    "retry-once": ("a job that `rota retry` submitted",),
    "preemption-is-free": ("a preemption with a `law`", "job.unlocked"),
    "displace-by-rank": ("`job.unlocked` as `displaced`, with `for`",),
}
