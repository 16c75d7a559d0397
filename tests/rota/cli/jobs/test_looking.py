"""`rota show`, `jobs`, `usage`, `config show` and `nodes`, against a real `rota up`."""

import sys
from pathlib import Path

from rota_events.clocks import wall_us
from rota_events.files.config import read_config
from rota_events.times import rfc3339
from rota_events.version import VERSION
from tests.support.commands import submit

CONFIG = """
patience: 90m
half_life: 1.000001
queues: {lab.nlp: {max: {cpu: 0.5, memory: 3G}, max_time_limit: 1-12}, shut: {max_running: 1}}
pools: {p: {provider: local, capacity: {cpu: 1}, max_nodes: 0, price: 0.25}}
"""


def ids(rota, *words):
    return [job["job"] for job in rota("jobs", *words, "--json")]


def test_show_gives_what_a_job_asked_for_and_used(rota, cluster, here):
    work = "sum(range(3_000_000)); x = bytearray(50 << 20); exit(3)"
    flags = ["--name", "odd\x1b[31m", "--time-limit", "1h", "--retries", "1", "--backoff", "0"]
    job = submit(rota, *flags, "--env", "A=b", "--", sys.executable, "-c", work)
    rota("wait", job, status=1)
    found = rota("show", job, "--json")
    assert [each["exit_code"] for each in found["attempts"]] == [3, 3]
    assert found["use"]["peak_memory_bytes"] > 50 << 20 and found["use"]["cores_used"] > 0
    text = rota("show", job).out
    for said in (str(here), f"-c '{work}'", "A=b", "1h", " of 1 (", f"rota retry {job}"):
        assert said in text
    assert "\x1b" not in text and "PATH" not in text
    asked = rota("show", job, "--url", (cluster.folder / "url").read_text().strip(), "--json")
    assert asked | {"at": 0, "seq": 0} == found | {"at": 0, "seq": 0}
    assert "no job 'nobody'" in rota("show", "nobody", status=2).err
    [row] = rota("usage", "--since", "1h", "--json")["rows"]
    assert row["failed"] >= 1 and row["cpu_hours"] > 0 and row["cpu_efficiency"] > 0
    assert rota("usage", "--by", "queue").out.splitlines()[3].startswith("default ")
    assert "ends before" in rota("usage", "--since", "1h", "--until", "2h", status=2).err


def test_show_and_retry_carry_a_stored_script_and_its_output_path(rota):
    Path("job.sh").write_text("#!/bin/sh\n#SBATCH -c 1 -o out-%j\n[ $SLURM_CPUS_PER_TASK = 2 ]\n")
    job = submit(rota, "--script", "job.sh")
    rota("wait", job, status=1)
    Path("job.sh").unlink()
    text = rota("show", job).out
    assert "[ $SLURM_CPUS_PER_TASK = 2 ]" in text and "out-{number}" in text
    again = rota("retry", job, "--cpu", "2", "--wait").out.strip()
    assert len(list(Path().glob("out-*"))) == 2
    assert rota("show", job, "--json")["retried_as"] == again


def test_jobs_gives_the_main_cause_of_every_wait(rota, cluster):
    running = submit(rota, "--cpu", "2", "sleep 600")
    blocked = submit(rota, "--array", "0-1", "true")
    later = submit(rota, "--after", running, "true")
    huge = submit(rota, "--cpu", "99", "true")
    for source in ([], ["--log", str(cluster.log)]):
        kinds = {job["job"]: job["wait_kind"] for job in rota("jobs", *source, "--json")}
        assert [kinds[each] for each in (blocked, later, huge)] == [
            "no-room",
            "dependency",
            "never-fits",
        ]
        assert ids(rota, "--state", "queued", *source) == [blocked, later, huge]
        assert "no node had room" in rota("jobs", f"{blocked}.1", *source).out
    rota("cancel", "--all")
    rota("wait", running, status=1)


def test_jobs_filters_by_state_time_and_name(rota, cluster):
    old = submit(rota, "--name", "fit-old", "false")
    rota("wait", old, status=1)
    since = rfc3339(wall_us())
    new = submit(rota, "--name", "fit-new", "--array", "0-1", "exit $ROTA_INDEX")
    rota("wait", new, status=1)
    for source in ([], ["--log", str(cluster.log)]):
        assert ids(rota, "--state", "FAILED", "--name", "fit-*", *source) == [old, new, f"{new}.1"]
        assert ids(rota, "--since", since, *source) == [new, f"{new}.0", f"{new}.1"]
        assert ids(rota, "--all", "--name", "fit-new[0]", *source) == [f"{new}.0"]
        assert ids(rota, new, "--state", "succeeded,running", *source) == [f"{new}.0"]
    assert "Rota calls it queued" in rota("jobs", "--state", "PENDING", status=2).err
    late = rota("submit", "--after", old, "true")
    assert f"{late.out.strip()} is cancelled and will not run: dependency {old} failed" in late.err


def test_a_key_that_was_only_withdrawn_is_not_called_refused(rota):
    rota("cancel", "--key", "unsent")
    said = rota("jobs", "--key", "unsent", status=1).err
    assert "has been withdrawn" in said and "refused" not in said


def test_the_configuration_that_is_shown_reads_back_the_same(rota):
    Path("given.yaml").write_text(CONFIG)
    rota("config", "apply", "given.yaml")
    Path("shown.yaml").write_text(text := rota("config", "show").out)
    assert read_config("shown.yaml") == read_config("given.yaml")
    assert "patience: 1h30m" in text and "node_timeout: 30s" in text
    assert rota("config", "show", "--json")["policy"] == "easy"


def test_nodes_give_their_versions(rota):
    assert [node["version"] for node in rota("nodes", "--json")] == [VERSION]
    assert VERSION in rota("nodes").out
