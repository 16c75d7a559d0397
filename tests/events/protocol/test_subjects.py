import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rota_events.bus.connection import find_connection, forget_secrets
from rota_events.bus.parts import PartJoiner, named_inbox
from rota_events.errors import BadInput, Unreachable
from rota_events.protocol import subjects


@settings(derandomize=True, deadline=None)
@given(st.text(min_size=1))
def test_any_name_is_one_plain_token_and_comes_back(name):
    assert re.fullmatch(r"[A-Za-z0-9_%-]+", subjects.escape(name))
    assert subjects.speaker(subjects.report(name)) == name


@pytest.mark.parametrize("token", ["%61lice", "%2e", "%", "%FF", "é"])
def test_a_name_has_no_second_spelling(token):
    with pytest.raises(BadInput):
        subjects.speaker(f"rota.control.{token}")


@pytest.mark.parametrize(
    ("reply", "allowed"),
    [
        ("rota.inbox.ann.abc.1", True),
        ("rota.inbox.anna.abc.1", False),
        ("rota.orders.ann", False),
        ("$JS.API.STREAM.PURGE.ROTA_SUBMISSIONS", False),
        ("rota.inbox.ann.a b", False),
        ("rota.inbox.ann.>", False),
        ("", False),
        ("_INBOX.4fTq0sN1.8Zk2", True),
        ("_R_.Ab12Cd.Ef34Gh", True),
        ("_INBOX.>", False),
        ("_INBOX.a b", False),
        ("_INBOXES.a", False),
    ],
)
def test_answers_go_only_to_the_speakers_inbox_or_a_plain_one(reply, allowed):
    assert subjects.may_answer(subjects.query("ann"), reply) is allowed


def test_a_header_cannot_name_the_way_back_to_another_account():
    assert named_inbox({"Rota-Reply": "_R_.Ab12Cd.Ef34Gh"}) == ""
    assert named_inbox({"Rota-Reply": "rota.inbox.ann.abc.1"}) == "rota.inbox.ann.abc.1"


def test_parts_of_interleaved_messages_are_kept_apart():
    joiner = PartJoiner()
    assert joiner.add("s", "x 0 2", b"a") is None
    assert joiner.add("other", "x 0 2", b"c") is None
    assert joiner.add("s", "x 1 2", b"b") == b"ab"
    assert joiner.add("other", "x 1 2", b"d") == b"cd"


def test_a_message_with_a_part_missing_is_lost_whole():
    joiner = PartJoiner()
    joiner.add("s", "x 0 3", b"a")
    assert joiner.add("s", "x 2 3", b"c") is None
    assert joiner.add("s", "nonsense", b"c") is None


def test_unfinished_messages_are_bounded():
    joiner = PartJoiner(max_bytes=10)
    joiner.add("s", "old 0 2", b"x" * 6)
    joiner.add("s", "new 0 2", b"y" * 6)
    assert joiner.add("s", "old 1 2", b"x") is None
    assert joiner.add("s", "new 1 2", b"y") == b"y" * 7


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name in ("ROTA_URL", "ROTA_TOKEN", "ROTA_TOKEN_FILE"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "url").write_text("nats://127.0.0.1:1\n")
    (tmp_path / "token").write_text("hush\n")
    return tmp_path


def test_a_folders_secret_goes_only_to_its_own_server(folder):
    assert find_connection(folder).token == "hush"
    assert find_connection(folder, "nats://127.0.0.1:1").token == "hush"
    assert find_connection(folder, "nats://127.0.0.1:2").token == ""


def test_a_folder_with_no_cluster_is_unreachable(folder):
    with pytest.raises(Unreachable, match="rota up"):
        find_connection(folder / "nothing")


def test_secrets_are_neither_shown_nor_inherited(folder, monkeypatch):
    monkeypatch.setenv("ROTA_URL", "nats://ann:hush@127.0.0.1:2,hush@127.0.0.1:3")
    monkeypatch.setenv("ROTA_TOKEN", "hush")
    assert repr(find_connection(folder)) == "nats://127.0.0.1:2,127.0.0.1:3"
    forget_secrets()
    later = find_connection(folder)
    assert (later.url, later.token) == ("nats://127.0.0.1:2,127.0.0.1:3", "")
