"""The name of every judge, with when it fails a run. The checker's rules keep their own names."""

JUDGES = {
    "started-twice": "One allocation's process starts a second time.",
    "ran-after-release": (
        "A process starts although the log has released its allocation or finished its job."
    ),
    "released-while-running": (
        "The log releases an allocation whose process still runs. This also shows that two "
        "attempts of a `stop` job never overlap."
    ),
    "result-lost": (
        "A process exits on a node that is in touch, and the log says that it ended in another way."
    ),
    "false-report": "The log holds a start or an exit code that never happened.",
    "node-overfull": "The processes on a node need more resources than the node has.",
    "capacity-miscounted": (
        "A Kubernetes node offers more than is allocatable, or less than other people's pods leave."
    ),
    "healthy-node-lost": (
        "A node is declared silent, although no fault hit the node or its messages."
    ),
    "wrong-time": (
        "A record's time is not that of the scheduler's wall clock, or a time limit or a back-off "
        "ends early or late by the time that has really passed."
    ),
    "answer-before-commit": "A submitter is given ids that the log does not hold.",
    "submitted-twice": "One submission enters the log twice.",
    "submission-order": "A submission overtakes one that the work queue took earlier.",
    "submission-lost": "At rest, a stored submission has been neither committed nor refused.",
    "stray-work": "At rest, a node still has an allocation that the log has released.",
    "machine-leaked": (
        "At rest, a provider still has an idle machine, or the log counts a machine that is gone."
    ),
    "machines-wasted": (
        "In more than six tries within an hour, a pool makes machines for one gang and destroys "
        "them unused."
    ),
    "stuck": (
        "At rest, a job that could run has not finished, or a node is still lost or leaving."
    ),
    "never-rests": (
        "The faults are over, and the workers stay busy although no job makes progress."
    ),
    "incomplete-decision": ("Deciding again at the same instant would start or preempt more."),
    "promise-broken": (
        "A job waits past its promised start, or the cause named for a delay gives no right to one."
    ),
    "starved": (
        "A queue's oldest job for some nodes is still passed over, long after its `patience` has "
        "run out."
    ),
    "left-ahead": (
        "A task that was sent ahead is not recalled, although another job waits that could run on "
        "its node, or a node has free room for it."
    ),
    "request-unanswered": (
        "With `--full`: a minute after the faults, a request has no answer, or a `wait` goes on "
        "although its jobs have finished."
    ),
    "deadline-missed": (
        "With `--full`: a deadline is due, and it stays out of the log for several records, or for "
        "a minute after the faults."
    ),
    "deadline-early": "With `--full`: a job is stopped before its time limit has truly passed.",
    "standby-behind": (
        "With `--full`: a minute after the faults, a scheduler's file still lacks records."
    ),
    "unhealthy": (
        "With `--full`: a minute after the faults, a scheduler or queue-watcher still reports that "
        "it is failing."
    ),
    "log-forked": (
        "With `--full`: a scheduler's file loses a record, or has one that differs from another's."
    ),
    "two-leaders": "With `--full`: a scheduler sends orders after its successor has begun to lead.",
    "unknown-transition": (
        "A job, allocation or node changes state in a way that its life cycle does not have."
    ),
    "decides-differently": (
        "Making the decisions again from the log's inputs gives different facts."
    ),
    "restores-differently": (
        "A snapshot and the records after it give a state that differs from the scheduler's."
    ),
    "worker-raised": (
        "A worker's core raises an exception. With `--full`, any part of a worker raises or logs "
        "one."
    ),
    "expectation": "One of the scenario's own expectations or waits is not met.",
}


class Rejected(Exception):
    """A judge rejects the run.

    The run ends there, since what follows a failure seldom says more.
    """

    def __init__(self, judge: str, message: str) -> None:
        super().__init__(judge, message)
        self.judge = judge
        self.message = message
