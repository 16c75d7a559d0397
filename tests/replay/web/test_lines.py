from rota_replay.web.lines import LineWriter
from tests.support.simulated_logs import record, replayer_of

RECALLED = """
- {at: 0, type: node.join, node: n1, capacity: {cpu: 1}, takes_ahead: true}
- {at: 0, type: job.submit, name: t, array: 1-40, duration: 0.1}
- {at: 3.25, type: job.cancel, name: t}
"""


def test_a_task_that_was_sent_ahead_is_named_although_it_never_had_an_allocation(tmp_path):
    with replayer_of(record(RECALLED, tmp_path / "log.db")) as replayer:
        sent = next(each for each in replayer.about("j1.35") if each.fact.type == "job.sent")
        line = LineWriter(replayer).write(sent)
    assert (line.job, line.job_name, line.node) == ("j1.35", "t[35]", "n1")
