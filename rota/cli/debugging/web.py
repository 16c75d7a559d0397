"""`rota web`: a live page of a cluster, or of any log."""

import asyncio
import os
import re
import secrets
import signal
import socket
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rota.cli.support.citing import quoted_lines
from rota.cli.support.log_source import LogArguments, LogFormatName, ReaderFile, open_log
from rota.cli.support.options import Dir, Json, RuleFiles, Url
from rota.cli.support.output import plain, print_json, print_note
from rota.cli.support.policies import LoadRecordedPolicy, load_policies
from rota_events.errors import BadInput

if TYPE_CHECKING:
    from rota.web.cluster_link import ClusterLink
    from rota_replay.web.server.app import Site

NICENESS = 10
TOKEN_VARIABLE = "ROTA_WEB_TOKEN"


def web(
    log: LogArguments = None,
    port: Annotated[
        int,
        typer.Option(
            min=0,
            max=65535,
            metavar="N",
            help="The port to listen on. Default: a free one.",
            show_default=False,
        ),
    ] = 0,
    host: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS",
            help="The address to listen on. Nothing is encrypted, so beyond loopback use a "
            "network that you trust, or a proxy with TLS.",
        ),
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Answer to this name too, such as a proxy's. May be repeated.",
        ),
    ] = None,
    read_only: Annotated[
        bool, typer.Option("--read-only", help="Refuse to cancel, hold, resume and retry jobs.")
    ] = False,
    rule_files: RuleFiles = None,
    load_policy: LoadRecordedPolicy = None,
    format: LogFormatName = None,
    reader: ReaderFile = None,
    json: Json = False,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Serve a web page of the cluster, live or at any past moment, until Ctrl-C.

    The first line of output is the page's address. It holds a token, and whoever has that can see
    the jobs and act on them with your rights. The token is new each time, unless ROTA_WEB_TOKEN
    gives one. With a LOG, the page shows that log, and can change nothing.

    \b
    Examples:
      rota web
      rota web old.db --port 8080
    """
    if not find_spec("aiohttp"):
        raise BadInput("`rota web` needs a web server: install it with pip install 'rota[web]'")
    from rota.web.cluster_link import ClusterLink
    from rota.web.run_output import output_beside
    from rota_replay.check import Checker, load_rules
    from rota_replay.web.server.app import Site
    from rota_replay.web.server.open_log import indexed

    token, checker = _token(), Checker(load_rules(rule_files or []))
    load_policies(load_policy)
    os.nice(NICENESS)  # A scheduler on this machine goes first.
    with (
        _listen(host, port) as listener,
        open_log(log, folder, url, again=True, format=format, reader=reader) as original,
        indexed(original) as source,
    ):
        name, cite = plain(Path(source.name).name), partial(quoted_lines, original)
        site = Site(name, source, checker, cite, token, read_only=read_only)
        site.hosts, link = [host, *(allow_host or ())], None
        if log is None:
            copy = source.log.path if source.log and source is not original else None
            link = ClusterLink(folder, url, copy)
            name = socket.gethostname() if copy is None else "cluster"
            site = replace(site, name=name, cluster=link, read_output=link.read_output)
        else:
            site.read_output = output_beside(source)
        asyncio.run(_serve(site, link, listener, json))


def _token() -> str:
    token = os.environ.get(TOKEN_VARIABLE) or secrets.token_urlsafe(24)
    if not re.fullmatch(r"[A-Za-z0-9_-]{16,200}", token):
        raise BadInput(f"{TOKEN_VARIABLE} must be 16 to 200 letters, digits, - or _")
    return token


def _listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        why = getattr(error, "strerror", None) or str(error)
        raise BadInput(f"cannot listen on {host}, port {port}: {why.split(' (')[0]}") from None


async def _serve(
    site: "Site", link: "ClusterLink | None", listener: socket.socket, json: bool
) -> None:
    from rota_replay.web.server.app import serving
    from rota_services.monitoring.addresses import url_of

    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    async with AsyncExitStack() as stack:
        if link:
            await stack.enter_async_context(link.kept_up())
        await stack.enter_async_context(serving(site, listener))
        host, port = listener.getsockname()[:2]
        address = f"{url_of(host, port)}/?token={site.token}"
        if json:
            print_json({"url": address, "token": site.token})
        else:
            print(address, flush=True)
        if not ip_address(host).is_loopback:
            print_note(f"it listens on {host}, and neither the token nor the page is encrypted")
        print_note("open that address in a browser; Ctrl-C stops the server")
        await stopped.wait()
