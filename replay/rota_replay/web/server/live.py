"""What the server needs of a running cluster. The command line supplies it, with a client."""

from typing import Literal, Protocol

ActionName = Literal["cancel", "hold", "resume", "retry"]


class LiveCluster(Protocol):
    """A connection that outlasts restarts. Calls raise `Unreachable` while it is lost."""

    @property
    def problem(self) -> str | None:
        """Why the cluster does not answer, or "" if it does, or None before that is known."""

    async def act(self, action: ActionName, job: str) -> object:
        """Do as the command of this name does, and return what that prints with --json."""
