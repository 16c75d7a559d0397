"""Keeps each allocation's folder on disk, and holds the batch script that works in it.

The script is the same for every job. A user's text is only in the folder's `command` file, quoted,
where sbatch cannot take it for a directive or a pattern. The script's marks are symbolic links,
since making one is atomic even on NFS, carries a value, and fails if it exists.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from shlex import join, quote

import msgspec
import structlog

from rota_events.model.spec import LINUX_SIGNALS, Inherited, Ulimit
from rota_events.times import SECOND
from rota_services.node_manager.backends.slurm.records import ScriptMarks, SlurmRecord
from rota_services.node_manager.backends.warning_script import WARN
from rota_services.node_manager.environment import job_variables
from rota_services.node_manager.launcher.wrapping import wrapped_command
from rota_services.node_manager.output.files import output_path

log = structlog.get_logger()

RECORD_FILE = "record.json"
VOID = "void"
GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")
ULIMIT_FLAGS: dict[Ulimit, tuple[str, int]] = {
    "as": ("-v", 1024),
    "core": ("-c", 512),
    "cpu": ("-t", 1),
    "data": ("-d", 1024),
    "fsize": ("-f", 512),
    "stack": ("-s", 1024),
    "nofile": ("-n", 1),
}
"""Each limit's flag of `ulimit`, and that flag's unit."""

_TIME = re.compile(r"(\d{1,9})m(\d{1,2})[.,](\d+)s")

# Processes are labelled as `supervisor.groups` describes, since Slurm may not track them by cgroup.
BATCH_SCRIPT = (
    "#!/bin/sh"
    + WARN
    + """
