"""The report in a real browser."""

import subprocess
import sys

import pytest

from rota_events.log.source import read_entries
from rota_replay.check import check
from rota_replay.web import chart, render
from tests.support import stories as s
from tests.support.browser import CHROMIUM, chromium, drawn
from tests.support.logs import assert_clean
from tests.support.paths import REPOSITORY

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH, or $CHROMIUM")

EXAMPLES = REPOSITORY / "examples"
INCIDENTS = sorted((EXAMPLES / "incidents").glob("*.jsonl"))
DEFAULT_BLUE = [0x5B, 0x8D, 0xEF, 255]
PREEMPTION = [
    s.node(),
    s.running("a", 4, name="victim", user="ada"),
    s.submit("p", 4, name="urgent", priority=5),
    s.stop("a", for_="p"),
    s.release("a", "preempted"),
    s.unlock("a", reason="preempted"),
    s.lock("p"),
    s.allocate("p", 4),
    s.then("started", "p"),
]


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def show(browser, tmp_path):
    """Opens a log's report. It may meet no error, open no dialog and fetch nothing."""
    page = browser.new_page(viewport={"width": 1400, "height": 800}, offline=True)
    page.set_default_timeout(120_000)
    path = tmp_path / "report.html"
    complaints = []
    page.on("pageerror", complaints.append)
    page.on("console", lambda message: message.type == "error" and complaints.append(message))
    page.on("dialog", complaints.append)
    page.on("request", lambda request: request.url == path.as_uri() or complaints.append(request))

    def open_report(entries, title="log"):
        path.write_text(render(chart(entries, title)), encoding="utf-8")
        page.goto(path.as_uri())
        drawn(page)
        return page

    yield open_report
    page.close()
    assert not complaints


def spot(page, share):
    """A point in the first node's row, this far along the axis."""
    width = page.locator("#charts").bounding_box()["width"]
    return {"x": 190 + (width - 190 - 24) * share, "y": 100}


def colour_at(page, point):
    drawn(page)
    read = "(canvas, {x, y}) => [...canvas.getContext('2d').getImageData(x, y, 1, 1).data]"
    return page.locator("#nodes canvas").evaluate(read, point)


def test_a_click_on_a_bar_tells_the_story_and_leads_to_the_preemptor(show):
    page = show(s.tell(PREEMPTION)[0])
    running = spot(page, 0.42)
    assert colour_at(page, running) == DEFAULT_BLUE
    assert colour_at(page, spot(page, 0.1)) != DEFAULT_BLUE
    page.locator("#nodes canvas").click(position=running)
    story = page.locator("#story")
    assert "first started after 3s" in story.inner_text()
    assert "was preempted for urgent · n" in story.inner_text()
    story.get_by_role("button", name="urgent").click()
    assert "victim was preempted for urgent · n" in story.inner_text()


def test_the_scrubber_and_the_arrow_keys_move_through_the_facts(show):
    page = show(s.tell(PREEMPTION)[0])
    page.locator("#scrubber").fill("0")
    drawn(page)
    assert page.inner_text("#nearby .current").endswith("n joined with cpu 4")
    page.keyboard.press("ArrowRight")
    drawn(page)
    assert page.inner_text("#nearby .current").endswith(
        "victim was submitted by ada to queue q, for cpu 4 at priority 0"
    )


def test_search_dims_the_rest_and_zoom_moves_the_bars(show):
    page = show(s.tell(PREEMPTION)[0])
    running = spot(page, 0.42)
    page.fill("#search", "URGENT")
    assert page.locator("#results .link").all_inner_texts() == ["urgent"]
    assert colour_at(page, running) != DEFAULT_BLUE
    page.fill("#search", "ada")
    assert colour_at(page, running) == DEFAULT_BLUE
    page.locator("#nodes canvas").hover(position=running)
    page.mouse.wheel(0, -1500)
    page.wait_for_selector("#cursor", state="hidden")
    assert colour_at(page, spot(page, 0.1)) == DEFAULT_BLUE


@pytest.mark.parametrize("path", INCIDENTS, ids=lambda path: path.stem)
def test_an_incident_opens_at_its_first_violation(show, path):
    entries = list(read_entries(path, pytest.fail))
    violations = check(entries).violations
    page = show(entries)
    assert page.locator("#violations p").all_inner_texts() == [each.message for each in violations]
    assert page.inner_text("#nearby .current").startswith(f"#{violations[0].seq}\n")


def test_a_log_without_times_is_drawn_in_order(show):
    page = show([entry._replace(at_us=0) for entry in s.tell(PREEMPTION)[0]])
    assert page.input_value("#axis") == "order"
    assert colour_at(page, spot(page, 0.42)) == DEFAULT_BLUE


def test_a_single_fact_makes_a_page(show):
    assert show(s.tell([s.lock("a")])[0]).inner_text("#verdict") == "1 violation"


@pytest.mark.parametrize(
    "text", ["</script><img src=x onerror=alert(1)>", "<!--\"'$data${script}&amp;", "__proto__"]
)
def test_users_text_stays_text(show, text):
    amounts = {text: 1}
    story = [
        s.node(text, capacity=amounts),
        s.running(text, node=text, name=text, queue=text, user=text, resources=amounts),
        s.stop(text, detail=text),
        s.on("removed", text),
    ]
    page = show(s.tell(story)[0], title=text)
    page.fill("#search", text)
    page.locator("#results .link").last.click()
    page.locator("#nodes canvas").hover(position=spot(page, 0.65))
    assert page.text_content("#title") == text
    assert page.text_content("#tip").startswith(text)
    assert f"was preempted: {text} · {text}" in page.text_content("#story")
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def test_a_long_log_needs_few_elements_and_its_last_node_can_be_reached(show):
    page = show(s.tell(s.busy_log(5000, nodes=200, slots=2))[0])
    page.fill("#search", "j")
    assert page.inner_text("#results h3") == "5,000 jobs, 0 nodes"
    assert page.locator("*").count() < 600
    page.fill("#search", "j4999")
    page.click("#results .link")
    drawn(page)
    assert "was allocated cpu 1 under token 1 · n199" in page.inner_text("#story")
    assert page.locator("#nodes").evaluate("rows => rows.scrollTop") > 150 * 30


def test_the_example_hour_from_a_sqlite_log(show, tmp_path):
    log = tmp_path / "hour.db"
    scenario = EXAMPLES / "shared-cluster.yaml"
    subprocess.run([sys.executable, "-m", "rota", "simulate", scenario, "--log", log], check=True)
    page = show(assert_clean(log))
    assert "42 jobs · 5 nodes" in page.inner_text("#summary")
    page.fill("#search", "train")
    page.click("#results .link")
    story = page.inner_text("#story")
    assert "was preempted for train, whose queue is below its guarantee" in story
    assert story.count("placeholder of cpu 8") == 3
