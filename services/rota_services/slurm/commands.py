"""Runs Slurm's own programs. Each function raises SlurmError unless it is known to have worked.

Jobs are known by a name that is chosen before they are submitted, because Slurm's job ids start
again if its controller loses its state. Only this user's jobs are ever listed or cancelled.
"""

import asyncio
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress

from rota_events.errors import BadInput
from rota_services.slurm.listing import FORMAT, SqueueListing, parse_listing
from rota_services.slurm.requests import SlurmError, without_clashes

PROGRAMS = ("sbatch", "squeue", "scancel", "scontrol", "sinfo")
PATIENCE_S = 60
# SQUEUE_PARTITION and its kin would hide jobs, and sbatch hands its variables on to the job.
NEEDED_VARIABLES = ("PATH", "HOME", "LD_LIBRARY_PATH", "SLURM_CONF", "SLURM_CONF_SERVER")


def require_slurm() -> None:
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        raise BadInput(f"Slurm's programs are not on the PATH: {', '.join(missing)}")


async def sbatch(
    name: str,
    script: str,
    options: Sequence[str] = (),
    *,
    arguments: Sequence[str] = (),
    env: Mapping[str, str] | None = None,
) -> str:
    """Submit a job that inherits `env`, and return its id. Of two `options`, the later wins.

    After an error, look for the name before submitting again: the job may exist, or turn up.
    """
    fixed = [f"--job-name={name}", "--no-requeue", "--parsable", "--ignore-pbs"]
    script_file = ["/dev/stdin", *arguments] if arguments else []
    options = without_clashes(options)
    printed = await _run("sbatch", *options, *fixed, *script_file, stdin=script, env=env)
    if not (found := re.search(r"^(\d+)(;.*)?$", printed, re.MULTILINE)):
        raise SlurmError(f"sbatch printed no job id: {printed[:200]!r}")
    return found[1]


async def squeue() -> SqueueListing:
    """List all this user's jobs, including those that finished in the last few minutes."""
    options = ["--all", "--states=all", "--noheader", f"--Format={FORMAT}"]
    return parse_listing(await _run("squeue", _own_jobs(), *options))


async def scancel(name: str) -> None:
    """Cancel a job. One that runs gets TERM, and KILL after the site's `KillWait`."""
    await _run("scancel", _own_jobs(), f"--name={name}")


async def send_term(name: str) -> None:
    """Send TERM, and no KILL, to all of a job's processes if it runs.

    Signalling a job that is still pending would block.
    """
    await _run(
        "scancel", _own_jobs(), f"--name={name}", "--state=running", "--signal=TERM", "--full"
    )


async def set_nice(job_id: str, nice: int) -> None:
    await _run("scontrol", "update", f"JobId={job_id}", f"Nice={nice}")


async def sinfo(*options: str) -> str:
    return await _run("sinfo", "--noheader", *options)


async def whose_view() -> str:
    """Describe this user and Slurm cluster. Two processes with equal views see the same jobs."""
    settings = await _run("scontrol", "show", "config")
    if not (found := re.search(r"^ClusterName\s*= (.*)$", settings, re.MULTILINE)):
        raise SlurmError("scontrol did not name the cluster")
    return f"uid {os.getuid()} of the Slurm cluster {found[1]}"


def _own_jobs() -> str:
    return f"--user={os.getuid()}"


async def _run(
    program: str, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None
) -> str:
    needed = {name: os.environ[name] for name in NEEDED_VARIABLES if name in os.environ}
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            shutil.which(program) or program,
            *arguments,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env={**needed, **(env or {})},
        )
    except OSError as error:
        raise SlurmError(f"cannot run {program}: {error.strerror}", exited=False) from None
    try:
        async with asyncio.timeout(PATIENCE_S):
            printed, complaint = await process.communicate(os.fsencode(stdin))
    except TimeoutError:
        raise SlurmError(f"{program} gave no answer in {PATIENCE_S} s", exited=False) from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
    if status := process.returncode:
        lines = dict.fromkeys(complaint.decode(errors="replace").strip().splitlines())
        message = "; ".join(lines)[:500] or f"{program} ended with status {status}"
        raise SlurmError(message, exited=status > 0)
    return printed.decode(errors="replace")
