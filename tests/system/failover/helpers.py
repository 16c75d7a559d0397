import asyncio
from contextlib import asynccontextmanager

import psutil

from rota import JobSpec
from rota_events.times import SECOND
from tests.support.cluster import until
from tests.support.replicas import Site

REPLICA = ("scheduler", "--replicas", "1")


async def submit(client, name, **fields):
    spec = JobSpec(name=name, **{"command": "true"} | fields)
    async with asyncio.timeout(90):
        return (await client.submit(spec, key=name, timeout=None)).jobs


async def names(client):
    return [job.name for job in await client.jobs(finished=True)]


async def lead(site, name, *command, **options):
    """Start a scheduler, and wait until it leads."""
    before = site.leads(name) if name in site.processes else 0
    site.start(name, *command, **options)
    await until(lambda: site.leads(name) > before)


async def stand_by(site, name, *command):
    site.start(name, *command)
    await until(lambda: site.said(name, "standing by"))


NODE_TIMEOUT_S = 3
SCRIPT = """say() {{ echo "$ROTA_ATTEMPT $1" >> {name}; }}; echo $$ > {name}.$ROTA_ATTEMPT
say start; until [ -e {name}.go ]; do sleep 0.1; say tick; done; say end; exit {code}"""


@asynccontextmanager
async def one_node_site(folder):
    with Site(folder) as site:
        (site.folder / "config.yaml").write_text(f"node_timeout: {NODE_TIMEOUT_S}s")
        site.start("watcher", "queue-watcher")
        start_node(site, "n1")
        await lead(site, "a", "scheduler", "--config", site.folder / "config.yaml")
        yield site


def start_node(site, name):
    site.start(name, "node-manager", "--name", name, "--cpu", "4", "--containers", "none")


async def run(site, client, name, code=0, **fields):
    command = SCRIPT.format(name=name, code=code)
    fields |= {"cwd": str(site.folder), "grace_us": SECOND // 2, "backoff_us": 0}
    await submit(client, name, command=command, **fields)
    return await attempt(site, name, 1)


async def attempt(site, name, number):
    """Its shell, once it runs."""
    await until(lambda: f"{number} start" in lines(site, name))
    return psutil.Process(int((site.folder / f"{name}.{number}").read_text()))


def lines(site, name):
    path = site.folder / name
    return path.read_text().splitlines() if path.exists() else []


def let_end(site, *names):
    for name in names:
        (site.folder / f"{name}.go").touch()
