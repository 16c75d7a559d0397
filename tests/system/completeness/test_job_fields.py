"""Every place that must know of each field of `JobSpec` handles it, or ignores it on purpose."""

import asyncio
import re
import tempfile

import pytest
from msgspec import inspect
from msgspec.structs import replace

from rota.client.retry import retry_jobs
from rota.pytest_plugin.live import Cluster
from rota.run import identity
from rota_events.files.jobs import JOB_FIELDS
from rota_events.files.submitter import CARRIED
from rota_events.inputs import Configure, Submit
from rota_events.model.config import Config, QueueConfig
from rota_events.model.spec import DEPENDENCY_FIELDS, ArraySpec, Fake, JobSpec, Sbatch, Signal
from rota_replay.scenario.model import Scenario, Step, submission
from rota_replay.scenario.reader import parse_scenario
from rota_replay.scenario.writer import write_scenario
from tests.released.describing import command_line
from tests.services.scheduler.core.bench import Bench
from tests.support.paths import REPOSITORY
from tests.system.completeness.places import WORD, Place, fields_of, is_redacted_blindly, sample

CONFIG = Config(queues={WORD: QueueConfig()})
PLAIN = {"name": "plain", "command": "true", "image": "plain"}
SAMPLES = {
    "resources": {"cpu_milli": 2000},
    "array": ArraySpec(ranges=[(0, 2, 1)]),
    "after": ["plain"],
    "after_any": ["plain"],
    "after_failed": ["plain"],
    "after_each": ["plain"],
    "image": "",
    "cwd": "/work",
    "env_file": "/secrets",
    "sbatch": Sbatch(tasks=2, env={"SLURM_SUBMIT_DIR": "/first", "SLURM_SUBMIT_HOST": "first"}),
    "mounts": ["/outside:/inside"],
    "on_disconnect": "stop",
    "fake": Fake(exit_code=3),
    "begin": "2h",
    "signal": Signal(name="USR1", before_us=1),
}
"""Values for the fields whose type alone does not give a valid one that differs from `PLAIN`."""
KEYS = {attribute: key for key, (attribute, _) in JOB_FIELDS.items()}
NOT_WRITTEN_BY_USERS = {
    "Only a scenario's test job has it, written as `duration` and the like.": "fake",
    "`rota retry` sets it.": "retry_of",
    "The scheduler sets it.": "notice_of",
    "It is read from the script's #SBATCH lines.": "sbatch",
    "It is taken from the submitter's shell.": "inherited",
    "`rota shell` sets it.": "terminal",
}


def samples(kind):
    """Return, for each field, a value that the plain job does not have."""
    return {
        each.name: not each.default
        if isinstance(each.type, inspect.BoolType)
        else SAMPLES.get(each.name, sample(each.type))
        for each in fields_of(kind)
    }


def variants(kind):
    """Yield each field's name, with a job that differs from the plain one in that field alone."""
    for name, value in samples(kind).items():
        needs = {"array": SAMPLES["array"]} if name in ("throttle", "after_each") else {}
        needs |= {"output": "o"} if name == "append_output" else {}
        yield name, kind(**PLAIN | needs | {name: value})


def not_in_the_file(kind):
    return set(kind.__struct_fields__) - set(KEYS)


def without_a_flag(kind):
    """A flag is named like the file's key, in the singular where it is repeated."""
    flags = command_line()["rota submit"]
    for name in kind.__struct_fields__:
        flag = f"--{KEYS.get(name, name).replace('_', '-')}"
        if flag not in flags and flag.removesuffix("s") not in flags:
            yield name


def lost_by_the_writer(kind):
    for name, job in variants(kind):
        (read,) = parse_scenario(
            write_scenario(Scenario(steps=[Step(action=submission(job))]))
        ).steps
        if getattr(read.action.jobs[0], name, None) != getattr(job, name):
            yield name


def lost_by_a_retry(kind):
    """Cancel and retry a job that has every field, on a cluster where no node suits it."""
    wanted = samples(kind) | {"image": WORD, "count": 1}
    job = kind(
        **wanted | {key: [] for key in DEPENDENCY_FIELDS[1:]} | {"fake": None, "terminal": None}
    )

    async def cancel_and_retry(client):
        async with client:
            await client.configure(CONFIG)
            (parent, _) = (await client.submit([JobSpec(**PLAIN, node=WORD), job])).jobs
            await client.cancel(parent)
            await retry_jobs(client, [parent])

    with tempfile.TemporaryDirectory() as folder, Cluster(folder) as cluster:
        asyncio.run(cancel_and_retry(cluster.up().client()))
        _, retried = cluster.facts("array.submitted")
    own_env = {name: value for name, value in retried.spec.env.items() if name not in CARRIED}
    again = replace(retried.spec, array=retried.tasks, env=own_env)
    return [name for name, value in wanted.items() if getattr(again, name, None) != value]


