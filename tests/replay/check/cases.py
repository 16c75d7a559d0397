"""Stories that break each rule, and correct ones that come close."""

from tests.support.stories import (
    allocate,
    array,
    fact,
    finish,
    job,
    lock,
    node,
    on,
    queue,
    release,
    running,
    stop,
    submit,
    tell,
    then,
    unlock,
)

TERM_A, KILL_A = then("signalled", "a", signal="TERM"), then("signalled", "a", signal="KILL")
ELECTED = fact("leader.elected", cluster="c", epoch=1)
PLACEHOLDER = [submit("g"), lock("g"), allocate("g", allocation="p", placeholder=True)]
MEMBER = allocate("g", allocation="m", replaces="p")


def churn(first, last, **why):
    """Job a is locked and unlocked, while other jobs keep arriving."""
    return [
        [submit(f"other{token}", queue="other"), lock("a", token), unlock("a", token, **why)]
        for token in range(first, last + 1)
    ]


# fmt: off
A = [node(), *running("a")]
LOCKED = [node(), submit("a"), lock("a")]
TERMINAL = [node(), submit("a", spec={"terminal": {}}), lock("a"), allocate("a")]
UPDATE_A = job("updated", "a", resources={"cpu": 2}, **{"class": "other"})
RETRY_OF_A = {"key": "retry-of:a", "spec": {"retry_of": "a"}}
TWO = [submit("a"), submit("b")]
AWAITED = [submit("a"), submit("b", priority=5),
           job("deferred", "b", reason="dependency", after=["a"])]
INHERITS = job("reprioritized", "a", priority=5, own=0, for_="b")
UNLENT = "!inherit-from-dependant"
GROUPED = [*TWO, fact("group.formed", group="g", jobs=["a"]),
           job("deferred", "b", reason="dependency", after_groups=["g"])]
TERM, KILL = then("signalled", "a", signal="TERM"), then("signalled", "a", signal="KILL")
DISPATCHED = [*LOCKED, allocate("a"), then("dispatched", "a")]
MISSING, STALE = release("a", "missing"), "!absence-needs-fresh-look"
OUT, ORDER, LIVE = "!node-in-service", "!first-seen-order", "!one-live-attempt"
FINAL, UNKNOWN = "!final-is-final", "!known-references"
FLAP = [node(), submit("a"), submit("z", 2), lock("a"), unlock("a")]
AGAIN = [lock("a", 2), unlock("a", 2)]
GANG = [node(), submit("g", count=2, spec={"count": 2}), lock("g"), allocate("g1", job="g")]
CARDS = [node(capacity={"gpu_milli": 2000}), submit("a", count=9), lock("a")]


def share(name, gpu_milli, *gpus):
    return allocate(name, job="a", resources={"gpu_milli": gpu_milli}, gpus=gpus)


SENT = [*A, submit("b"), lock("b"), job("sent", "b", node="n", allocation="b")]
TAKES_OVER, ASTRAY = allocate("b", predecessor="a"), "!ahead-takes-over"
RECALLED, LEFT = job("recalled", "b", reason="held"), "!ahead-is-recalled"


def look(as_of, name="n", ok=True, absent=("a",)):
    return on("observed", name, ok=ok, as_of=as_of, absent=absent)


def task(name, index):
    return submit(f"{name}.{index}", array=name, index=index)


def fails(name):
    return job("finished", name, outcome="failed")


def awaits(**fields):
    return [*TWO, job("deferred", "b", reason="dependency", **fields)]


def exits(name, code):
    return then("released", name, reason="exited", exit_code=code)


def notice(name):
    return submit(name, spec={"notice_of": {"job": "a", "outcome": "succeeded"}})


GO, UNMET = [job("ready", "b"), lock("b")], "!dependency-condition"
FOLLOWS = [array("a", 2), array("b", 3),
           job("deferred", "b", reason="counterparts", after_each=["a"]),
           job("ready", "b"), task("a", 0), lock("a.0")]
THROTTLED = [array("a", 3, spec={"throttle": 1}), task("a", 0), lock("a.0"), task("a", 1)]
APART = [node(), node("m"), submit("g", count=2, spec={"count": 2, "one_per_node": True}),
         lock("g"), allocate("g1", job="g")]
