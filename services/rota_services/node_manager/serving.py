"""Answering `rota logs`. The node that ran an attempt has the only copy of its output."""

import os
from pathlib import Path

import msgspec

from rota_events import subjects
from rota_events.bus import Message, decode
from rota_events.errors import BadInput
from rota_events.queries import MAX_OUTPUT_CHUNK, Output, ReadOutput
from rota_services.node_manager.environment import account_of
from rota_services.node_manager.output import output_path

DECODER = msgspec.json.Decoder(ReadOutput)


class OutputServer:
    """`writing` maps each allocation that has not ended to the path of its output.

    With `admins`, a file is served only to them and to the user who owns it.
    """

    def __init__(self, folder: Path, admins: frozenset[str] | None) -> None:
        self.writing: dict[str, str] = {}
        self._folder = folder
        self._admins = admins

    def answer(self, message: Message, cluster: str) -> Output:
        try:
            asked = decode(message.data, DECODER)
            path = output_path(
                self._folder, asked.cluster or cluster, asked.job, asked.attempt, asked.rank
            )
            return self._read(path, asked.offset, subjects.speaker(message.subject))
        except BadInput as error:
            return Output(error=str(error))
        except OSError as error:
            return Output(error=f"the node cannot read this output: {error.strerror}")

    def _read(self, path: Path, offset: int, user: str) -> Output:
        ended = str(path) not in self.writing.values()
        try:
            with open(path, "rb") as file:
                status = os.fstat(file.fileno())
                if not self._may_read(user, status.st_uid):
                    raise BadInput("only the job's owner and admins may read its output")
                data = os.pread(file.fileno(), MAX_OUTPUT_CHUNK, min(offset, status.st_size))
        except FileNotFoundError:
            if ended:
                raise BadInput("the node has no output of this attempt") from None
            return Output()
        return Output(data=data, complete=ended and offset + len(data) >= status.st_size)

    def _may_read(self, user: str, owner: int) -> bool:
        if self._admins is None or user in self._admins:
            return True
        found = account_of(user)
        return found is not None and found[0].uid == owner
