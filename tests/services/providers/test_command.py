import signal

import msgspec
import psutil
import pytest

from rota_events.bus import encode
from rota_events.inputs import Configure
from rota_events.model.config import Config, PoolConfig
from rota_events.protocol import subjects
from rota_events.protocol.messages import PoolOrder
from tests.support.cloud import Cloud
from tests.support.cluster import Cluster, eventually, is_gone


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path / "c") as cluster:
        yield cluster


@pytest.fixture
def cloud(tmp_path, cluster):
    return Cloud(tmp_path / "cloud", cluster)


def prefix(cluster):
    return f"rota-{cluster.facts('leader.elected')[0].cluster}-"


def another_watcher(cluster, folder):
    cluster.env["ROTA_TOKEN_FILE"] = str(cluster.folder / "token")
    url = (cluster.folder / "url").read_text().strip()
    return cluster.worker("queue-watcher", "--dir", folder, "--url", url)


async def test_two_watchers_and_a_kill_in_mid_create_make_one_machine(cluster, cloud, tmp_path):
    hostile = "$(touch${IFS}pwned);'\"`x`"
    cluster.up("--nodes", "0", "--config", cloud.config(idle_timeout=0, labels={"k": hostile}))
    (cloud.folder / "hold").touch()
    cluster.rota("submit", "--", "true")
    eventually(cloud.calls)
    cluster.children()["queue-watcher"].send_signal(signal.SIGKILL)
    another_watcher(cluster, tmp_path / "second")
    cloud.looked_again(8)
    (cloud.folder / "hold").unlink()
    cluster.rota("wait", "j1")
    eventually(lambda: not cloud.machines() and not cluster.json("nodes"))
    assert cloud.calls() == [prefix(cluster) + "p-1"]
    assert cluster.facts("node.joined")[0].labels["k"] == hostile
    assert not cluster.facts("pool.blocked") and not (cloud.folder / "pwned").exists()

    # The order comes again, long after the destroy, as from this leader and from an older one.
    async with cluster.client() as client:
        pools = await client.pools()
        late = PoolOrder(
            action="create",
            cluster=pools.cluster,
            epoch=pools.epoch,
            node="p-1",
            pool="p",
            config=pools.pools["p"].config,
        )
        for order in (late, msgspec.structs.replace(late, epoch=0, node="p-2")):
            client.bus.publish(subjects.provide("p"), encode(order))
    cloud.looked_again(6)
    assert len(cloud.calls()) == 1


def test_watchers_that_race_ask_for_each_machine_once(cluster, cloud, tmp_path):
    touch = 'cd "$CLOUD"; echo "$ROTA_MACHINE" >>calls; sleep 0.3; : >"machines/$ROTA_MACHINE"'
    cluster.up("--nodes", "0", "--config", cloud.config({"create": touch}, max_nodes=12))
    another_watcher(cluster, tmp_path / "second")
    eventually(lambda: cluster.output.read_text().count('"watching"') == 2)
    cloud.looked_again()
    cluster.rota("submit", "--array", "1-12", "--", "true")
    eventually(lambda: len(cluster.facts("node.created")) == 12)
    assert sorted(cloud.calls()) == cloud.machines() and len(cloud.machines()) == 12


def test_gone_needs_a_listing_that_worked_and_only_own_orphans_go(cluster, cloud):
    cluster.up("--nodes", "0", "--config", cloud.config())
    cluster.rota("submit", "--", "sleep", "600")
    eventually(lambda: cluster.facts("allocation.started"))
    ours = prefix(cluster)
    strangers = ["database", "rota-000000000000-p-7", ours + "other-1"]
    for name in (*strangers, ours + "p-99"):
        (cloud.folder / "machines" / name).touch()
    eventually(lambda: cloud.machines() == sorted([*strangers, ours + "p-1"]))

    (cloud.folder / "blind").touch()
    cloud.looked_again(2)
    machine = cloud.folder / "machines" / f"{ours}p-1"
    manager = psutil.Process(int(machine.read_text()))
    machine.unlink()
    manager.kill()
    eventually(lambda: is_gone(manager))
    cloud.looked_again()
    assert not cluster.facts("node.destroyed")
    (cloud.folder / "blind").unlink()
    eventually(lambda: len(cluster.facts("allocation.started")) == 2)
    assert [fact.node for fact in cluster.facts("node.destroyed")] == ["p-1"]


def test_a_machine_that_comes_after_its_node_was_given_up_is_destroyed(cluster, cloud):
    cluster.up("--nodes", "0", "--config", cloud.config())
    (cloud.folder / "hold").touch()
    cluster.rota("submit", "--", "true")
    eventually(cloud.calls)
    cluster.rota("cancel", "j1")
    cluster.rota("node", "remove", "p-1")
    cloud.looked_again()
    assert not cluster.facts("node.destroyed"), "its create is still under way"
    (cloud.folder / "hold").unlink()
    eventually(lambda: cluster.facts("node.destroyed"))
    assert not cloud.machines() and len(cloud.calls()) == 1


def test_a_refusal_blocks_the_pool_in_the_commands_own_words(cluster, cloud):
    cluster.up("--nodes", "0", "--config", cloud.config())
    (cloud.folder / "refuse").write_text("81")
    cluster.rota("submit", "--", "true")
    (blocked,) = eventually(lambda: cluster.facts("pool.blocked"))
    assert blocked.reason == "capacity" and blocked.detail.endswith("status 81: not today")
    local = cloud.folder / "local.yaml"
    local.write_text("pools: {p: {provider: local, capacity: {cpu: 1}}}")
    assert "cannot change" in cluster.rota("config", "apply", local, status=2).stderr


async def test_options_that_no_client_checked_block_the_pool(cluster):
    cluster.up("--nodes", "0")
    pool = PoolConfig(provider="command", capacity={"cpu_milli": 1000})
    async with cluster.client() as client:
        await client.send(Configure(config=Config(pools={"p": pool})))
    cluster.rota("submit", "--", "true")
    (blocked,) = eventually(lambda: cluster.facts("pool.blocked"))
    assert "needs the options create, list, destroy" in blocked.detail
