"""The page in a real browser, as a report and as `rota web` serves a log."""

import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from rota_events.log.source import read_entries
from rota_replay.check import check
from tests.replay.web.samples import EXAMPLES, INCIDENTS, LONG_NAMES, MARKUP
from tests.support.browser import drawn
from tests.support.cluster import eventually
from tests.support.web import PATIENCE_S, watched_page, web_server

expect.set_options(timeout=PATIENCE_S * 1000)
both_forms = pytest.mark.parametrize("form", ["report", "server"])

BLUE, GREY = [0x6C, 0x9B, 0xF2, 255], [0xD3, 0xD7, 0xDE, 255]
PHONE = {"viewport": {"width": 390, "height": 800}}


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        drawn(page)


def type_in(page, key, text):
    page.keyboard.press(key)
    page.keyboard.type(text)
    press(page, "Enter")


def seq_of(page):
    return int(re.match(r"#(\d+)", page.inner_text("#fact"))[1])


def spot(page, share):
    """A point in the first node's row, this far along the axis."""
    width = page.locator("#charts").bounding_box()["width"]
    return {"x": 150 + (width - 150 - 16) * share, "y": 100}


def colour_at(page, share):
    drawn(page)
    read = "(canvas, {x, y}) => [...canvas.getContext('2d').getImageData(x, y, 1, 1).data]"
    return page.locator("#node-rows canvas").evaluate(read, spot(page, share))


def rows_of(page, selector):
    drawn(page)
    return [" ".join(row.split()) for row in page.locator(f"{selector} tbody tr").all_inner_texts()]


@both_forms
def test_it_names_who_runs_and_who_waits_and_why(show, form):
    page = show("night", "view=timeline&at=1970-01-01T00:30:00Z", form)
    assert page.locator("#running-now a").all_inner_texts() == ["train", "sweep[0]"]
    assert "evaluate j3\nat the max of queue research" in page.inner_text("#waiting-now")
    press(page, "1")
    assert rows_of(page, "#waiting") == [
        "sweep j2 (3 tasks) bob cpu 4 20m at the max of queue research",
        "evaluate j3 ann cpu 4 10m at the max of queue research",
    ]
    assert "research 12 cpu · max 12 2 4" in rows_of(page, "#queues")
    assert "4 of 8 cpu" in page.inner_text("#nodes")


@both_forms
def test_a_tasks_times_count_from_its_arrays_submission(show, form):
    page = show("night", "job=j2.3", form)
    assert "first started after 2h35m" in page.inner_text("#job-head")
    facts = page.locator("#job-facts li")
    assert facts.first.inner_text().split(None, 1) == ["+0s", "was submitted with its array"]
    assert facts.filter(has_text="started ·").inner_text().startswith("+2h35m")
    assert "It waited 2h35m" in page.inner_text("#job-time")


def test_a_click_on_a_bar_opens_its_job_and_leads_to_the_preemptor(show):
    page = show("preemption")
    assert colour_at(page, 0.42) == BLUE != colour_at(page, 0.1)
    page.locator("#node-rows canvas").click(position=spot(page, 0.42))
    expect(page.locator("#job-head")).to_contain_text("first started after 3s")
    expect(page.locator("#job-facts")).to_contain_text("was preempted for urgent · n")
    page.locator("#job-facts").get_by_role("link", name="urgent").click()
    expect(page.locator("#job-facts")).to_contain_text("victim was preempted for urgent · n")
    assert "No such job had been submitted by this moment" in page.inner_text("#job-head")


def test_other_jobs_are_grey_and_not_like_one_that_has_not_started(show):
    page = show("preemption")
    not_started = colour_at(page, 0.3)
    page.fill("#search", "URGENT")
    assert colour_at(page, 0.42) == GREY != not_started
    page.fill("#search", "ada")
    assert colour_at(page, 0.42) == BLUE


