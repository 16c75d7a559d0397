"""A real Slurm of a test's own: one node, on loopback, which leaves no process behind.

    with private_slurm() as slurm:      # sets SLURM_CONF; make a Cluster after this
        slurm.run("sbatch", "--wrap", "true")
        with slurm.frozen():            # or slurm.stopped()
            ...

It starts in about a second. With the controller away, commands give up after `timeout_s` or so.
On a loaded machine they may do so with the controller there, which `run` takes in its stride.
"""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from rota_services.slurm.commands import PROGRAMS
from rota_services.slurm.listing import FORMAT, parse_listing
from tests.support.cluster import PATIENCE, eventually, is_gone
from tests.support.ports import free_ports

DAEMONS = ("mungekey", "munged", "slurmctld", "slurmd")
SETTINGS = """
ClusterName=private
SlurmctldHost={host}({address})
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
PlugStackConfig={folder}/no-plugins
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
PriorityType=priority/basic
SlurmdParameters=config_overrides
ReturnToService=2
BatchStartTimeout=120
GresTypes=gpu
NodeName={host} NodeAddr={address} CPUs={cpus} RealMemory=4000 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES State=UP MaxTime=1-0
"""
# Slurm wants a device file for each GPU, and does not look at what it is.
GPUS = "Name=gpu File=/dev/zero\nName=gpu File=/dev/full\n"


def _find(program):
    return shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin")


@contextmanager
def private_slurm(cpus=8, timeout_s=3, settings=""):
    """Skips the test where Slurm cannot run. `settings` are more lines of slurm.conf."""
    for program in (*PROGRAMS, *DAEMONS):
        if not _find(program):
            pytest.skip(f"{program} is not installed")
    if os.geteuid():
        pytest.skip("slurmd needs root")
    host = socket.gethostname()
    try:
        address = socket.gethostbyname(host)
    except OSError:
        address = "nothing"
    if not address.startswith("127."):
        pytest.skip(f"Slurm would listen where {host} points, and {address} is not loopback")
    # munged wants a short path that all may search.
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch, pytest.MonkeyPatch.context() as patch:
        os.chmod(scratch, 0o755)
        patch.setenv("SLURM_CONF", f"{scratch}/slurm.conf")
        values = {"host": host.partition(".")[0], "cpus": cpus}
        text = SETTINGS.format(folder=scratch, address=address, ports=free_ports(2), **values)
        slurm = PrivateSlurm(Path(scratch), text + settings + "\n", timeout_s)
        try:
            slurm.start()
            yield slurm
        finally:
            slurm.close()


class PrivateSlurm:
    def __init__(self, folder, settings, timeout_s):
        self.folder = folder
        self.conf = folder / "slurm.conf"
        self.conf.write_text(f"{settings}MessageTimeout={timeout_s}\n")
        # Between themselves the daemons are patient, or a loaded machine would lose jobs.
        self._own_conf = folder / "daemons.conf"
        self._own_conf.write_text(f"{settings}MessageTimeout={PATIENCE}\n")
        (folder / "gres.conf").write_text(GPUS)
        self._daemons = {}

    def start(self):
        key, munge = self.folder / "munge.key", self.folder / "munge"
        subprocess.run([_find("mungekey"), "-c", "-k", key], check=True)
        files = [f"--{kind}-file={munge}.{kind}" for kind in ("key", "pid", "seed")]
        self._spawn("munged", "--foreground", f"--socket={munge}.sock", *files)
        eventually(Path(f"{munge}.sock").exists, "munged")
        for name in ("state", "spool"):
            (self.folder / name).mkdir()
        self._spawn("slurmctld", "-D", "-c")
        self._spawn("slurmd", "-D")
        eventually(lambda: self.run("sinfo", "-h", "-o%T").strip() == "idle", "an idle node")

    def run(self, *command, **options):
        """What one of Slurm's programs prints. It is tried until it works."""
        tries = []

        def worked():
            tries.append(subprocess.run(command, capture_output=True, text=True, **options))
            return tries[-1].returncode == 0

        try:
            eventually(worked, command[0])
        except AssertionError:
            pytest.fail(f"{command}: {tries[-1].stderr}\n{self.logs()}")
        return tries[-1].stdout

    def jobs(self, *states):
        """Everybody's, oldest first; with `states`, only those in one of them."""
        listing = parse_listing(self.run("squeue", "-h", "--states=all", f"--Format={FORMAT}"))
        chosen = [job for job in listing.jobs if not states or job.state in states]
        return sorted(chosen, key=lambda job: int(job.id))

    def set_partition(self, state):
        """While it is DOWN, jobs are accepted and wait."""
        self.run("scontrol", "update", "PartitionName=main", f"State={state}")

    def logs(self):
        return "\n".join(path.read_text()[-3000:] for path in self.folder.glob("*.out"))

    @contextmanager
    def frozen(self):
        """The controller accepts connections, and deals with them only afterwards."""
        self._daemons["slurmctld"].send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._daemons["slurmctld"].send_signal(signal.SIGCONT)

    @contextmanager
    def stopped(self, forget=False):
        """The controller is gone. With `forget`, it comes back knowing no job."""
        self._daemons["slurmctld"].terminate()
        self._daemons["slurmctld"].wait(PATIENCE)
        try:
            yield
        finally:
            self._spawn("slurmctld", "-D", *["-c"] * forget)
        self.run("squeue")

    def close(self):
        def all_killed():
            left = self._processes()
            for process in left:
                with suppress(psutil.Error):
                    process.kill()
            return not left

        eventually(all_killed, "Slurm's processes to end")
        for daemon in self._daemons.values():
            daemon.wait()

    def _processes(self):
        pids = {daemon.pid for daemon in self._daemons.values() if daemon.poll() is None}
        found = {}
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.pid in pids or self._is_of_a_job(process):
                    found |= dict.fromkeys([process, *process.children(recursive=True)])
        return [process for process in found if not is_gone(process)]

    def _is_of_a_job(self, process):
        """Jobs leave slurmd's tree. Their keeper has its log open, and they have its SLURM_CONF."""
        if process.name() == "slurmstepd":
            return any(self.folder in Path(file.path).parents for file in process.open_files())
        variables = process.environ()
        return (
            "SLURM_JOB_ID" in variables
            and Path(variables.get("SLURM_CONF", "")).parent == self.folder
        )

    def _spawn(self, program, *arguments):
        with (self.folder / f"{program}.out").open("ab") as output:
            self._daemons[program] = subprocess.Popen(
                [_find(program), *arguments],
                cwd=self.folder,
                env=os.environ | {"SLURM_CONF": str(self._own_conf)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
