"""`rota web` on a real cluster, in a real browser."""

import json
import os
import re
import signal

import pytest
from playwright.sync_api import expect

from tests.support.browser import CHROMIUM, chromium, drawn
from tests.support.cluster import Cluster, eventually
from tests.support.web import PATIENCE_S, watched_page, web_server

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH, or $CHROMIUM")
expect.set_options(timeout=PATIENCE_S * 1000)

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("web") / "c").up("--cpu", "1") as running:
        yield running


@pytest.fixture(scope="module")
def server(cluster):
    with web_server(env=cluster.env) as running:
        yield running


@pytest.fixture(scope="module")
def page(server):
    with chromium() as browser, watched_page(browser) as opened:
        opened.on("dialog", lambda dialog: dialog.accept())
        opened.goto(server.url)
        drawn(opened)
        yield opened


def submit(cluster, name, *words):
    return cluster.rota("submit", "--name", name, *words).stdout.strip()


def test_jobs_are_watched_changed_and_looked_back_on(cluster, page, tmp_path):
    expect(page.locator("#link")).to_have_text("Live")
    go_on = tmp_path / "go-on"
    script = f"echo '{MARKUP}'; until [ -e {go_on} ]; do sleep 0.05; done; printf '1%%\\r99%%\\n'"
    submit(cluster, "first", "--", "sh", "-c", f"{script}; sleep 600")
    second = submit(cluster, "second", "--", "sleep", "600")
    expect(page.locator("#nodes .work")).to_have_text("first")
    expect(page.locator("#waiting tbody")).to_contain_text("no node had room")
    both_seq = cluster.json("why", second)["seq"]

    page.locator("#nodes").get_by_role("link", name="first").click()
    expect(page.locator("#output")).to_have_text(MARKUP)
    go_on.touch()
    expect(page.locator("#output")).to_have_text(f"{MARKUP}\n99%")
    assert page.locator("img").count() == 0

    page.locator("#waiting").get_by_role("link", name="second").click()
    causes = [cause["text"] for cause in cluster.json("why", second)["causes"]]
    expect(page.locator("#job-why .cause")).to_have_text(causes)
    for button, shown in (("Hold", "held"), ("Resume", "no-room")):
        page.get_by_role("button", name=button, exact=True).press("Enter")
        expect(page.locator("#job-why .kind").first).to_have_text(shown)
    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("#job-details")).to_contain_text("Retried as")
    states = [(job["name"], job["state"]) for job in cluster.json("jobs", "--all")]
    assert states == [("first", "running"), ("second", "cancelled"), ("second", "queued")]

    page.keyboard.press("t")
    page.keyboard.type(f"{both_seq}\n")
    expect(page.locator("#link")).to_have_text("In the past")
    expect(page.locator("#job-head .badge")).to_have_text("queued")
    assert page.get_by_role("button", name="Cancel").count() == 0
    page.get_by_role("button", name="Live").click()
    page.keyboard.press("Escape")
    page.keyboard.press("3")
    expect(page.locator("#running-now a")).to_have_text(["first"])
    cluster.rota("cancel", "--all")
    expect(page.locator("#node-rows canvas")).to_have_attribute("aria-label", re.compile("0 of 1"))
    page.keyboard.press("1")


def test_a_server_far_from_the_log_follows_it_and_read_only_changes_nothing(cluster, tmp_path):
    url, token = ((cluster.folder / name).read_text().strip() for name in ("url", "token"))
    env = {**os.environ, "ROTA_DIR": str(tmp_path), "ROTA_URL": url, "ROTA_TOKEN": token}
    with web_server("--read-only", env=env) as remote:
        job = submit(cluster, "far", "--cpu", "99", "--", "true")
        eventually(lambda: remote.get("jobs", search="far")["total"])
        for action in ("cancel", "hold", "resume", "retry"):
            status, body = remote.request(f"/api/{action}", "POST", json.dumps({"job": job}))
            assert status == 403 and b"--read-only" in body
        assert not remote.get("status")["can_act"]
    assert [(each["state"], each["held"]) for each in cluster.json("jobs", job)] == [
        ("queued", False)
    ]
    cluster.rota("cancel", job)


def test_views_need_no_scheduler_and_the_page_recovers_from_a_loss(cluster, server, page):
    scheduler = cluster.children()["scheduler"]
    scheduler.send_signal(signal.SIGSTOP)
    try:
        assert server.get("nodes")["total"] == 1
    finally:
        scheduler.send_signal(signal.SIGCONT)
    cluster.stop()
    expect(page.locator("#banner")).to_contain_text("Lost the cluster")
    assert server.request("/api/hold", "POST", '{"job": "j1"}')[0] == 503
    cluster.up("--cpu", "1")
    submit(cluster, "afterwards", "--", "sleep", "600")
    expect(page.locator("#nodes .work")).to_have_text("afterwards")
    expect(page.locator("#banner")).to_be_hidden()
    page.context.set_offline(True)
    expect(page.locator("#link")).to_have_text("Lost the server")
    cluster.rota("cancel", "afterwards")
    page.context.set_offline(False)
    expect(page.locator("#nodes .work")).to_have_text("Nothing runs here.")


def test_the_output_of_a_run_is_read_from_beside_its_log(cluster, tmp_path):
    (tmp_path / "jobs.yaml").write_text("jobs:\n  - {name: count, command: seq 3000}\n")
    cluster.rota("run", "jobs.yaml", cwd=tmp_path)
    with web_server(tmp_path / ".rota/jobs.db") as server:
        end, whole = server.get("output", job="count"), server.get("output", job="count", offset=0)
    assert end["output"].split() == [str(n) for n in range(2001, 3001)] and end["complete"]
    assert whole["output"][end["offset"] :] == end["output"]
