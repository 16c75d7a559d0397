"""The supervisor starts a task that was sent ahead in the slot of one that exits, or not at all."""

import signal

import pytest

from rota_events.protocol.messages import Recall
from rota_services.node_manager.backends.ahead import NO_SLOT, RECALLED
from rota_services.node_manager.backends.commands import Terminate
from tests.support.node import driving, supervisors

GATED = "echo up; while [ ! -e gate ]; do sleep 0.02; done"


@pytest.fixture
async def node(tmp_path):
    async with driving(tmp_path) as driver:
        await driver.first_line(driver.launch(GATED, task("j1", 1), cwd=str(tmp_path)))
        yield driver


def task(array, index, **fields):
    return {"job": f"{array}.{index}" if index > 1 else array, "index": index, **fields}


def send_ahead(node, array="j1", **fields):
    order = task(array, node.launched + 1, ahead=True, **fields)
    return node.launch(f"echo {order['index']} >> ran", order, cwd=str(node.folder))


async def heard_all(node):
    await node.run("true")


async def test_tasks_follow_each_other_in_the_slot_of_their_own_array(node, tmp_path):
    stranger, first, recalled, second = send_ahead(node, "j2"), *map(send_ahead, [node] * 3)
    node.tell(Recall(allocation=recalled, token=1), Recall(allocation="a1", token=1))
    assert await node.end(recalled) == RECALLED and not (tmp_path / "ran").exists()
    (tmp_path / "gate").touch()
    assert (await node.end(second)).exit_code == 0
    links = [
        (node.reports[e].predecessor, node.reports[e].successor) for e in ("a1", first, second)
    ]
    assert links == [("", first), ("a1", second), (first, "")]
    assert (tmp_path / "ran").read_text() == "3\n5\n" and stranger not in node.reports


async def test_a_task_that_is_stopped_hands_nothing_over(node):
    waiting = send_ahead(node)
    node.tell(Terminate("a1"))
    await node.end("a1")
    assert not node.reports["a1"].successor and waiting not in node.reports


async def test_a_task_is_given_back_when_no_slot_comes_free(node):
    assert await node.end(send_ahead(node, within_us=50_000)) == NO_SLOT


async def test_tasks_are_given_back_when_the_manager_goes(node):
    waiting = send_ahead(node)
    await heard_all(node)
    await node.close()
    await node.open()
    assert node.reports[waiting].end == RECALLED


async def test_tasks_are_given_back_when_the_supervisor_is_killed(node, tmp_path):
    waiting = send_ahead(node)
    await heard_all(node)
    [supervisor] = supervisors(tmp_path)
    supervisor.send_signal(signal.SIGKILL)
    assert await node.end(waiting) == RECALLED and not (tmp_path / "ran").exists()
