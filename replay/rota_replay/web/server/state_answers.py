"""Answers the questions about the cluster at one point of its log. Use it from one thread."""

import re
from collections import Counter
from contextlib import suppress
from functools import partial
from heapq import nsmallest
from typing import Any

from rota_events.model.ranges import size_of
from rota_events.model.references import Match, resolve
from rota_events.model.resources import Resources, add
from rota_events.protocol.details import JobDetails
from rota_events.protocol.views import JobView, view_job, view_node, view_queues
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.state.finished import MemoryHistory
from rota_events.state.waiting import rank_of
from rota_replay.inspect.explain.explanation import Standing, standing_of
from rota_replay.inspect.explain.node import NodeExplanation, explain_node_in
from rota_replay.inspect.time_travel import LogReplayer, Position, UnknownId
from rota_replay.web.server import job_list, queries
from rota_replay.web.server.marks import MarkFinder
from rota_replay.web.server.moments import Moment, Moments
from rota_replay.web.server.points import Points, page_of, paged
from rota_replay.web.tasks import is_waiting
from rota_services.scheduler.details import explain_waits, job_details

Json = dict[str, Any]


class StateAnswers:
    """Each method answers the route of its name."""

    def __init__(self, replayer: LogReplayer, points: Points, marks: MarkFinder) -> None:
        self._replayer, self._points, self._marks = replayer, points, marks
        self._moments = Moments(replayer, points.earliest)

    def _at(self, query: queries.At) -> Moment:
        return self._moments.at(self._points.find(query.at).seq)

    def moment(self, query: queries.At) -> Json:
        point = self._points.find(query.at)
        moment = self._moments.at(point.seq)
        state = moment.state
        allocated: Resources = {}
        for node in state.nodes:
            add(allocated, state.on_node(node).used)
        capacity = dict(state.capacity[False])
        add(capacity, state.capacity[True])
        return {
            "seq": state.seq,
            "fact_us": state.at_us,
            "at_us": max(point.now_us, state.at_us),
            "running": len({each.job for each in state.allocations.values()}),
            "queued": sum(
                size_of(job.tasks.pending) if job.tasks else not job.locked
                for job in state.jobs.values()
            ),
            "nodes": Counter(node.state for node in state.nodes.values()),
            "queues": sorted(state.queues)[: queries.MOST_IN_A_PAGE],
            "capacity": capacity,
            "allocated": allocated,
            "lines": self._marks.with_violations(moment.nearby_lines()),
        }

    def nodes(self, query: queries.NodesQuery) -> Json:
        state, search = self._at(query).state, query.search.lower()
        nodes = [n for n in state.nodes.values() if search in n.name.lower() or search == n.state]
        nodes.sort(key=lambda node: (node.state == "up", _with_numbers_in_order(node.name)))
        shown = page_of(query, nodes)
        return paged(query, state.seq, len(nodes), [view_node(state, each) for each in shown]) | {
            "work": [_work_on(state, each.name) for each in shown]
        }

    def queues(self, query: queries.Paged) -> Json:
        state = self._at(query).state
        views = view_queues(state)
        return paged(query, state.seq, len(views), page_of(query, views))

    def waiting(self, query: queries.Paged) -> Json:
        state = self._at(query).state
        jobs = list(filter(is_waiting, state.jobs.values()))
        shown = page_of(query, nsmallest(query.offset + query.limit, jobs, key=rank_of))
        counts = [size_of(job.tasks.pending) if job.tasks else 1 for job in shown]
        return paged(query, state.seq, len(jobs), _views(state, shown)) | {"counts": counts}

    def jobs(self, query: queries.JobsQuery) -> Json:
        moment, states = self._at(query), job_list.parse_states(query.state)
        state, finished = moment.state, moment.last_finished(query.finished + 1)
        older = len(finished) > query.finished
        jobs = [*finished[older:], *state.jobs.values()]
        if older:
            jobs += self._older_match(state, query.search.strip() or query.array, jobs)
        jobs, unlisted = job_list.with_implied_tasks(jobs)
        preempted = {job for job, seq in list(self._marks.preempted.items()) if seq <= state.seq}
        period = map(self._points.time_of, (query.since, query.until))
        chosen = job_list.JobFilter(query, preempted, *period)
        jobs = chosen.choose(jobs)
        counts = job_list.count_states(jobs, unlisted)
        left_out = sum(unlisted.get(job.id, 0) for job in jobs) if unlisted else 0
        if states:
            jobs = [job for job in jobs if any(chosen.is_in_state(job, each) for each in states)]
        shown = page_of(query, job_list.first_sorted(jobs, query.sort, query.offset + query.limit))
        return paged(query, state.seq, len(jobs), _views(state, shown)) | {
            "counts": counts,
            "preempted": [job.id for job in shown if job.id in preempted],
            "older_finished": older,
            "unlisted_tasks": left_out,
        }

    def _older_match(self, state: State, ref: str, listed: list[Job]) -> list[Job]:
        """Return the job that has this very id or name, however long ago it finished."""
        with suppress(UnknownId):
            job = self._find(state, ref).job
            return [] if (job.array and not job.token) or job in listed else [job]
        return []

    def _find(self, state: State, ref: str) -> Match[Job]:
        log = self._replayer.source.log
        if not (log and log.indexes_jobs):
            return self._replayer.find_job(ref, Position(seq=state.seq))[1]
        if match := resolve(state, partial(log.finished, upto=state.seq), ref, ""):
            return match
        raise UnknownId(f"there is no job {ref[:80]!r} as of seq {state.seq}")

    def job(self, query: queries.JobQuery) -> JobDetails:
        point = self._points.find(query.at)
        state, log = self._moments.at(point.seq).state, self._replayer.source.log
        history = log if log and log.indexes_jobs else MemoryHistory()
        about = partial(self._replayer.about, upto=Position(seq=state.seq))
        job = self._find(state, query.job).job
        return job_details(state, history, about, job, max(point.now_us, state.at_us))

    def standing(self, query: queries.JobQuery) -> Standing:
        """Return the part of a job's explanation that needs the state. This is no route."""
        point = self._points.find(query.at)
        state = self._moments.at(point.seq).state
        return standing_of(self._replayer, state, self._find(state, query.job), point.now_us)

    def causes(self, query: queries.JobQuery) -> Json:
        standing = self.standing(query)
        return {"seq": standing.seq, "state": standing.subject.state, "causes": standing.causes}

    def why_node(self, query: queries.NodeQuery) -> NodeExplanation:
        seq, now_us = self._points.find(query.at)
        state = self._moments.at(seq).state
        if found := explain_node_in(self._replayer, state, query.node, now_us):
            return found
        raise UnknownId(f"there is no node {query.node[:80]!r} as of seq {seq}")

    def node(self, query: queries.NodeQuery) -> Json:
        state = self._at(query).state
        node = state.nodes.get(query.node)
        return {
            "node": view_node(state, node) if node else None,
            "work": _work_on(state, node.name) if node else [],
            "lines": self._marks.lines_of_node(query.node),
        }


def _views(state: State, jobs: list[Job]) -> list[JobView]:
    views = [view_job(state, job) for job in jobs]
    with suppress(KeyError):  # The scheduler's code expects a log that keeps the rules.
        explain_waits(state, views)
    return views


def _work_on(state: State, node: str) -> list[Json]:
    return [
        {
            "job": each.job,
            "name": state.jobs[each.job].name if each.job in state.jobs else "",
            "queue": each.queue,
            "resources": each.resources,
            "started": each.started_us is not None,
            "stopping": bool(each.stopping),
        }
        for each in state.allocations_on(node)
    ]


def _with_numbers_in_order(name: str) -> str:
    """Return a sort key that puts n9 before n10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)
