"""Backfilling: what later jobs may take without delaying a blocked job ahead of them.

A blocked head of a queue gets a `Hold`: the time by which its room will be free, going by time
limits, and what will be spare even then, on its nodes and under its limits. A later job may
start if it ends by that time or fits in the spare. Where the time is unknown, only what is
spare already counts, so the head's turn still comes.

A hold binds the jobs considered after it. One that has been overtaken for `PATIENCE_US` also
binds the smaller jobs of other queues, or of other users where they share equally, which would
otherwise keep it waiting for ever by having the lower share. It never binds a queue that is below
a guarantee of its own.

Holds are worked out only when somebody could overtake, so a plain backlog costs nothing.
"""

from collections import Counter
from collections.abc import Collection, Iterator

from rota_events import facts
from rota_events.model.resources import Resources, add, copies, fits, plus, scaled
from rota_events.state.cluster import Ledger
from rota_events.state.entities import Job
from rota_events.state.waiting import rank_of, shape_of
from rota_events.times import MINUTE
from rota_services.scheduler.core.backfill.reservations import reserve
from rota_services.scheduler.core.capacity import forecast as shadows
from rota_services.scheduler.core.capacity.limits import SLOT, Limit, limits_of
from rota_services.scheduler.core.capacity.node_index import Rooms
from rota_services.scheduler.core.capacity.shares import below_guarantee
from rota_services.scheduler.core.decision import Turn
from rota_services.scheduler.core.preemption.rules import sides

PATIENCE_US = 5 * MINUTE


class Hold:
    """`limits` are those to hold room under; with `with_nodes`, nodes are reserved too."""

    def __init__(self, job: Job, limits: list[Limit], *, with_nodes: bool, in_turn: bool) -> None:
        self.job = job
        self.limits = limits
        self.with_nodes = with_nodes
        self.in_turn = in_turn
        self.confined = False
        self.worked_out = False
        self.until_us = shadows.NEVER
        self.spare_on: dict[str, Resources] = {}
        self.spare_under: dict[Ledger, Resources] = {}

    def precedes(self, job: Job) -> bool:
        """Whether it binds the job, which is being considered now, by having come first."""
        return self.in_turn and (not self.confined or self.job.queue == job.queue)


def _is_smaller(job: Job, than: Job) -> bool:
    return not fits(scaled(than.resources, than.count), scaled(job.resources, job.count))


def _seniority(job: Job) -> tuple[int, int]:
    return job.reservation.since_us if job.reservation else shadows.NEVER, job.seen


