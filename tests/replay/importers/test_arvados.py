"""The dispatcher's log. The lines are made for these tests."""

import json

import pytest

from tests.replay.importers.samples import clock, read, write


def logrus(second, line):
    return json.dumps({"PID": 7, "level": "info", "time": f"{clock(second)}.000000000Z", **line})


def say(message, uuid="a", **fields):
    return {"msg": message, "ContainerUUID": uuid, "Instance": "i1", **fields}


def added(uuid="a", priority=1):
    return say("adding container to queue", uuid, Priority=priority)


LOCK = say("lock succeeded", level="debug")
UNLOCK = say("unlock because pool capacity is used by higher priority containers")
STARTING, STARTED = say("starting container", level="debug"), say("crunch-run process started")
ENDED = say("crunch-run process ended")
DROPPED = say("dropping container from queue", State="Complete")
UP = [say("instance appeared in cloud"), say("probes succeeded, instance is in service"), added()]


def overtaken(priority):
    return [[LOCK, added(f"other{n}", priority), UNLOCK] for n in range(4)]


# fmt: off
STORIES = {
    "flapping": [UP, LOCK, UNLOCK, LOCK, UNLOCK, "!no-lock-flapping"],
    "an unlock fails": [UP, LOCK, UNLOCK, LOCK, STARTING, UNLOCK, say("error unlocking"), ENDED],
    "an unlock is asked for twice": [UP, LOCK, UNLOCK, UNLOCK],
    "a quota error comes between": [UP, LOCK, UNLOCK, LOCK, say("create failed"), UNLOCK],
    "churn as equals arrive": [UP, overtaken(1), "!no-lock-churn"],
    "higher priorities arrive": [UP, overtaken(2)],
    "final before its process ends": [UP, LOCK, STARTING, STARTED, DROPPED, ENDED],
    "the lock is logged late": [UP, STARTING, LOCK, STARTED, ENDED],
    "the same in a log that begins there": [STARTING, LOCK, STARTED, ENDED],
    "flapping with no debug lines": [UP, UNLOCK, UNLOCK, "!no-lock-flapping"],
    "unlocks that fail, with no debug lines": [UP, UNLOCK, [UNLOCK, say("error unlocking")] * 2],
    "higher priorities overtake one from before the log": [overtaken(2)],
    "ready is logged late": [UP[0], added(), LOCK, STARTING, UP[1]],
    "two attempts with no debug lines": [UP, STARTED, ENDED, STARTED, ENDED, DROPPED],
    "started twice": [UP, LOCK, STARTING, say("starting container", Instance="i2"),
                      "!one-live-attempt"],
    "on a node that is shutting down": [UP, say("shutdown worker"), LOCK, STARTING,
                                        "!node-in-service"],
    "the instance vanishes": [UP, LOCK, STARTING, say("instance disappeared in cloud"),
                              say("crunch-run process abandoned"), LOCK],
    "killed with no TERM": [UP, LOCK, STARTING, say("sending signal", Signal=9),
                            "!term-before-kill"],
    "a restart": [UP, LOCK, STARTING, [each | {"PID": 8} for each in (*UP, LOCK, STARTING)]],
    "held, and queued again": [UP, DROPPED | {"State": "Queued"}, added(), LOCK, STARTING],
}
# fmt: on


@pytest.mark.parametrize("name", STORIES)
def test_the_log_breaks_the_marked_rules_and_no_others(name, tmp_path):
    marks = write(tmp_path / "log", STORIES[name], logrus)
    result = read(tmp_path / "log")
    assert (result.broken, result.warnings) == (marks, [])


@pytest.mark.parametrize("locks", [[], [LOCK]])
def test_a_log_with_no_debug_lines_says_that_it_cannot_show_flapping(locks, tmp_path):
    write(tmp_path / "log", [UP, locks, STARTED, ENDED, DROPPED], logrus)
    result = read(tmp_path / "log")
    assert ("no-lock-flapping" in result.reading.unjudged) == (not locks)
    assert [each.outcome for each in result.facts("job.finished")] == ["succeeded"]
