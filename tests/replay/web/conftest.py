"""One browser for all the tests of the page, and each sample log as a report and as a server."""

from contextlib import ExitStack

import pytest

from rota_events.log.source import read_entries
from rota_replay.web import chart, render
from tests.replay.web.samples import write_sample
from tests.support.browser import CHROMIUM, chromium, drawn
from tests.support.cluster import eventually
from tests.support.web import watched_page, web_server


class Samples:
    """Makes each sample's log, report and server when it is first asked for."""

    def __init__(self, folder, stack):
        self._folder, self._stack = folder, stack
        self._logs, self._servers = {}, {}

    def log(self, name):
        if name not in self._logs:
            self._logs[name] = write_sample(name, self._folder)
        return self._logs[name]

    def server(self, name):
        if name not in self._servers:
            self._servers[name] = self._stack.enter_context(web_server(self.log(name)))
            eventually(self._servers[name].has_checked_all)
        return self._servers[name]

    def url(self, name, form):
        if form == "server":
            return self.server(name).url
        path = self._folder / f"{name}.html"
        if not path.exists():
            timeline = chart(read_entries(self.log(name), print), name)
            path.write_text(render(timeline), encoding="utf-8")
        return path.as_uri()


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    with ExitStack() as stack:
        yield Samples(tmp_path_factory.mktemp("samples"), stack)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs chromium on PATH, or $CHROMIUM")
    with chromium() as running:
        yield running


@pytest.fixture
def show(browser, samples):
    """Opens a sample at an address. A report is opened with the network off."""
    with ExitStack() as stack:

        def open_page(name, address="", form="report", **options):
            page = stack.enter_context(watched_page(browser, offline=form == "report", **options))
            page.goto(f"{samples.url(name, form)}#{address}")
            drawn(page)
            return page

        yield open_page
