"""Translates the lines of slurmctld.log.

The log does not say when the CPUs of a job that is stopped become free, so they count as free from
the line that stops it. That is never too late, and so never makes a node seem overfull.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from rota_events.log.formats import LogInput
from rota_events.times import SECOND
from rota_replay.importers.lines import Line, text_lines
from rota_replay.importers.slurm.completions import slurm_time
from rota_replay.importers.slurm.job_index import JobIndex, SlurmAttempt
from rota_replay.importers.slurm.jobs import Jobs
from rota_replay.importers.slurm.nodes import hosts, numbers

RECORDS_LAG_US = 2 * SECOND
"""A completion record's whole seconds can be this far behind the log's times."""

_TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[\d.]*(?:Z|[-+][\d:]{4,5})?"
_STAMPED = re.compile(rf"\[({_TIME})[^\]]{{0,60}}\] (.*)")
_FROM_SYSLOG = re.compile(rf"({_TIME}) \S+ slurmctld(?:\[\d+\])?: (?:slurmctld: )?(.*)")
_JOB = r"JobI[dD]=(?P<job>\d+(?:[_+]\d+)?)(?:\(\d+\))?"
_START = re.compile(
    rf"(?:Allocate|Started|_slurm_rpc_allocate_resources:?) {_JOB} "
    r"(?:NodeList=(?P<nodes>\S+)(?: #CPUs=(?P<cpus>\d{1,9}))?(?: Partition=(?P<partition>\S+))?"
    r"|(?:in (?P<in>\S+) )?on (?P<on>\S+))"
)
_TIMED_OUT = (
    rf"(?:Time limit exhausted|inactivity time limit reached|Reservation ended) for {_JOB}",
    rf"^{_JOB} timed out, ",
)
_ENDS_OF_A_RUN = [
    re.compile(each)
    for each in (rf"job_complete: {_JOB} WEXITSTATUS", rf"preempted {_JOB} ha", *_TIMED_OUT)
]
_REFUSED = re.compile(r"job_str_signal.* returned|Security violation|can't be sent signal")
_ROUTINE = re.compile(
    r"(?:error: +)?(?:mpi/|MPI: |Couldn't load|Could not open|NOTE: |select/|mcs: )"
    r"|No (?:memory enf|reservation state|job state|parameter for)|read_slurm_conf|Recovered "
    r"|SchedulerParameters=|Terminate signal|Saving all slurm state|_get_job_parts|_build_node_list"
    r"|_slurm_rpc_(?:submit_batch_job|update_job|kill_job|requeue|reconfigure)|update_node: "
    r"|_pick_best_nodes|(?:sched: )?_update_job|Processing Reconfig|restoring original state"
)
_LINES_TO_A_REFUSAL = 20


def parse_log(file: LogInput) -> Iterator[Line]:
    """Yield the lines, each with its time and with the text after that as its message."""
    for line in text_lines(file):
        if found := _STAMPED.search(line.text) or _FROM_SYSLOG.match(line.text):
            with suppress(ValueError):
                line.at_us, is_debug = slurm_time(found[1]), found[2].startswith("debug")
                line.message = "" if is_debug else found[2]
                line.routine = is_debug or bool(_ROUTINE.match(line.message))
        yield line


def index_log(file: LogInput, index: JobIndex) -> None:
    """Enter the starts that a log tells of, and the ends that a cancelled job never has."""
    for line in parse_log(file):
        if start := _start_in(line):
            index.add_start(start)
        for pattern in _ENDS_OF_A_RUN:
            if found := pattern.search(line.message):
                index.add_turn(found["job"], line.at_us or 0, is_end=True)


def _start_in(line: Line) -> SlurmAttempt | None:
    """Return the start that the line tells of, if it does. A backfilled one has no CPUs."""
    if found := _START.search(line.message):
        nodes, partition = found["nodes"] or found["on"], found["partition"] or found["in"] or ""
        if nodes != "(null)":
            cpus, at_us = int(found["cpus"] or 0), line.at_us or 0
            job = found["job"]
            return SlurmAttempt(
                job=job, partition=partition, nodes=nodes, cpus=cpus, started_us=at_us
            )
    return None


class ControllerLog:
    """Reads the log's lines, with what the index knows of each job."""

    def __init__(self, jobs: Jobs, index: JobIndex) -> None:
        self._jobs, self._log, self._index = jobs, jobs.log, index
        self._recovered: set[str] = {"nodes", "jobs"}
        handlers: dict[str, Callable[[Line, re.Match[str]], None]] = {
            rf"_slurm_rpc_submit_batch_job:? {_JOB}(?: InitPrio=(?P<priority>\d+))?": self._submit,
            rf"_slurm_rpc_allocate_resources:? {_JOB} (?P<priority>)NodeList=.null": self._submit,
            rf"job_complete: {_JOB} (?P<how>.*)": self._completed,
            r"REQUEST_KILL_JOB JobI[dD]=(\d+)([_+]\S+)? uid \d+(?! routed)": self._kill_requested,
            rf"preempted {_JOB} (?:has been|had to be) (?P<how>requeued|killed)"
            r"(?: to reclaim resources for JobI[dD]=(?P<for>\d+(?:[_+]\d+)?))?": self._preempted,
            **dict.fromkeys(_TIMED_OUT, self._timed_out),
            rf"[Rr]equeue (?:job )?{_JOB} due to": self._requeued_by_failure,
            rf"Requeuing {_JOB}": self._requeued,
            rf"(?:Killing|Aborting) {_JOB} (?:on (?:failed|DOWN|defunct)|due to)": self._killed,
            rf"dependency can't be satisfied, cancelling {_JOB}": self._cancelled,
            rf"{_JOB} with time_\w+ \d+ exceeded deadline": self._cancelled,
            r"_slurm_rpc_suspend\((suspend|resume)\) for (?:JobId=)?([\d_]+) usec": self._suspended,
            rf"set nodes to (?P<nodes>\S+) for {_JOB}": self._resized,
            rf"release hold on {_JOB}(?:_\*)? by": self._released_from_hold,
            rf"hold on {_JOB}(?P<rest>_\*)? by": self._held,
            r"node (\S+) state set to (\w+)": self._node_state,
            r"Setting node (\S+) state to (\w+)": self._node_state,
            r"Nodes (\S+) not responding, setting (DOWN)": self._node_state,
            r"node (\S+) (returned) to service": self._node_state,
            r"Node (\S+) now responding": self._responding,
            r"slurmctld version \S+ started": self._controller_starts,
            r"Recovered (?:state of|information about) \d+ (nodes|jobs)": self._state_recovered,
            r"Running as primary controller": self._controller_runs,
        }
        self._handlers = [(re.compile(pattern), each) for pattern, each in handlers.items()]

    def read(self, line: Line) -> None:
        if start := _start_in(line):
            self._started(start)
            return
        for pattern, handler in self._handlers:
            if found := pattern.search(line.message):
                handler(line, found)
                self._log.ignore()
                return

    def _submit(self, line: Line, found: re.Match[str]) -> None:
        job, since_us = found["job"], (line.at_us or 0) - RECORDS_LAG_US
        tasks = self._index.tasks_of(job)
        for name in [*tasks, job]:
            # The tasks that never ran share one record, which has the array's own id.
            if (about := self._index.about(name, since_us)) or not tasks:
                self._jobs.submitted(about or SlurmAttempt(job=name), int(found["priority"] or 0))
                if found["priority"] == "0":
                    self._log.held(name)

    def _started(self, start: SlurmAttempt) -> None:
        record = self._index.record(start.job, start.started_us - RECORDS_LAG_US)
        if record and record.nodes == start.nodes:
            start = replace(record, cpus=start.cpus or record.cpus, started_us=start.started_us)
        self._log.assumed["job"] += not self._log.has_seen(start.job) and "_" not in start.job
        for node in hosts(start.nodes):
            self._end_as_recorded(node, start)
        self._jobs.started(start)

    def _end_as_recorded(self, node: str, start: SlurmAttempt) -> None:
        """End what the records say has left the node by now, though the log has no line of it."""
        for job in self._log.jobs_on(node):
            running = self._jobs.attempt_of(job)
            if not (running and running.state and running.ended_us <= start.started_us):
                continue
            record = self._index.record(job, running.ended_us)
            if record and not self._index.ends_later(job, start.started_us - 1):
                with self._log.citing(Line(record.file, record.number, record.text)):
                    self._jobs.ended_as_recorded(record, self._index.has_later_record(record))

    def _completed(self, line: Line, found: re.Match[str]) -> None:
        """End a job. One that was requeued or stopped gets these lines too, for its old run."""
        job, how = found["job"], found["how"]
        if not self._jobs.attempt_of(job):
            if how.startswith("cancelled by interactive") and not self._has_run(line, job):
                self._jobs.ended(job, "cancelled")
            return
        ahead = (each.message for each in line.ahead(_LINES_TO_A_REFUSAL))
        sequel = how + "".join(each for each in ahead if f"job_complete: JobId={job} " in each)
        status = re.search(r"(WEXITSTATUS|WTERMSIG) (\d{1,3})", how)
        code = status and int(status[2]) + 128 * (status[1] == "WTERMSIG")
        if self._is_requeued(line, job):
            self._jobs.requeued(job, "lost")
        elif "cancelled by interactive" in sequel:
            self._jobs.ended(job, "cancelled")
        elif "node failure" in sequel:
            self._jobs.ended(job, "lost")
        else:
            self._jobs.ended(job, "exited", code, "OUT_OF_MEMORY" if "OOM" in sequel else "")

    def _has_run(self, line: Line, job: str) -> bool:
        return self._index.about(job, line.at_us or 0) is not None

    def _is_requeued(self, line: Line, job: str) -> bool:
        sign = re.compile(rf"[Rr]equeu(?:e|ing) JobId={re.escape(job)}\b")
        return any(sign.search(each.message) for each in line.ahead(_LINES_TO_A_REFUSAL))

    def _kill_requested(self, line: Line, found: re.Match[str]) -> None:
        """The line is the same for a signal that ends nothing, and for a request that is denied."""
        array, tasks = found[1], found[2] or ""
        named = re.compile(rf"(?i)JobId={array}\b|JobId={re.escape(array + tasks)}")
        for later in line.ahead(_LINES_TO_A_REFUSAL):
            if named.search(later.message):
                if _REFUSED.search(later.message):
                    return
                break
        members = self._jobs.members(array)
        if tasks and tasks != "_*":
            wanted = {array + tasks[0] + n for n in numbers(tasks[1:].strip("[]").split("%")[0])}
            members = [job for job in members if job in wanted]
        for job in members:
            if not self._outlives(job, line.at_us or 0):
                self._jobs.stopping(job, "cancelled")
                self._jobs.ended(job, "cancelled")

    def _outlives(self, job: str, request_us: int) -> bool:
        """Return whether either file shows that a request to kill the job was only a signal."""
        if record := self._index.record(job, request_us - RECORDS_LAG_US):
            return record.state == "COMPLETED" or record.ended_us > request_us + SECOND
        return self._index.ends_later(job, request_us)

    def _preempted(self, line: Line, found: re.Match[str]) -> None:
        self._jobs.stopping(found["job"], "preempted", found["for"] or "")
        if found["how"] == "requeued":
            self._jobs.requeued(found["job"], "preempted")
        else:
            self._jobs.ended(found["job"], "preempted")

    def _timed_out(self, line: Line, found: re.Match[str]) -> None:
        self._jobs.stopping(found["job"], "timeout")
        self._jobs.ended(found["job"], "timeout")

    def _requeued_by_failure(self, line: Line, found: re.Match[str]) -> None:
        self._jobs.requeued(found["job"], "lost")

    def _requeued(self, line: Line, found: re.Match[str]) -> None:
        self._jobs.requeued(found["job"], "cancelled")

    def _killed(self, line: Line, found: re.Match[str]) -> None:
        self._jobs.ended(found["job"], "lost")

    def _cancelled(self, line: Line, found: re.Match[str]) -> None:
        for job in self._jobs.members(found["job"]) or [found["job"]]:
            self._jobs.ended(job, "cancelled")

    def _suspended(self, line: Line, found: re.Match[str]) -> None:
        for job in self._jobs.members(found[2]) or [found[2]]:
            (self._jobs.suspended if found[1] == "suspend" else self._jobs.resumed)(job)

    def _resized(self, line: Line, found: re.Match[str]) -> None:
        self._jobs.resized(found["job"], found["nodes"])

    def _held(self, line: Line, found: re.Match[str]) -> None:
        """Hold a waiting job, unless the line has `12_*`, which does not say which tasks."""
        job = found["job"]
        if self._log.is_live(job) and not found["rest"] and not self._jobs.attempt_of(job):
            self._log.held(job)

    def _released_from_hold(self, line: Line, found: re.Match[str]) -> None:
        for job in filter(self._log.is_live, self._jobs.members(found["job"]) or [found["job"]]):
            self._log.resumed(job)

    def _node_state(self, line: Line, found: re.Match[str]) -> None:
        for node in hosts(found[1]):
            if found[2] == "DOWN":
                self._log.node_held(node, "it is down")
            elif found[2].startswith(("DRAIN", "FAIL", "INVAL")):
                self._log.node_draining(node)
            else:
                self._log.node_resumed(node)

    def _responding(self, line: Line, found: re.Match[str]) -> None:
        """Whether a node that was down may take work again depends on ReturnToService."""
        if self._log.state_of(found[1]) == "held":
            self._log.node_resumed(found[1])

    def _controller_starts(self, line: Line, found: re.Match[str]) -> None:
        self._recovered = set()

    def _state_recovered(self, line: Line, found: re.Match[str]) -> None:
        self._recovered.add(found[1])

    def _controller_runs(self, line: Line, found: re.Match[str]) -> None:
        for node in () if "nodes" in self._recovered else self._log.nodes():
            self._log.node_resumed(node)
        for job in () if "jobs" in self._recovered else self._jobs.all():
            self._jobs.ended(job, "lost", words="the controller started without its jobs")
        self._recovered = {"nodes", "jobs"}
