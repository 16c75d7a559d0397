"""Wraps a job's command in the shell scripts of this package.

The wrapped command carries the scripts as its arguments, and writes them to a scratch folder of the
job's own. Users' text reaches them only quoted.
"""

import os
from functools import cache
from pathlib import Path
from shlex import quote

from rota_events.model.output_paths import split_path
from rota_events.model.spec import JobSpec
from rota_events.protocol.messages import Start
from rota_events.times import SECOND
from rota_services.node_manager.environment import THREAD_COUNTS, argv_of, rota_variables
from rota_services.node_manager.launcher.slurm_variables import (
    array_number,
    cores_of,
    cores_per_task,
    gpus_of,
    job_number,
    slurm_variables,
)
from rota_services.slurm.requests import whole

SIGNALS = "HUP INT QUIT USR1 USR2 XCPU"
"""The signals that the wrapper ignores, so that the job's own process decides what they mean."""

OF_A_REAL_SLURM = ("SLURM_CPUS_PER_TASK", "SLURM_NTASKS", "SLURM_NPROCS")
"""The Slurm back end's one task has these, which a script that did not ask must not see."""

# Its arguments are the folder, each file's name and text, `--`, and the job's command.
UNPACK = """
rota_dir=$1
shift
command -p mkdir -m 700 "$rota_dir" "$rota_dir/bin" || exit 126
while [ "$1" != -- ]; do
  printf %s "$2" >"$rota_dir/$1" || exit 126
  shift 2
done
shift
command -p chmod -R u+x "$rota_dir"
exec /bin/sh "$rota_dir/launch" "$@"
"""

# A shell makes what it starts in the background ignore INT and QUIT, which GNU's env can undo.
COMMON = """
rota_pause() { command -p sleep 0.2 2>/dev/null || [ $? -gt 128 ] || command -p sleep 1; }
rota_background='/usr/bin/env --default-signal=INT,QUIT'
$rota_background /bin/sh -c : 2>/dev/null || rota_background=
rota_host=$(command -p uname -n 2>/dev/null)
rota_host=${rota_host%%.*}
"""
BASH_ENV = """
[ -z "${ROTA_BASH_ENV-}" ] || . "$ROTA_BASH_ENV"
case :$PATH: in *:"${BASH_SOURCE%/*}/bin":*) ;; *) PATH=${BASH_SOURCE%/*}/bin:$PATH ;; esac
"""

# `launch` would run the command in the background, where it cannot read its terminal.
ON_A_TERMINAL = """
rota_set() { export "$1=$2"; }
rota_read_env_file "$rota_env_file"
exec "$@"
"""

# Its arguments are a container's `create` command. The file's variables reach that on its input,
# and replace the job's own, which are options up to `--entrypoint=`.
WITH_ENV_FILE = """
rota_lines= rota_names=' ' rota_done=
rota_set() { rota_lines="$rota_lines$1=$2
" rota_names="$rota_names$1 "; }
rota_read_env_file "$rota_env_file"
for rota_word; do
  shift
  case $rota_done$rota_word in
    --entrypoint=) rota_done=1; set -- "$@" --env-file=/dev/stdin ;;
    --env=*)
      rota_name=${rota_word#--env=}
      case $rota_names in *" ${rota_name%%=*} "*) continue ;; esac ;;
  esac
  set -- "$@" "$rota_word"
done
printf %s "$rota_lines" | "$@"
"""


def new_scratch(variables: dict[str, str]) -> str:
    """Return a new name for a scratch folder, in the TMPDIR of a process with these variables."""
    return f"{variables.get('TMPDIR') or '/tmp'}/rota-{os.urandom(12).hex()}"


def wrapped_command(order: Start, scratch: str) -> list[str]:
    """Return the job's command, wrapped if it needs to be. `scratch` must not exist yet."""
    if not order.spec.needs_launcher:
        return argv_of(order.spec)
    if order.spec.terminal:
        text = _assignments(_env_file_settings(order)) + _source("env_file") + ON_A_TERMINAL
        return ["/bin/sh", "-c", text, "rota", *argv_of(order.spec)]
    settings = _output_settings(order) | _env_file_settings(order) | _slurm_settings(order)
    return _wrapped(scratch, settings, _script_files(order.spec), argv_of(order.spec))


def script_command(order: Start, scratch: str) -> list[str]:
    """Return a command that only runs the job's script. It is for the inside of a container."""
    files = _script_files(order.spec)
    return _wrapped(scratch, _slurm_settings(order), files, argv_of(order.spec))


def copying_output(order: Start, scratch: str, client: list[str]) -> list[str]:
    """Return a container's client, wrapped so that its output goes to the job's files too."""
    if not (order.spec.output or order.spec.error):
        return client
    return _wrapped(scratch, _output_settings(order), {}, client)


