"""Leaves the cluster as it was. It goes by the log, so it also clears up after a killed run."""

from functools import partial

from rota_events.errors import Unreachable
from rota_events.inputs import Cancel, Configure, RemoveNode
from rota_events.times import SECOND
from rota_replay.publish.remote import Remote
from rota_replay.publish.stage import Stage

ROUNDS = 30


async def clear(remote: Remote, stage: Stage) -> None:
    remote.outbox.clear()
    stage.begin([])
    stage.fleet.shut_down()

    def cleared_or_past(until_us: int) -> bool:
        return not _leftovers(remote) or stage.clock.now_us >= until_us

    for _ in range(ROUNDS):
        await _remove_fakes(remote)
        await _restore_config(remote)
        await stage.play(partial(cleared_or_past, stage.clock.now_us + SECOND))
        if not _leftovers(remote):
            return
    raise Unreachable(f"the cluster did not let go of {', '.join(_leftovers(remote)[:20])}")


def _leftovers(remote: Remote) -> list[str]:
    pools = (pool for pool in remote.state.pools.values() if pool.config.test)
    return [
        *(job.id for job in remote.fake_jobs()),
        *(node.name for node in remote.fake_nodes()),
        *(machine for pool in pools for machine in pool.machines),
    ]


async def _remove_fakes(remote: Remote) -> None:
    if jobs := [job.id for job in remote.fake_jobs() if not job.cancelling]:
        remote.outbox.append((Cancel(jobs=jobs, test=True), None))
    for node in remote.fake_nodes():
        removal = RemoveNode(node=node.name, reason="the test is over", force=True, test=True)
        remote.outbox.append((removal, None))
    if remote.outbox:
        await remote.flush()


async def _restore_config(remote: Remote) -> None:
    """As a test event if it can be. Real work that came meanwhile must not prevent it."""
    if remote.state.config != remote.real_config:
        remote.outbox.append((Configure(config=remote.real_config, test=True), None))
        await remote.flush()
    if remote.state.config != remote.real_config:
        await remote.configure(remote.real_config)
