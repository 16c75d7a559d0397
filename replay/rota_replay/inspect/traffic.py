"""Turns the messages between a cluster's workers into lines that a person can read.

It listens only on subjects that nobody sends requests to. A listener on any other would keep NATS
from telling a client at once that the scheduler is down. So people's requests are taken from the
records, which hold them as inputs.
"""

from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from rota_events import inputs
from rota_events.bus import Message
from rota_events.errors import BadInput
from rota_events.log.record import Record
from rota_events.protocol import subjects
from rota_events.protocol.messages import AnyOrder, Heartbeat, Orders, PoolOrder, Start
from rota_events.protocol.wire import decode
from rota_replay.wording import describe_event, describe_value

SCHEDULER = "scheduler"
LOG = "log"
MOST_JOBS_NAMED = 5
MOST_REPORTS_REMEMBERED = 1_000

_FROM_NODE = inputs.Join | inputs.Progress | inputs.Observe
_RECORD = msgspec.json.Decoder(Record)
_REPORT = msgspec.json.Decoder(_FROM_NODE | Heartbeat)
_ORDERS = msgspec.json.Decoder(Orders)
_POOL_ORDER = msgspec.json.Decoder(PoolOrder)
_PROVIDED = msgspec.json.Decoder(inputs.Provided)


class TrafficLine(NamedTuple):
    """One thing that was said. `seq` is a fact's own, or the last one before an order."""

    sender: str
    receiver: str
    text: str
    body: Any = None
    seq: int = 0


class TrafficReader:
    """Reads messages in the order of their arrival.

    A report that was not heard on its own subject, such as a test event, is taken from its record.
    `seq` is that of the last fact that it has seen.
    """

    def __init__(self, heartbeats: bool) -> None:
        self.seq = 0
        self._heard: deque[inputs.AnyInput] = deque(maxlen=MOST_REPORTS_REMEMBERED)
        self._heartbeats = heartbeats

    def read(self, message: Message) -> list[TrafficLine]:
        """Return the lines for a message, which are none if it is only a heartbeat or a receipt."""
        try:
            return list(self._lines(message))
        except BadInput as error:
            return [TrafficLine("?", message.subject, f"malformed: {error}")]

    def _lines(self, message: Message) -> Iterator[TrafficLine]:
        subject, data, _ = message
        if subject == subjects.RECORDS:
            yield from self._of_record(decode(data, _RECORD))
            return
        name = subjects.speaker(subject)
        if subject == subjects.orders(name):
            yield from self._of_orders(name, decode(data, _ORDERS))
        elif subject == subjects.provide(name):
            order = decode(data, _POOL_ORDER)
            yield TrafficLine(SCHEDULER, f"pool {name}", f"{order.action} {order.node}", order)
        elif subject == subjects.provided(name):
            provided = decode(data, _PROVIDED)
            self._heard.append(provided)
            yield TrafficLine(f"pool {name}", SCHEDULER, describe_event(provided), provided)
        elif not isinstance(report := decode(data, _REPORT), Heartbeat):
            self._heard.append(report)
            yield TrafficLine(name, SCHEDULER, _describe_input(report), report)
        elif self._heartbeats:
            running = describe_value("running", report.running) if report.running else "nothing"
            yield TrafficLine(
                name, SCHEDULER, f"heartbeat {report.beat}: it runs {running}", report
            )

    def _of_record(self, record: Record) -> Iterator[TrafficLine]:
        if self.seq and record.seq > self.seq + 1:
            missed = f"facts {self.seq + 1} to {record.seq - 1} were not heard; the log has them"
            yield TrafficLine(SCHEDULER, LOG, missed)
        self.seq = record.last_seq
        for each in record.inputs:
            if isinstance(each, inputs.Request):
                yield TrafficLine(each.user or "?", SCHEDULER, _describe_input(each), each)
            elif isinstance(each, _FROM_NODE | inputs.Provided) and each not in reversed(
                self._heard
            ):
                sender = "provider" if isinstance(each, inputs.Provided) else each.node
                yield TrafficLine(sender, SCHEDULER, _describe_input(each), each)
        for seq, _, fact in record.entries():
            yield TrafficLine(SCHEDULER, LOG, f"{seq} {describe_event(fact)}", fact, seq)

    def _of_orders(self, node: str, orders: Orders) -> Iterator[TrafficLine]:
        texts = [_describe_order(each) for each in orders.orders]
        if orders.standing != "member":
            texts.append(f"you are {orders.standing}{': ' * bool(orders.detail)}{orders.detail}")
        if orders.rewound:
            texts.append("the log has gone back: join again")
        if self._heartbeats and not texts:
            beat = [] if orders.beat is None else [f"heartbeat {orders.beat}"]
            batches = [f"batch {each}" for each in orders.acked]
            texts.append(f"receipt for {', '.join(beat + batches) or 'nothing'}")
        if texts:
            yield TrafficLine(SCHEDULER, node, "; ".join(texts), orders, orders.seq)


def _describe_order(order: AnyOrder) -> str:
    text = f"{order.__struct_config__.tag} {order.allocation}"
    if isinstance(order, Start):
        kind = "a placeholder of " * order.placeholder
        needs = describe_value("resources", order.resources)
        return f"{text} for {kind}{order.job} {needs}{', ahead' * order.ahead}"
    return text


def _describe_input(each: inputs.AnyInput) -> str:
    if isinstance(each, inputs.Progress):
        return "; ".join(map(_describe_report, each.reports))
    if isinstance(each, inputs.Join):
        return f"{each.type} {describe_value('capacity', each.capacity)}"
    if isinstance(each, inputs.Submit):
        names = [job.name or "a job" for job in each.jobs[:MOST_JOBS_NAMED]]
        more = len(each.jobs) - len(names)
        return f"{each.type} {', '.join(names)}{f' and {more} more' if more else ''}"
    return describe_event(each)


def _describe_report(report: inputs.Report) -> str:
    """Return the latest thing that has happened to the allocation."""
    if end := report.end:
        code = "" if end.exit_code is None else f" with code {end.exit_code}"
        news = f"{end.how}{code}{': ' * bool(end.detail)}{end.detail}"
        news += f", and {report.successor} took its room" * bool(report.successor)
    elif report.signals:
        news = f"got {report.signals[-1]}"
    elif report.started or report.prepared:
        news = "started" if report.started else "is prepared"
    else:
        news = f"waits outside as {report.dispatched} {report.waiting}".rstrip()
    return f"{report.allocation} {news}"