def with_env_file(order: Start, create: list[str]) -> list[str]:
    """Return the command that creates a container, wrapped so that it gets the job's `env_file`."""
    if not order.spec.env_file:
        return create
    text = _assignments(_env_file_settings(order)) + _source("env_file") + WITH_ENV_FILE
    return ["/bin/sh", "-c", text, "rota", *create]


def _wrapped(
    scratch: str, settings: dict[str, str], files: dict[str, str], argv: list[str]
) -> list[str]:
    own = {"dir": quote(scratch), "signals": quote(SIGNALS)}
    read_settings = f"#!/bin/sh\n. {quote(scratch)}/settings\n"
    texts = {
        "settings": COMMON + _assignments(own | settings),
        "launch": read_settings + _source("launch"),
        "start": read_settings + _source("env_file") + _source("start"),
    }
    texts |= {name: read_settings * name.startswith("bin/") + text for name, text in files.items()}
    words = [word for each in texts.items() for word in each]
    return ["/bin/sh", "-c", UNPACK, "rota", scratch, *words, "--", *argv]


def _assignments(settings: dict[str, str]) -> str:
    """Return the shell's assignments of these values, which are already quoted."""
    return "".join(f"rota_{name}={word}\n" for name, word in settings.items())


@cache
def _source(name: str) -> str:
    return Path(__file__).with_name(f"{name}.sh").read_text()


def _script_files(spec: JobSpec) -> dict[str, str]:
    files = {"script": spec.script} if spec.script else {}
    if spec.sbatch:
        files |= {"bin/srun": _source("srun"), "step": _source("step"), "bash_env": BASH_ENV}
        if spec.count > 1:
            files["member"] = _source("member")
        files |= dict.fromkeys(("bin/scontrol", "bin/scancel"), _source("scontrol"))
    return files


def _env_file_settings(order: Start) -> dict[str, str]:
    if not order.spec.env_file:
        return {}
    path = os.path.join(order.spec.cwd, order.spec.env_file)
    return {"env_file": quote(path), "reserved": quote(" ".join(rota_variables("", order)))}


def _slurm_settings(order: Start) -> dict[str, str]:
    spec = order.spec
    if spec.sbatch is None:
        return {}
    own = spec.env | slurm_variables(order)
    steps = f".rota-steps-{job_number(order)}-{order.token}-{order.port}"
    settings = {
        "slurm": 1,
        "unset": " ".join(name for name in OF_A_REAL_SLURM if name not in own),
        "job_number": job_number(order),
        "job_nodes": spec.count,
        "job_cores": cores_of(order),
        "job_gpus": gpus_of(order),
        "job_threads": cores_per_task(order),
        "thread_counts": " ".join(THREAD_COUNTS),
        "requeue_on": spec.requeue_on or "",
        "grace": whole(spec.grace_us, SECOND),
        "steps": os.path.join(spec.cwd, steps) if spec.count > 1 else "",
    }
    return {name: quote(str(value)) for name, value in settings.items()}


def _output_settings(order: Start) -> dict[str, str]:
    spec, settings = order.spec, {}
    if spec.sbatch and order.rank:  # Its tasks' output goes to the first node's `srun`.
        return {}
    for stream, pattern in (("output", spec.output), ("error", spec.error)):
        if pattern:
            settings[stream] = _path_word(pattern, order)
            settings[f"empty_{stream}"] = "1" if _starts_empty(pattern, order) else ""
    return settings


def _path_word(pattern: str, order: Start) -> str:
    """Return the path as a word of the shell, which fills in the host's name."""
    values = {
        "job": order.job,
        "name": order.spec.name,
        "user": order.user,
        "index": order.index or 0,
        "attempt": order.attempt,
        "rank": order.rank,
        "number": job_number(order),
        "array_number": array_number(order.job),
    }
    word = "" if os.path.isabs(pattern) else quote(f"{order.spec.cwd or '.'}/")
    for text, placeholder, width in split_path(pattern):
        value = str(values.get(placeholder, "")).replace("/", "_").zfill(width)
        word += quote(text + value) + ('"$rota_host"' if placeholder == "host" else "")
    return word


def _starts_empty(pattern: str, order: Start) -> bool:
    """Return whether the file is emptied first: not if that could erase the job's own output."""
    spec, used = order.spec, {part.placeholder for part in split_path(pattern)}
    return not (
        spec.append_output
        or (order.attempt > 1 and "attempt" not in used)
        or (order.index is not None and used.isdisjoint(("job", "index", "number")))
        or (spec.count > 1 and not spec.sbatch and "rank" not in used)
    )
