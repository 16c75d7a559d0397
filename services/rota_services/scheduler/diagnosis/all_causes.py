"""Gives every cause of one job's wait, the main one first."""

from collections.abc import Iterator
from itertools import takewhile

from rota_events.model.ranges import size_of
from rota_events.policies import policy_of
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.state.waiting import rank_of, shape_of
from rota_events.times import rfc3339
from rota_services.scheduler.core.capacity.eligibility import never_fits
from rota_services.scheduler.core.capacity.node_index import NodeIndex, index_nodes
from rota_services.scheduler.core.placement.claims import claimed_nodes
from rota_services.scheduler.core.placement.node_choice import choose_nodes
from rota_services.scheduler.core.placement.placement_pass import PlacementPass
from rota_services.scheduler.core.placement.scale_up import plan_scale_up
from rota_services.scheduler.core.placement.verdicts import Reason
from rota_services.scheduler.diagnosis.cause import Cause, called, counted, jobs_called
from rota_services.scheduler.diagnosis.expected_start import expected_start_us
from rota_services.scheduler.diagnosis.job_causes import under_way, unreadiness
from rota_services.scheduler.diagnosis.limit_causes import limit_causes
from rota_services.scheduler.diagnosis.node_causes import ROOM_BY, NodeSurvey
from rota_services.scheduler.diagnosis.preemption_causes import preemption_causes
from rota_services.scheduler.diagnosis.preview import UnloggedDecision, passes_before
from rota_services.scheduler.diagnosis.summary import main_cause

NOTHING = Cause(
    kind="nothing",
    text="nothing keeps it waiting: Rota would start it at its next decision",
)
BURST = Cause(
    kind="burst",
    text="it has room, but as many jobs have just started as one instant allows",
    remedy="the next decisions go on starting jobs, the first within a second",
)
_WITH_ROOM = {each.kind: each for each in (NOTHING, BURST)}
_ABOUT_NODES_ALONE = {"no-room", "unsuitable", "out-of-service", "preemption", "pool"}
_PREEMPTION_COULD_HELP = {"no-room", "queue-max", "user-max", "max-running"}


def causes_of(state: State, job: Job, *, look_ahead: bool = False) -> list[Cause]:
    """Return why a job, or an array's next task, has not started. The list is never empty.

    It is as of the state's last fact. A job that is not ready is also told what it would meet if
    it were. With `look_ahead`, which is slower, a job behind others is told when it should start.
    """
    if job.locked or claimed_nodes(job):
        return under_way(state, job)
    causes = list(unreadiness(state, job))
    if reason := never_fits(state, job):
        remedy = "a node, pool or limit that is large enough; meanwhile it blocks nobody"
        return [*causes, Cause(kind="never-fits", text=reason, remedy=remedy)]
    node_index = index_nodes(state)
    main, _ = main_cause(state, node_index, job)
    causes += [_WITH_ROOM[main]] if main in _WITH_ROOM else _met_in_a_pass(state, node_index, job)
    causes.sort(key=lambda cause: cause.kind != main)
    if job.waiting and main not in _WITH_ROOM:
        _add_start(state, job, causes, look_ahead)
    return causes


def _add_start(state: State, job: Job, causes: list[Cause], look_ahead: bool) -> None:
    """Add the job's start to its main cause, in place of a time that leaves out the jobs ahead."""
    promised_us = job.reservation.start_by_us if job.reservation else None
    if promised_us is not None and promised_us > state.at_us:
        start_us, words = promised_us, "its reservation promises it room by"
    elif all(cause.kind in _ABOUT_NODES_ALONE for cause in causes):
        return
    else:
        start_us = (look_ahead and expected_start_us(state, job)) or 0
        words = "counting the jobs ahead, and if all run to their time limits, it starts at"
    for cause in causes:
        if cause.kind == "no-room":
            cause.remedy, cause.until_us = cause.remedy.partition(ROOM_BY)[0], None
    if start_us > state.at_us:
        main = causes[0]
        main.remedy = "; ".join(filter(None, [main.remedy, f"{words} {rfc3339(start_us)}"]))
        main.until_us = main.until_us or start_us


def _met_in_a_pass(state: State, node_index: NodeIndex, job: Job) -> Iterator[Cause]:
    _, walk = next(passes_before(state, node_index, [job]))
    windows, shape, decision = (
        walk.reservations.binding(job),
        shape_of(job),
        UnloggedDecision(state),
    )
    obstacles = list(limit_causes(state, job, windows))
    nodes = choose_nodes(decision, node_index, job, shape, windows)
    if len(nodes) < job.count and not plan_scale_up(decision, node_index, job, shape, nodes):
        obstacles += NodeSurvey(state, node_index, job, windows).causes()
    yield from obstacles
    if not job.waiting:
        return
    head = walk.reservations.head_before(job)
    if head and not policy_of(state).backfills:
        policy = state.config.policy
        yield Cause(
            kind="fifo",
            text=f"the policy is {policy}, and {called(head)} waits at the head of the queue",
            remedy=f"{called(head)} starts, or the policy becomes one that backfills",
            jobs=[head.id],
            queue=job.queue,
        )
    yield from _ahead(state, node_index, job)
    if {each.kind for each in obstacles} & _PREEMPTION_COULD_HELP:
        yield from preemption_causes(state, node_index, job, windows)


def _ahead(state: State, node_index: NodeIndex, job: Job) -> Iterator[Cause]:
    """Yield a cause for the jobs ahead in its own queue, and one for those in other queues."""
    own, rank = state.waiting.class_of[job.id], rank_of(job)
    by_rank = not (policy_of(state).reorders or state.queues[job.queue].settings.fair_users)
    ours = [state.jobs[arrival[2]] for arrival in own.claimants]
    theirs: list[Job] = []
    passed = False
    for verdict in PlacementPass(UnloggedDecision(state), node_index).preview():
        job_class = state.waiting.class_of[verdict.job.id]
        passed |= job_class is own
        if verdict.job.test != job.test or verdict.reason is Reason.IMPOSSIBLE:
            continue
        waiting = (state.jobs[arrival[2]] for arrival in job_class.unclaimed)
        if verdict.job.queue != job.queue:
            theirs += () if passed else waiting
        elif by_rank or job_class is own:
            ours += takewhile(lambda each: rank_of(each) < rank, waiting)
        elif not passed:
            ours += waiting
    if ours:
        ours.sort(key=rank_of)
        remedy = f"they start, or rota priority {job.id} {ours[0].priority + 1}"
        yield _behind(state, ours, f"in queue {job.queue}", remedy)
    if theirs:
        remedy = f"they start, or queue {job.queue} comes to use less"
        yield _behind(state, theirs, "in queues that go first", remedy)


def _behind(state: State, jobs: list[Job], where: str, remedy: str) -> Cause:
    total = sum(size_of(each.tasks.next_up) if each.tasks else 1 for each in jobs)
    ids = [each.id for each in jobs]
    noun = "task" if all(each.tasks for each in jobs) else "job"
    text = f"it stands behind {counted(total, noun)} {where}: {jobs_called(state, ids)}"
    return Cause(kind="ahead", text=text, remedy=remedy, jobs=ids, numbers={"ahead": total})
