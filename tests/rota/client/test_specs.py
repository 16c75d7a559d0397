"""Specs from Python values, and specs that are made by hand."""

import signal
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import rota
from rota.client.specs import as_meant, option_names
from rota_events.files.jobs import JOB_FIELDS
from rota_events.files.submitter import as_submitted
from rota_events.model.spec import Fake

CORE = {"cpu_milli": 1000}


def in_a_file(tmp_path, fields):
    path = tmp_path / "jobs.yaml"
    path.write_text(f"- {{name: make, command: make all, {fields}}}")
    return rota.read_jobs(path)[0]


@pytest.mark.parametrize(
    ("options", "fields"),
    [
        ({"cpu": 0.07, "memory": "4Gi", "gpu": 1}, "resources: {cpu: 70m, memory: 4Gi, gpu: 1}"),
        ({"memory": 2e9, "resource": {"licence": 2}}, "resources: {memory: 2G, licence: 2}"),
        ({"cpu": 0, "gpu": 0.25}, "resources: {cpu: 0, gpu: 0.25}"),
        ({"time_limit": timedelta(days=1, hours=2), "grace": 1.5}, "time_limit: 26h, grace: 1.5"),
        ({"array": range(1, 10, 3)}, "array: '1-7:3'"),
        ({"array": range(9_000_000, -1, -1)}, "array: 0-9000000"),
        ({"array": [5, 1]}, "array: '1,5'"),
        ({"lines": (Path("a"), 7)}, "array: {lines: [a, 7]}"),
        ({"env": {"N": 3}, "label": {"disk": "ssd"}}, "env: {N: 3}, labels: {disk: ssd}"),
        ({"cwd": Path("/work"), "preemptible": False}, "cwd: /work, preemptible: no"),
        ({"array": "0-9%2", "hold": True}, "array: 0-9, throttle: 2, hold: true"),
        ({"signal": signal.SIGUSR1}, "signal: USR1"),
        ({"begin": datetime(2040, 1, 2, tzinfo=UTC)}, "begin: '2040-01-02T00:00:00+00:00'"),
        ({"after": "null", "queue": None, "priority": -2}, "after: ['null'], priority: -2"),
    ],
)
def test_options_mean_what_a_files_fields_do(tmp_path, options, fields):
    assert rota.job_spec("make all", **options) == in_a_file(tmp_path, fields)


def test_only_a_string_goes_to_the_shell():
    assert rota.job_spec(["my program; x"]).command == ["my program; x"]
    assert rota.job_spec(Path("/my program")).command == ["/my program"]
    assert rota.job_spec(["sleep", 3]).command == ["sleep", "3"]


def test_a_script_takes_its_arguments_and_options_override_its_directives(tmp_path):
    path = tmp_path / "train.sh"
    path.write_text("#!/bin/sh\n#SBATCH --cpus-per-task=4 --mem=1G\necho $1\n")
    spec = rota.job_spec(script=[path, 7], memory="2Gi")
    assert spec.resources == {"cpu_milli": 4000, "memory_bytes": 2 << 30}
    assert spec.script == path.read_text() and spec.command[-1] == "7"
    assert as_meant(spec) == [spec]


def test_every_field_of_the_file_is_an_option():
    assert set(JOB_FIELDS) - set(option_names()) == {"command"}


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"timelimit": None}, "no option 'timelimit' .did you mean 'time_limit'"),
        ({"memory": "lots"}, "memory: expected memory such as"),
        ({"cpu": True}, "cpu: expected cpu such as"),
        ({"cpu": 1, "resources": {"cpu_milli": 5}}, "cpu_milli is given twice"),
        ({"array": "0-3", "lines": ["a"]}, "give array or lines, not both"),
        ({"env": {"A": None}}, "env: expected text or a number, not NoneType"),
        ({"name": b"x"}, "name: expected text or a number, not bytes"),
        ({"time_limit": timedelta(seconds=-1)}, "time_limit: expected a duration"),
        ({"after": [[[[[["deep"]]]]]]}, "nested deeper"),
    ],
)
def test_a_bad_option_is_refused_by_name(options, complaint):
    with pytest.raises(rota.BadInput, match=complaint):
        rota.job_spec("true", **options)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ({"resources": {"gpu": 1}}, {"resources": CORE | {"gpu_milli": 1000}}),
        ({"resources": {"cpu": 0.5}}, {"resources": {"cpu_milli": 500}}),
        ({"resources": {"memory_bytes": 1 << 30}}, {"resources": CORE | {"memory_bytes": 1 << 30}}),
        ({"resources": {"cpu_milli": 0, "licence": 1}}, {"resources": {"licence": 1}}),
        ({"resources": {"gpu_milli": 1000}, "fake": Fake()}, {}),
        ({"array": "0-3"}, {"array": rota.ArraySpec(ranges=[(0, 3, 1)])}),
        ({"array": range(4)}, {"array": rota.ArraySpec(ranges=[(0, 3, 1)])}),
        ({"cwd": Path("/work"), "after": ("a",)}, {"cwd": "/work", "after": ["a"]}),
    ],
)
def test_a_spec_made_by_hand_is_read_as_it_was_meant(written, meant):
    assert as_meant(rota.JobSpec(**written)) == [rota.JobSpec(**written | meant)]


def test_a_job_that_asked_for_no_core_is_never_given_one(tmp_path):
    read = in_a_file(tmp_path, "resources: {cpu: 0, licence: 1}")
    [stored] = as_submitted(as_meant(read))
    assert stored.resources == as_meant(stored)[0].resources == {"licence": 1}


@pytest.mark.parametrize("field", rota.JobSpec.__struct_fields__)
@pytest.mark.parametrize("value", [object(), 1.5, b"x", [[None]]], ids=lambda v: type(v).__name__)
def test_a_value_of_the_wrong_type_is_bad_input_in_every_field(field, value):
    with pytest.raises(rota.BadInput, match="job"):
        as_meant(rota.JobSpec(**{field: value}))


@pytest.mark.parametrize("jobs", ["true", {"command": "true"}, None, ["true"]])
def test_what_is_no_spec_is_refused(jobs):
    with pytest.raises(rota.BadInput, match="expected a JobSpec"):
        as_meant(jobs)
