"""A node's terminals, when messages are lost or repeated and clients are silent."""

import os

import pytest

from rota.client.session import read_answer
from rota_events.bus import encode
from rota_events.bus.memory import MemoryBus
from rota_events.clocks import uptime_us
from rota_events.inputs import End, Report
from rota_events.model.spec import JobSpec, Terminal
from rota_events.protocol import subjects
from rota_events.protocol.terminals import HangUp, ReadTerminal, TerminalAnswer, WriteTerminal
from rota_services.node_manager import terminals
from rota_services.node_manager.backends.commands import Launch
from tests.support.cluster import PATIENCE, until
from tests.support.node import driving, start

J1 = {"job": "j1", "attempt": 1}
ENDED = Report(allocation="a1", token=1, started=True, end=End(how="exited", exit_code=4))


class Node:
    """A server with one terminal, whose job's side is `job`."""

    def __init__(self):
        self.bus = MemoryBus("ada")
        self.server = terminals.TerminalServer(self.bus)
        self.device = self.server.open(start(), Terminal(piped_input=True, piped_output=True))
        self.job = os.open(self.device, os.O_RDWR | os.O_NOCTTY)

    async def ask(self, request):
        data = request if isinstance(request, bytes) else encode(request)
        answer = await self.bus.request(subjects.terminal("n1", "ada"), data, PATIENCE)
        return read_answer(answer, TerminalAnswer)


@pytest.fixture
async def node():
    node = Node()
    await node.bus.subscribe(subjects.all_terminals("n1"), node.server.on_request)
    yield node
    node.server.close()
    os.close(node.job)


async def test_a_repeated_request_neither_doubles_nor_loses_a_byte(node):
    for offset, data in [(0, b"ab"), (0, b"ab"), (1, b"bc\n"), (0, b"ab")]:
        taken = (await node.ask(WriteTerminal(**J1, offset=offset, data=data))).taken
    assert (taken, os.read(node.job, 99)) == (4, b"abc\n")

    os.write(node.job, b"one")
    assert (await node.ask(ReadTerminal(**J1, offset=0))).data == b"one"
    os.write(node.job, b"last")
    node.server.note(ENDED)
    answers = [await node.ask(ReadTerminal(**J1, offset=offset)) for offset in (0, 3, 3, 7)]
    assert [each.data for each in answers] == [b"one", b"last", b"last", b""]
    assert answers[-1] == TerminalAnswer(ended=True, exit_code=4)


async def test_input_that_nobody_reads_is_refused_and_not_piled_up(node):
    lines, taken = b"line\n" * 10_000, [0]
    for _ in range(50):
        taken.append((await node.ask(WriteTerminal(**J1, offset=taken[-1], data=lines))).taken)
    assert 0 < taken[-2] == taken[-1] < 3 * len(lines)


@pytest.mark.parametrize(
    ("request_", "complaint"),
    [
        (b"\xff", "malformed"),
        (WriteTerminal(**J1, offset=1), "input is missing"),
        (WriteTerminal(**J1, offset=0, size=(0, 1 << 16)), "Expected `int` >= 1"),
        (WriteTerminal(**J1, offset=0, data=bytes(1 << 17)), "length <= 65536"),
        (ReadTerminal(**J1, offset=1), "another client"),
        (HangUp(job="j1", attempt=2), "no longer has it"),
    ],
    ids=range(6),
)
async def test_a_bad_request_is_told_why_and_does_no_harm(node, request_, complaint):
    assert complaint in (await node.ask(request_)).error
    assert (await node.ask(WriteTerminal(**J1, offset=0, data=b"x"))).taken == 1


async def test_a_write_that_cannot_be_answered_has_no_effect(node):
    write = encode(WriteTerminal(**J1, offset=0, data=b"lost"))
    node.bus.publish(subjects.terminal("n1", "ada"), write, "somewhere.else")
    assert (await node.ask(WriteTerminal(**J1, offset=0))).taken == 0


async def test_silence_counts_from_the_start_and_frees_everything(node):
    def fall_silent():
        for _ in range(100):
            node.server._tick()

    fall_silent()
    assert not (await node.ask(WriteTerminal(**J1, offset=0))).error
    node.server.note(Report(allocation="a1", token=1, started=True))
    fall_silent()
    assert os.read(node.job, 1) == b""
    assert "heard nothing" in (await node.ask(WriteTerminal(**J1, offset=0))).error
    files = len(os.listdir("/dev/fd"))
    node.server.note(ENDED)
    fall_silent()
    assert len(os.listdir("/dev/fd")) == files - 1


async def test_a_job_does_not_start_on_a_terminal_that_was_hung_up(node, tmp_path):
    await node.ask(HangUp(**J1))
    assert node.server.open(start("a2"), Terminal()) != node.device
    async with driving(tmp_path) as driver:
        order = start(spec=JobSpec(command="true", terminal=Terminal()))
        driver.tell(Launch(driver.cluster, order, uptime_us() + order.within_us, None, node.device))
        end = await until(lambda: "a1" in driver.reports and driver.reports["a1"].end)
    assert (end.how, end.detail) == (
        "start-failed",
        "its terminal was closed before it could start",
    )
