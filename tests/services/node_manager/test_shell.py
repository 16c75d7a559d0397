"""The shell on the memory bus, with the test as its scheduler."""

import asyncio
from contextlib import asynccontextmanager

import msgspec
import pytest

from rota_events.bus import Message, encode
from rota_events.bus.memory import MemoryBus
from rota_events.errors import BadInput
from rota_events.inputs import Join, Progress
from rota_events.model.spec import Fake, JobSpec
from rota_events.protocol import subjects
from rota_events.protocol.messages import Heartbeat, Stop
from rota_events.protocol.queries import MAX_OUTPUT_CHUNK, Output, ReadOutput
from rota_events.times import HOUR
from rota_services.node_manager.backends.live_fake import LiveFakeBackend
from rota_services.node_manager.backends.process import ProcessBackend
from rota_services.node_manager.discovery import NodeDescription
from rota_services.node_manager.folder import node_folder
from rota_services.node_manager.output.files import output_path
from rota_services.node_manager.output.server import OutputServer
from rota_services.node_manager.shell import NodeShell
from tests.support.cluster import until
from tests.support.node import driving, orders, start

NODE = NodeDescription(name="n.1 *", capacity={"cpu_milli": 1000}, lifetime_us=HOUR)


class Peer:
    def __init__(self):
        self.bus = MemoryBus()
        self.heard = []

    def hear(self, message):
        self.heard.append(msgspec.json.decode(message.data, type=Join | Progress | Heartbeat))

    def order(self, *given, **fields):
        message = orders(*given, incarnation=self.heard[0].incarnation, **fields)
        self.bus.publish(subjects.orders(NODE.name), encode(message))

    def ends(self):
        batches = [each.reports for each in self.heard if isinstance(each, Progress)]
        return [report.end for batch in batches for report in batch if report.end]

    async def read(self, **where):
        subject = subjects.output(NODE.name, self.bus.user)
        answer = await self.bus.request(subject, encode(ReadOutput(attempt=1, **where)), 60)
        return msgspec.json.decode(answer, type=Output)


@asynccontextmanager
async def running(folder, backend):
    peer = Peer()
    await peer.bus.subscribe(subjects.ALL_REPORT, peer.hear)
    shell = NodeShell(peer.bus, folder, NODE, backend)
    task = asyncio.create_task(shell.run())
    try:
        await until(lambda: peer.heard or task.done())
        if task.done():
            task.result()
        peer.bus.publish(subjects.orders(NODE.name), b"not json")
        peer.order(acked=[peer.heard[0].batch])
        await shell.joined.wait()
        yield peer
    finally:
        task.cancel()
        await asyncio.wait([task])


async def test_a_folder_has_one_manager_and_remembers_who_it_is(tmp_path):
    backend = LiveFakeBackend()
    async with running(tmp_path, backend) as first:
        first.order(
            start("a1", JobSpec(fake=Fake())), start("a2", JobSpec(fake=Fake(duration_us=9)))
        )
        await until(first.ends)
        with pytest.raises(BadInput, match="another node-manager"):
            await NodeShell(first.bus, tmp_path, NODE, LiveFakeBackend()).run()
    async with running(tmp_path, backend) as second:
        old, new = first.heard[0], second.heard[0]
    assert (old.cluster, new.cluster, new.home, new.test) == ("", "c1", old.home, True)
    assert new.incarnation > old.incarnation and 0 < new.lifetime_us < HOUR
    assert (new.running, new.ended) == (["a1"], ["a2"])


async def test_output_is_served_in_pieces_and_is_complete_only_at_the_end(tmp_path):
    size = MAX_OUTPUT_CHUNK + 5
    path = output_path(tmp_path, "c1", "j1", 1)
    try:
        async with running(tmp_path, ProcessBackend(tmp_path)) as peer:
            peer.order(start("a1", JobSpec(command=f"head -c {size} /dev/zero; sleep 300")))
            await until(lambda: path.exists() and path.stat().st_size == size)
        async with running(tmp_path, ProcessBackend(tmp_path)) as peer:
            assert await peer.read(job="j1", offset=size - 1) == Output(data=b"\0")
            peer.order(Stop(allocation="a1", token=1))
            await until(peer.ends)
            assert await peer.read(job="j1") == Output(data=bytes(MAX_OUTPUT_CHUNK))
            assert await peer.read(job="j1", offset=size - 1) == Output(data=b"\0", complete=True)
            assert (await peer.read(job="j1", cluster="c2")).error
            assert (await peer.read(job="../c1/j1")).error
    finally:
        async with driving(tmp_path):
            pass


def test_output_goes_only_to_its_owner_and_admins(tmp_path):
    path = output_path(tmp_path, "c1", "j1", 1)
    server = OutputServer(tmp_path, authenticated=True)
    server.begin("a1", path, "ann")
    path.write_text("private")
    question = encode(ReadOutput(job="j1", attempt=1))
    served = [
        user
        for user in ("ann", "boss", "eve", path.owner())
        if server.answer(Message(subjects.output("n", user, user == "boss"), question), "c1").data
    ]
    assert served == ["ann", "boss"]


def test_any_name_makes_one_distinct_folder(tmp_path):
    names = ["..", "a/b", "é" * 256, "é" * 255]
    for name in names:
        node_folder(tmp_path, name).mkdir(parents=True)
    assert len(list((tmp_path / "nodes").iterdir())) == len(names)