WARNED = [node(), *running("a", spec={"signal": {"name": "USR1"}})]
USR1 = then("warned", "a", signal="USR1")
SAVES = [node(), *running("a", spec={"requeue_on": 85, "max_requeues": 1})]
REQUEUE = "!requeue-as-asked"

RULE_CASES = {
    "after any end": [awaits(after_any=["a"]), fails("a"), GO],
    "before any end": [awaits(after_any=["a"]), lock("a"), GO, UNMET],
    "after a failure": [awaits(after_failed=["a"]), fails("a"), GO],
    "after no failure": [awaits(after_failed=["a"]), finish("a"), GO, UNMET],
    "after no failure in a group": [TWO, fact("group.formed", group="g", jobs=["a"]),
                                    job("deferred", "b", reason="dependency", after_failed=["g"]),
                                    finish("a"), GO, UNMET],
    "after its counterpart": [FOLLOWS, finish("a.0"), task("a", 1), lock("a.1"), task("b", 0),
                              lock("b.0")],
    "before its counterpart": [FOLLOWS, task("a", 1), lock("a.1"), task("b", 0), lock("b.0"),
                               "!counterpart-first"],
    "after a failed counterpart": [FOLLOWS, fails("a.0"), task("a", 1), lock("a.1"), task("b", 0),
                                   lock("b.0"), "!counterpart-first"],
    "with no counterpart": [FOLLOWS, task("a", 1), lock("a.1"), task("b", 2), lock("b.2")],
    "over the throttle": [THROTTLED, lock("a.1"), "!array-throttle"],
    "a place is freed": [THROTTLED, unlock("a.0"), lock("a.1"), finish("a.1"), lock("a.0", 2)],
    "begins early": [submit("a", spec={"begin": "2s"}), lock("a"), "!not-before-begin"],
    "begins on time": [submit("a", spec={"begin": "1970-01-01T00:00:02Z"}), lock("a")],
    "locked on hold": [submit("a"), job("held", "a"), lock("a"), "!not-while-held"],
    "members apart": [APART, allocate("g2", job="g", node="m")],
    "members together": [APART, allocate("g2", job="g"), "!one-per-node"],
    "warned twice": [WARNED, USR1, USR1, "!signal-as-asked"],
    "warned wrongly": [WARNED, then("warned", "a", signal="HUP"), "!signal-as-asked"],
    "requeued unasked": [SAVES, exits("a", 1), unlock("a", 1, "requeued"), REQUEUE],
    "a requeue costs a retry": [SAVES, exits("a", 85), unlock("a", 1, "exited", spends="retry"),
                                REQUEUE],
    "a requeue fails the job": [SAVES, exits("a", 85), fails("a"), REQUEUE],
    "requeued too often": [SAVES, exits("a", 85), unlock("a", 1, "requeued"), lock("a", 2),
                           allocate("a2", job="a", token=2), exits("a2", 85),
                           unlock("a", 2, "requeued"), REQUEUE],
    "two notices": [submit("a", spec={"notify": "x"}), finish("a"), notice("n1"), notice("n2"),
                    "!notice-once"],
    "an early notice": [submit("a", spec={"notify": "x"}), notice("n1"), "!notice-once"],
    "locked too soon": [TWO, job("deferred", "b", reason="dependency", after=["a"]),
                        job("ready", "b"), lock("a"), lock("b"), "!dependencies-first"],
    "locked after a failure": [GROUPED, job("finished", "a", outcome="failed"), job("ready", "b"),
                               lock("b"), "!dependencies-first"],
    "inherits": [AWAITED, INHERITS],
    "inherits too much": [AWAITED, job("reprioritized", "a", priority=6, own=0, for_="b"), UNLENT],
    "inherits past the ceiling": [AWAITED, queue("q", settings={"max_priority": 4}), INHERITS,
                                  UNLENT],
    "inherits from a held job": [AWAITED, job("held", "b"), INHERITS, UNLENT],
    "inherits from a stranger": [submit("a", user="ann"), AWAITED[1:], INHERITS, UNLENT],
    "inherits from one that does not wait": [AWAITED[:2], INHERITS, UNLENT],
    "locked after a success": [GROUPED, job("finished", "a", outcome="succeeded"),
                               job("ready", "b"), lock("b")],

    "removed while busy": [A, on("removed"), "!drain-before-remove", release("a"), finish("a")],
    "removed while stopping": [A, stop("a"), on("removed"), "!drain-before-remove"],
    "removed in order": [A, on("leaving", reason=""), release("a", "node-removed"), on("removed")],
    "another node removed": [A, node("m"), on("removed", "m")],

    "held": [LOCKED, on("held"), allocate("a"), OUT, release("a")],
    "draining": [LOCKED, on("draining"), allocate("a"), OUT],
    "removed": [LOCKED, on("removed"), allocate("a"), OUT],
    "lost": [LOCKED, on("lost"), on("resumed"), allocate("a"), OUT],
    "leaving for good": [LOCKED, on("leaving", reason=""), on("held"), on("resumed"),
                         allocate("a"), OUT],
    "hold outlasts loss": [LOCKED, on("held"), on("lost"), on("returned"), allocate("a"), OUT],
    "booting": [LOCKED, on("requested", "m", pool="p", capacity={"cpu": 1}),
                allocate("a", node="m"), OUT],
    "resumed": [LOCKED, on("held"), on("draining"), on("resumed"), allocate("a")],
    "returned": [LOCKED, on("lost"), on("returned"), allocate("a")],
    "rejoined": [LOCKED, on("held"), on("lost"), on("removed"), node(cpu=9), allocate("a", 9)],

    "exactly full": [A, running("b", 3)],
    "over": [A, submit("b"), lock("b"), allocate("b", 4), "!node-capacity", release("b"),
             running("c", 3)],
    "stopping is charged": [A, stop("a"), submit("b"), lock("b"), allocate("b", 4),
                            "!node-capacity"],
    "absent resource": [LOCKED, allocate("a", resources={"gpu": 1, "x": 1}), "!node-capacity"],
    "shrink, then other resources": [A, on("resized", capacity={"cpu": 0, "gpu": 1}),
                                     running("b", resources={"gpu": 1, "cpu": 0})],
    "shrink, then more": [A, on("resized", capacity={"cpu": 1}), submit("b"), lock("b"),
                          allocate("b"), "!node-capacity"],

    "ancestor's max": [node(), running("a", queue="r.x"), queue("r", max={"cpu": 1}),
                       submit("b", queue="r.y.z"), lock("b"), allocate("b"), "!queue-max"],
    "a prefix is no ancestor": [node(), queue("r", max={"cpu": 0}), running("a", queue="rx")],
    "a child's max": [node(), queue("q.x", max={"cpu": 0}), running("a")],
    "max of zero": [LOCKED, queue("q", max={"cpu": 0}), allocate("a"), "!queue-max"],
    "max names others": [node(), queue("q", max={"gpu": 0}), running("a", 4)],
    "max lifted": [node(), queue("q", max={"cpu": 0}), queue("q"), running("a")],
    "max refunded": [queue("q", max={"cpu": 1}), A, release("a"), running("b")],

    "stopped twice": [A, stop("a"), stop("a"), "!one-fate", release("a", "preempted")],
    "other fate": [A, stop("a", "timeout"), release("a", "cancelled"), "!one-fate"],
    "after release": [A, release("a"), stop("a"), "!one-fate", then("started", "a"), "!one-fate",
                      MISSING, "!one-fate"],
    "ended first": [A, stop("a"), release("a", "exited")],
    "released with no stopping": [A, release("a", "cancelled")],

    "locked twice": [LOCKED, lock("a", 2), LIVE, allocate("a", token=2)],
    "locked with leftovers": [A, unlock("a"), lock("a", 2), LIVE],
    "token stands still": [LOCKED, unlock("a"), lock("a"), LIVE],
    "token below the highest": [submit("a"), lock("a", 5), unlock("a", 5, "lost"), lock("a", 1),
                                LIVE, unlock("a", 1, "lost"), lock("a", 2), LIVE],
    "tokens skip": [submit("a"), lock("a", 0), unlock("a", 0), lock("a", 7)],
    "old token": [LOCKED, unlock("a"), lock("a", 2), allocate("a"), LIVE, release("a")],
    "no lock": [node(), submit("a"), allocate("a"), LIVE],
    "stale unlock, then the real": [LOCKED, unlock("a", 0, "lost"), LIVE, unlock("a")],
    "stale unlock, then a lock": [LOCKED, unlock("a", 0), LIVE, lock("a", 2)],

    "after the finish": [LOCKED, finish("a"), lock("a", 2), FINAL, unlock("a"), FINAL,
                         allocate("a"), FINAL, release("a"), finish("a"), FINAL],
    "finished while running": [A, finish("a"), FINAL, release("a"), running("b")],
    "late priority": [LOCKED, finish("a"), job("reprioritized", "a", priority=1)],

    "flaps": [FLAP, look(1), AGAIN, "!no-lock-flapping"],
    "unlocked otherwise": [FLAP, lock("a", 2), unlock("a", 2, "lost")],
    **{
        f"flap after {change.type}": [FLAP, change, AGAIN]
        for change in (
            submit("b"), finish("z"), job("reprioritized", "z", priority=1), job("held", "z"),
            node("m"), on("held"), queue("r"), fact("pool.unblocked", pool="p"),
        )
    },

    "passed over": [TWO, lock("b"), ORDER, lock("a")],
    "in order": [TWO, lock("a"), lock("b")],
    "seen wins over seq": [submit("a"), submit("b", seen=0), lock("a"), ORDER],
    "seen is shared": [submit("a"), submit("b", seen=1), lock("b")],
    "made equal": [submit("a", priority=1), submit("b"), job("reprioritized", "a", priority=0),
                   lock("b"), ORDER],
    "updated": [node(), TWO, UPDATE_A, lock("b"), lock("a"), allocate("a", cpu=2)],
    "updated while locked": [LOCKED, UPDATE_A, "!update-while-waiting"],
    "updated too late": [LOCKED, finish("a"), UPDATE_A, "!update-while-waiting"],
    "updated under a promise": [node(), submit("a"), job("reserved", "a", nodes=[], start_by_us=9),
                                UPDATE_A, "!update-while-waiting"],
    "update ignored": [node(), submit("a"), UPDATE_A, lock("a"), allocate("a"),
                       "!update-takes-effect"],
    "retried": [LOCKED, finish("a"), submit("b", **RETRY_OF_A)],
    "retried too soon": [LOCKED, submit("b", **RETRY_OF_A), "!retry-once"],
    "retried twice": [LOCKED, finish("a"), submit("b", **RETRY_OF_A), submit("c", **RETRY_OF_A),
                      "!retry-once"],
    "made unequal": [TWO, job("reprioritized", "b", priority=1), lock("b")],
    "equal however spelled": [submit("a", class_={"x": 1, "y": 2}),
                              submit("b", class_={"y": 2, "x": 1}, resources={"cpu": 1, "gpu": 0}),
                              lock("b"), ORDER],
    **{
        f"differs in {name}": [submit("a"), submit("b", **{name: value}), lock("b")]
        for name, value in {"queue": "r", "priority": 1, "cpu": 2, "count": 2, "class": 1}.items()
    },
    **{
        f"passes over {change.type}": [TWO, change, lock("b")]
        for change in (
            job("held", "a"), job("deferred", "a", reason="x"), job("cancelling", "a"), finish("a")
        )
    },
    "ready again": [TWO, job("held", "a"), job("resumed", "a"), lock("b"), ORDER],
    "resumed but deferred": [TWO, job("held", "a"), job("deferred", "a", reason="x"),
                             job("resumed", "a"), lock("b")],
    "not yet released": [A, unlock("a"), submit("b"), submit("c"), lock("b"), release("a"),
                         lock("c"), ORDER],
    "array waits": [array("r", 2), submit("b"), submit("r.0", array="r", seen=1), lock("r.0"),
                    lock("b"), ORDER],
    "array is used up": [array("r", 1), submit("b"), submit("r.0", array="r"), lock("r.0"),
                         lock("b")],
    "task seen after its array": [node(), node("m"), array("r", 2),
                                  submit("r.0", array="r", seen=9), lock("r.0"), ORDER],
    "task of an unlogged array": [submit("r.0", array="r"), lock("r.0")],
    "array is held": [array("r", 2), submit("b"), job("held", "r"), lock("b")],
    "array moved": [array("r", 2), submit("b"), fact("array.reprioritized", job="r", priority=-1),
                    lock("b")],

    "fresh look": [DISPATCHED, look(5), look(1), look(9, ok=False), MISSING],
    "fresh for the dispatch": [DISPATCHED, then("started", "a"), look(5), MISSING],
    "fresh for the start": [A, look(5), MISSING],
    "stale look": [DISPATCHED, look(4), MISSING, STALE],
    "failed look": [DISPATCHED, look(5, ok=False), MISSING, STALE],
    "look elsewhere": [DISPATCHED, node("m"), look(6, "m"), MISSING, STALE],
    "look found it": [DISPATCHED, look(5, absent=()), MISSING, STALE],
    "never dispatched": [LOCKED, allocate("a"), look(4), MISSING, STALE],

    "kill first": [A, KILL, "!term-before-kill"],
    "term for another": [A, running("b"), then("signalled", "b", signal="TERM"), KILL,
                         "!term-before-kill"],
    "kill reported late": [A, TERM, release("a"), KILL],

    "strangers": [lock("a"), UNKNOWN, on("held"), UNKNOWN, KILL, UNKNOWN, look(1), UNKNOWN,
                  job("held", "a"), UNKNOWN, release("a"), UNKNOWN],
    "allocated among strangers": [allocate("a"), UNKNOWN, then("started", "a"), release("a")],
    "job twice": [submit("a"), submit("a"), "!unique-ids", lock("a")],
    "allocation twice": [A, allocate("a", 4), "!unique-ids", release("a"), finish("a")],

    "half a gang": [GANG, then("started", "g1"), "!whole-gang"],
    "another program's gang": [node(), submit("g", count=2), lock("g"), allocate("g1", job="g"),
                               then("started", "g1")],
    "whole gang": [GANG, allocate("g2", job="g"), then("started", "g1"), release("g1"),
                   then("started", "g2")],
    "one member twice": [GANG[:3], allocate("g1", job="g", placeholder=True),
                         release("g1", "replaced"), allocate("g2", job="g", replaces="g1"),
                         then("started", "g2"), "!whole-gang"],
    "gang's next attempt": [GANG, release("g1"), unlock("g"), lock("g", 2),
                            allocate("g2", job="g", token=2), then("started", "g2"), "!whole-gang"],
    "shared GPU": [LOCKED, allocate("a", gpus=["0"]), allocate("b", job="a", gpus=["1", "0"]),
                   "!gpu-exclusive"],
    "shares fill a GPU": [CARDS, share("x", 250, "0"), share("y", 750, "0"), share("z", 750, "1")],
    "shares overfill a GPU": [CARDS, share("x", 600, "0"), share("y", 600, "0"), "!gpu-shares"],
    "share handed on": [CARDS, share("x", 600, "0"), release("x"), share("y", 600, "0")],
    "share of two GPUs": [CARDS, share("x", 500, "0", "1"), "!gpu-shares"],
    "share of a whole GPU": [CARDS, share("x", 1000, "0"), share("y", 1, "0"), "!gpu-exclusive"],
    "whole of a shared GPU": [CARDS, share("x", 1, "0"), share("y", 1000, "0"), "!gpu-exclusive"],
    "share of no GPU": [fact("leader.elected", cluster="c", epoch=1, decisions=2), CARDS,
                        share("x", 500), "!gpu-shares"],
    "fraction in 0.1.0": [fact("leader.elected", cluster="c", epoch=1), CARDS, share("x", 500)],
    "GPU handed on": [LOCKED, node("m"), allocate("a", gpus=["0"]),
                      allocate("b", job="a", node="m", gpus=["0"]), release("a"),
                      allocate("c", job="a", gpus=["0"])],
    "real on test": [node(test=True), submit("a"), lock("a"), allocate("a"), "!test-work-apart"],
    "test on real": [node(), submit("a", test=True), lock("a"), allocate("a"), "!test-work-apart"],
    "test on test": [node(test=True), running("a", test=True)],
}

