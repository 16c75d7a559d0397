import pytest

from rota_events.inputs import Past, Reject, Submit, Withdraw
from rota_events.model.spec import JobSpec
from rota_events.protocol import subjects
from rota_events.protocol.messages import Reply
from rota_events.protocol.wire import encode
from rota_services.queue_watcher.core import MAX_BATCH_BYTES, QueueWatcher, read_submission


def submit(key, **claims):
    return Submit(jobs=[JobSpec(command="true")], key=key, **claims)


def keys(batch):
    return [each.key for each in batch.inputs]


def test_the_subject_says_who_submits():
    claims = {"user": "root", "earlier": ["j1"], "past": {"x": Past(job="j1", outcome="succeeded")}}
    read = read_submission(subjects.submit("ann"), encode(submit("k", admin=True, **claims)))
    assert read == submit("k", user="ann", admin=False)


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"\xff",
        b"[]",
        b'{"type": "job.submit", "key": "\xff", "jobs": [{}]}',
        b'{"type": "job.submit", "key": "k", "jobs": []}',
        b'{"type": "job.submit", "key": "k", "jobs": [{"command": ""}]}',
        b'{"type": "job.submit", "x": ' + b"[" * 100_000,
    ],
    ids=range(7),
)
def test_what_is_malformed_becomes_a_reject_with_its_reason(data):
    read = read_submission(subjects.submit("ann"), data)
    assert isinstance(read, Reject)
    assert read.user == "ann"
    assert read.reason


def test_a_withdrawal_is_known_however_its_json_is_laid_out():
    read = read_submission(subjects.submit("ann"), b'{ "key": "k", "type": "job.withdraw" }')
    assert read == Withdraw(key="k", user="ann", admin=False)


@pytest.mark.parametrize("extra", [b"4", b"1e999", b'"\xff"'])
def test_no_type_and_an_unknown_field_do_not_stop_a_submission(extra):
    data, unknown = b'{"key": "k", "jobs": [{"command": "true", "cpu": %s}]}' % extra, []
    read = read_submission(subjects.submit("ann"), data, on_unknown_field=unknown.append)
    assert (read.type, len(unknown)) == ("job.submit", 1)


@pytest.mark.parametrize("reply", ["mine", "_INBOX.x", "rota.inbox.bob.x", "rota.orders.n1"])
def test_a_submission_that_wants_its_reply_outside_its_inbox_is_refused(reply):
    read = read_submission(subjects.submit("ann"), encode(submit("k")), reply=reply)
    assert (read.type, read.key) == ("reject", "k")
    assert read.reason.startswith(f"no answer may be sent to {reply!r}")


def test_nothing_overtakes_a_batch_which_is_repeated_until_answered():
    watcher = QueueWatcher()
    watcher.take(2, submit("b"))
    watcher.take(1, submit("a"))
    first = watcher.due(0)
    watcher.take(3, submit("c"))
    watcher.take(1, submit("a"))
    assert keys(first) == ["a", "b"]
    assert watcher.due(watcher.next_deadline_us() - 1) is None
    assert watcher.due(watcher.next_deadline_us()) == first

    replies = [Reply(seq=1), Reply(seq=2)]
    assert watcher.answered(first.number, replies[:1]) == []
    assert watcher.answered(first.number, replies) == [(1, replies[0]), (2, replies[1])]
    assert keys(watcher.due(0)) == ["c"]
    assert watcher.answered(first.number, replies[:1]) == []


def test_a_large_submission_travels_alone():
    watcher = QueueWatcher()
    watcher.take(1, submit("large"), MAX_BATCH_BYTES + 1)
    watcher.take(2, submit("small"), 1)
    assert keys(watcher.due(0)) == ["large"]


def test_it_backs_off_only_after_the_time_that_a_takeover_takes():
    watcher, tries_s = QueueWatcher(), []
    watcher.take(1, submit("a"))
    for _ in range(6):
        tries_s.append(watcher.next_deadline_us() / 1e6)
        watcher.due(watcher.next_deadline_us())
    assert tries_s == [0, 2, 4, 6, 10, 18]


@pytest.mark.parametrize(
    ("subject", "found"),
    [
        (subjects.submit("ann"), True),
        (subjects.submit("eve"), False),
        (subjects.submit("ada") + subjects.AS_ADMIN, True),
    ],
)
def test_a_withdrawal_reaches_a_batch_that_is_being_repeated(subject, found):
    watcher = QueueWatcher()
    watcher.take(1, submit("k", user="ann"))
    watcher.due(0)
    watcher.take(2, read_submission(subject, encode(Withdraw(key="k", owner="ann", admin=True))))
    (repeated,) = watcher.due(watcher.next_deadline_us()).inputs
    assert isinstance(repeated, Reject) == found
