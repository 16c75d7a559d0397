"""Works out what a job runs, under which account, and with which variables.

Of the node-manager's own variables, a job gets only the few that are named here. So a secret cannot
leak because somebody forgot to remove it.
"""

import os
import pwd

from rota_events.model.resources import MEMORY
from rota_events.model.spec import JobSpec
from rota_events.protocol.messages import Start
from rota_services.node_manager.launcher.slurm_variables import (
    cores_of,
    cores_per_task,
    slurm_variables,
)
from rota_services.node_manager.supervisor.protocol import MARKER, Account

FROM_NODE = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "TZ", "LANG")
FROM_NODE_FOR_ANY_ACCOUNT = ("TZ", "LANG")
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
THREAD_COUNTS = (
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMEXPR_NUM_THREADS"),
    *("NUMBA_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "RAYON_NUM_THREADS", "GOMAXPROCS"),
)
FOLLOW_OPENMP = ("MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMEXPR_NUM_THREADS")
"""Where one of these is not set, its library goes by OMP_NUM_THREADS."""


def argv_of(spec: JobSpec) -> list[str]:
    """Return the command's words. Those of a script are its name and its arguments."""
    if not isinstance(spec.command, str):
        return spec.command
    return [spec.command] if spec.script else ["/bin/sh", "-c", spec.command]


def node_variables(names: tuple[str, ...] = FROM_NODE) -> dict[str, str]:
    """Return the node-manager's own values of these variables, and of its locale.

    A value that is not valid text is left out, since it could not be sent to the supervisor.
    """
    return {"PATH": SYSTEM_PATH} | {
        name: value
        for name, value in os.environ.items()
        if (name in names or name.startswith("LC_")) and value.isprintable()
    }


def account_of(user: str) -> tuple[Account, dict[str, str]] | None:
    """Return the user's account on this machine with its variables, or None if there is none."""
    try:
        entry = pwd.getpwnam(user)
    except (KeyError, ValueError):
        return None
    account = Account(entry.pw_uid, entry.pw_gid, os.getgrouplist(user, entry.pw_gid))
    own = {"HOME": entry.pw_dir, "USER": user, "LOGNAME": user, "SHELL": entry.pw_shell}
    return account, node_variables(FROM_NODE_FOR_ANY_ACCOUNT) | own


def job_variables(cluster: str, order: Start) -> dict[str, str]:
    """Return the job's own `env`, between Rota's defaults and the variables that Rota sets."""
    cores = str(cores_per_task(order))
    # MKL and OpenBLAS prefer their own variables, which must not overrule the job's choice.
    threads = order.spec.env.get("OMP_NUM_THREADS", "")
    variables = dict.fromkeys(THREAD_COUNTS, threads if threads.isdecimal() else cores)
    if order.spec.script or order.spec.env_file:  # Either may set OMP_NUM_THREADS later.
        for name in FOLLOW_OPENMP:
            del variables[name]
    return variables | order.spec.env | slurm_variables(order) | rota_variables(cluster, order)


def rota_variables(cluster: str, order: Start) -> dict[str, str]:
    """Return the variables that Rota sets, and that the job cannot."""
    variables = {
        "ROTA_CPUS": str(cores_of(order)),
        "ROTA_JOB": order.job,
        "ROTA_INDEX": str(order.index or 0),
        "ROTA_ATTEMPT": str(order.attempt),
        "ROTA_COUNT": str(order.spec.count),
        MARKER: f"{cluster}/{order.allocation}",
        "CUDA_VISIBLE_DEVICES": ",".join(order.gpus),
    }
    if memory_bytes := order.resources.get(MEMORY):
        variables["ROTA_MEMORY_BYTES"] = str(memory_bytes)
    if order.gpus:  # CUDA's own numbering is otherwise fastest first, unlike nvidia-smi's
        variables["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    if order.line is not None:
        variables["ROTA_LINE"] = order.line
    if order.nodes:
        variables["ROTA_RANK"] = str(order.rank)
        variables["ROTA_NODES"] = ",".join(order.nodes)
        variables["ROTA_ADDRESSES"] = ",".join(order.addresses)
    if order.port:
        variables["ROTA_PORT"] = str(order.port)
    if ended := order.spec.notice_of:
        variables |= {
            "ROTA_ENDED_JOB": ended.job,
            "ROTA_ENDED_NAME": ended.name,
            "ROTA_OUTCOME": ended.outcome,
            "ROTA_EXIT_CODE": "" if ended.exit_code is None else str(ended.exit_code),
            "ROTA_REASON": ended.reason.replace("\0", ""),
        }
    return variables
