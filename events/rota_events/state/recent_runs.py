"""Remembers how long each user's last jobs ran, which predicts the next better than its limit does.

The memory is bounded, and all of it is integer arithmetic.
"""

from functools import lru_cache

from rota_events.state.entities import Job, RecentRuns
from rota_events.times import SECOND

RUNS_KEPT = 16
USERS_KEPT = 1_000
SHORTEST_US = 10 * SECOND
"""A shorter run counts as this long, since starting a job takes time too."""
ALIKE_WEIGHT = 16
"""How much more a run counts if its job asked for the same resources and time."""
_WEIGHTS = [7**age * 10 ** (RUNS_KEPT - age) // 10**12 for age in range(RUNS_KEPT)]
"""Each run counts 0.7 times as much as the one after it."""


def remember_run(users: dict[str, RecentRuns], job: Job, run_us: int, seq: int) -> None:
    """Add a job's run time. If need be, forget the user whose last run is the oldest."""
    key = _user_key(job)
    if key not in users and len(users) >= USERS_KEPT:
        del users[min(users, key=lambda user: users[user].seq)]
    earlier = users[key].runs[: RUNS_KEPT - 1] if key in users else ()
    users[key] = RecentRuns(seq=seq, runs=((_request_of(job), run_us), *earlier))


def expected_run_us(users: dict[str, RecentRuns], job: Job) -> int | None:
    """Return the weighted mean of its user's runs, each cut to its limit, or None with no runs."""
    if (recent := users.get(_user_key(job))) is None:
        return None
    return _mean_us(recent.runs, _request_of(job), job.spec.time_limit_us)


@lru_cache(maxsize=4096)
def _mean_us(runs: tuple[tuple[int, int], ...], request: int, limit_us: int | None) -> int:
    total_us = weights = 0
    for weight, (asked, run_us) in zip(_WEIGHTS, runs, strict=False):
        weight *= ALIKE_WEIGHT if asked == request else 1
        total_us += weight * min(max(run_us, SHORTEST_US), limit_us or 2**62)
        weights += weight
    return total_us // weights


def _user_key(job: Job) -> str:
    """Return the job's user, marked so that test jobs never sway real ones."""
    return f"{'test' if job.test else 'real'}:{job.user}"


def _request_of(job: Job) -> int:
    """Return a number that is equal for jobs that ask for the same, and seldom for others.

    It depends on no name, so that a redacted log gives the same one.
    """
    amount = sum(job.resources.values()) * job.count
    return (amount * 1_000_003 + (job.spec.time_limit_us or 0)) % (2**31 - 1)