# Rota's batch script. Arguments: the job's folder, this submission's number, the grace in seconds.
folder=$1 number=$2 grace=$3 label=$((1000000000 + $$))
mark() { ln -s "$2" "$folder/$1"; }
# Prints the job's running processes, other than those of the process group $1.
members() {
  for file in $(grep -ls "^Max file locks *$label " /proc/[0-9]*/limits); do
    read -r stat <"${file%limits}stat" || continue
    set -- "$1" ${stat##*") "}
    [ "$2" = Z ] || [ "$4" = "$1" ] || echo "${stat%% *}"
  done 2>/dev/null
}
signal_others() { for pid in $(members $$); do kill "-$1" "$pid"; done; }
trap 'mark term 1' TERM
# KILL follows TERM after the grace, whatever has become of Rota or of Slurm's controller.
(
  trap 'mark term 1; signal_others TERM; sleep "$grace"; mark exit 137 && mark kill 1
        signal_others KILL; kill -KILL 0' TERM
  while :; do sleep 5; done
) &
timer=$! copier=
if ! mark "claim-$number" "$SLURM_JOB_ID"; then
  code=75
else
  if [ -e "$folder/warning" ]; then
    (read -r signal seconds <"$folder/warning" && sleep "$seconds" && mark warned 1 &&
     warn "$signal" $(members 0)) &
  fi
  # The job writes to a pipe, because `> /dev/stderr` would empty a file.
  output=$folder/output
  if pipe=$(mktemp -u) && mkfifo -m 600 "$pipe"; then
    (trap '' TERM; exec cat <"$pipe" >>"$output") &
    copier=$! output=$pipe
  fi
  command exec 3>>"$output"
  [ -z "$copier" ] || rm "$pipe"
  if [ -L "$folder/term" ]; then code=143; else
    (ulimit -S -w "$label" || ulimit -S -x "$label"; exec /bin/sh "$folder/command" >&3 2>&3 3>&-)
    code=$?
  fi
  times >"$folder/times"
  mark exit "$code"
fi
trap '' TERM
exec 3>&-
if [ ! -L "$folder/term" ]; then
  kill -KILL "$timer"; timer=
  kill -TERM 0; signal_others TERM
fi
tenths=$((${grace%.*} * 10 + 10))
while [ $((tenths -= 1)) -gt 0 ] && { [ "$(members 0)" ] || kill -0 "$copier"; }; do sleep 0.1; done
for pid in $timer $(members 0); do kill -KILL "$pid"; done
kill -TERM 0
exit "$code"
"""
)


class DiskFolders:
    """The allocations' folders. `node_folder` must have the same path on Slurm's nodes."""

    def __init__(self, node_folder: Path) -> None:
        self._node_folder = node_folder.absolute()
        self.root = self._node_folder / "slurm"

    def load(self) -> list[SlurmRecord]:
        """Return the saved records, oldest first. A job whose record is lost becomes an orphan."""
        records = []
        for folder in self.root.glob("*/"):
            try:
                text = (folder / RECORD_FILE).read_bytes()
                records.append(msgspec.json.decode(text, type=SlurmRecord))
            except (FileNotFoundError, ValueError, msgspec.DecodeError) as error:
                log.warning(
                    "removing a Slurm job's folder, whose record is unreadable",
                    folder=str(folder),
                    reason=str(error),
                )
                shutil.rmtree(folder, ignore_errors=True)
        return sorted(records, key=lambda each: (len(each.stem), each.stem))

    def output(self, record: SlurmRecord) -> Path:
        order = record.order
        return output_path(self._node_folder, record.cluster, order.job, order.attempt, order.rank)

    def create(self, record: SlurmRecord) -> None:
        folder, output = self.root / record.stem, self.output(record)
        folder.mkdir(0o700, parents=True)
        output.parent.mkdir(0o711, parents=True, exist_ok=True)
        output.touch(0o600)
        (folder / "output").symlink_to(output)
        (folder / "command").write_bytes(os.fsencode(_command(record, folder)))
        if (spec := record.order.spec).signal:
            seconds = (spec.signal_after_us or 0) / SECOND
            (folder / "warning").write_text(f"{LINUX_SIGNALS[spec.signal.name]} {seconds:f}\n")
        self.save(record)

    def save(self, record: SlurmRecord) -> None:
        draft = self.root / record.stem / f"{RECORD_FILE}.new"
        with open(draft, "wb") as file:
            file.write(msgspec.json.encode(record))
            if record.sent:  # Thousands may be launched at once, but they are sent one by one.
                file.flush()
                os.fsync(file.fileno())
        draft.replace(draft.with_name(RECORD_FILE))

    def marks(self, record: SlurmRecord) -> ScriptMarks:
        # Listing the folder makes NFS look again, where it would remember that a name was missing.
        try:
            with os.scandir(self.root / record.stem) as entries:
                found = {each.name: os.readlink(each) for each in entries if each.is_symlink()}
        except FileNotFoundError:
            return ScriptMarks()
        lock, code = found.get(f"claim-{record.number}", VOID), found.get("exit", "")
        return ScriptMarks(
            started_by="" if lock == VOID else lock,
            term="term" in found,
            kill="kill" in found,
            warned="warned" in found,
            exit_code=int(code) if code.isdecimal() else None,
            cpu_us=_cpu_us(self.root / record.stem / "times") if code else None,
        )

    def void(self, record: SlurmRecord) -> bool:
        """Void the submission if it has not run. Without its folder, it may have run."""
        lock = self.root / record.stem / f"claim-{record.number}"
        try:
            with suppress(FileExistsError):
                lock.symlink_to(VOID)
            return os.readlink(lock) == VOID
        except FileNotFoundError:
            return False

    def remove(self, record: SlurmRecord) -> None:
        """Delete the folder.

        It is renamed first, or a late copy could run once its void mark went.
        """
        gone = self.root / f"{record.stem}.gone"
        with suppress(FileNotFoundError):
            (self.root / record.stem).rename(gone)
            (gone / RECORD_FILE).unlink(missing_ok=True)
            shutil.rmtree(gone)


def _cpu_us(times: Path) -> int | None:
    """Return the CPU time of the shell's children, which `times` prints after the shell's own."""
    try:
        found = _TIME.findall(times.read_text(errors="replace"))
    except OSError:
        return None
    seconds = [60 * int(minutes) + float(f"{whole}.{part}") for minutes, whole, part in found]
    return round(sum(seconds[2:]) * SECOND) if len(seconds) == 4 else None


def _command(record: SlurmRecord, folder: Path) -> str:
    spec = record.order.spec
    variables = job_variables(record.cluster, record.order)
    settings = [f"{name}={text}" for name, text in variables.items() if name not in GPU_VARIABLES]
    argv = wrapped_command(record.order, str(folder / "launcher"))
    if "=" in argv[0]:  # env would take it for one more variable
        argv = ["/usr/bin/nice", "-n", "0", "--", *argv]
    enter = f"cd -- {quote(spec.cwd)} || exit 126" if spec.cwd else "cd 2>/dev/null || cd /"
    run = join(["exec", "/usr/bin/env", "--", *settings, *argv])
    return "\n".join([*_inheriting(spec.inherited), enter, run, ""])


def _inheriting(inherited: Inherited | None) -> Iterator[str]:
    """Yield the commands that set the submitter's umask, and its limits within the node's."""
    if inherited:
        yield f"umask {inherited.umask:04o}"
        for name, (flag, unit) in ULIMIT_FLAGS.items():
            soft = inherited.ulimits[name] // unit if name in inherited.ulimits else "unlimited"
            yield f"ulimit -S {flag} {soft} 2>/dev/null || ulimit -S {flag} $(ulimit -H {flag})"
