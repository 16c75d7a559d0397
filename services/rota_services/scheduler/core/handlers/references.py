"""Which jobs an id or a name means."""

import re
from collections.abc import Collection

from rota_events.errors import BadInput, did_you_mean
from rota_events.inputs import Past
from rota_events.model import ranges
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.handlers.past import past_of
from rota_services.scheduler.core.lifecycle.arrays import Live

_TASK = re.compile(r"(j[0-9]+)\.([0-9]{1,16})|(.+)\[([0-9]{1,16})\]", re.DOTALL)
_MOST_NAMES_SUGGESTED = 2000


def split_task(ref: str) -> tuple[str, int] | None:
    """The array and the index, of `j1.7` or `name[7]`."""
    task = _TASK.fullmatch(ref)
    return task and (task[1] or task[3], int(task[2] or task[4]))


def suggest(ref: str, names: Collection[str]) -> str:
    """The nearest name, unless there are so many that finding it would hold up scheduling."""
    return did_you_mean(ref[:300], sorted(names)) if len(names) <= _MOST_NAMES_SUGGESTED else ""


def resolve(
    decision: DecisionBuilder, ref: str, past: dict[str, Past]
) -> tuple[list[Live], list[Past]]:
    """The unfinished and the finished jobs that `ref` means. An id wins over a name."""
    state = decision.state
    if job := state.jobs.get(ref):
        return [Live(job)], []
    if job := decision.finished.get(ref):
        return [], [past_of(job)]
    finished = [past[ref]] if ref in past else []
    if finished and finished[0].job == ref:
        return [], finished
    finished += [past_of(job) for job in decision.finished.values() if ref and job.name == ref]
    live = [Live(state.jobs[job]) for job in state.named.get(ref, ())]
    if task := split_task(ref):
        whole, index = task
        arrays = [whole] if whole in state.jobs else state.named.get(whole, {})
        for array in filter(None, map(state.jobs.get, arrays)):
            if array.tasks and ranges.holds(array.tasks.pending, index):
                live.append(Live(array, index))
    if not live and not finished:
        raise BadInput(f"no job is called {ref!r}{suggest(ref, state.named)}")
    return sorted(live, key=lambda each: each.job.seen), finished
