"""Measures `rota web`: its views of long logs, and its page in a browser on a large cluster.

The figures are CPU time, since the server runs at a low priority and yields to any other work.
"""

from contextlib import ExitStack
from functools import partial
from statistics import median

import psutil

from benchmarks.long_logs import CORES, long_log
from benchmarks.measuring import Figure, Goal, Unavailable, cpu_seconds, medians
from rota.pytest_plugin.live import eventually
from tests.support.browser import CHROMIUM, chromium, drawn
from tests.support.web import watched_page, web_server

PLACES = (0.5, 0.6, 0.7, 0.8, 0.9)
USABLE_S = 1
PATIENCE_S = 600


def measure(bench):
    yield from _long_logs(bench)
    yield from _large_cluster(bench)


def _cluster_view(server, at):
    for route in ("moment", "queues", "waiting", "nodes"):
        server.get(route, at=at)


def _job_list(server, at):
    server.get("jobs", at=at, limit=50)


def _job_page(server, at):
    [job] = server.get("jobs", at=at, state="running", finished=0, limit=1)["items"]
    for route in ("job", "why", "history"):
        server.get(route, at=at, job=job["job"])


def _timeline(server, at):
    server.get("timeline", at=at)


def _long_logs(bench):
    """Each view is at a moment far from the last, so nothing in the server's memory helps."""
    few, many = bench.size((1_000_000, 10_000_000), (3000, 6000))
    places = bench.size(PLACES, PLACES[-1:])
    views = {
        "the cluster": _cluster_view,
        "the list of jobs": _job_list,
        "a job's page": _job_page,
        "the timeline": _timeline,
    }

    def trial(view, server, shares):
        at = int(server.get("status")["last"]["seq"] * next(shares))
        return cpu_seconds([psutil.Process(server.pid)], partial(view, server, at))

    with ExitStack() as stack:
        servers = [stack.enter_context(web_server(long_log(n, bench.cache))) for n in (few, many)]
        for name, view in views.items():
            trials = [partial(trial, view, server, iter(places)) for server in servers]
            short, long = medians(len(places), *trials)
            goals = Goal("1.5", long <= 1.5 * short), Goal("under 1 s", long < 1)
            yield Figure(
                f"{name} on {many:,} facts, CPU time", long, "s", f"on {few:,}", short, *goals
            )


def _large_cluster(bench):
    if not CHROMIUM:
        raise Unavailable("chromium is not on PATH")
    nodes, jobs, facts = bench.size((5000, 100_000, 260_000), (10, 200, 1000))
    log = long_log(facts, bench.cache, nodes, backlog=jobs - nodes * CORES)
    # The server starts last, or it would restore its first state before the measuring begins.
    with chromium() as browser, watched_page(browser) as page, web_server(log) as server:
        page.set_default_timeout(PATIENCE_S * 1000)

        def until_shown(gesture, *arguments, shown=lambda: drawn(page)):
            everything = psutil.Process().children(recursive=True)
            return cpu_seconds(everything, lambda: (gesture(*arguments), shown()))

        def figure(work, seconds, most_s=USABLE_S):
            goal = Goal(f"under {most_s} s", seconds < most_s)
            return Figure(
                f"{nodes:,} nodes and {jobs:,} jobs: {work}, CPU time", seconds, "s", then=goal
            )

        def pressing(key):
            return median(until_shown(page.keyboard.press, key) for _ in range(bench.size(3, 1)))

        yield figure("opening the page", until_shown(page.goto, server.url), 3)
        # Or the server's one pass over the log for its marks would count as part of a gesture.
        eventually(server.has_checked_all, timeout=PATIENCE_S)
        yield figure("a step back", pressing("ArrowLeft"))
        yield figure("a step forward", pressing("ArrowRight"))
        yield figure("the list of jobs", until_shown(page.keyboard.press, "2"))
        yield figure("a search in it", until_shown(page.fill, "#filter-search", "step-19"))
        [job] = server.get("waiting", limit=1)["items"]
        opening = partial(page.evaluate, "job => { location.hash += `&job=${job}` }", job["job"])
        causes = partial(page.wait_for_selector, "#job-why .cause")
        yield figure("a waiting job's causes", until_shown(opening, shown=causes))
        yield figure("then where its time went", until_shown(lambda: None), 3)
        until_shown(page.click, "#close")
        yield figure("the timeline", until_shown(page.click, "#views a:text('Timeline')"), 3)
        yield figure("zooming it", pressing("+"))
        until_shown(page.keyboard.press, "1")
        page.focus("#slider")
        yield figure("a leap back by a twentieth", pressing("PageDown"), 3)