def test_the_wheel_and_the_keys_zoom(show):
    page = show("preemption", "at=5")
    press(page, "+", "+", "+", "+")
    assert colour_at(page, 0.9) == BLUE != colour_at(page, 0.02)
    press(page, "0")
    page.locator("#node-rows canvas").hover(position=spot(page, 0.42))
    page.mouse.wheel(0, -1500)
    page.wait_for_selector("#cursor-line", state="hidden")
    assert colour_at(page, 0.1) == BLUE


def test_nodes_show_their_use_under_names_that_differ(show):
    page = show("awkward", "view=timeline&at=11")
    labels = page.get_attribute("#node-rows canvas", "aria-label").split("; ")
    names, figures = zip(*(label.split(": ") for label in labels), strict=True)
    assert figures == ("3 of 4 cpu", "1 of 4 cpu", "0 of 4 cpu")
    assert all(f"pool-{n}" in name for n, name in zip("abc", names, strict=True))
    assert len(names[0]) < len(LONG_NAMES[0])


def test_search_tells_users_and_equal_names_apart_and_goes_to_the_job(show):
    page = show("awkward", "view=timeline&at=1", "server")
    page.fill("#search", "user2")
    results = page.locator("#results [role=option]")
    expect(results).to_have_text([re.compile(r"twin succeeded\s*j1 · user2 · lab.x")])
    page.fill("#search", "twin")
    expect(results).to_contain_text(["j2 · user20", "j1 · user2 ", "List the 2 jobs"])
    press(page, "ArrowDown", "Enter")
    expect(page.locator("#job-head header")).to_have_text(re.compile(r"twin\s*j1\s*running"))
    assert seq_of(page) == 7
    press(page, "Escape")
    expect(page.locator("#views [aria-current]")).to_be_focused()


def test_the_list_filters_and_sorts_and_finds_the_preempted(show):
    page = show("night", "view=jobs&at=end", "server")

    def names():
        return [row.split()[0] for row in rows_of(page, "#job-list")]

    page.get_by_role("button", name="preempted").click()
    assert names() == ["sweep[1]"]
    page.get_by_role("button", name="preempted").click()
    page.fill("#filter-user", "eve")
    assert names() == ["invoices", "billing"]
    page.get_by_role("link", name="Job", exact=True).click()
    assert names() == ["billing", "invoices"]
    page.fill("#filter-user", "ann")
    page.fill("#filter-until", "+10m")
    press(page, "Enter")
    assert names() == ["train"]


def test_tasks_that_never_started_are_counted_and_found(show):
    page = show("awkward", "view=jobs&at=end")
    chips = page.inner_text("#job-states")
    assert "cancelled 5" in chips and "queued 1,501" in chips
    assert "500 tasks of large arrays" in page.inner_text("#job-list")
    page.fill("#filter-search", "dropped[3]")
    assert [row.split()[:3] for row in rows_of(page, "#job-list")] == [
        ["dropped[3]", "j3.3", "cancelled"]
    ]
    page.click("#job-list td a >> nth=0")
    expect(page.locator("#job-head")).to_contain_text("never started")


def test_the_keyboard_alone_moves_the_cursor_and_the_current_fact_stays_in_sight(show):
    page = show("hour", "view=timeline", viewport={"width": 1100, "height": 600})
    press(page, "Home", "ArrowRight", "ArrowRight", "ArrowLeft")
    assert seq_of(page) == 2
    page.focus("#slider")
    times = []
    for _ in range(4):
        press(page, "PageUp")
        times.append(page.input_value("#typed"))
    assert times == sorted(set(times))
    type_in(page, "t", "00:03")
    press(page, "]")
    assert "was preempted for etl" in page.inner_text("#fact")
    first = seq_of(page)
    press(page, "]", "[")
    assert seq_of(page) == first
    expect(page.locator("#nearby [aria-current]")).to_be_in_viewport(ratio=1)
    page.focus("#nearby li:last-child a.when")
    press(page, "Enter")
    assert seq_of(page) == first + 12
    assert page.evaluate("document.activeElement.closest('li').ariaCurrent") == "true"
    type_in(page, "t", "teatime")
    assert "is no point in the log" in page.inner_text("#notice")
    assert seq_of(page) == first + 12


