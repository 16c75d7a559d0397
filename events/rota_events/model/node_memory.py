"""What a node says of itself, so that a scheduler can tell whether to believe its reports.

A node's name and id can be copied, and so can a log. Neither copy knows that it is one.
"""

from rota_events.model.spec import Value


class Location(Value, frozen=True, kw_only=True):
    """Where a node's folder is, which a copy of the folder does not take with it.

    `machine` is a hash of the host's name, its hardware's ids and the folder's path, and outlasts a
    reboot. `mount` is a hash of this boot and the folder's file system, and outlasts a new
    container or a new name. `inode` is that of the folder's lock.
    """

    machine: str
    mount: str
    inode: int

    def shares_lock_with(self, other: "Location") -> bool:
        """Return whether both name one lock, so that its new holder knows the old one is dead."""
        same_disk = self.machine == other.machine or self.mount == other.mount
        return same_disk and self.inode == other.inode


class LogPosition(Value, frozen=True, kw_only=True):
    """A place in a log. `leader` names the scheduler that wrote it, by the time of its election.

    A log that has gone back uses epochs and numbers a second time, but not that time.
    """

    leader: int
    epoch: int
    seq: int
