"""Write the files in fixtures/. Only the released version runs this: see README.md."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tarfile
from functools import partial
from pathlib import Path

import stored
from stored import FIXTURES, NODE_MANAGER, ROTA, RUN, rota, rota_json

from rota.pytest_plugin.live import Cluster, eventually, is_gone
from rota_events.log.reader import LogReader
from rota_events.log.store import LogFile, fold_record
from rota_events.state import State

WORK = Path("/tmp/rota-fixture")
RECORDS_PER_SNAPSHOT = 4


def pack(name, folder, *patterns):
    with tarfile.open(FIXTURES / f"{name}.tar.gz", "w:gz") as archive:
        for path in sorted(path for pattern in patterns for path in folder.glob(pattern)):
            if path.is_file():
                archive.add(path, path.relative_to(folder))


def write_logs():
    folder = WORK / "logs"
    folder.mkdir()
    os.chdir(folder)
    rota("simulate", FIXTURES / "story.yaml", "--log", WORK / "simulated.db")
    state, snapshots = State(), []
    with LogReader(WORK / "simulated.db") as source, LogFile("log.db") as log:
        for link in source.links():
            log.append(link.stored, link.record, fold_record(state, link.record))
            if link.record.number % RECORDS_PER_SNAPSHOT == 1:
                log.save_snapshot(state)
                snapshots.append(state.seq)
    shutil.copy("log.db", "archived.db")
    rota("log", "archive", "archived.db", "--before", "100", "-o", "archive.db")
    Path("plain.jsonl").write_text(rota("log", "export", "log.db"))
    Path("full.jsonl").write_text(rota("log", "export", "log.db", "--full"))
    printed = {
        "verify": rota_json("log", "verify", "log.db"),
        "check": rota_json("check", "log.db"),
        "replay": rota_json("replay", "log.db"),
        "replay archive": rota_json("replay", "archive.db", "--unfinished"),
        "replay at": {seq: rota_json("replay", "log.db", "--at", seq) for seq in snapshots},
    }
    Path("printed.json").write_text(json.dumps(printed))
    pack("logs", folder, "*.db", "*.jsonl", "*.json")


def write_run():
    folder = WORK / "run"
    folder.mkdir()
    os.chdir(folder)
    shutil.copy(FIXTURES / "jobs.yaml", folder)
    with subprocess.Popen([*ROTA, *RUN]) as running:
        eventually(lambda: list(folder.glob(".rota/*.node/output/*/j2.2-1-0.log")))
        running.send_signal(signal.SIGINT)
    pack("run", folder, "jobs.yaml", ".rota/**/*")


def write_node():
    """One job is done, one has ended unreported, and one was running when the machine died."""
    with Cluster(WORK / "cluster") as cluster:
        workers = stored.start_workers(cluster)
        manager = cluster.worker(*NODE_MANAGER)
        submit = ["submit", "--cwd", "/", "--name"]
        cluster.rota(*submit, "done", "--wait", "echo done before the upgrade")
        waiting = f"until [ -e {WORK}/go ]; do sleep 0.1; done"
        cluster.rota(*submit, "unreported", f"echo nobody was listening; {waiting}; exit 3")
        cluster.rota(*submit, "running", "echo still running; exec sleep 600")
        eventually(lambda: len(cluster.facts("allocation.started")) == 3)
        for worker in (manager, *workers):
            worker.terminate()
            worker.wait()
        (WORK / "go").touch()
        ledger = cluster.folder / "nodes/n1/supervisor/ledger"
        eventually(lambda: b'"exit_code":3' in ledger.read_bytes())
        [supervisor] = [p for p in cluster.descendants() if str(ledger) in p.cmdline()]
        for process in (supervisor, *supervisor.children(recursive=True)):
            process.kill()
            eventually(partial(is_gone, process))
    pack("node", cluster.folder, "log.db", "nodes/n1/node.json", "nodes/n1/[os]*/**/*")


def write_protocol():
    """Relay between a real node-manager and a real supervisor, and keep each line."""
    lines = {}
    with (
        Cluster(WORK / "protocol") as cluster,
        stored.supervisor_socket(cluster.folder / "nodes/n1/supervisor") as (listener, _),
    ):
        stored.start_workers(cluster)

        def relay(name, source, target, word):
            while True:
                line = source.readline()
                target.write(line)
                target.flush()
                if word.encode() in line:
                    lines[name] = line.decode()
                    return

        with stored.real_supervisor(WORK / "supervisor") as first, first.makefile("rwb") as real:
            process = cluster.worker(*NODE_MANAGER)
            manager = listener.accept()[0].makefile("rwb")
            relay("hello", real, manager, "version")
            cluster.rota(*stored.SUBMIT_WITH_LEASE)
            relay("Plan", manager, real, "Plan")
            relay("started", real, manager, "started")
            relay("Renew", manager, real, "Renew")
            process.kill()
            process.wait()
        with socket.socket(socket.AF_UNIX) as second:
            second.connect(str(WORK / "supervisor/socket"))
            real = second.makefile("rwb")
            cluster.worker(*NODE_MANAGER)
            manager = listener.accept()[0].makefile("rwb")
            relay("hello again", real, manager, "version")
            cluster.rota("cancel", "j1")
            relay("Terminate", manager, real, "Terminate")
            relay("ended", real, manager, "stopped")
            relay("Forget", manager, real, "Forget")
    (FIXTURES / "protocol.json").write_text(json.dumps(lines, indent=1) + "\n")


if __name__ == "__main__":
    WORK.mkdir()
    for write in (write_logs, write_run, write_node, write_protocol):
        write()
    shutil.rmtree(WORK)
