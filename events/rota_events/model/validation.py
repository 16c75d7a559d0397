"""Checks jobs and configurations for the faults that decoding does not catch.

The checks are pure, and run wherever jobs or a configuration enter: in the client, the
queue-watcher and the scheduler. An error carries the path to the faulty field, so that a file's
reader can point at the line. The messages are logged as the reasons of refusals.
"""

import re
from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

import msgspec

from rota_events.errors import BadInput, did_you_mean
from rota_events.model.config import Config, PoolConfig, QueueConfig, lineage
from rota_events.model.output_paths import split_path
from rota_events.model.pool_options import provider_problems
from rota_events.model.ranges import common, size_of
from rota_events.model.resources import CPU, GPU, MEMORY, MILLI, Resources, add, describe_amount
from rota_events.model.spec import (
    MAX_ARRAY_TASKS,
    MAX_COUNTERPARTS,
    MAX_SCRIPT_BYTES,
    ArraySpec,
    IndexRange,
    JobSpec,
)
from rota_events.policies.registry import name_problem
from rota_events.times import describe_duration

MAX_SUBMISSION_JOBS = 200_000
MAX_SUBMISSION_BYTES = 64 << 20
MAX_INTERLEAVED_RANGES = 16
MAX_QUEUE_DEPTH = 16
LEAST_MEMORY_BYTES = 1_000_000

_WORD = re.compile(r"\w[\w-]*")

Problem = tuple[str, str]
"""A field, by its name in a file, and what is wrong with it."""


class Invalid(BadInput):
    """Jobs or a configuration cannot be used.

    `path` leads to the faulty field. It begins with a job's position, or with a key at the top of
    the configuration.
    """

    def __init__(self, message: str, *path: str | int) -> None:
        super().__init__(message)
        self.path = path


def check_jobs(specs: list[JobSpec]) -> None:
    """Raise Invalid unless the jobs can be submitted together."""
    if not 1 <= len(specs) <= MAX_SUBMISSION_JOBS:
        raise Invalid(f"a submission holds 1 to {MAX_SUBMISSION_JOBS:,} jobs, not {len(specs):,}")
    try:
        encoded = msgspec.json.encode(specs)
    except UnicodeEncodeError as error:
        raise Invalid(f"{error.object[:80]!a} is not valid UTF-8") from None
    if len(encoded) > MAX_SUBMISSION_BYTES:
        raise Invalid(f"the submission is over {MAX_SUBMISSION_BYTES >> 20} MiB; split it")
    may_hold_nul = b"\\u0000" in encoded
    for position, spec in enumerate(specs):
        for field, cause in _job_problems(spec, may_hold_nul):
            raise Invalid(f"{_called(specs, position)}: {cause}", position, field)
    _check_no_cycle(specs)


def _called(specs: list[JobSpec], position: int) -> str:
    if name := specs[position].name:
        return f"job {name!r}"
    return "the job" if len(specs) == 1 else f"job number {position + 1}"


def _job_problems(spec: JobSpec, may_hold_nul: bool) -> Iterator[Problem]:
    if spec.fake is None:
        program = spec.command if isinstance(spec.command, str) else "".join(spec.command[:1])
        if not program.strip():
            yield "command", "it needs a command"
        if (gpu := spec.resources.get(GPU, 0)) > MILLI and gpu % MILLI:
            yield "resources", "a real job takes whole GPUs, or a share of one, such as 0.25"
        if cause := too_little_memory(spec.resources):
            yield "resources", cause
    if not any(spec.resources.values()):
        yield "resources", "it must ask for some resource, or nothing would bound how many run"
    if spec.time_limit_us == 0:
        yield "time_limit", "a time limit must be above zero; leave it out for none"
    yield from _workflow_problems(spec)
    yield from _file_problems(spec)
    for name in spec.env:
        if not name or "=" in name:
            yield "env", f"{name!r} cannot name an environment variable"
    if spec.image.startswith("-"):
        yield "image", f"{spec.image!r} is not the name of an image"
    if spec.mounts and not spec.image:
        yield "mounts", "`mounts` needs an `image`"
    if spec.array is not None and (cause := _array_problem(spec.array)):
        yield "array", cause
    if spec.terminal and (spec.retries or spec.retry_of or spec.requeue_on):
        yield "terminal", "a job with a terminal cannot be retried; run `rota shell` again"
    if spec.terminal and (spec.script or spec.output or spec.error):
        yield "terminal", "a job with a terminal cannot have a `script`, `output` or `error`"
    if spec.terminal and (spec.array or spec.count > 1):
        yield "terminal", "an array or a gang cannot have a terminal"
    if may_hold_nul:
        for field, value in msgspec.to_builtins(spec).items():
            if _holds_nul(value):
                yield field, f"`{field}` holds a NUL character"


