"""Finds the main cause of every wait as a log is folded, for a report that has no server to ask.

The causes come from the code of `rota why`. Jobs of one class wait alike, so only the first and one
other are asked about. A short log is sampled after every fact. A longer one is sampled when its
time moves on, and less often than that if sampling would cost much more than folding.
"""

from rota_events.policies import PolicyError
from rota_events.state import State
from rota_events.state.entities import Job
from rota_replay.inspect.explain.waits import describe_main_cause
from rota_replay.web.tasks import is_waiting
from rota_replay.web.timeline import NONE, JobLife, Numbering, StepSeries, WaitCauses
from rota_services.scheduler.diagnosis import index_nodes

FACTS_ALL_SAMPLED = 2_000
FREE_QUESTIONS = 20_000
FACTS_FOR_A_QUESTION = 5


class CauseSampler:
    """Fills `causes`, and the `waits` of the jobs' lives."""

    def __init__(self, state: State, lives: dict[str, JobLife]) -> None:
        self.causes = WaitCauses()
        self._state, self._lives = state, lives
        self._node_index = index_nodes(state)
        self._texts = Numbering[tuple[str, str]]()
        self._groups = Numbering[object]()
        self._changed: dict[str, None] = {}
        self._singled_out: dict[str, None] = {}
        """The jobs whose cause is their own, and may change with no fact about them."""
        self._questions = 0

    def note_change(self, job: Job) -> None:
        self._changed[job.id] = None
        if job.array:
            self._changed[job.array] = None

    def offer(self, position: int, time_moves_on: bool) -> None:
        """Take a sample after the fact at this position, if one is due."""
        affordable = self._questions < FREE_QUESTIONS + position // FACTS_FOR_A_QUESTION
        if affordable and (time_moves_on or position < FACTS_ALL_SAMPLED):
            self.sample(position)

    def sample(self, position: int) -> None:
        state = self._state
        self._node_index.refresh()
        self.causes.samples.append(position)
        queues = map(state.waiting.ranked, state.waiting.by_queue)
        classes = [each for queue in queues for each in queue.values()]
        firsts = dict.fromkeys(each.next_id for each in classes)
        due, self._changed, self._singled_out = self._changed | self._singled_out | firsts, {}, {}
        for name in due:
            job, life = state.jobs.get(name), self._lives.get(name)
            group = self._group_of(job, name in firsts, position) if job else NONE
            if life and group != (life.waits[-1][1] if life.waits else NONE):
                life.waits.append((position, group))
        for job_class in classes:
            names = (arrival[2] for arrival in reversed(job_class.unclaimed))
            if name := next((each for each in names if each not in self._singled_out), ""):
                self._set(job_class.key, position, self._ask(state.jobs[name]))

    def _group_of(self, job: Job, first: bool, position: int) -> int:
        if not is_waiting(job):
            return NONE
        job_class = self._state.waiting.class_of.get(job.id)
        if job_class and not (first or job.reservation or job.failed_on):
            return self._group(job_class.key)
        if job_class or job.locked:
            self._singled_out[job.id] = None
        text = self._ask(job)
        return self._set(text, position, text)

    def _ask(self, job: Job) -> int:
        self._questions += 1
        try:
            text = describe_main_cause(self._state, self._node_index, job)
        except (KeyError, PolicyError):  # The scheduler's code expects a log that keeps the rules.
            text = "unknown", "no cause can be worked out here"
        if text not in self._texts:
            self.causes.texts.append(text)
        return self._texts[text]

    def _group(self, key: object) -> int:
        if key not in self._groups:
            self.causes.groups.append(StepSeries())
        return self._groups[key]

    def _set(self, key: object, position: int, text: int) -> int:
        group = self._group(key)
        self.causes.groups[group].set(position, text)
        return group
