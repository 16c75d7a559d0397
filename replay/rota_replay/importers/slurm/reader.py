"""Reads slurmctld.log, the completion file, or both, with the nodes from any slurm.conf.

Given both, the log is translated. The records add each job's name, user, size and time limit, and
the ends that the log does not show.
"""

from collections.abc import Iterator

from rota_replay.importers.lines import Line, by_time, in_order, text_lines
from rota_replay.importers.reader import CONFIGURE, Files, Reader, with_configuring
from rota_replay.importers.slurm import controller_log
from rota_replay.importers.slurm.completions import parse_record
from rota_replay.importers.slurm.job_index import JobIndex, SlurmAttempt
from rota_replay.importers.slurm.jobs import Jobs
from rota_replay.importers.slurm.nodes import read_conf
from rota_replay.importers.translator import Translator


class SlurmReader(Reader):
    """Indexes the files, and then gives each line to the reader of its kind."""

    def __init__(self, files: Files, log: Translator) -> None:
        super().__init__(files, log)
        self._logs = files.get("slurm-log", [])
        self._conf = read_conf(files.get("slurm-config", []))
        self._index = JobIndex()
        self._jobs = Jobs(log, {node: cpus for node, (cpus, _) in self._conf.nodes.items()})
        self._controller = controller_log.ControllerLog(self._jobs, self._index)
        log.cannot_show("memory, GPUs, dependencies, or how a job's CPUs are split among its nodes")
        if not self._conf.nodes:
            log.cannot_show("the nodes' sizes, unless you give slurm.conf too")
        elif self._conf.oversubscribed:
            log.cannot_show("whether a node is overfull, since slurm.conf lets jobs share CPUs")
        if not self._logs:
            log.cannot_show(
                "drains, suspensions or unfinished jobs, unless you give slurmctld.log too",
                "node-in-service",
                "node-capacity",
            )
        elif "slurm-completions" not in files:
            log.cannot_show(
                "names, the size of a backfilled job, or whether each request to kill a job "
                "cancelled it, unless you give the completion file too"
            )

    def lines(self) -> Iterator[Line]:
        for file in self.files.get("slurm-completions", ()):
            for line in text_lines(file):
                if record := parse_record(line):
                    self._index.add_record(record)
                else:
                    yield line
        yield from with_configuring(self._in_order())
        if self._logs and (outside := self._index.runs_outside_the_log()):
            self.log.cannot_show(
                f"the runs in {outside:,} of the completion records, which the log "
                "does not start, unless you check the completion file alone"
            )

    def close(self) -> None:
        super().close()
        self._index.close()

    def _in_order(self) -> Iterator[Line]:
        if not self._logs:
            return self._index.moments()
        for file in self._logs:
            if file.path:
                controller_log.index_log(file, self._index)
        ends = (line for line in self._index.moments() if line.message == "ended")
        logged = in_order(self._logs, controller_log.parse_log)
        return by_time((logged, 0), (ends, controller_log.RECORDS_LAG_US))

    def read(self, line: Line) -> None:
        if line.message == CONFIGURE:
            known = bool(self._logs) and not self._conf.oversubscribed
            for node, (cpus, defined) in self._conf.nodes.items():
                with self.log.citing(defined):
                    self.log.node_joined(node, {"cpu": cpus}, known)
        elif record := line.fields.get("record"):
            self.log.ignore()
            self._read_record(line.message, record)
        else:
            self._controller.read(line)

    def _read_record(self, step: str, record: SlurmAttempt) -> None:
        if step == "submitted":
            self._jobs.submitted(record)
        elif step == "started":
            self._jobs.submitted(record)
            if record.nodes:
                self._jobs.started(record)
        elif not self._logs or self._is_left_to_the_record(record):
            self._jobs.ended_as_recorded(record, self._index.has_later_record(record))

    def _is_left_to_the_record(self, record: SlurmAttempt) -> bool:
        """Return whether the log has not ended the attempt that the record is about."""
        if running := self._jobs.attempt_of(record.job):
            return running.started_us <= record.started_us + controller_log.RECORDS_LAG_US
        return not record.nodes
