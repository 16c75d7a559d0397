"""Remembers the ids that a log has used, on disk, so that memory follows only what is live."""

import sqlite3


class UsedIds:
    """Gives each use of a name an id of its own: `pod`, then `pod~2`, then `pod~3`."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("CREATE TABLE ids (name BLOB PRIMARY KEY, uses INT) WITHOUT ROWID")

    def close(self) -> None:
        self._database.close()

    def fresh(self, name: str) -> str:
        """Return an id for one more use of the name."""
        uses = self._uses(name) + 1
        self._database.execute("REPLACE INTO ids VALUES (?, ?)", (name, uses))
        return _id(name, uses)

    def latest(self, name: str) -> str:
        """Return the id of the name's last use, or "" if it has had none."""
        uses = self._uses(name)
        return _id(name, uses) if uses else ""

    def _uses(self, name: str) -> int:
        row = self._database.execute("SELECT uses FROM ids WHERE name = ?", (name,)).fetchone()
        return row[0] if row else 0


def _id(name: str, use: int) -> str:
    return name if use == 1 else f"{name}~{use}"
