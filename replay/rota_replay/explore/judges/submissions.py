"""Judges the log against what submitters sent, and what they were told."""

from collections.abc import Mapping

from rota_events.facts import InputRefused, Submitted
from rota_events.log.chain import Link
from rota_events.state.entities import Job
from rota_replay.explore.judges.names import Rejected
from rota_replay.simulator.intake import TrackedSubmission


class SubmissionJudge:
    """Raises Rejected if a submission is lost, repeated, overtaken or answered too early."""

    def __init__(self, submissions: Mapping[str, TrackedSubmission]) -> None:
        self._submissions = submissions
        self._jobs: dict[str, list[str]] = {}
        self._refused: set[str] = set()
        self._last_position = 0

    def follow(self, link: Link, finished: list[Job]) -> None:
        for fact in link.record.facts:
            if isinstance(fact, InputRefused):
                self._refused.add(fact.key)
            elif (
                isinstance(fact, Submitted) and fact.key and not (fact.spec and fact.spec.retry_of)
            ):
                self._enter(fact, self._submissions[fact.key])

    def judge_at_rest(self) -> None:
        for key, submission in self._submissions.items():
            jobs = self._jobs.get(key)
            for reply in submission.replies:
                if not reply.error and reply.jobs != jobs:
                    told = f"{_name_of(submission)} was answered with {reply.jobs}"
                    raise Rejected(
                        "answer-before-commit", f"{told}; the log has {jobs or 'nothing'}"
                    )
            if jobs is None and key not in self._refused:
                raise Rejected("submission-lost", f"{_name_of(submission)} never reached the log")

    def _enter(self, fact: Submitted, submission: TrackedSubmission) -> None:
        jobs = self._jobs.setdefault(fact.key, [])
        jobs.append(fact.job)
        if len(jobs) > len(submission.request.jobs):
            raise Rejected("submitted-twice", f"{_name_of(submission)} became {' and '.join(jobs)}")
        if fact.key in self._refused:
            return  # A repeat of a refused one is judged afresh, and has lost its place.
        if (position := submission.position or 0) < self._last_position:
            raise Rejected(
                "submission-order", f"{_name_of(submission)} enters the log after one sent later"
            )
        self._last_position = position


def _name_of(submission: TrackedSubmission) -> str:
    return submission.request.jobs[0].name or submission.request.key
