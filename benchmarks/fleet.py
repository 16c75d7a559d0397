"""Runs many node-managers in one process, with the real shell and core on the fake back end."""

import asyncio
import gc
import resource
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from benchmarks.measuring import cluster_in
from benchmarks.released import use_version
from rota.cli.main import OBJECTS_BETWEEN_COLLECTIONS
from rota_events.bus.connection import find_connection
from rota_events.bus.nats import NatsBus
from rota_events.model.resources import CPU, MILLI
from rota_events.model.spec import ArraySpec, Fake, JobSpec
from rota_services import logs
from rota_services.node_manager.backends.live_fake import LiveFakeBackend
from rota_services.node_manager.discovery import NodeDescription
from rota_services.node_manager.shell import NodeShell

NODES_A_CONNECTION = 10
JOIN_WITHIN_S = 120


@contextmanager
def fake_cluster(folder, nodes, cores, check=True, version=None):
    """Start a real `rota up`, and yield it once that many fake nodes have joined.

    `version` is the environment of `rota up`. The nodes are always today's.
    """
    # Real nodes would each sync their identity to a disk of their own, and not in turn to one.
    in_memory = tempfile.TemporaryDirectory(dir="/dev/shm" if Path("/dev/shm").is_dir() else None)
    with in_memory as homes, cluster_in(folder, check) as cluster:
        if version:
            use_version(cluster, version)
        cluster.up("--nodes", "0", "--allow-test-events")
        cluster.env["PYTHONPATH"] = str(Path(__file__).parents[1])
        command = [sys.executable, "-m", __name__, str(folder), homes, str(nodes), str(cores)]
        if cluster.spawn(command, stdout=subprocess.PIPE).stdout.readline() != b"joined\n":
            raise RuntimeError(cluster.output.read_text()[-2000:])
        yield cluster


async def run_array(cluster, tasks, duration_us, timeout):
    spec = JobSpec(array=ArraySpec(ranges=[(1, tasks, 1)]), fake=Fake(duration_us=duration_us))
    async with cluster.client(patience=timeout) as client:
        submission = await client.submit(spec, timeout=None)
        [array] = await client.wait(*submission.jobs, timeout=timeout)
    if array.state != "succeeded":
        raise RuntimeError(f"the array ended as {array}")


async def _serve(folder, homes, nodes, cores):
    shells, connection = [], find_connection(folder, None)
    buses = [await NatsBus.connect(connection) for _ in range(0, nodes, NODES_A_CONNECTION)]
    async with asyncio.TaskGroup() as tasks:
        async with asyncio.timeout(JOIN_WITHIN_S):
            for number in range(nodes):
                bus = buses[number // NODES_A_CONNECTION]
                node = NodeDescription(name=f"n{number}", capacity={CPU: cores * MILLI})
                shells.append(NodeShell(bus, homes / node.name, node, LiveFakeBackend()))
                tasks.create_task(shells[-1].run())
            for shell in shells:
                await shell.joined.wait()
        print("joined", flush=True)


if __name__ == "__main__":
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # each node holds a lock
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    logs.set_up("fleet", "warning")
    asyncio.run(_serve(*map(Path, sys.argv[1:3]), *map(int, sys.argv[3:])))
