"""`rota scheduler` and `rota queue-watcher`. Each waits for a NATS server that is not up yet."""

from pathlib import Path
from typing import Annotated

import typer

from rota.cli.options import Dir, Listen, Url

ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config",
        envvar="ROTA_CONFIG",
        help="A configuration to apply at the start. Without it, the log's stands.",
    ),
]
AllowTestEvents = Annotated[
    bool,
    typer.Option(
        "--allow-test-events",
        envvar="ROTA_ALLOW_TEST_EVENTS",
        help="Take the fake nodes and jobs of `rota publish`.",
    ),
]


def scheduler(
    folder: Dir = None,
    url: Url = None,
    config: ConfigFile = None,
    allow_test_events: AllowTestEvents = False,
    listen: Listen = None,
) -> None:
    """Run the scheduler, which makes every decision and writes DIR/log.db."""
    from rota_events.files.config import read_config
    from rota_events.folder import LOG_FILE, cluster_folder
    from rota_services.launch.worker import run_worker
    from rota_services.scheduler.shell import run_scheduler

    chosen = read_config(config) if config else None
    path = cluster_folder(folder) / LOG_FILE
    run_worker(
        "scheduler",
        folder,
        url,
        lambda bus: run_scheduler(bus, path, config=chosen, allow_test_events=allow_test_events),
        listen=listen,
    )


def queue_watcher(folder: Dir = None, url: Url = None, listen: Listen = None) -> None:
    """Run a queue-watcher, which checks submissions and hands them to the scheduler."""
    from rota_services.launch.worker import run_worker
    from rota_services.queue_watcher.shell import run_queue_watcher

    run_worker("queue-watcher", folder, url, run_queue_watcher, listen=listen)