def test_the_address_holds_the_view_and_a_drag_is_one_step_back(show):
    page = show("hour", "view=cluster&at=100", "server")
    track = page.locator("#slider").bounding_box()
    page.mouse.move(track["x"] + 0.2 * track["width"], track["y"] + 14)
    page.mouse.down()
    page.mouse.move(track["x"] + 0.5 * track["width"], track["y"] + 14, steps=5)
    page.mouse.up()
    drawn(page)
    assert page.input_value("#typed").startswith("1970-01-01 00:28")
    page.locator("#nodes").get_by_role("link", name="notebook").click()
    drawn(page)
    seen = page.inner_text("#content")
    page.reload()
    drawn(page)
    assert page.inner_text("#content") == seen
    page.go_back()
    expect(page.locator("#job-panel")).to_be_hidden()
    page.go_back()
    expect(page.locator("#fact")).to_contain_text("#100 of")


def test_times_are_shown_and_typed_in_the_readers_zone(browser, samples):
    with watched_page(browser, "America/St_Johns") as page:
        page.goto(f"{samples.url('night', 'report')}#view=jobs&job=j3&at=1970-01-01T00:30:00Z")
        expect(page.locator("#job-details")).to_contain_text("1969-12-31 20:50:00 UTC-03:30")
        assert page.input_value("#typed") == "1969-12-31 21:00:00"
        assert page.inner_text("#zone") == "UTC-03:30"
        for text, utc in (("21:10", "00:40"), ("1969-12-31 22:00", "01:30"), ("00:50Z", "00:50")):
            type_in(page, "t", text)
            expect(page).to_have_url(re.compile(f"at=1970-01-01T{utc}:00Z"))
        page.fill("#filter-until", "20:45")
        press(page, "Enter", "Escape", "Escape")
        assert page.input_value("#filter-until") == "1969-12-31 20:45:00"
        listed = " ".join(rows_of(page, "#job-list"))
        assert "sweep" in listed and "evaluate" not in listed


def test_a_violation_shows_its_allocation_and_a_long_log_its_dates(show):
    page = show("awkward", form="server")
    expect(page.locator("#violations [aria-current]")).to_contain_text("twin started")
    assert "j1" in page.inner_text("#violations p")
    assert page.locator("#violations [aria-current] [title='The allocation']").inner_text() == "j1"
    assert page.inner_text("#nearby [aria-current] .when").strip() == "01-04 18:00:00"
    press(page, "Home", "}")
    assert "breaks" in page.inner_text("#fact")


@pytest.mark.parametrize("path", INCIDENTS, ids=lambda path: path.stem)
def test_an_incident_opens_at_its_first_violation(show, path):
    violations = check(read_entries(path, pytest.fail)).violations
    page = show(path.stem)
    assert page.locator("#violations p").all_inner_texts() == [each.message for each in violations]
    assert seq_of(page) == violations[0].seq


def test_another_schedulers_violation_shows_its_own_lines(browser, tmp_path):
    files = [EXAMPLES / "foreign" / name for name in ("scheduler.log", "queues.yaml")]
    report = tmp_path / "report.html"
    subprocess.run([sys.executable, "-m", "rota", "report", *files, "-o", report], check=True)
    with web_server(*files) as server, watched_page(browser) as page:
        [violation, *_] = eventually(lambda: server.get("violations")["items"])
        for url in (server.url, report.as_uri()):
            page.goto(url)
            current = page.locator("#violations [aria-current]").first
            expect(current).to_contain_text(f"breaks {violation['rule']}")
            expect(current.locator("code")).to_contain_text(re.compile(r"scheduler.log:\d+: "))


def test_a_log_with_gaps_and_no_times_is_drawn_in_order(show):
    page = show("timeless", "view=timeline", "server")
    assert page.input_value("#axis") == "order"
    assert colour_at(page, 0.42) == BLUE
    press(page, "ArrowLeft", "ArrowLeft")
    assert seq_of(page) == 100


def test_a_point_that_is_none_opens_at_the_end_and_says_so(show):
    page = show("preemption", "at=teatime")
    expect(page.locator("#fact")).to_contain_text("#12 of 12")
    assert "is no point in the log" in page.inner_text("#notice")


