"""Every option of `sbatch`, and what Rota does about each: it is obeyed, noted or refused.

An option is only noted if the job computes the same without it.
"""

OBEYED = {
    "array": "--array",
    "begin": "--begin",
    "chdir": "--cwd",
    "cpus-per-gpu": "--cpu",
    "cpus-per-task": "--cpu",
    "dependency": "--after, --after-any, --after-failed or --after-each",
    "error": "--error",
    "export": "--env or --env-file",
    "gpus": "--gpu",
    "gpus-per-node": "--gpu",
    "gpus-per-task": "--gpu",
    "gres": "--gpu or --resource",
    "hold": "--hold",
    "job-name": "--name",
    "licenses": "--resource",
    "mail-type": "--notify",
    "mail-user": "--notify",
    "mem": "--memory, with a unit, as in 4Gi",
    "mem-per-cpu": "--memory, for all of the job's cores",
    "mem-per-gpu": "--memory, for all of the job's GPUs",
    "mincpus": "--cpu",
    "nice": "--priority, for which higher goes first",
    "no-requeue": "--no-preemptible",
    "nodelist": "--node",
    "nodes": "--count with --one-per-node",
    "ntasks": "--cpu for cores on one node, or --count for copies of the command",
    "ntasks-per-node": "--cpu",
    "open-mode": "--append-output",
    "output": "--output",
    "partition": "--queue",
    "priority": "--priority",
    "requeue": "--requeue-on",
    "signal": "--signal",
    "time": "--time-limit, with a unit, as in 90m",
}
"""For each option that a script can use, the flags of `rota submit` that do the same."""

_PLACEMENT = """cores-per-socket sockets-per-node threads-per-core extra-node-info ntasks-per-core
    ntasks-per-socket hint distribution core-spec thread-spec cpu-freq gpu-bind gpu-freq gres-flags
    mem-bind contiguous switches spread-job use-min-nodes network power oversubscribe overcommit"""
_RECORDS = "account wckey comment mcs-label acctg-freq profile"
_ANYWAY = "kill-on-invalid-dep no-kill wait-all-nodes ignore-pbs parsable quiet verbose propagate"

NOTED = {
    **dict.fromkeys(_PLACEMENT.split(), "Rota counts cores and GPUs, and does not bind or lay out"),
    **dict.fromkeys(_RECORDS.split(), "Rota accounts by user and queue"),
    **dict.fromkeys(_ANYWAY.split(), "Rota has no such setting"),
    **dict.fromkeys(("constraint", "prefer", "batch"), "choose nodes with --label"),
    **dict.fromkeys(("qos", "reservation"), "choose a queue with --queue"),
    **dict.fromkeys(("clusters", "cluster-constraint"), "choose a cluster with --url"),
    "exclude": "the job may run on those nodes; choose others with --label or --node",
    "exclusive": "the job gets only the cores that it asks for; ask for more with --cpu",
    "get-user-env": "start the script with `#!/bin/bash -l` to read your login files",
    "time-min": "the job keeps its whole time limit",
    "tmp": "Rota does not count disk space",
    "wait": "give `rota submit` --wait",
}
"""For each option that has no effect, what to know."""

REFUSED = {
    "container": "use --image",
    "export-file": "use --env-file",
    "input": "redirect the input in the script, with `exec <FILE`",
    "gpus-per-socket": "use --gpus-per-node",
    "ntasks-per-gpu": "use --ntasks",
    "nodefile": "use --node or --label",
    "deadline": "a job waits until it can start",
    "test-only": "the job would really run",
    "wrap": "give the command after --",
    **dict.fromkeys(("uid", "gid"), "a job runs as its submitter"),
    **dict.fromkeys(("bb", "bbf"), "Rota has no burst buffers"),
    **dict.fromkeys(("reboot", "delay-boot"), "Rota does not restart nodes"),
}
"""For each option without which the job would do something else, what to do."""

ALIASES = {"tasks-per-node": "ntasks-per-node", "workdir": "chdir", "cluster": "clusters"}
ALL = (*OBEYED, *NOTED, *REFUSED, *ALIASES)

_LETTERS = """A account a array b begin D chdir M clusters C constraint S core-spec c cpus-per-task
    d dependency m distribution e error x exclude B extra-node-info G gpus H hold i input J job-name
    L licenses k no-kill F nodefile w nodelist N nodes n ntasks o output O overcommit
    s oversubscribe p partition q qos Q quiet t time v verbose W wait""".split()  # noqa: SIM905
LETTERS = dict(zip(_LETTERS[::2], _LETTERS[1::2], strict=True))

WITHOUT_VALUE = frozenset(
    """contiguous hold ignore-pbs no-requeue overcommit oversubscribe parsable quiet reboot requeue
    spread-job test-only use-min-nodes verbose wait exclusive get-user-env nice no-kill propagate
    """.split()  # noqa: SIM905
)
"""These never take the next word. The last five may have a value after `=`."""


def hint_for(flag: str) -> str:
    """Return what to do in place of one of `sbatch`'s flags, or "" if it is not one."""
    name = flag[2:] if flag.startswith("--") else LETTERS.get(flag[1:], "")
    name = ALIASES.get(name, name)
    if name in OBEYED:
        return f"use {OBEYED[name]}"
    return NOTED.get(name) or REFUSED.get(name, "")
