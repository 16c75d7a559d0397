"""The JSON under /api/, and the guards in front of it."""

import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from rota_replay.web.server.marks import MOST_MARKS_SHOWN, MarkList
from rota_replay.web.server.output import OutputPiece, as_text
from tests.support.paths import REPOSITORY
from tests.support.web import web_server

ROTA = [sys.executable, "-m", "rota"]
AT = "+30m"


@pytest.fixture(scope="module")
def night(samples):
    return samples.server("night")


def printed(*words):
    done = subprocess.run([*ROTA, *words, "--json"], capture_output=True, check=True)
    return json.loads(done.stdout)


def test_the_json_is_what_the_commands_print(samples, night):
    log = samples.log("night")
    replayed = printed("replay", log, "--at", AT)
    assert night.get("nodes", at=AT)["items"] == replayed["nodes"]
    assert night.get("queues", at=AT)["items"] == replayed["queues"]
    assert night.get("why", at=AT, job="evaluate") == printed(
        "why", "evaluate", "--log", log, "--at", AT
    )
    history = printed("history", "sweep[1]", "--log", log)
    assert night.get("history", job="sweep[1]")["items"] == history["facts"]
    assert night.get("job", job="sweep[1]") == printed("show", "sweep[1]", "--log", log)
    assert night.get("jobs", sort="submitted")["items"] == printed("jobs", "--all", "--log", log)


def test_a_parent_queue_adds_up_the_jobs_that_wait_below_it(samples):
    queues = printed("replay", samples.log("awkward"))["queues"]
    counts = {each["queue"]: (each["running"], each["queued"]) for each in queues}
    assert (counts["lab"], counts["lab.x"], counts["lab.y"]) == ((1, 1501), (0, 1501), (1, 0))


def test_pages_add_up_to_the_whole(night):
    whole = night.get("jobs", sort="name")
    pages = [night.get("jobs", sort="name", offset=offset, limit=4) for offset in (0, 4, 8, 99)]
    assert [job for page in pages for job in page["items"]] == whole["items"]
    assert {page["total"] for page in pages} == {9}


def test_a_moment_is_the_same_however_it_is_reached(night):
    last = night.get("status")["last"]["seq"]
    forward = [night.get("moment", at=seq) for seq in range(last + 1)]
    assert [night.get("moment", at=seq) for seq in range(last, -1, -1)] == forward[::-1]
    assert [each["seq"] for each in forward] == list(range(last + 1))


def test_a_job_that_finished_long_ago_is_found_by_its_whole_name(night):
    recent = night.get("jobs", finished=2)
    assert (recent["older_finished"], len(recent["items"])) == (True, 2)
    assert [job["job"] for job in night.get("jobs", finished=2, search="billing")["items"]] == [
        "j4"
    ]


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("jobs?state=runing", 400, "did you mean 'running'"),
        ("jobs?sort=size", 400, "there are submitted"),
        ("jobs?limit=1001", 400, "limit"),
        ("jobs?offset=-1", 400, "offset"),
        ("jobs?colour=red", 400, "colour"),
        ("jobs?user=a&user=b", 400, "given twice"),
        ("nodes?at=teatime", 400, "is no position"),
        ("job", 400, "job"),
        ("job?job=nobody", 404, "no job 'nobody'"),
        ("why?job=%ff%00", 404, "no job"),
        ("why-node?node=n9", 404, "no node 'n9'"),
        ("output?job=j1", 400, "holds no output"),
        ("nothing", 404, "not found"),
        ("cancel", 405, "not allowed"),
    ],
)
def test_a_bad_question_gets_a_clear_error(night, path, status, words):
    answered, body = night.request(f"/api/{path}")
    assert answered == status and words in json.loads(body)["error"]


def documented_routes():
    page = (REPOSITORY / "docs/reference/web-api.md").read_text()
    return re.findall(r"^\| `(GET|POST) (/api/[a-z-]+)`", page, re.MULTILINE)


def test_every_route_that_the_page_asks_is_documented():
    static = Path(REPOSITORY, "replay/rota_replay/web/static")
    scripts = "".join(path.read_text() for path in static.rglob("*.js"))
    asked = {f"/api/{route}" for route in re.findall(r'\bask\(\s*"([a-z-]+)"', scripts)}
    assert asked == {path for method, path in documented_routes() if method == "GET"}


def test_no_route_answers_without_the_token_or_to_another_site(night):
    for method, path in [("GET", "/"), *documented_routes()]:
        assert night.request(path, method)[0] in (200, 400, 403), path
        for token in ("", "Bearer wrong", "Bearer é"):
            assert night.request(path, method, Authorization=token)[0] == 401, path
        for host in ("rebound.example", f"localhost.example:{night.port}", "[", ""):
            assert night.request(path, method, Host=host)[0] == 403, path
        for origin in ("http://rebound.example", "null", f"http://127.0.0.1:{night.port + 1}"):
            status, body = night.request(path, method, Origin=origin)
            assert (status, b"another site" in body) == (403, True), path
    assert night.request(f"/api/status?token={night.token}", Authorization="")[0] == 200
    assert night.request("/api/status", Host="localhost:9", Origin="http://localhost:9")[0] == 200


def test_it_listens_on_loopback_alone_and_a_log_cannot_be_acted_on(night):
    with socket.socket() as probe:  # This is another address of this machine's own loopback.
        assert probe.connect_ex(("127.0.0.2", night.port)) != 0
    status, body = night.request("/api/cancel", "POST", '{"job": "j1"}')
    assert status == 403 and b"not a cluster" in body


def test_a_name_can_be_allowed_and_a_port_in_use_is_refused(samples):
    log = samples.log("preemption")
    with web_server(log, "--allow-host", "Rota.example") as server:
        assert server.request("/api/status", Host="rota.example")[0] == 200
        command = [*ROTA, "web", log, "--port", str(server.port)]
        second = subprocess.run(command, capture_output=True, text=True)
    assert (second.returncode, second.stdout) == (2, "")
    assert "Address already in use" in second.stderr


def test_a_character_that_is_cut_in_two_waits_for_its_rest():
    data = "é".encode() + b"\xff" + "é".encode()
    first = as_text("j1", OutputPiece(10, data[:-1], complete=False))
    assert (first.output, first.next) == ("é\\xff", 13)
    assert as_text("j1", OutputPiece(13, data[3:], complete=True)).output == "é"


def test_a_lone_mark_outlasts_the_thinning_of_a_crowd():
    marks = MarkList()
    for seq in range(1, 10_000):
        marks.add(seq, seq if seq < 9_000 else 10**6 + seq if seq > 9_000 else 500_000)
    thinned = marks.thinned()
    assert len(thinned) <= MOST_MARKS_SHOWN + 1 and 9_000 in [mark.seq for mark in thinned]
