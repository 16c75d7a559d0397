"""Each page's commands are typed as it shows them, against real parts, and do what it says."""

import gzip
import hashlib
import json
import os
import re
import shutil
import textwrap

import psutil
import pytest

from tests.support.cluster import Cluster, eventually, is_gone
from tests.support.podman import IMAGE, private_podman
from tests.support.ports import free_port
from tests.support.replicas import Site
from tests.support.sample_logs import busy_links, sql, write_busy
from tests.support.slurm import private_slurm
from tests.system.docs.manual import DOCS, PAGES, REPOSITORY, TRANSCRIPTS, blocks, blocks_in
from tests.system.docs.reader import Reader

FOLLOWED = set()
DATA = ("yaml", "json")
DRAWINGS = ("", "mermaid")


def follows(name):
    page = (DOCS / name).resolve()
    FOLLOWED.add(page)
    return pytest.mark.parametrize("page", [page], ids=[page.stem])


@pytest.fixture
def reader(tmp_path):
    with Reader(tmp_path / "home") as reader:
        yield reader


def neglected(text, followed):
    """Return the blocks of code that are neither run nor marked."""
    transcribed = bool(TRANSCRIPTS.search(text))

    def is_run(block):
        if block.language == "python":
            return block.file_name and (followed or transcribed)
        return {"sh": followed, "console": transcribed}.get(block.language)

    code = [each for each in blocks_in(text) if each.language not in (*DRAWINGS, *DATA)]
    return [each.text for each in code if not (is_run(each) or each.why_not_run)]


def test_every_block_is_run_or_says_why_not():
    found = {page.name: neglected(page.read_text(), page.resolve() in FOLLOWED) for page in PAGES}
    assert {name: texts for name, texts in found.items() if texts} == {}


@pytest.mark.parametrize(
    ("opening", "followed", "noticed"),
    [
        ("```sh", True, False),
        ("```sh", False, True),
        ("1. Then:\n   ```sh", False, True),
        ("<!-- not run: it needs systemd -->\n```sh", False, False),
        ("<!-- not run:  -->\n```sh", False, True),
        ("```mermaid", False, False),
        ("```bash", True, True),
        ("```console", True, True),
        ("```python", True, True),
    ],
)
def test_a_neglected_block_is_noticed(opening, followed, noticed):
    assert neglected(f"{opening}\nls\n```\n", followed) == ["ls\n"] * noticed


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("false | cat\ntrue", "exit status 1"),
        ("rota up\nrota jobs", "would never run"),
        ("rota up --nodes many", "it ended"),
    ],
)
def test_a_block_that_does_not_work_is_noticed(reader, script, complaint):
    with pytest.raises(AssertionError, match=complaint):
        reader.paste(script)


@follows("../README.md")
def test_a_file_runs_and_then_a_cluster(reader, page):
    reader.follow(page)
    assert (reader.clone / "examples/first/total.txt").read_text() == "385\n"
    assert "succeeded" in reader.saw("rota why")
    assert "no rule broken" in reader.saw("rota report")
    assert (reader.clone / "timeline.html").read_text().startswith("<!doctype html>")


@follows("how-to/manage-jobs.md")
def test_a_failed_task_is_retried_and_a_waiting_job_is_updated(reader, page):
    (reader.clone / "jobs.yaml").write_text("""
    - {name: sweep, array: 0-1, command: '[ $ROTA_INDEX = 0 -o -n "$ROTA_MEMORY_BYTES" ]'}
    - {name: train, hold: true, command: train}
    """)
    reader.type("rota up")
    reader.paste(f"rota submit -f {reader.clone}/jobs.yaml\nrota wait sweep || true")
    reader.follow(page)
    assert "j1.1" in reader.saw("rota show") and "j3" in reader.saw("rota retry")
    assert "j2" in reader.saw("rota update") and "default" in reader.saw("rota usage")


