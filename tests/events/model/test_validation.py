import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rota_events.errors import BadInput
from rota_events.model.spec import MAX_ARRAY_TASKS, ArraySpec, Fake, JobSpec
from rota_events.model.validation import check_jobs


def job(name="", **fields):
    return JobSpec(**{"name": name, "command": "true", **fields})


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"command": " "}, "needs a command"),
        ({"command": ["", "x"]}, "needs a command"),
        ({"command": ["echo", "a\0b"]}, "`command` holds a NUL"),
        ({"env": {"A": "\0"}}, "`env` holds a NUL"),
        ({"command": "echo \udcff"}, "not valid UTF-8"),
        ({"env": {"A=B": "c"}}, "environment variable"),
        ({"resources": {"gpu_milli": 1500}}, "whole GPUs"),
        ({"resources": {}}, "some resource"),
        ({"time_limit_us": 0}, "above zero"),
        ({"image": "--privileged"}, "name of an image"),
        ({"array": ArraySpec(ranges=[])}, "no tasks"),
        ({"array": ArraySpec(ranges=[(5, 1, 1)])}, "upwards"),
        ({"array": ArraySpec(ranges=[(0, MAX_ARRAY_TASKS, 1)])}, "at most"),
        ({"array": ArraySpec(ranges=[(0, 2, 1)], lines=["a", "b"])}, "beyond its 2 lines"),
    ],
)
def test_an_unusable_job_is_refused_by_name(fields, cause):
    with pytest.raises(BadInput, match=cause):
        check_jobs([job("fine"), job("bad", **fields)])


def test_only_a_fake_may_lack_a_command_and_take_one_and_a_half_gpus():
    fields = {"command": "", "resources": {"gpu_milli": 1500}}
    check_jobs([job(fake=Fake(), **fields), job(command=r"printf '\u0000'")])
    with pytest.raises(BadInput):
        check_jobs([job(**fields)])


ranges = st.tuples(st.integers(0, 40), st.integers(0, 40), st.integers(1, 9)).map(
    lambda drawn: (drawn[0], drawn[0] + drawn[1], drawn[2])
)


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(st.lists(ranges, min_size=1, max_size=4))
def test_ranges_are_refused_exactly_when_they_share_a_task(drawn):
    indexes = [index for first, last, step in drawn for index in range(first, last + 1, step)]
    try:
        check_jobs([job(array=ArraySpec(ranges=drawn))])
    except BadInput as error:
        assert indexes.count(int(str(error).split()[-2])) > 1
    else:
        assert len(set(indexes)) == len(indexes)


def test_a_cycle_is_spelled_out_but_a_jobs_own_name_is_none():
    jobs = [job("a", after=["a", "c"]), job("b", after=["a"]), job("c", after=["earlier"])]
    check_jobs(jobs)
    with pytest.raises(BadInput, match="a after c after b after a"):
        check_jobs([*jobs, job("c", after=["b"])])


def test_a_long_chain_needs_no_recursion():
    chain = [job(f"s{n}", after=[f"s{n + 1}"]) for n in range(5000)]
    check_jobs(chain)
    with pytest.raises(BadInput, match="cycle"):
        check_jobs([*chain, job("s5000", after=["s0"])])
