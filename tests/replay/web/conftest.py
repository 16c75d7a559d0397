"""One browser for all the tests of the page, and each sample log as a report and as a server."""

from contextlib import ExitStack
from itertools import count

import pytest

from rota_events.log.source import read_entries
from rota_replay.web import chart, render
from tests.replay.web.samples import write_sample
from tests.support.browser import CHROMIUM, chromium, drawn
from tests.support.cluster import eventually
from tests.support.web import LAPTOP, new_page, watched, web_server

VISITS = count()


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


@pytest.fixture(scope="module")
def shared_page(browser):
    """A new page costs more than most tests do."""
    with new_page(browser) as page:
        yield page


@pytest.fixture
def show(shared_page, samples):
    """Opens a sample at an address. A report is opened with the network off."""

    def open_page(name, address="", form="report", viewport=LAPTOP):
        url = samples.url(name, form)
        shared_page.context.set_offline(form == "report")
        shared_page.set_viewport_size(viewport)
        # An address that differed only after its # would not be loaded afresh.
        shared_page.goto(f"{url}{'&' if '?' in url else '?'}{next(VISITS)}#{address}")
        drawn(shared_page)
        return shared_page

    with watched(shared_page):
        yield open_page
