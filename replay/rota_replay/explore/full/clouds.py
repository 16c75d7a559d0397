"""Stands in for what the `command` and `slurm` providers run: a site's scripts, and Slurm.

Both make hosts, which run the real node-manager. A call that fails may still have had its effect.
"""

import asyncio
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Literal

from rota_events.times import SECOND
from rota_replay.explore.full.kernel import Host, Kernel, Process
from rota_replay.explore.full.system import Invocation
from rota_services.slurm.listing import FIELD_END, JOB_END

CloudTrouble = Literal["quota", "error", "error-yet-done", "hang"]

SCRIPTS = {action: ["cloud", action] for action in ("create", "list", "destroy")}
PROGRAMS = ("cloud", "sbatch", "squeue", "scancel")
LONGEST_CALL_US = SECOND // 5
LONGEST_BOOT_US = SECOND
HANG_S = 8
KILL_WAIT_US = 2 * SECOND
_COMPLAINTS = {"quota": b"AssocMaxSubmitJobLimit", "error": b"Invalid partition name specified"}


class Cloud:
    """Holds the machines that providers have asked for, by name.

    Until `trouble_until_us`, half of the calls meet `trouble`.
    """

    def __init__(self, kernel: Kernel, execute: Callable[[Invocation], Process]) -> None:
        self.hosts: dict[str, Host] = {}
        self.trouble: CloudTrouble = "error"
        self.trouble_until_us = 0
        self._kernel = kernel
        self._execute = execute
        self._slurm_jobs: dict[str, int] = {}

    async def call(self, invocation: Invocation) -> int:
        """Run one of `PROGRAMS`, and return its exit status."""
        kernel = self._kernel
        await asyncio.sleep(kernel.between(0, LONGEST_CALL_US) / SECOND)
        troubled = kernel.now_us < self.trouble_until_us and kernel.random() < 0.5
        if troubled and self.trouble == "hang":
            await asyncio.sleep(HANG_S)
        elif troubled:
            if self.trouble == "error-yet-done":
                self._carry_out(invocation)
            invocation.stderr.write(_COMPLAINTS.get(self.trouble, b"Socket timed out"))
            return 80 if self.trouble == "quota" else 1
        invocation.stdout.write(self._carry_out(invocation).encode())
        return 0

    def _carry_out(self, invocation: Invocation) -> str:
        args, env = invocation.args, invocation.env
        flags = dict(each.partition("=")[::2] for each in args if each.startswith("--"))
        match Path(args[0]).name, args[1]:
            case "cloud", "create":
                self._create(env["ROTA_MACHINE"], ["rota", "node-manager"], invocation)
            case "cloud", "destroy":
                self._kernel.after(LONGEST_CALL_US, self.take_back, env["ROTA_MACHINE"])
            case "cloud", "list":
                return "\n".join(name for name in self.hosts if name not in self._slurm_jobs)
            case "sbatch", _:
                number = self._slurm_jobs[flags["--job-name"]] = next(self._kernel.numbers)
                self._create(flags["--job-name"], args[args.index("/dev/stdin") + 1 :], invocation)
                return f"{number}\n"
            case "squeue", _:
                return "".join(
                    FIELD_END.join([str(number), "RUNNING", "1", "0", "0", "None", name]) + JOB_END
                    for name, number in self._slurm_jobs.items()
                    if name in self.hosts
                )
            case "scancel", _ if host := self.hosts.get(flags["--name"]):
                for process in host.processes[:1]:
                    process.send_signal(15)
                self._kernel.after(KILL_WAIT_US, self.take_back, flags["--name"])
        return ""

    def _create(self, name: str, args: list[str], asked: Invocation) -> None:
        """Make a host. A name that is asked for twice gets two, and the first is forgotten."""
        host = self.hosts[name] = Host(self._kernel, asked.env["ROTA_NODE_NAME"])

        def boot() -> None:
            if host.boots == 1:
                process = self._execute(Invocation(host, args, asked.env, BytesIO(), BytesIO()))
                if name in self._slurm_jobs:
                    process.on_exit.append(lambda: self._kernel.after(0, self.take_back, name))

        self._kernel.after(self._kernel.between(0, LONGEST_BOOT_US), boot)

    def take_back(self, name: str) -> None:
        if host := self.hosts.pop(name, None):
            host.power_off()
