"""What the tests of stored data share with the script that wrote the data."""

import fcntl
import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

FIXTURES = Path(__file__).with_name("fixtures")
PATIENCE = 60

# A `rota run` folder belongs to one user, so every command runs under one made-up name.
AS_ADA = """
import pwd, runpy
real = pwd.getpwuid
pwd.getpwuid = lambda uid: pwd.struct_passwd(("ada", *real(uid)[1:]))
runpy.run_module("rota", run_name="__main__")
"""
ROTA = [sys.executable, "-P", "-c", AS_ADA]
RUN = ["run", "jobs.yaml", "--cpu", "1", "--memory", "1Gi", "--gpu", "0"]
NODE_MANAGER = ["node-manager", "--name", "n1", "--cpu", "2", "--memory", "1Gi", "--gpu", "0"]
NODE_MANAGER += ["--containers", "none", "--address", "127.0.0.1"]
SUBMIT_WITH_LEASE = ["submit", "--on-disconnect", "stop", "--cwd", "/", "--", "sleep", "600"]


def rota(*arguments, cwd=None, status=0):
    """Run a command that needs no cluster, and return its standard output."""
    env = {name: text for name, text in os.environ.items() if not name.startswith("ROTA_")}
    command = [*ROTA, *map(str, arguments)]
    done = subprocess.run(
        command, cwd=cwd, env=env, capture_output=True, text=True, timeout=PATIENCE
    )
    assert done.returncode == status, done.stderr
    return done.stdout


def rota_json(*arguments, **options):
    return json.loads(rota(*arguments, "--json", **options))


def start_workers(cluster):
    cluster.bare()
    return [cluster.worker("scheduler"), cluster.worker("queue-watcher")]


@contextmanager
def supervisor_socket(folder):
    """Hold a supervisor's lock and listen on its socket, as a live supervisor does."""
    folder.mkdir(0o700, parents=True)
    with open(folder / "lock", "wb") as lock, socket.socket(socket.AF_UNIX) as listener:
        fcntl.flock(lock, fcntl.LOCK_EX)
        descriptor = os.open(folder, os.O_RDONLY)  # The whole path may be too long for a socket.
        listener.bind(f"/proc/self/fd/{descriptor}/socket")
        os.close(descriptor)
        listener.listen()
        listener.settimeout(PATIENCE)
        yield listener, lock


@contextmanager
def real_supervisor(folder):
    """Start a supervisor as a released node-manager does, and yield the connection to it."""
    with socket.socket(socket.AF_UNIX) as connection:
        with supervisor_socket(folder) as (listener, lock):
            listener.setblocking(True)
            descriptor = os.open(folder, os.O_RDONLY)
            connection.connect(f"/proc/self/fd/{descriptor}/socket")
            os.close(descriptor)
            handed = (listener.fileno(), lock.fileno())
            module = [sys.executable, "-P", "-m", "rota_services.node_manager.supervisor"]
            arguments = map(str, (folder / "ledger", *handed))
            subprocess.run([*module, *arguments], pass_fds=handed, check=True)
        connection.settimeout(PATIENCE)
        yield connection
