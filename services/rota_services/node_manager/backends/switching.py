"""A node may change its back end only when the old one holds nothing.

The new one would not take those jobs back, so they would be run again while they still ran.
"""

from pathlib import Path

from rota_events.errors import BadInput
from rota_services.node_manager.supervisor.ledger import Ledger


def refuse_to_abandon(folder: Path, to_slurm: bool) -> None:
    if not to_slurm and any(folder.glob("slurm/*/record.json")):
        raise BadInput(
            f"the node in {folder} still has jobs in Slurm: "
            "start it with `--backend slurm`, or `rota up --slurm`, until they have ended"
        )
    ledger = folder / "supervisor" / "ledger"
    try:
        jobs = Ledger(ledger).jobs if to_slurm and ledger.exists() else {}
    except OSError as error:
        raise BadInput(f"cannot read {ledger}: {error.strerror}") from None
    if any(not job.report.end for job in jobs.values()):
        raise BadInput(
            f"the node in {folder} still has jobs on this machine: "
            "start it without Slurm until they have ended"
        )
