import json

import pytest
import yaml

from rota_events.errors import BadInput
from rota_events.files import document
from rota_events.files.jobs import FAKE_FIELDS, JOB_FIELDS, job_from, read_jobs
from rota_events.files.submitter import CARRIED, as_submitted
from rota_events.model.spec import ArraySpec, Fake, JobSpec

TRAPS = """\
jobs:

  - name: 007
    command: true
    time_limit: 10:00
    array: 1,5,9
    env: {VERSION: 1.10, COUNTRY: NO, EMPTY: }
  - {name: café 🚀, command: [sleep, 010], after: 007, resources: {memory: 1Mi, gpu: 0}}
"""
MEANT = [
    JobSpec(
        name="007",
        command="true",
        time_limit_us=600_000_000,
        array=ArraySpec(ranges=[(1, 1, 1), (5, 5, 1), (9, 9, 1)]),
        env={"VERSION": "1.10", "COUNTRY": "NO", "EMPTY": ""},
    ),
    JobSpec(
        name="café 🚀",
        command=["sleep", "010"],
        after=["007"],
        resources={"cpu_milli": 1000, "memory_bytes": 1 << 20},
    ),
]


@pytest.fixture(params=[document.Loader, yaml.SafeLoader], ids=["libyaml", "python"])
def read(request, tmp_path, monkeypatch):
    monkeypatch.setattr(document, "Loader", request.param)
    monkeypatch.chdir(tmp_path)

    def read(content):
        data = content if isinstance(content, bytes) else content.encode()
        (tmp_path / "jobs.yaml").write_bytes(data)
        return read_jobs("jobs.yaml")

    return read


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_yamls_traps_do_what_was_meant_however_the_file_is_saved(read, encoding, ending):
    assert read(TRAPS.replace("\n", ending).encode(encoding)) == MEANT


def test_json_with_tabs_and_escapes(read):
    jobs = json.loads(json.dumps(yaml.load(TRAPS, yaml.BaseLoader)))
    jobs["jobs"][0]["queue"] = None
    assert read("\t" + json.dumps(jobs, indent="\t")) == MEANT


def test_merge_keys_give_way_to_a_jobs_own(read):
    jobs = read(
        "x-a: &a {command: a, retries: 1}\nx-b: &b {command: b, priority: -2}\n"
        "jobs:\n- {retries: 3, <<: [*a, *b]}\n"
    )
    assert jobs == [JobSpec(command="a", retries=3, priority=-2)]


def test_a_task_for_each_line(read, tmp_path):
    (tmp_path / "list.txt").write_bytes("a b\r\n\r\n$(x)\r\n".encode("utf-16"))
    [job] = read("- {command: x, array: {lines: list.txt}}")
    assert job.array == ArraySpec(ranges=[(0, 1, 1)], lines=["a b", "$(x)"])


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        ("", "1:1", "no jobs"),
        ("job:\n- command: x", "1:1", "did you mean 'jobs'"),
        ("jobs:\n- comand: x", "2:3", "did you mean 'command'"),
        ('{"jobs": [\n\t{"command": "x", "retries": -1}]}', "2:30", "at least 0"),
        ("- command: x\n  command: y", "2:3", "given twice (first on line 1)"),
        ("- command: x\n  resources: {memory: lots}", "2:23", "expected memory"),
        ("- command: x\n  cpu: 2", "2:8", "belongs in `resources"),
        ("- command: x\n- name: b", "2:3", "job 'b': it needs a command"),
        ("- {command: x, array: 1,5}", "1:25", "quote a value that holds commas"),
        ("- command: x\n  array: 1-5,3", "2:10", "task 3 twice"),
        ("- command: x\n  array: {lines: no.txt}", "2:18", "no.txt: No such file"),
        ("- command: ! grep x", "1:12", "quote a value that starts with !"),
        ("- command: echo a: b", "1:18", "quote a value that holds `: `"),
        ("jobs:\n\t- command: x", "2:1", "plain spaces"),
        ("- command: x\n---\n- command: y", "3:1", "second document"),
        ("- &a [*a]", "1:7", "no finished anchor"),
        ('[{"command": "\\ud800"}]', "1:14", "surrogate"),
        ("- command: \x1b", "1", "cannot stand"),
        (b"jobs:\n- command: caf\xe9", "2", "save the file as UTF-8"),
        ("[" * 900, "1:33", "nested deeper"),
        (BOMB, "22:12", "aliases written out"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_an_error_gives_the_place_and_the_cause(read, text, place, cause):
    with pytest.raises(BadInput) as caught:
        read(text)
    assert str(caught.value).startswith(f"jobs.yaml:{place}: ")
    assert cause in str(caught.value)


def test_an_endless_file_is_refused():
    with pytest.raises(BadInput, match="over the limit"):
        read_jobs("/dev/zero")


def test_a_scenarios_job_is_a_fake():
    node = document.parse_document("{at: 1, name: a, duration: 1m, exit_code: 3}", "step")
    expected = JobSpec(name="a", fake=Fake(duration_us=60_000_000, exit_code=3))
    assert job_from(node, fake=True, ignored=["at"]) == expected


def test_every_field_of_a_job_can_be_written():
    written = {attribute for attribute, _ in JOB_FIELDS.values()}
    set_by_rota = {"fake", "retry_of", "inherited", "notice_of", "terminal", "sbatch"}
    assert written == set(JobSpec.__struct_fields__) - set_by_rota
    assert {attribute for attribute, _ in FAKE_FIELDS.values()} == set(Fake.__struct_fields__)


def test_a_job_is_told_of_its_cluster_and_of_no_secret(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ann.rota").touch()
    given = {"ROTA_CREDENTIALS": "ann.rota", "ROTA_TOKEN": "secret", "ROTA_TOKEN_FILE": "secret"}
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    [job] = as_submitted([JobSpec()], "lab", "nats://ann:secret@head:4222")
    assert "secret" not in str(job.env.values()).replace(str(tmp_path), "")
    assert (job.env["ROTA_DIR"], job.env["ROTA_URL"]) == (f"{tmp_path}/lab", "nats://head:4222")
    assert job.env["ROTA_CREDENTIALS"] == f"{tmp_path}/ann.rota"


def test_only_the_folder_and_the_chosen_python_are_carried(tmp_path, monkeypatch):
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    monkeypatch.chdir(tmp_path)
    for name in CARRIED:
        monkeypatch.delenv(name, raising=False)
    for name, value in {"PATH": "/v/bin", "VIRTUAL_ENV": "/v", "TOKEN": "secret"}.items():
        monkeypatch.setenv(name, value)
    plain, own, boxed = as_submitted(
        [JobSpec(), JobSpec(cwd="sub", env={"PATH": "/x"}), JobSpec(image="i", mounts=["d:/d:ro"])]
    )
    assert (plain.cwd, plain.env) == (str(tmp_path), {"PATH": "/v/bin", "VIRTUAL_ENV": "/v"})
    assert (own.cwd, own.env["PATH"]) == (str(tmp_path / "sub"), "/x")
    assert (boxed.env, boxed.mounts) == ({}, [f"{tmp_path}/d:/d:ro"])
