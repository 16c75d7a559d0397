"""Answers `rota logs`. The node that ran an attempt has the only copy of its output."""

import os
import re
from contextlib import suppress
from pathlib import Path
from time import time_ns

import msgspec

from rota_events.bus import Message, decode
from rota_events.errors import BadInput
from rota_events.protocol import subjects
from rota_events.protocol.queries import MAX_OUTPUT_CHUNK, Output, ReadOutput
from rota_services.node_manager.folder import file_name
from rota_services.node_manager.output.files import output_path
from rota_services.node_manager.output.tail import tail_offset

DECODER = msgspec.json.Decoder(ReadOutput)
JOB_NUMBER = re.compile(r"j(\d+)[.-]")


class OutputServer:
    """Serves the output files in one node's folder.

    `writing` maps each allocation that has not ended to the path of its output.

    If `authenticated`, a file is served only to admins and to the job's submitter. The submitter's
    name is kept in a link beside the file, because the file's owner says nothing where all jobs run
    as one user.
    """

    def __init__(self, folder: Path, authenticated: bool) -> None:
        self.writing: dict[str, str] = {}
        self._folder = folder
        self._authenticated = authenticated

    def begin(self, allocation: str, path: Path, user: str) -> None:
        self.writing[allocation] = str(path)
        if self._authenticated:
            with suppress(OSError):  # then only admins can read it
                path.parent.mkdir(0o711, parents=True, exist_ok=True)
                os.symlink(file_name(user), _owner_link(path))

    def rename_stale(self, path: Path) -> None:
        """Move an earlier file away from this path.

        A log that was restored gives job ids out again, perhaps to other users.
        """
        if os.path.lexists(path):
            with suppress(OSError):
                _owner_link(path).unlink(missing_ok=True)
                path.rename(path.with_suffix(f".before-{time_ns()}"))

    def rename_forgotten(self, cluster: str, jobs_known: int) -> None:
        """Move away the output of jobs numbered above `jobs_known`, whose ids are free again."""
        for path in list(output_path(self._folder, cluster, "j", 0).parent.glob("j*.log")):
            number = JOB_NUMBER.match(path.name)
            if number and int(number[1]) > jobs_known:
                self.rename_stale(path)

    def answer(self, message: Message, cluster: str) -> Output:
        try:
            asked = decode(message.data, DECODER)
            path = output_path(
                self._folder, asked.cluster or cluster, asked.job, asked.attempt, asked.rank
            )
            return self._read(path, asked, message.subject)
        except BadInput as error:
            return Output(error=str(error))
        except OSError as error:
            return Output(error=f"the node cannot read this output: {error.strerror}")

    def _read(self, path: Path, asked: ReadOutput, subject: str) -> Output:
        ended = str(path) not in self.writing.values()
        try:
            with open(path, "rb") as file:
                status = os.fstat(file.fileno())
                if not self._may_read(subject, path):
                    raise BadInput("only the job's owner and admins may read its output")
                start = None if asked.tail is None else tail_offset(file.fileno(), asked.tail)
                offset = asked.offset if start is None else start
                data = os.pread(file.fileno(), MAX_OUTPUT_CHUNK, min(offset, status.st_size))
        except FileNotFoundError:
            if ended:
                raise BadInput("the node has no output of this attempt") from None
            return Output()
        complete = ended and offset + len(data) >= status.st_size
        return Output(data=data, complete=complete, offset=start)

    def _may_read(self, subject: str, path: Path) -> bool:
        if not self._authenticated or subjects.is_for_any_output(subject):
            return True
        return _owns(subjects.speaker(subject), path)


def _owner_link(output: Path) -> Path:
    return output.with_suffix(".owner")


def _owns(user: str, output: Path) -> bool:
    with suppress(OSError):
        return os.readlink(_owner_link(output)) == file_name(user)
    return False
