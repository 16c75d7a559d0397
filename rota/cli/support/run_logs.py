"""Says where `rota run` keeps its logs, so that a command that finds no cluster can suggest one."""

from pathlib import Path
from shlex import quote

RUNS = Path(".rota")


def default_log(jobs: Path) -> Path:
    return RUNS / f"{jobs.stem}.db"


def run_log_hint(advice: str = "add --log {}") -> str:
    """Return a line to add to an error if `rota run` has left a log in this folder, or ""."""
    logs = [path for path in RUNS.glob("*.db") if path.is_file()]
    if not logs:
        return ""
    latest = max(logs, key=lambda path: path.stat().st_mtime)
    return f"\nFor the latest `rota run` in this folder, {advice.format(quote(str(latest)))}"