def redacted_blindly(kind):
    filled = {each.name: sample(each.type) for each in fields_of(kind)}
    return [name for name in filled if is_redacted_blindly(kind(**filled), name)]


def not_in_a_runs_identity(kind):
    plain = identity.key_of([kind(**PLAIN)])
    return [name for name, job in variants(kind) if identity.key_of([job]) == plain]


def not_in_the_job_class(kind):
    for name, job in variants(kind):
        bench = Bench()
        bench.decide(Configure(config=CONFIG))
        plain, varied = (
            bench.decide(Submit(jobs=[each], key=key)).replies[0].jobs
            for key, each in (("plain", kind(**PLAIN)), ("varied", job))
        )
        class_of = bench.state.waiting.class_of
        if not varied or class_of.get(varied[0]) in (None, class_of[plain[0]]):
            yield name


def undocumented(kind):
    page = (REPOSITORY / "docs/reference/jobs-file.md").read_text()
    return [
        name for name in kind.__struct_fields__ if f"\n| `{KEYS.get(name, name)}` |" not in page
    ]


PLACES = [
    Place(
        "the jobs file",
        "enter it in JOB_FIELDS in rota_events/files/jobs.py",
        not_in_the_file,
        NOT_WRITTEN_BY_USERS,
    ),
    Place(
        "the flags of `rota submit`",
        "give it a flag",
        without_a_flag,
        NOT_WRITTEN_BY_USERS | {"It is the argument.": "command"},
    ),
    Place(
        "the scenario writer",
        "make rota_replay/scenario/writer.py write it so that it reads back",
        lost_by_the_writer,
        {
            "A scenario has no `rota retry`.": "retry_of",
            "A test job has no process.": "inherited sbatch",
            "The scheduler sets it.": "notice_of",
        },
    ),
    Place(
        "`rota retry`",
        "carry it over to the new job in the scheduler's core/handlers/retry_plan.py",
        lost_by_a_retry,
        {
            "They name other jobs.": "after after_any after_failed after_each retry_of",
            "Only a test job has it.": "fake",
            "A retry is not held.": "hold",
            "It is refused.": "terminal",
        },
    ),
    Place(
        "redaction",
        "say in rota_replay/transform/redact.py what the field names",
        redacted_blindly,
        {
            "Any alias will do, since the text is at most compared with its like.": "image labels",
            "It keeps a time, and the sample's text is not one.": "begin",
        },
    ),
    Place(
        "the identity of a `rota run`",
        "hash it in rota/run/identity.py",
        not_in_a_runs_identity,
    ),
    Place(
        "the job class",
        "add it to the class's hash in the scheduler's core/handlers/submissions.py",
        not_in_the_job_class,
        {
            "They have no bearing on where or when a ready job starts.": """name command after
                retries backoff_us grace_us env cwd mounts preemptible fake retry_of inherited
                after_any after_failed after_each throttle begin hold requeue_on max_requeues notify
                sbatch""",
            "They count, but a job that has nothing else is refused.": "signal notice_of",
            "It counts only in a gang, and the plain job is none.": "one_per_node",
            "An array waits as its next task would.": "array",
        },
    ),
    Place(
        "the manual",
        "give it a row in docs/reference/jobs-file.md",
        undocumented,
        NOT_WRITTEN_BY_USERS,
    ),
]


@pytest.mark.parametrize("place", PLACES, ids=lambda place: place.name)
def test_no_field_is_forgotten(place):
    assert place.complaints(JobSpec) == []


class LongerSpec(JobSpec, frozen=True, kw_only=True):
    account: str = ""


@pytest.mark.parametrize("place", PLACES, ids=lambda place: place.name)
def test_a_forgotten_field_is_reported_with_its_place(place, monkeypatch):
    # A run's identity is a hash of every field, so it has to be made to forget one.
    key_of = identity.key_of
    monkeypatch.setattr(identity, "key_of", lambda jobs: key_of([replace(jobs[0], account="")]))
    (complaint,) = place.complaints(LongerSpec)
    assert re.match(f"{re.escape(place.name)} does not know account: ", complaint)
