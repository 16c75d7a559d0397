"""The Python client of a running cluster.

client.py      `Client`, the public calls
blocking.py    `connect` and `BlockingClient`, which makes those calls from blocking code
loop_thread.py the event loop in a thread of its own that a `BlockingClient` uses
specs.py       `job_spec`, and reading the specs that programs make by hand
failures.py    `JobFailed`, and how a job ended, in words
session.py     requests and queries to the scheduler, and when they are sent again
submitting.py  the steps of a submission, and `Submission`, its result
waiting.py     waiting for jobs to finish
records.py     reading and following the log over the bus
output.py      reading a job's output from its node
retry.py       `rota retry`: submitting again the jobs that did not succeed
"""

from rota.client.client import Client
from rota.client.submitting import Submission

__all__ = ["Client", "Submission"]