@follows("how-to/back-up.md")
def test_a_head_with_members_is_backed_up_and_restored(reader, page):
    back_up, *restore = blocks(page, "sh")
    reader.type(f"rota cluster init 127.0.0.1:{free_port()}")
    reader.type("rota up")
    reader.paste(f"rota submit --wait -- echo kept\n{back_up}")
    up = psutil.Process(int((reader.folder / "up.lock").read_text()))
    up.terminate()
    eventually(lambda: is_gone(up))
    for block in restore:
        reader.paste(textwrap.dedent(block))
    assert "local-1" in reader.saw("rota nodes") and "not joined" not in reader.saw("rota up")
    assert reader.type("rota logs j1") == "kept\n"


@follows("start.md")
def test_a_first_job_says_hello(reader, page):
    reader.follow(page)
    assert (reader.saw("rota submit"), reader.saw("rota logs")) == ("j1\n", "hello\n")


@follows("how-to/run-jobs.md")
def test_every_kind_of_submission_does_its_work(reader, page):
    reader.type("rota up")
    reader.follow(page)
    folder = reader.clone / "examples/first"
    assert "11 succeeded" in reader.saw("rota run")
    for n in range(1, 11):
        assert int(gzip.decompress((folder / f"square-{n}.txt.gz").read_bytes())) == n * n
    digest, name = reader.saw("rota logs").split()
    assert digest == hashlib.sha256((folder / name).read_bytes()).hexdigest()
    assert {job["state"] for job in reader.json("jobs", "--all")} == {"succeeded"}
    assert " has 1 core\n" in reader.saw("rota shell")


@pytest.fixture
def podman():
    with private_podman():
        yield


@pytest.mark.containers
@follows("how-to/jobs-in-containers.md")
def test_jobs_run_in_the_image(podman, reader, page):
    reader.env["ROTA_NODE_CONTAINERS"] = "podman"
    reader.type("rota up")
    reader.follow(page, {"docker.io/library/busybox": IMAGE})
    assert {"container=podman", "ROTA_JOB=j1"} <= set(reader.saw("rota logs").splitlines())
    assert reader.saw("cat greeting.txt") == "hello, world\n"


@follows("how-to/workflows.md")
def test_an_array_follows_a_throttled_one(reader, page):
    reader.type("rota up")
    reader.follow(page)
    assert gzip.decompress((reader.clone / "square-9.gz").read_bytes()) == b"81\n"


@follows("how-to/python-client.md")
def test_the_client_submits_and_the_executor_runs_functions(reader, page):
    reader.type("rota up")
    reader.follow(page)
    assert reader.saw("greet.py") == "succeeded 0\nhello\n"
    assert reader.saw("count.py") == "2\n"
    assert reader.saw("squares.py") == "[0, 1, 4, 9]\nZeroDivisionError\n"


@follows("how-to/use-other-tools.md")
def test_joblib_and_submitit_give_their_results(reader, page):
    reader.type("rota up")
    reader.follow(page)
    assert (reader.saw("roots.py"), reader.saw("powers.py")) == ("[0.0, 1.0, 2.0]\n", "[32, 9]\n")


@follows("how-to/run-a-cluster.md")
def test_a_cluster_runs_whole_and_as_separate_workers(reader, page, tmp_path):
    with Cluster(tmp_path / "head").bare() as head:
        ours = {
            "nats://head:4222": head.connection.url,
            "/etc/rota/token": head.folder / "token",
            "/var/lib/rota-node": tmp_path / "node",
            "/var/lib/rota": head.folder,
        }
        reader.follow(page, ours)
        reader.type("rota submit --wait -- true")
        for cluster in (reader, head):
            assert [fact.outcome for fact in cluster.facts("job.finished")] == ["succeeded"]


@follows("how-to/access.md")
def test_a_person_runs_a_job_on_an_enrolled_node(reader, page, tmp_path):
    ours = {
        "head.lab.example": f"127.0.0.1:{free_port()}",
        "/var/lib/rota-node": tmp_path / "node",
        "ann": "nobody",
    }
    reader.follow(page, ours)
    [job] = reader.json("jobs", "--all")
    assert (job["user"], job["nodes"]) == ("nobody", ["gpu1"])
    assert reader.saw("rota logs") == ("nobody\n" if os.geteuid() == 0 else reader.type("whoami"))


