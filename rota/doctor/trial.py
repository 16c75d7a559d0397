"""Runs one real job, as a node on this machine would, in a temporary folder."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

from rota.doctor.findings import Finding
from rota_events.bus.connection import local_user
from rota_events.clocks import uptime_us
from rota_events.errors import RotaError
from rota_events.files.submitter import as_submitted
from rota_events.inputs import End, Report
from rota_events.model.spec import JobSpec
from rota_events.protocol.messages import Start
from rota_events.times import SECOND
from rota_services import logs
from rota_services.node_manager.backends.commands import Forget, Launch
from rota_services.node_manager.backends.process import ProcessBackend
from rota_services.node_manager.output.files import output_path

PATIENCE_S = 30
CLUSTER = "doctor"
COMMAND = "echo out; echo err >/dev/stderr"
EXPECTED = "out\nerr\n"


def check_a_job() -> Finding:
    logs.set_up("doctor", "error")
    try:
        with TemporaryDirectory(prefix="rota-doctor-", ignore_cleanup_errors=True) as folder:
            trouble = asyncio.run(_try_a_job(Path(folder)))
    except OSError as error:
        trouble = str(error)
    if trouble:
        fix = "no job will run here until this is mended; try another build of Python"
        return Finding("job", "problem", f"a trial job failed: {trouble}", fix)
    return Finding("job", "ok", "a trial job ran here, and its output was kept")


async def _try_a_job(folder: Path) -> str:
    """Return what went wrong, or ""."""
    try:
        async with asyncio.timeout(PATIENCE_S):
            end = await _run(folder)
    except (RotaError, TimeoutError) as error:
        trouble = str(error) or f"it did not end within {PATIENCE_S} s"
    else:
        output = _read(output_path(folder, CLUSTER, "j1", 1))
        if (end.exit_code, output) == (0, EXPECTED):
            return ""
        trouble = end.detail or f"its exit code was {end.exit_code}, and its output {output!r}"
    crash = _read(folder / "supervisor/errors.log").strip().rpartition("\n")[2]
    return f"{trouble} ({crash})" if crash else trouble


async def _run(folder: Path) -> End:
    ends: asyncio.Queue[End] = asyncio.Queue()

    def hear(reports: list[Report]) -> None:
        for report in reports:
            if report.end:
                ends.put_nowait(report.end)

    [spec] = as_submitted([JobSpec(command=COMMAND, cwd="/")])
    order = Start(
        allocation="a1",
        job="j1",
        token=1,
        attempt=1,
        user=local_user(),
        priority=0,
        resources=spec.resources,
        spec=spec,
        within_us=PATIENCE_S * SECOND,
    )
    backend = ProcessBackend(folder)
    await backend.open(hear)
    try:
        backend.carry_out([Launch(CLUSTER, order, uptime_us() + order.within_us)])
        return await ends.get()
    finally:
        backend.carry_out([Forget(order.allocation)])
        await backend.close()


def _read(path: Path) -> str:
    return path.read_text(errors="replace") if path.exists() else ""