KEEP = job("reserved", "p", nodes=["n"], kept=True)
RANKED = [queue("q", settings={"preempt_lower_priority": True}), node()]
URGENT = [*RANKED, *running("a"), submit("p", priority=1)]
SHARED = [node(cpu=9), queue("x", guaranteed={"cpu": 2}), queue("y", guaranteed={"cpu": 2})]
BORROWED = [*SHARED, *running("a", queue="y"), *running("b", 2, queue="y")]
PAIR, HALF = {"cpu": 1, "gpu": 1}, {"cpu": 2, "gpu": 1}
LENT = [node(capacity={"cpu": 9, "gpu": 2}), queue("x", guaranteed=HALF),
        queue("y", guaranteed=HALF), *running("a", queue="y", resources=PAIR),
        *running("b", queue="y", resources=PAIR)]
RISEN = submit("p", spec={"node": "n"}, priority=1)
TIED, FIXED, OWED = {"node": "n"}, {"preemptible": False}, "!guarantee-law"
GONE = [release("a", "preempted"), on("held")]


def by(law, victim="a"):
    return stop(victim, law=law, for_="p")


LAW_CASES = {
    "priority": [URGENT, KEEP, by("priority"), GONE, unlock("a", reason="preempted")],
    "equal priority": [RANKED, running("a"), submit("p"), by("priority"), "!priority-law"],
    "other queue": [RANKED, running("a"), submit("p", priority=1, queue="r"), by("priority"),
                    "!priority-law"],
    "not asked for": [A, submit("p", priority=1), by("priority"), "!priority-law"],
    "for nobody": [URGENT, stop("a", law="priority"), "!priority-law"],
    "for a stranger": [A, by("priority"), UNKNOWN],
    "no law named": [node(), running("a", spec=FIXED), stop("a", for_="p"), GONE],
    "not preemptible": [RANKED, running("a", spec=FIXED), submit("p", priority=1), by("priority"),
                        "!preemptible-only"],
    "task not preemptible": [RANKED, array("r", 1, spec=FIXED), running("a", array="r"),
                             submit("p", priority=1), by("priority"), "!preemptible-only"],
    "drain": [node(), running("a", spec=FIXED), on("draining", deadline_us=7_000_000),
              stop("a", law="drain")],
    "drain too soon": [A, on("draining", deadline_us=7_000_001), stop("a", law="drain"),
                       "!drain-law"],

    "guarantee": [BORROWED, submit("p", 2, queue="x.sub"), by("guarantee")],
    "beyond its guarantee": [BORROWED, submit("p", queue="x", count=3), by("guarantee"), OWED],
    "no guarantee": [BORROWED, submit("p", queue="z"), by("guarantee"), OWED],
    "pushed below": [BORROWED, submit("p", queue="x"), by("guarantee", "b"), OWED],
    "stopping does not count": [SHARED, running("a", queue="y"), running("b", queue="y"),
                                running("c", queue="y"), submit("p", 2, queue="x"),
                                by("guarantee"), by("guarantee", "b"), OWED],
    "already below": [SHARED, running("a", queue="y"), submit("p", queue="x"), by("guarantee"),
                      OWED],
    "above in one resource": [node(capacity={"cpu": 9, "gpu": 9}),
                              queue("x", guaranteed={"cpu": 1}),
                              queue("y", guaranteed={"cpu": 0, "gpu": 5}),
                              running("a", queue="y", resources={"cpu": 1, "gpu": 1}),
                              submit("p", queue="x"), by("guarantee")],
    "siblings": [SHARED, queue("x.p", guaranteed={"cpu": 1}), running("a", 2, queue="x.v"),
                 submit("p", queue="x.p"), by("guarantee")],
    "a shared guarantee": [SHARED, running("a", queue="x.v"), submit("p", queue="x.p"),
                           by("guarantee"), OWED],

    "shortfall": [LENT, submit("p", queue="x", resources=PAIR), by("shortfall")],
    "shortfall as guarantee": [LENT, submit("p", queue="x", resources=PAIR), by("guarantee"), OWED],
    "shortfall, too much": [LENT, submit("p", queue="x", resources=PAIR), by("shortfall"),
                            by("shortfall", "b"), "!shortfall-law"],
    "shortfall, not owed": [LENT, submit("p", queue="x", count=2, resources=PAIR), by("shortfall"),
                            "!shortfall-law"],
    "shortfall, no guarantee": [LENT, submit("p", queue="z", resources=PAIR), by("shortfall"),
                                "!shortfall-law"],

    "tied": [A, RISEN, by("node")],
    "not tied": [A, submit("p", 2, priority=1), by("node"), "!node-law"],
    "both tied": [node(), running("a", spec=TIED), RISEN, by("node"), "!node-law"],
    "tied, past a guarantee": [BORROWED, RISEN, by("node", "b"), "!node-law"],
    "tied but equal": [A, submit("p", spec=TIED), by("node"), "!node-law"],

    "max, and no more": [A, running("b"), queue("q", max={"cpu": 1}), stop("a", law="max"),
                         stop("b", law="max"), "!max-law"],
    "a gang falls whole": [GANG, allocate("g2", job="g"), queue("q", max={"cpu": 1}),
                           stop("g1", law="max"), stop("g2", law="max")],

    "no room kept": [URGENT, job("reserved", "p", nodes=["n"]), by("priority"), GONE[0],
                     "!room-is-kept", GONE[1]],
    "promise broken": [URGENT, job("reserved", "p", nodes=["n"], start_by_us=5),
                       job("reserved", "p", nodes=["n"], start_by_us=6), "!promise-is-kept"],
    "promise withdrawn": [URGENT, job("reserved", "p", nodes=["n"], start_by_us=5),
                          job("reserved", "p", nodes=["n"]), "!promise-is-kept"],
    "promise moved": [URGENT, job("reserved", "p", nodes=["n"], start_by_us=5),
                      job("reserved", "p", nodes=["n"], start_by_us=4),
                      job("reserved", "p", nodes=["n"], start_by_us=6, delay="capacity")],
    "room kept after": [URGENT, by("priority"), KEEP, GONE],
    "room passed on": [URGENT, submit("o", priority=1), by("priority"),
                       job("reserved", "o", nodes=["n"], kept=True), GONE],
    "spends": [URGENT, KEEP, by("priority"), GONE, unlock("a", reason="x", spends="retry"),
               "!preemption-is-free"],
    "failed first": [URGENT, KEEP, by("priority"), release("a"),
                     unlock("a", reason="x", spends="retry")],
    "KILL by number": [node(), running("a"), then("signalled", "a", signal=9),
                       "!term-before-kill"],
    "SIGKILL": [node(), running("a"), then("signalled", "a", signal="sigkill"),
                "!term-before-kill"],
    "SIGTERM": [node(), running("a"), then("signalled", "a", signal="SIGTERM"),
                then("signalled", "a", signal="9")],
    "KILL in the grace": [node(), running("a", spec={"grace_us": 2_000_000}), TERM_A, KILL_A,
                          "!grace-before-kill"],
    "KILL after the grace": [node(), running("a", spec={"grace_us": 1_000_000}), TERM_A, KILL_A],
    "Rota's KILL in the grace": [ELECTED, node(), running("a", spec={}), stop("a", "cancelled"),
                                 TERM_A, KILL_A, "!grace-before-kill"],
    "a forgotten order to stop": [ELECTED, node(), running("a", spec={}), stop("a", "cancelled"),
                                  fact("log.rewound", node="n", heard_seq=99, epoch=2),
                                  TERM_A, KILL_A],
    "an outage of unknown length": [ELECTED, node(), running("a", spec={}), stop("a", "cancelled"),
                                    TERM_A, fact("clock.stepped", by_us=-1), KILL_A],
    "TERM heard late": [ELECTED, node(), running("a", spec={"grace_us": 2_000_000}),
                        stop("a", "cancelled"), TERM_A, KILL_A],
    "replaced once": [node(), PLACEHOLDER, stop("p", "replaced"), release("p", "replaced"), MEMBER],
    "replaced twice": [node(), PLACEHOLDER, release("p", "replaced"), MEMBER,
                       allocate("g", allocation="m2", replaces="p"), "!replace-once"],
    "preempted, then replaced": [node(), PLACEHOLDER, stop("p"), release("p", "preempted"),
                                 MEMBER, "!replace-once"],
    "replaced, then preempted": [node(), PLACEHOLDER, MEMBER, stop("p"), "!replace-once"],
    "a terminal runs twice": [TERMINAL, then("started", "a"), release("a"), unlock("a", 1, "lost"),
                              lock("a", 2), "!terminal-runs-once"],
    "a terminal fails to start": [TERMINAL, release("a", "start-failed"),
                                  unlock("a", 1, "start-failed"), lock("a", 2)],
    "a victim that nobody chose": [A, running("b"), stop("a"), release("a", "preempted"),
                                   release("b", "preempted"), "!decide-before-preempt"],
    "a log that shows no choice of victims": [A, release("a", "preempted")],
    "a victim of an outside queue": [A, running("b"), then("dispatched", "b"), stop("a"),
                                     release("b", "preempted")],
    "a node of unknown size": [node(cpu=1, capacity_unknown=True), running("a", 2)],
    "an unknown size becomes known": [node(cpu=1, capacity_unknown=True),
                                      on("resized", capacity={"cpu_milli": 1}), submit("a"),
                                      lock("a"), allocate("a", 2), "!node-capacity"],
    "adopted room is charged, and not judged": [
        node(cpu=1), on("held"), submit("a"), lock("a"), allocate("a", 2, adopted=True),
        on("resumed"), submit("b"), lock("b"), allocate("b"), "!node-capacity"],
    "a task takes over": [*SENT, release("a"), TAKES_OVER],
    "a task takes over from one that runs": [*SENT, TAKES_OVER, ASTRAY],
    "a task takes over from a victim": [*SENT, stop("a"), release("a", "preempted"), TAKES_OVER,
                                        ASTRAY],
    "a task takes over less room": [*SENT, release("a"), allocate("b", 2, predecessor="a"), ASTRAY],
    "a task takes over from none": [*SENT, allocate("b"), ASTRAY],
    "a task takes over unsent": [*A, submit("b"), lock("b"), release("a"), TAKES_OVER, ASTRAY],
    "a task is sent unlocked": [*A, submit("b"), SENT[-1], ASTRAY],
    "a task is sent to a held node": [*SENT[:-1], on("held"), SENT[-1], ASTRAY],
    "a start crosses its recall": [*SENT, on("draining"), RECALLED, release("a"),
                                   allocate("b", predecessor="a", adopted=True)],
    "a held task is recalled": [*SENT, job("held", "b"), RECALLED, unlock("b", reason="returned")],
    "a held task is left ahead": [*SENT, job("held", "b"), release("a"), TAKES_OVER, LEFT],
    "a task is left on a lost node": [*SENT, on("lost"), unlock("b", reason="returned"), LEFT],
    "a task finishes while ahead": [*SENT, job("finished", "b", outcome="cancelled"), LEFT],
    "replaces nothing": [node(), submit("g"), lock("g"), MEMBER, "!replace-once"],
    "locks churn": [submit("a"), *churn(1, 4, reason="quota"), "!no-lock-churn",
                    *churn(5, 9, reason="error")],
    "churn between starts": [node(), submit("a"), *churn(1, 3, reason="quota"), lock("a", 4),
                             allocate("a", token=4), release("a"), unlock("a", 4, "exited"),
                             *churn(5, 7, reason="quota")],
    "churn for higher ones": [submit("a"), submit("p", priority=1), *churn(1, 6, for_="p")],
    "displaced by rank": [LOCKED, submit("p", priority=1), unlock("a", for_="p")],
    "displaced by an equal": [LOCKED, submit("p"), unlock("a", for_="p"), "!displace-by-rank"],
}
# fmt: on

CASES = RULE_CASES | LAW_CASES
EVERY_FACT = [entry.fact for story in CASES.values() for entry in tell(story)[0]]