@follows("how-to/failover.md")
def test_the_second_machine_takes_over(page, tmp_path):
    """On one server: three new ones now and then take over a minute to find room for a stream."""
    with (
        Site(tmp_path / "site") as site,
        Reader(tmp_path / "first") as first,
        Reader(tmp_path / "second") as second,
    ):
        ours = {
            "nats://one:4222,nats://two:4222,nats://three:4222": site.url,
            "--replicas 3": "--replicas 1",
        }
        submit = ["submit", "--key", "k", "--", "true"]
        first.follow(page, ours | {"/var/lib/rota": first.folder})
        eventually(lambda: '"leading"' in first.saw("rota scheduler"), "a leader")
        second.follow(page, ours | {"/var/lib/rota": second.folder})
        eventually(lambda: site.rota(*submit, status=None).stdout, "a submission")
        first.close()
        eventually(lambda: '"leading"' in second.saw("rota scheduler"), "a takeover")
        assert [fact.job for fact in second.facts("job.submitted")] == ["j1"]


@pytest.fixture
def slurm():
    with private_slurm(timeout_s=30) as slurm:
        yield slurm


@follows("how-to/slurm.md")
def test_a_job_becomes_one_of_slurms(slurm, reader, page):
    reader.env["ROTA_SLURM_POLL"] = "0.2"
    reader.follow(page, {"/shared/me/rota": reader.folder})
    assert reader.saw("rota logs").split() == [job.id for job in slurm.jobs()] != []
    refusal = reader.type("rota shell 2>&1 </dev/null || echo $?")
    assert "the Slurm back end cannot give a job a terminal" in refusal and refusal.endswith("2\n")


@follows("how-to/from-slurm.md")
def test_slurms_scripts_are_submitted(reader, page):
    reader.follow(page)
    assert "train: 20 epochs on 2 cores" in reader.saw("train.sbatch")
    assert "rate 0.001, one of 2" in reader.saw("rota logs")


@follows("how-to/pools.md")
def test_a_pool_makes_a_node_for_a_job(reader, page):
    reader.follow(page)
    [made] = reader.facts("allocation.made")
    assert made.node.startswith("spare") and made.node in reader.saw("rota nodes")


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
@follows("how-to/monitor.md")
def test_a_cluster_is_well_and_has_metrics(reader, page):
    reader.type("rota up")
    reader.follow(page)
    assert re.search(r"^ok +scheduler", reader.saw("rota doctor"), re.MULTILINE)
    assert "rota_healthy 1.0" in reader.saw("curl").splitlines()


@follows("how-to/simulate-a-trace.md")
def test_both_kinds_of_trace_are_simulated(reader, page):
    rows = [f"{job} 0 0 60 4 -1 -1 4 100 -1 1 7 1 -1 -1 -1 -1 -1\n" for job in (1, 2, 3)]
    trace = "".join(["; MaxProcs: 4\n", *rows]).encode()
    (reader.clone / "three.swf.gz").write_bytes(gzip.compress(trace))
    reader.follow(page, {"KTH-SP2-1996.swf.gz": "three.swf.gz"})
    assert "It waited 2h55m" in reader.saw("rota why")
    assert "mean 1m, longest 2m" in reader.saw("three.swf.gz")
    columns = (REPOSITORY / "examples/history.sacct").read_text().split()[0].replace("|", ",")
    assert f"--format {columns} " in blocks(page, "sh")[0]


@follows("how-to/write-a-policy.md")
def test_a_policy_of_ones_own_works_in_every_command(reader, page):
    reader.follow(page)
    assert "rules        none broken" in reader.saw("rota simulate")
    assert "GAINS MOST" in reader.saw("rota whatif")
    assert "none failed" in reader.saw("rota explore")
    assert "Same decisions" in reader.saw("--decide") and "not checked" not in reader.saw(
        "--decide"
    )
    [applied] = reader.facts("config.applied")
    assert applied.config.policy == "my_policy:Shortest"
    assert [fact.outcome for fact in reader.facts("job.finished")] == ["succeeded"]


