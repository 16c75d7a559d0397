from msgspec.structs import replace

from rota_events.model.spec import JobSpec
from rota_events.state.entities import Job
from rota_events.state.recent_runs import RUNS_KEPT, USERS_KEPT, expected_run_us, remember_run
from rota_events.times import HOUR, MINUTE, SECOND


def job_of(user="ann", cores=1, limit_us=None):
    names = {"id": "j1", "name": "", "queue": "default", "class_": ""}
    numbers = {"priority": 0, "count": 1, "seen": 1, "submitted_us": 0}
    spec = JobSpec(time_limit_us=limit_us)
    return Job(user=user, resources={"cpu_milli": cores * 1000}, spec=spec, **names, **numbers)


def test_later_runs_and_runs_of_like_jobs_count_for_more():
    users = {}
    assert expected_run_us(users, job_of()) is None
    remember_run(users, job_of(cores=8), HOUR, 1)
    remember_run(users, job_of(cores=1), MINUTE, 2)
    unlike = (10 * MINUTE + 7 * HOUR) // 17
    assert expected_run_us(users, job_of(cores=2)) == unlike
    assert expected_run_us(users, job_of(cores=1)) < 4 * MINUTE
    assert expected_run_us(users, job_of(cores=8)) > 55 * MINUTE
    assert expected_run_us(users, job_of(limit_us=30 * SECOND)) == 30 * SECOND
    assert expected_run_us(users, job_of("bob")) is None
    assert expected_run_us(users, replace(job_of(), test=True)) is None


def test_the_memory_is_bounded_and_forgets_the_longest_idle_user():
    users = {}
    for seq in range(2 * USERS_KEPT):
        remember_run(users, job_of(f"user{seq}"), MINUTE, 2 * seq)
        remember_run(users, job_of("ann"), HOUR, 2 * seq + 1)
    assert len(users) == USERS_KEPT
    assert max(len(each.runs) for each in users.values()) == RUNS_KEPT
    expected = [expected_run_us(users, job_of(user)) for user in ("ann", "user0", f"user{seq}")]
    assert expected == [HOUR, None, MINUTE]