class Holds:
    def __init__(self, turn: Turn, rooms: Rooms) -> None:
        self._turn = turn
        self._state = state = turn.state
        self._rooms = rooms
        self._holds: dict[str, Hold] = {}
        self._started: list[Job] = []
        for job in sorted(state.reserved.values(), key=_seniority) if state.reserved else ():
            had = job.reservation
            if had and not had.kept and job.waiting and turn.now_us - had.since_us >= PATIENCE_US:
                limits = limits_of(state, job)
                self._holds[job.id] = Hold(job, limits, with_nodes=bool(had.nodes), in_turn=False)

    def add(self, job: Job, limits: list[Limit], *, with_nodes: bool) -> None:
        """Behind an older, larger job it binds only its own queue, or the two could deadlock."""
        self._holds.pop(job.id, None)
        hold = Hold(job, limits, with_nodes=with_nodes, in_turn=True)
        hold.confined = any(self._binds_by_age(each.job, job) for each in self._holds.values())
        self._holds[job.id] = hold

    def yields_to_elder(self, job: Job) -> bool:
        """Whether its queue's head is, by age, another user's job that comes later by share."""
        elders = (hold.job for hold in self._holds.values() if hold.job.queue == job.queue)
        return any(self._binds_by_age(each, job) and not self._at_own_cap(each) for each in elders)

    def _at_own_cap(self, job: Job) -> bool:
        limits = limits_of(self._state, job)
        return any(limit.user is not None and limit.blocks(job) for limit in limits)

    def binding(self, job: Job) -> list[Hold]:
        """The holds that the job must fit around: not those that it will have left in time."""
        limit_us = None if self._state.config.policy == "fifo" else job.spec.time_limit_us
        found = []
        for hold in self._holds.values():
            if hold.job.test != job.test or hold.job is job:
                continue
            if hold.precedes(job) or self._binds_by_age(hold.job, job):
                if not hold.worked_out:
                    self._work_out(hold)
                known = limit_us is not None and hold.until_us != shadows.NEVER
                if not known or self._turn.now_us + (limit_us or 0) > hold.until_us:
                    found.append(hold)
        return found

    def shut_out(self, job: Job, nodes: Collection[str]) -> bool:
        """A quick way to see that the job may use none of the nodes.

        Not while a hold is yet to be worked out: that writes facts, which must not hang on a cache.
        """
        if not all(hold.worked_out for hold in self._holds.values()):
            return False
        limit_us = job.spec.time_limit_us
        end_us = shadows.NEVER if limit_us is None else self._turn.now_us + limit_us
        for name in nodes:
            for hold in self._holds.values():
                spare = hold.spare_on.get(name)
                if spare is not None and hold.precedes(job) and hold.job is not job:
                    in_time = end_us <= hold.until_us < shadows.NEVER
                    if not in_time and not fits(job.resources, spare):
                        break
            else:
                return False
        return True

    def served(self, job: Job, nodes: list[str], binding: list[Hold], limits: list[Limit]) -> None:
        self._holds.pop(job.id, None)
        self._started.append(job)
        for hold in self._holds.values():
            if hold not in binding:
                hold.worked_out &= hold.precedes(job)
                continue
            for name in nodes:
                if name in hold.spare_on:
                    add(hold.spare_on[name], job.resources, -1)
            for limit in limits:
                if limit.ledger in hold.spare_under:
                    add(hold.spare_under[limit.ledger], limit.claim(job), -1)

    def close(self) -> bool:
        """End the reservations of jobs no longer at a head. True if one may have bound somebody."""
        again = False
        for hold in self._holds.values():
            if hold.in_turn and hold.job.reservation is None and self._overtaken(hold.job):
                self._work_out(hold)
            again |= not hold.in_turn
        for job in sorted(self._unkept(), key=rank_of):
            if job.id not in self._holds or not self._holds[job.id].in_turn:
                self._turn.emit(facts.JobUnreserved(job=job.id, reason="no longer next"))
        return again

    def _overtaken(self, job: Job) -> bool:
        return any(self._rivals(job, each) and _is_smaller(each, job) for each in self._started)

    def _rivals(self, elder: Job, job: Job) -> bool:
        """Whether shares decide which of the two goes first."""
        if elder.queue != job.queue:
            return True
        fair = bool(self._state.queues[job.queue].settings.fair_users)
        return fair and elder.user != job.user and elder.priority == job.priority

    def _unkept(self) -> Iterator[Job]:
        reserved = self._state.reserved.values()
        return (job for job in reserved if job.reservation and not job.reservation.kept)

    def _binds_by_age(self, elder: Job, job: Job) -> bool:
        return (
            _seniority(elder)[0] <= self._turn.now_us - PATIENCE_US
            and elder.test == job.test
            and self._rivals(elder, job)
            and _seniority(elder) < _seniority(job)
            and _is_smaller(job, elder)
            and not any(
                below_guarantee(self._state, name) for name in sides(job.queue, elder.queue)[0]
            )
        )

    def _work_out(self, hold: Hold) -> None:
        state, now_us, job = self._state, self._turn.now_us, hold.job
        taken = {
            name for each in self._holds.values() if each is not hold for name in each.spare_on
        }
        members = Counter(
            reserve(self._turn, self._rooms, job, shape_of(job), taken, with_nodes=hold.with_nodes)
        )
        on = {name: shadows.node_outlook(state, name, now_us) for name in members}
        limits = [limit for limit in hold.limits if limit.claim(job)]
        under = [shadows.limit_outlook(state, limit, now_us) for limit in limits]
        times = [on[name].when(job.resources, count) for name, count in members.items()]
        times += [each.when(limit.bounded(job)) for limit, each in zip(limits, under, strict=True)]
        if hold.with_nodes and members.total() < job.count:
            times.append(shadows.NEVER)
        hold.until_us = max(times, default=now_us)
        hold.spare_on = {
            name: plus(outlook.room_at(hold.until_us), job.resources, -members[name])
            for name, outlook in on.items()
        }
        hold.spare_under = {
            limit.ledger: plus(outlook.room_at(hold.until_us), limit.bounded(job), -1)
            for limit, outlook in zip(limits, under, strict=True)
        }
        for limit in limits:
            if limit.max_running is not None:
                slots = shadows.slots_at(limit, hold.until_us, now_us) - 1
                hold.spare_under[limit.ledger][SLOT] = slots
        hold.worked_out = True


def members_allowed(binding: list[Hold], job: Job, node: str, at_most: int) -> int:
    for hold in binding:
        if node in hold.spare_on:
            at_most = copies(job.resources, hold.spare_on[node], at_most)
    return at_most


def held_back_by(binding: list[Hold], job: Job, limit: Limit) -> bool:
    return any(
        not fits(limit.claim(job), hold.spare_under[limit.ledger])
        for hold in binding
        if limit.ledger in hold.spare_under
    )
