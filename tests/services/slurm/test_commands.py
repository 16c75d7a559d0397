"""Slurm's programs and what they print, against a real Slurm."""

import psutil
import pytest

from rota_services.slurm import commands
from rota_services.slurm.listing import FIELD_END, JOB_END, parse_listing
from rota_services.slurm.requests import SlurmError, literal_path, resource_options
from tests.support.cluster import until
from tests.support.slurm import private_slurm

QUIET = ["--output=/dev/null"]


@pytest.fixture(scope="module")
def slurm():
    with private_slurm(timeout_s=30) as private:
        yield private


async def finished(name):
    async def look():
        return [job for job in (await commands.squeue()).jobs if job.name == name and job.finished]

    return (await until(look))[0]


def test_the_private_slurm_listens_on_loopback_only(slurm):
    daemons = [each for each in psutil.Process().children() if each.name().startswith("slurm")]
    sockets = [each for daemon in daemons for each in daemon.net_connections()]
    assert {each.laddr.ip[:4] for each in sockets if each.status == "LISTEN"} == {"127."}


async def test_any_name_and_exit_code_is_read_whatever_the_shell_sets(slurm, monkeypatch):
    monkeypatch.setenv("SQUEUE_NAMES", "another")
    name = "a b|c\n7|RUNNING " + "x" * 200
    number = await commands.sbatch(name, '#!/bin/sh\nexit "$1"', QUIET, arguments=["42"])
    await commands.sbatch("killed", "#!/bin/sh\nkill -KILL $$", QUIET)
    job = await finished(name)
    assert (job.id, job.state, job.exit_code) == (number, "FAILED", 42)
    assert job.priority > 2**31
    assert (await finished("killed")).exit_code == 137
    assert (await commands.squeue()).unreadable == 0


@pytest.mark.parametrize("file", ["100%j %x", "back\\slash%j"])
async def test_an_output_path_is_not_a_pattern(slurm, tmp_path, file):
    options = [f"--output={literal_path(str(tmp_path / file))}"]
    await commands.sbatch(file, "#!/bin/sh\necho here", options)
    await finished(file)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {file: "here\n"}


async def test_a_waiting_job_has_its_resources_and_can_be_reniced_and_removed(slurm):
    wanted = {"cpu_milli": 1500, "memory_bytes": 2**20 + 1, "gpu_milli": 1000}
    options = [*QUIET, "--begin=now+1hour", *resource_options(wanted, 61_000_000)]
    number = await commands.sbatch("waits", "#!/bin/sh\n", options)
    shown = slurm.run("scontrol", "show", "job", number).split()
    assert {"CPUs/Task=2", "MinMemoryNode=2M", "TimeLimit=00:02:00", "Requeue=0"} <= set(shown)
    await commands.set_nice(number, 70)
    await commands.send_term("waits")
    assert [job.nice for job in slurm.jobs("PENDING")] == [70]
    await commands.scancel("waits")
    assert (await finished("waits")).state == "CANCELLED"
    await commands.scancel("no such job")


async def test_a_refusal_is_told_from_a_silence(slurm):
    with pytest.raises(SlurmError, match="nvalid partition") as refusal:
        await commands.sbatch("refused", "#!/bin/sh\n", ["--partition=nowhere"])
    assert refusal.value.refused


@pytest.mark.parametrize("site", ["--mem-per-cpu=5M", "--mem-per-gpu=5M", "--cpus-per-gpu=2"])
async def test_rotas_amounts_win_over_options_that_sbatch_refuses_beside_them(slurm, site):
    own = resource_options({"memory_bytes": 2**21, "gpu_milli": 1000})
    number = await commands.sbatch(site, "#!/bin/sh\n", [*QUIET, "--hold", site, *own])
    assert {"CPUs/Task=1", "MinMemoryNode=2M"} <= set(
        slurm.run("scontrol", "show", "job", number).split()
    )
    await commands.scancel(site)


def test_what_cannot_be_read_is_counted():
    good = FIELD_END.join(["7", "RUNNING", "1", "0", "0:0", "None", "name"]) + JOB_END + "\n"
    for bad in ("noise\n" + good, good.replace("7", "x"), good[:-5], "squeue: error\n"):
        listing = parse_listing(good + bad)
        assert ([job.id for job in listing.jobs], listing.unreadable) == (["7"], 1)