@follows("how-to/explore.md")
def test_exploring_finds_no_fault(reader, page):
    reader.follow(page)
    commands = ("explore --seeds", "race.yaml --seeds", "--exhaustive")
    runs = [int(re.search(r"runs +(\d+), .* none failed", reader.saw(c))[1]) for c in commands]
    assert runs[:2] == [50, 50] and runs[2] > 1
    assert ["unreached" in reader.saw(each) for each in commands] == [True, True, False]


@follows("how-to/publish-test-events.md")
def test_published_events_are_marked_in_the_log(reader, page):
    reader.follow(page)
    first, last = map(int, re.search(r"seq (\d+)-(\d+)", reader.saw("race.yaml")).groups())
    marked = [json.loads(line) for line in reader.saw("rota log export").splitlines()]
    assert {"node.joined", "job.submitted"} <= {fact["type"] for fact in marked}
    assert all(first <= fact["seq"] <= last for fact in marked)
    assert re.search(r"^n1 +up \(test\) +cpu 4 +cpu 1", reader.saw("rota nodes"), re.MULTILINE)
    assert "outcome=failed exit_code=3" in reader.saw("job.exit")
    assert reader.saw("--clear") == "cleared n1\n"


@follows("how-to/use-nats-directly.md")
def test_a_program_with_only_nats_adds_and_removes_a_node(reader, page):
    reader.follow(page)
    last = len(reader.facts())
    heard = enumerate(("joined", "leaving", "removed"), last - 2)
    expected = [f"{seq} rota.fact.node.{kind}" for seq, kind in heard]
    assert reader.saw("fake_node.py").splitlines() == expected


@follows("how-to/debug-an-incident.md")
def test_a_live_incident_becomes_a_regression_test(reader, page):
    reader.follow(page)

    def gist(line):
        """What is left of a line without its padding, times, durations and numbers."""
        return " ".join(re.sub(r"\S*\d\S*", "", line).split())

    notable, why = blocks(page, "")
    for shown, command in ((notable, "--notable"), (why, "why train")):
        printed = {gist(line) for line in reader.saw(command).splitlines()}
        assert {gist(line) for line in shown.splitlines()} <= printed | {"…", ""}
    assert "[never-fits] 1 waiting job, train" in reader.saw("why rack-2")
    preemptions = reader.saw("sweep[0]") + reader.saw("sweep[1]")
    assert "config.set from omar" in preemptions and "job.submit from eve" in preemptions
    assert "no rule broken" in reader.saw("rota check")
    assert re.search(r"^train .* never -> \d", reader.saw("rota whatif"), re.MULTILINE)
    assert "repeats all" in reader.saw("rota log scenario -o incident")
    assert re.search(r"train +(running|locked)", reader.saw("rota jobs"))
    for failing in ("simulate expected.yaml", "regression.yaml --config examples"):
        assert "expected " in reader.saw(failing) and "exit status 1" in reader.saw(failing)


@follows("how-to/test-with-pytest.md")
def test_the_plugins_examples_pass(reader, page):
    reader.follow(page)
    assert " 3 passed" in reader.saw("pytest")


@pytest.mark.parametrize("side_files", [[], ["log.db-shm", "log.db-wal"]], ids=["stop", "crash"])
@follows("reference/log.md")
def test_a_salvaged_log_takes_the_damaged_ones_place(reader, page, side_files):
    reader.folder.mkdir()
    sql(write_busy(reader.log), "DELETE FROM records WHERE number = 11")
    for name in side_files:
        (reader.folder / name).touch()
    reader.follow(page)
    assert reader.facts() == [fact for link in busy_links()[:10] for fact in link.record.facts]
    assert (reader.folder / "damaged/log.db").exists()
