import asyncio

from rota import JobSpec
from tests.support.cluster import until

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
