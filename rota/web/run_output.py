"""Reads a piece of the output that `rota run` keeps beside its log."""

import asyncio

from rota.run.output import open_output
from rota_events.log.source import Source
from rota_events.protocol.queries import MAX_OUTPUT_CHUNK
from rota_replay.inspect.time_travel import LogReplayer
from rota_replay.web.server.output import TAIL_LINES, OutputPiece, ReadOutput
from rota_replay.web.server.queries import OutputQuery
from rota_services.launch.in_process import node_folder_of
from rota_services.node_manager.output.tail import tail_offset


def output_beside(source: Source) -> ReadOutput | None:
    """Return a reader of the output beside this log, or None if it is not a run's."""
    if source.log is None or not node_folder_of(source.log.path).is_dir():
        return None
    log = source.log.path

    def read(query: OutputQuery) -> OutputPiece:
        state, job = LogReplayer(source).job(query.job)
        with open_output(log, state.snapshot.cluster, job, query.attempt, query.rank) as file:
            offset = query.offset
            if offset is None:
                offset = tail_offset(file.fileno(), TAIL_LINES)
            file.seek(offset)
            data = file.read(MAX_OUTPUT_CHUNK)
        over = not job.locked or (query.attempt or job.attempt) < job.attempt
        return OutputPiece(offset, data, over and len(data) < MAX_OUTPUT_CHUNK)

    return lambda query: asyncio.to_thread(read, query)
