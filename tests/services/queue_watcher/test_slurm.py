"""The queue-watcher's one poll."""

import asyncio

import msgspec

from rota_events.bus import encode
from rota_events.bus.memory import MemoryBus
from rota_events.protocol import subjects
from rota_services.queue_watcher.slurm import SlurmWatcher
from rota_services.slurm import commands
from rota_services.slurm.polls import PollRequest, PollResult
from tests.support.cluster import until
from tests.support.slurm import private_slurm


async def test_nodes_share_a_poll_and_one_that_asks_during_it_waits_for_the_next(monkeypatch):
    bus = MemoryBus()
    polls, answers, real = [], {}, commands.squeue

    def ask(node, view):
        question = PollRequest(session=node, number=1, view=view)
        bus.publish(subjects.slurm_question(node), encode(question))

    async def squeue():
        polls.append(listing := await real())
        if len(polls) == 1:
            await commands.sbatch("rota-new", "#!/bin/sh\n", ["--hold"])
            ask("late", view)
            await asyncio.sleep(0.05)
        return listing

    def hear(message):
        answers[subjects.speaker(message.subject)] = msgspec.json.decode(
            message.data, type=PollResult
        )

    with private_slurm(timeout_s=30):
        monkeypatch.setattr(commands, "squeue", squeue)
        view = await commands.whose_view()
        await commands.sbatch("not Rota's", "#!/bin/sh\n", ["--hold"])
        await bus.subscribe("rota.slurm.*", hear)
        watching = asyncio.create_task(SlurmWatcher(bus, 0).run())
        await asyncio.sleep(0.05)
        bus.publish(subjects.slurm_question("junk"), b"{")
        ask("one", view), ask("two", view), ask("stranger", "uid 7 of the Slurm cluster other")
        await until(lambda: len(answers) == 4)
        watching.cancel()
    assert len(polls) == 2
    assert answers["one"].listing.jobs == answers["two"].listing.jobs == []
    assert [job.name for job in answers["late"].listing.jobs] == ["rota-new"]
    assert answers["stranger"].listing is None
    assert "not of uid 7" in answers["stranger"].error
