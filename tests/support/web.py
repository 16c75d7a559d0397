"""A real `rota web`, and a browser's page that may meet no error."""

import json
import subprocess
import sys
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import parse_qs, urlencode, urlsplit

PATIENCE_S = 120
LAPTOP = {"width": 1400, "height": 840}


class WebServer:
    """A server by the address that it printed."""

    def __init__(self, url, pid):
        self.url, self.pid = url, pid
        self.port = urlsplit(url).port
        [self.token] = parse_qs(urlsplit(url).query)["token"]

    def request(self, path, method="GET", body=None, **headers):
        """Return the status and the body. The token is sent unless `Authorization` is given."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_S)
        try:
            headers = {"Authorization": f"Bearer {self.token}", **headers}
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def get(self, route, **parameters):
        status, body = self.request(f"/api/{route}?{urlencode(parameters)}")
        if status != 200:
            raise AssertionError(f"{route} gave {status}: {body}")
        return json.loads(body)

    def has_checked_all(self):
        status = self.get("status")
        return status["checked"] == status["last"]["seq"]


@contextmanager
def web_server(*arguments, env=None):
    """Run `rota web`, which must stop cleanly when it is told to."""
    command = [sys.executable, "-m", "rota", "web", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
        try:
            yield WebServer(process.stdout.readline().strip(), process.pid)
        finally:
            process.terminate()
    if process.returncode:
        raise AssertionError(f"rota web exited with {process.returncode}")


def new_page(browser, zone="UTC"):
    page = browser.new_page(viewport=LAPTOP, timezone_id=zone)
    page.set_default_timeout(PATIENCE_S * 1000)
    return page


@contextmanager
def watched_page(browser, zone="UTC"):
    with new_page(browser, zone) as page, watched(page):
        yield page


@contextmanager
def watched(page):
    """Meanwhile the page may throw nothing, break no policy, and ask no other server."""
    complaints = []

    def note_message(message):  # The browser also logs each refusal, which the page handles.
        if message.type == "error" and "Failed to load resource" not in message.text:
            complaints.append(message.text)

    def note_request(request):
        if not request.url.startswith(("file:", "data:", "http://127.0.0.1:")):
            complaints.append(request.url)

    def note_error(error):
        complaints.append(error)

    listeners = {"pageerror": note_error, "console": note_message, "request": note_request}
    for event, listener in listeners.items():
        page.on(event, listener)
    try:
        yield
    finally:
        for event, listener in listeners.items():
            page.remove_listener(event, listener)
    assert not complaints
