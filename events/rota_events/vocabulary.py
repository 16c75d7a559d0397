"""Lists the words that Rota writes in those fields of facts that take one of a few words."""

_STOPS = ("preempted", "replaced", "cancelled", "timeout")


_ENDS = ("exited", "vanished", "node-removed", "missing", "lost", "start-failed", "evicted")


_POOL_FAILURES = ("quota", "capacity", "error", "boot-timeout", "gone")


KNOWN_VALUES = {
    ("allocation.stopping", "reason"): _STOPS,
    ("allocation.stopping", "law"): ("guarantee", "shortfall", "priority", "node", "max", "drain"),
    ("allocation.released", "reason"): (*_STOPS, *_ENDS),
    ("allocation.signalled", "signal"): ("TERM", "KILL"),
    ("job.unlocked", "reason"): (
        *("displaced", "held", "no-room", "preempted", "cancelled", "timeout"),
        *_ENDS,
        *_POOL_FAILURES,
        *("removed", "requeued", "returned"),
    ),
    ("job.recalled", "reason"): (
        *("held", "cancelled", "changed"),
        *("node", "config", "contested", "room"),
    ),
    ("job.reserved", "delay"): ("overtaken", "claim", "reservation", "overrun", "node", "capacity"),
    ("job.locked", "overdue"): ("patience", "guarantee"),
    ("job.deferred", "reason"): ("dependency", "backoff", "begin", "throttle", "counterparts"),
    ("job.finished", "outcome"): ("succeeded", "failed", "cancelled"),
    ("array.finished", "outcome"): ("succeeded", "failed", "cancelled"),
    ("node.lost", "reason"): ("silent", "stray-work"),
    ("node.abandoned", "reason"): (*_POOL_FAILURES, "removed"),
    ("pool.blocked", "reason"): (*_POOL_FAILURES, "rate-limit", "undersized"),
}