def _workflow_problems(spec: JobSpec) -> Iterator[Problem]:
    for field, ref in spec.dependencies:
        if not ref:
            yield field, f"`{field}` holds an empty name"
    if spec.throttle is not None and spec.array is None:
        yield "throttle", "`throttle` needs an `array`"
    if spec.after_each and spec.array is None:
        yield "after_each", "`after_each` needs an `array`; to wait for a whole job, use `after`"
    if len(spec.after_each) > MAX_COUNTERPARTS:
        yield "after_each", f"`after_each` takes at most {MAX_COUNTERPARTS} arrays"
    if spec.notify and not spec.notify.strip():
        yield "notify", "`notify` needs a command"
    if spec.notice_of is not None and not spec.retry_of:
        yield "notice_of", "only the scheduler submits notices"
    if spec.one_per_node and spec.node and spec.count > 1:
        yield "one_per_node", "a gang that is tied to one `node` cannot have `one_per_node`"


def _file_problems(spec: JobSpec) -> Iterator[Problem]:
    if spec.script and len(spec.script.encode()) > MAX_SCRIPT_BYTES:
        yield "script", f"its script is over the limit of {MAX_SCRIPT_BYTES >> 10} KiB"
    if spec.append_output and not (spec.output or spec.error):
        yield "append_output", "`append_output` needs an `output` or an `error`"
    for field, pattern in (("output", spec.output), ("error", spec.error)):
        if pattern.endswith("/"):
            yield field, f"`{field}` names a file, not a folder: write {pattern[:80]}{{job}}.out"
        elif pattern:
            try:
                split_path(pattern)
            except ValueError as error:
                yield field, f"`{field}`: {error}"


def too_little_memory(amounts: Mapping[str, int]) -> str:
    """Return a complaint if the memory is too little for any process, and else "".

    Whoever wrote such an amount left out the unit, as Slurm allows.
    """
    if 0 < (memory_bytes := amounts.get(MEMORY, 0)) < LEAST_MEMORY_BYTES:
        return f"its memory is only {memory_bytes:,} bytes: write it like 512Mi or 4Gi"
    return ""


def _holds_nul(value: object) -> bool:
    if isinstance(value, dict):
        return _holds_nul([*value, *value.values()])
    if isinstance(value, list):
        return any(map(_holds_nul, value))
    return isinstance(value, str) and "\0" in value


def _array_problem(array: ArraySpec) -> str:
    if not array.ranges:
        return "the array has no tasks"
    for first, last, step in array.ranges:
        if not 0 <= first <= last or step < 1:
            return f"the array's range {first}-{last}:{step} does not count upwards from 0 or more"
    if (size := size_of(array.ranges)) > MAX_ARRAY_TASKS:
        return f"an array holds at most {MAX_ARRAY_TASKS:,} tasks, not {size:,}"
    if array.lines and max(last for _, last, _ in array.ranges) >= len(array.lines):
        return f"the array has tasks beyond its {len(array.lines):,} lines"
    unfinished: list[IndexRange] = []
    for each in sorted(array.ranges):
        unfinished = [earlier for earlier in unfinished if earlier[1] >= each[0]]
        for earlier in unfinished:
            if both := common(earlier, each):
                return f"the array names task {both[0]} twice"
        unfinished.append(each)
        if len(unfinished) > MAX_INTERLEAVED_RANGES:
            return f"the array interleaves more than {MAX_INTERLEAVED_RANGES} ranges"
    return ""


def _check_no_cycle(specs: list[JobSpec]) -> None:
    """Raise Invalid if the jobs wait for each other in a cycle.

    A name in `after` means every job here that has it, but a job's own name means an earlier job.
    """
    waits_for: dict[str, list[str]] = {}
    for spec in specs:
        if spec.name and (dependencies := spec.dependencies):
            others = (name for _, name in dependencies if name != spec.name)
            waits_for.setdefault(spec.name, []).extend(others)
    if len(waits_for) < 2:
        return
    try:
        TopologicalSorter(waits_for).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        path = next(
            (position, field)
            for position, spec in enumerate(specs)
            for field, name in spec.dependencies
            if (spec.name, name) == (cycle[0], cycle[1])
        )
        shown = " after ".join(cycle if len(cycle) <= 10 else [*cycle[:8], "...", cycle[-1]])
        raise Invalid(f"jobs wait for each other in a cycle: {shown}", *path) from None


def check_config(config: Config) -> None:
    """Raise Invalid unless both the scheduler and the providers can use the configuration."""
    check_scheduling(config)
    for name, pool in config.pools.items():
        for field, cause in provider_problems(pool):
            raise Invalid(f"pool {name!r}: {cause}", "pools", name, field)
        if not pool.test and (cause := too_little_memory(pool.capacity)):
            raise Invalid(f"pool {name!r}: {cause}", "pools", name, "capacity")


