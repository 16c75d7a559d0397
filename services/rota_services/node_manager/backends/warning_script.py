"""Holds the shell function that warns a job of its time limit, where no supervisor can."""

# It does what `supervisor.groups.handlers_of` does. $1 is the signal's number, and the rest are the
# job's processes. The last eight digits of the mask stand for the signals 1 to 32.
WARN = """
warn() {
  signal=$1 handlers=
  shift
  for pid; do
    while read -r key mask; do
      [ "$key" = SigCgt: ] && [ $((0x${mask#????????} >> (signal - 1) & 1)) = 1 ] &&
        handlers="$handlers $pid"
    done <"/proc/$pid/status"
  done
  kill "-$signal" ${handlers:-$*}
} 2>/dev/null
"""