def test_a_single_fact_makes_a_page(show):
    page = show("single")
    press(page, "1", "2")
    assert page.inner_text("#verdict") == "1 violation"


def test_users_text_stays_text(show):
    page = show("markup", "view=cluster&at=end")
    dialogs = []
    page.once("dialog", lambda dialog: (dialogs.append(dialog), dialog.dismiss()))
    for text in MARKUP:
        page.locator("#nodes .work").get_by_role("link", name=text).click()
        expect(page.locator("#job-facts")).to_contain_text(f"was preempted: {text} · {text}")
        assert page.text_content("#job-head h2") == text
    press(page, "2", "3")
    assert (page.locator("img").count(), page.locator("script").count(), dialogs) == (0, 3, [])


def test_a_phone_scrolls_only_down_and_its_panel_has_whole_lines(show):
    page = show("awkward", "job=j1&at=11", **PHONE)
    for next_view in "1231":
        assert page.locator("#content").evaluate("box => box.scrollWidth") <= 390
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.locator("#panel .words:visible").last.bounding_box()["width"] > 250
        page.locator("#content").evaluate("box => box.scrollTop = 200")
        press(page, next_view)
        assert page.locator("#content").evaluate("box => box.scrollTop") == 0


def test_a_long_log_needs_few_elements_and_its_last_node_can_be_reached(show):
    page = show("busy", "view=timeline&at=1", "server")
    assert page.locator("*").count() < 1000
    type_in(page, "/", "j4399")
    expect(page.locator("#job-facts")).to_contain_text("was allocated cpu 1 under token 1 · n199")
    page.wait_for_selector("#cursor-line")
    drawn(page)
    assert "n199: " in page.get_attribute("#node-rows canvas", "aria-label")


ANSWERS = """async (questions) => {
  const { ask } = await import("rota/sources/source.js");
  return Promise.all(questions.map(([route, parameters]) => ask(route, parameters)));
}"""


def differences(report, server, path=""):
    """Return where the report's answer, which has fewer fields, is not the server's."""
    if isinstance(report, dict) and isinstance(server, dict):
        shared = [name for name in report if name not in ("causes_seq", "reason")]
        return [d for n in shared for d in differences(report[n], server.get(n), f"{path}.{n}")]
    if isinstance(report, list) and isinstance(server, list) and len(report) == len(server):
        pairs = enumerate(zip(report, server, strict=True))
        return [d for n, pair in pairs for d in differences(*pair, f"{path}[{n}]")]
    return [] if report == server else [(path, report, server)]


@pytest.mark.parametrize(("name", "step"), [("hour", 46), ("night", 7), ("awkward", 3)])
def test_a_report_answers_as_the_server_does(show, samples, name, step):
    server = samples.server(name)
    last = server.get("status")["last"]["seq"]
    routes = ("moment", "nodes", "waiting", "jobs")
    questions = [[route, {"at": at}] for at in range(step, last, step) for route in routes]
    sorts = ("name", "-state", "user", "-queue", "priority", "started", "-finished")
    questions += [["jobs", {"at": last // 2, "sort": sort}] for sort in sorts]
    words = ("user2", "lab", "sweep running", "preempted", "J4", "[1")
    questions += [["jobs", {"at": last - 1, "search": search}] for search in words]
    answers = show(name).evaluate(ANSWERS, questions)
    for (route, parameters), answer in zip(questions, answers, strict=True):
        assert differences(answer, server.get(route, **parameters)) == [], (route, parameters)


def test_a_reports_waits_are_those_of_why(show, samples):
    server = samples.server("hour")
    jobs = [job["job"] for job in server.get("jobs")["items"] if not job["tasks"]]
    answers = show("hour").evaluate(ANSWERS, [["why", {"job": job}] for job in jobs])
    for job, answer in zip(jobs, answers, strict=True):
        ours, theirs = (
            {part["kind"]: part["seconds"] for part in each["wait"]["parts"]}
            for each in (answer, server.get("why", job=job))
        )
        assert ours == theirs, job