def config_warnings(config: Config) -> Iterator[str]:
    """Yield a warning for each setting that is valid, but unlikely to be what was meant."""
    for name, queue in config.queues.items():
        limits = (queue.guaranteed, queue.max, queue.user_max)
        # Any name is a valid resource, so a limit on a misspelt one would silently bound nothing.
        for resource in sorted(set().union(*limits) - {CPU, MEMORY, GPU}):
            if hint := did_you_mean(resource.lower(), ("cpu", "memory", "gpu")):
                yield f"queue {name}: {resource!r} is taken as a resource of your own{hint}"
        for cause in filter(None, map(too_little_memory, limits)):
            yield f"queue {name}: {cause}"
    for name, pool in config.pools.items():
        if pool.boot_time_us >= pool.boot_timeout_us:
            yield (
                f"pool {name}: a node takes {describe_duration(pool.boot_time_us)} to boot, and "
                f"is given up after {describe_duration(pool.boot_timeout_us)}: raise `boot_timeout`"
            )


def check_scheduling(config: Config) -> None:
    """Raise Invalid unless the scheduler can use the configuration.

    What only providers read is not checked. No decision may depend on that, since a redacted log
    lacks it.
    """
    if problem := name_problem(config.policy):
        raise Invalid(problem, "policy")
    for name in config.queues:
        parts = name.split(".")
        if len(parts) > MAX_QUEUE_DEPTH or not all(map(_WORD.fullmatch, parts)):
            rule = f"up to {MAX_QUEUE_DEPTH} words of letters, digits, _ and -, joined by dots"
            raise Invalid(f"{name!r} cannot name a queue: use {rule}", "queues", name)
    below = _guaranteed_below(config.queues)
    for name in config.queues:
        for field, cause in _queue_problems(name, config.queues, below.get(name, {})):
            raise Invalid(f"queue {name!r}: {cause}", "queues", name, field)
    for name, pool in config.pools.items():
        for field, cause in _pool_problems(name, pool):
            raise Invalid(f"pool {name!r}: {cause}", "pools", name, field)
    timeouts = {"start_timeout": config.start_timeout_us, "node_timeout": config.node_timeout_us}
    for field, timeout_us in timeouts.items():
        if timeout_us <= 0:
            raise Invalid(f"`{field}` must be above zero", field)


def _guaranteed_below(queues: Mapping[str, QueueConfig]) -> dict[str, Resources]:
    """Return the sum of the guarantees of each queue's children.

    Where a child names no amount of a resource, the guarantees of its own children count instead.
    """
    below: dict[str, Resources] = {}
    names = {each for name in queues for each in lineage(name)}
    for name in sorted(names, reverse=True):  # Children before their parents.
        own = queues[name].guaranteed if name in queues else {}
        add(below.setdefault(name.rpartition(".")[0], {}), below.get(name, {}) | own)
    return below


def _excess(amounts: Mapping[str, int], limits: Mapping[str, int]) -> str:
    """Describe the first amount that is above its limit, or return "".

    A limit bounds only the resources that it names.
    """
    for name in sorted(amounts):
        if name in limits and amounts[name] > limits[name]:
            return f"{describe_amount(name, amounts[name])} > {describe_amount(name, limits[name])}"
    return ""


def _queue_problems(
    name: str, queues: Mapping[str, QueueConfig], below: Resources
) -> Iterator[Problem]:
    queue = queues[name]
    if excess := _excess(queue.guaranteed, queue.max):
        yield "guaranteed", f"its guarantee is above its max ({excess})"
    if excess := _excess(below, queue.guaranteed):
        yield "guaranteed", f"the queues below it are guaranteed more than it is ({excess})"
    if excess := _excess(below, queue.max):
        yield "max", f"the queues below it are guaranteed more than its max ({excess})"
    default_us = longest_us = None
    for ancestor in lineage(name):
        if (above := queues.get(ancestor)) is None:
            continue
        if excess := _excess(queue.max, above.max):
            yield "max", f"its max is above that of {ancestor!r} ({excess})"
        default_us = above.default_time_limit_us or default_us
        longest_us = above.max_time_limit_us or longest_us
    if queue.default_time_limit_us == 0:
        yield "default_time_limit", "a time limit must be above zero"
    if queue.max_time_limit_us == 0:
        yield "max_time_limit", "a time limit must be above zero"
    if default_us and longest_us and default_us > longest_us:
        excess = f"{describe_duration(default_us)} > {describe_duration(longest_us)}"
        yield "default_time_limit", f"its default time limit is above its maximum ({excess})"


def _pool_problems(name: str, pool: PoolConfig) -> Iterator[Problem]:
    if not all(map(_WORD.fullmatch, name.split("."))):
        yield "", "its name may hold only letters, digits, _, - and dots"
    if not any(pool.capacity.values()):
        yield "capacity", "its nodes need some capacity"
    if not pool.test and pool.capacity.get(GPU, 0) % MILLI:
        yield "capacity", "a real node has whole GPUs"
    if pool.boot_timeout_us == 0:
        yield "boot_timeout", "`boot_timeout` must be above zero"
    if pool.lifetime_us == 0:
        yield "lifetime", "`lifetime` must be above zero"
