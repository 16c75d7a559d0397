"""Runs the whole of each worker on virtual time, over stand-ins for all that it does I/O with.

The boundary is the system call. Above it is only the code that runs on a real cluster: the shells,
the bus, nats-py, the client, and SQLite on real files.

| Module                          | Holds                                                      |
|---------------------------------|------------------------------------------------------------|
| explorer, run                   | One run with its judges, and saving it. Start here         |
| plan, faults, users             | What a seed chooses, and what carries that out             |
| cluster                         | The workers, started on their hosts                        |
| history, deadlines              | The judges that only a full run needs                      |
| kernel                          | Virtual time, hosts, processes and their event loops       |
| system                          | Clocks, randomness, threads and child processes            |
| network, nats_server, jetstream | TCP, and the stand-in for NATS at its other end            |
| disk                            | The disk under the log                                     |
| machine, clouds                 | Nodes' jobs, and the programs that providers run           |
"""

from rota_replay.explore.full.explorer import FullExplorer

__all__ = ["FullExplorer"]
