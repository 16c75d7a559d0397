"""Keeps the one true log of a run, and judges each scheduler's file and each message against it.

A record enters it when it first reaches any scheduler's file. Nothing is acted on before that.
"""

from collections.abc import Callable

import msgspec

from rota_events.facts import LeaderElected
from rota_events.log.chain import Head, Link
from rota_events.log.sqlite.writer import LogWriter, fold_record
from rota_events.protocol import subjects
from rota_events.state import State
from rota_events.state.entities import Job
from rota_replay.explore.full.jetstream import WireMessage
from rota_replay.explore.full.kernel import Host, Kernel, running_loop
from rota_replay.explore.judges.names import Rejected
from rota_replay.simulator.intake import TrackedSubmission

_ORDERS = subjects.orders("node").removesuffix("node")


class _Stamp(msgspec.Struct):
    epoch: int
    seq: int


_STAMP = msgspec.json.Decoder(_Stamp)


class TrueLog:
    """The committed records and their state. `followers` are given each record, and may object."""

    def __init__(self, kernel: Kernel) -> None:
        self.links: list[Link] = []
        self.state = State()
        self.outcomes: dict[str, str] = {}
        self.submissions: dict[str, TrackedSubmission] = {}
        self.followers: list[Callable[[Link, list[Job]], None]] = []
        self.files: dict[Host, int] = {}
        """How many records each scheduler's file has."""
        self.leader = ""
        self.last_us = 0
        """When the last record was committed."""
        self._kernel = kernel
        self._succeeded_us: dict[int, int] = {}

    @property
    def head(self) -> Head:
        return self.links[-1].head if self.links else Head()

    def written(self, log: LogWriter) -> None:
        """Take in the records that only this file has, and compare its end with the others'."""
        loop, head = running_loop(), log.head
        assert loop
        with self._kernel.judging():
            if head.number < self.files.get(loop.host, 0):
                raise Rejected("log-forked", f"the log of {loop.host.name} has lost records")
            self.files[loop.host] = head.number
            for number in range(len(self.links) + 1, head.number + 1):
                self._add(log.link(number))
            if head.number and self.links[head.number - 1].hash != head.hash:
                message = f"record {head.number} of {loop.host.name} is not the others'"
                raise Rejected("log-forked", message)

    def _add(self, link: Link) -> None:
        record = link.record
        if record.previous != self.head.hash:
            raise Rejected("log-forked", f"record {record.number} follows another history")
        self.links.append(link)
        self.last_us = self._kernel.now_us
        self._kernel.note("log", f"{record.seq}: {', '.join(each.type for each in record.facts)}")
        for fact in record.facts:
            if isinstance(fact, LeaderElected):
                self.leader = fact.scheduler.partition(":")[0]
                self._succeeded_us[fact.epoch - 1] = self.last_us
        finished = fold_record(self.state, record)
        self.outcomes.update((job.id, job.state) for job in finished)
        for follow in self.followers:
            follow(link, finished)

    def judge_known(self, seq: int, what: str) -> None:
        if seq > self.state.seq:
            raise Rejected("answer-before-commit", f"{what} is as of seq {seq}, which no log has")

    def judge_link(self, link: Link, what: str) -> None:
        self.judge_known(link.head.seq, what)
        if self.links[link.record.number - 1].hash != link.hash:
            raise Rejected("log-forked", f"{what}, number {link.record.number}, is not the log's")

    def judge_sent(self, packet: WireMessage, sent_us: int) -> None:
        """Reject orders that run ahead of the log, or that left a leader after its successor's."""
        if not packet.subject.startswith(_ORDERS) or packet.headers:
            return
        stamp = _STAMP.decode(packet.data)
        self.judge_known(stamp.seq, f"a message on {packet.subject}")
        if sent_us > self._succeeded_us.get(stamp.epoch, sent_us):
            message = f"the leader of epoch {stamp.epoch} sends orders after its successor began"
            raise Rejected("two-leaders", message)
