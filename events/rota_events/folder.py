"""Where a local cluster keeps its files."""

import os
from pathlib import Path

LOG_FILE = "log.db"


def cluster_folder(folder: Path | str | None = None) -> Path:
    """The folder given, or ROTA_DIR, or the user's state folder."""
    if chosen := folder or os.environ.get("ROTA_DIR"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "rota"
