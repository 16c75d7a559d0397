"""What `rota watch` makes of each kind of message."""

from rota_events.bus import Message, encode
from rota_events.inputs import Progress, Report
from rota_events.protocol import subjects
from rota_events.protocol.messages import Heartbeat, Orders
from rota_replay.inspect.traffic import TrafficReader
from tests.support.sample_logs import busy_links

BEAT = Heartbeat(node="n.1", incarnation=1, cluster="c", beat=7, as_of=1, running=["a1"])
RECEIPT = Orders(cluster="c", epoch=1, seq=1, incarnation=1, node_timeout_us=1, beat=7)


def said(reader, subject, body):
    data = body if isinstance(body, bytes) else encode(body)
    return [line[:3] for line in reader.read(Message(subject, data))]


def test_heartbeats_and_receipts_are_shown_only_if_asked_for():
    traffic = [(subjects.report("n.1"), BEAT), (subjects.orders("n.1"), RECEIPT)]
    assert [said(TrafficReader(False), *each) for each in traffic] == [[], []]
    assert [said(TrafficReader(True), *each) for each in traffic] == [
        [("n.1", "scheduler", "heartbeat 7: it runs a1")],
        [("scheduler", "n.1", "receipt for heartbeat 7")],
    ]


def test_a_malformed_message_is_shown_with_its_place_and_cause():
    [(_, subject, text)] = said(TrafficReader(False), "rota.report.n", b'{"type": "node.jion"}')
    assert (subject, text) == (
        "rota.report.n",
        "malformed: Invalid value 'node.jion' - at `$.type`",
    )


def test_a_report_is_shown_once_whether_or_not_it_was_heard():
    link = next(each for each in busy_links() if isinstance(each.record.inputs[0], Progress))
    report = link.record.inputs[0]
    from_record = said(TrafficReader(False), subjects.RECORDS, link.stored)
    reader = TrafficReader(False)
    heard = said(reader, subjects.report(report.node), report)
    assert heard + said(reader, subjects.RECORDS, link.stored) == from_record
    stopping = Progress(
        node="n", incarnation=1, reports=[Report(allocation="a1", token=1, signals=["TERM"])]
    )
    assert said(reader, "rota.report.n", stopping) == [("n", "scheduler", "a1 got TERM")]


def test_every_fact_is_shown_and_a_gap_is_named():
    reader, (first, missed, *rest) = TrafficReader(False), busy_links()
    lines = [
        each for link in (first, *rest) for each in said(reader, subjects.RECORDS, link.stored)
    ]
    gap = f"facts {missed.record.seq} to {missed.record.last_seq} were not heard; the log has them"
    to_log = [text for _, receiver, text in lines if receiver == "log"]
    assert to_log.count(gap) == 1
    assert len(to_log) - 1 == rest[-1].record.last_seq - len(missed.record.facts)
