"""What a run can fail by, besides the checker's rules, which go by their own names."""

JUDGES = {
    "started-twice": "One allocation's process starts a second time.",
    "ran-after-release": (
        "A process starts for an allocation that the log has released, or a job it has finished."
    ),
    "released-while-running": (
        "The log releases an allocation whose process still runs. "
        "So two attempts of a `stop` job never overlap."
    ),
    "result-lost": "A process exits on a node in touch, and the log gives it another end.",
    "false-report": "The log holds a start or an exit code that never happened.",
    "node-overfull": "The processes on a node need more than it has.",
    "healthy-node-lost": "A node is declared silent, though nothing befell it or its messages.",
    "answer-before-commit": "A submitter is given ids that the log does not hold.",
    "submitted-twice": "One submission enters the log twice.",
    "submission-order": "A submission overtakes one that the work queue took earlier.",
    "submission-lost": "At rest, a stored submission has been neither committed nor refused.",
    "stray-work": "At rest, a node holds something that the log calls gone.",
    "machine-leaked": "At rest, a provider holds an idle machine, or the log one that is gone.",
    "stuck": "At rest, a job that could run has not finished, or a node is still lost or leaving.",
    "never-rests": "The faults are over, and the workers go on with no job getting anywhere.",
    "unknown-transition": (
        "A job, allocation or node changes state in a way that its life cycle does not have."
    ),
    "decides-differently": "Deciding again from the log's inputs gives other facts.",
    "restores-differently": "A snapshot and the records after it give another state.",
    "worker-raised": "A worker's core raises an exception.",
    "expectation": "One of the scenario's own expectations or waits is not met.",
}


class Rejected(Exception):
    """A run ends at its first failure, since what follows one is seldom news."""

    def __init__(self, judge: str, message: str) -> None:
        super().__init__(judge, message)
        self.judge = judge
        self.message = message
