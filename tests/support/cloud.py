"""A cloud for the `command` provider, in a folder: a machine is a file, and a real node-manager.

`create` adds a line to `calls`, waits while `hold` exists, and exits with what is in `refuse`.
`list` fails while `blind` exists.
"""

import json
import sys
from contextlib import suppress

import psutil

from tests.support.cluster import eventually

CREATE = """
cd "$CLOUD"; echo "$ROTA_MACHINE" >>calls
while [ -e hold ]; do sleep 0.05; done
[ -e refuse ] && { echo 'not today' >&2; exit "$(cat refuse)"; }
ROTA_DIR="$CLOUD/disks/$ROTA_MACHINE.$$" "$PYTHON" -m rota node-manager &
echo $! >"pid.$$"; mv "pid.$$" "machines/$ROTA_MACHINE"
"""
LIST = 'cd "$CLOUD"; echo >>looks; [ ! -e blind ] && ls machines'
DESTROY = """
cd "$CLOUD/machines"; [ -e "$ROTA_MACHINE" ] || exit 0
[ ! -s "$ROTA_MACHINE" ] || kill "$(cat "$ROTA_MACHINE")"; rm -f "$ROTA_MACHINE"
"""


def write_pool(path, provider, options=None, **fields):
    options = {"poll": "0.2s", "env": ["ROTA_NODE_CONTAINERS=none"]} | (options or {})
    pool = {"provider": provider, "capacity": {"cpu": 1}, "options": options} | fields
    path.write_text(json.dumps({"pools": {"p": pool}}))
    return path


class Cloud:
    def __init__(self, folder, cluster):
        self.folder = folder
        (folder / "machines").mkdir(parents=True)
        for name in ("calls", "looks"):
            (folder / name).touch()
        cluster.env |= {"CLOUD": str(folder), "PYTHON": sys.executable}

    def config(self, options=None, **fields):
        commands = {"create": CREATE, "list": ["sh", "-c", LIST], "destroy": DESTROY}
        return write_pool(
            self.folder / "config.json", "command", commands | (options or {}), **fields
        )

    def calls(self):
        return (self.folder / "calls").read_text().split()

    def machines(self):
        return sorted(path.name for path in (self.folder / "machines").iterdir())

    def looked_again(self, times=3):
        looks = self.folder / "looks"
        enough = looks.stat().st_size + times
        eventually(lambda: looks.stat().st_size >= enough, "more listings")


def running(cluster, word):
    """The cluster's processes that have this argument."""
    found = []
    for process in cluster.descendants():
        with suppress(psutil.Error):
            found += [process] if word in process.cmdline() else []
    return found
