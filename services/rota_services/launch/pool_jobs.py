"""Finds and stops the jobs on pools' nodes, as `rota up` stops.

A `local` machine's jobs are ended without its node-manager. It reports them stopped when it
returns, and they are queued again at no cost. Removing the node would only get the job a new one.
"""

import asyncio
from pathlib import Path

import msgspec

from rota_events.bus import Bus, NoAnswer
from rota_events.protocol import subjects
from rota_events.protocol.queries import Answer, Pools, ViewPools
from rota_events.protocol.wire import decode, encode
from rota_services.launch.cluster_calls import ANSWER_TIMEOUT_S, list_nodes
from rota_services.node_manager.folder import node_folder
from rota_services.node_manager.supervisor.client import stop_all_jobs
from rota_services.providers.provider import machines_folder

_POOLS = msgspec.json.Decoder(Answer[Pools])


class PoolJobs(msgspec.Struct):
    """Counts the jobs on pools' nodes. `folders` are those of the nodes on this machine."""

    any_local: bool = False
    here: int = 0
    elsewhere: int = 0
    folders: list[Path] = []

    async def stop_here(self) -> None:
        await asyncio.gather(*map(stop_all_jobs, self.folders))


async def find_pool_jobs(bus: Bus, folder: Path) -> PoolJobs:
    data = await bus.request(subjects.query(bus.user), encode(ViewPools()), ANSWER_TIMEOUT_S)
    answer = decode(data, _POOLS)
    if answer.value is None:
        raise NoAnswer(answer.error)
    found, nodes = PoolJobs(), await list_nodes(bus)
    for name, pool in answer.value.pools.items():
        jobs = {job for node in nodes.values() if node.pool == name for job in node.jobs}
        if pool.config.provider == "local":
            machines = machines_folder(folder, answer.value.cluster, pool.config)
            found.any_local = True
            found.here += len(jobs)
            found.folders += [node_folder(machines, machine) for machine in pool.machines]
        elif not pool.config.test:
            found.elsewhere += len(jobs)
    return found
