"""Removes the fakes from a cluster, and restores its configuration.

It finds them in the log, so it also cleans up after a run that was killed.
"""

from functools import partial

from rota_events.errors import Unreachable
from rota_events.inputs import Cancel, Configure, RemoveNode
from rota_events.times import SECOND
from rota_replay.publish.player import ScenarioPlayer
from rota_replay.publish.remote import RemoteCluster

ROUNDS = 30


async def clear(remote: RemoteCluster, player: ScenarioPlayer) -> None:
    """Clean up, and raise Unreachable if fakes remain after `ROUNDS` tries."""
    remote.outbox.clear()
    player.begin([])
    player.fleet.shut_down()

    def cleared_or_past(until_us: int) -> bool:
        return not leftovers(remote) or player.clock.now_us >= until_us

    for _ in range(ROUNDS):
        await _remove_fakes(remote)
        await _restore_config(remote)
        await player.play(partial(cleared_or_past, player.clock.now_us + SECOND))
        if not leftovers(remote):
            return
    raise Unreachable(f"the cluster still has these fakes: {', '.join(leftovers(remote)[:20])}")


def leftovers(remote: RemoteCluster) -> list[str]:
    """Return the ids of the fake jobs, and the names of the fake nodes and machines."""
    pools = (pool for pool in remote.state.pools.values() if pool.config.test)
    return [
        *(job.id for job in remote.fake_jobs()),
        *(node.name for node in remote.fake_nodes()),
        *(machine for pool in pools for machine in pool.machines),
    ]


async def _remove_fakes(remote: RemoteCluster) -> None:
    if jobs := [job.id for job in remote.fake_jobs() if not job.cancelling]:
        remote.outbox.append((Cancel(jobs=jobs, test=True), None))
    for node in remote.fake_nodes():
        removal = RemoveNode(node=node.name, reason="the test is over", force=True, test=True)
        remote.outbox.append((removal, None))
    if remote.outbox:
        await remote.flush()


async def _restore_config(remote: RemoteCluster) -> None:
    """Put the real configuration back, as a test event if possible and else as an administrator.

    The test event is refused if real work has arrived meanwhile.
    """
    if remote.state.config != remote.real_config:
        remote.outbox.append((Configure(config=remote.real_config, test=True), None))
        await remote.flush()
    if remote.state.config != remote.real_config:
        await remote.configure(remote.real_config)
