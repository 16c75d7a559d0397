"""Where a local cluster keeps its files."""

import os
from pathlib import Path

LOG_FILE = "log.db"
CREDENTIALS_FILE = "credentials"


def cluster_folder(folder: Path | str | None = None) -> Path:
    """Return the folder that was given, or else ROTA_DIR, or else the user's state folder."""
    if chosen := folder or os.environ.get("ROTA_DIR"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "rota"


def write_private(path: Path, text: str) -> None:
    """Replace the file atomically with one that only this user can read."""
    scratch = path.with_name(f"{path.name}.new")
    scratch.unlink(missing_ok=True)
    with open(os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    scratch.replace(path)
