"""Explanations of whole logs: what they name, how a wait divides, and where a chain ends."""

import json
from functools import cache, partial

import pytest

from rota_events.errors import BadInput
from rota_events.log.formats.jsonl import fact_lines
from rota_replay.inspect.explain import explain
from rota_replay.inspect.explain.node import explain_node
from rota_replay.inspect.explain.text import lines_of, lines_of_node
from rota_replay.inspect.history import history_of
from tests.services.scheduler.diagnosis.test_causes import settled_benches
from tests.support.cluster import Cluster, eventually
from tests.support.paths import REPOSITORY
from tests.support.simulated_logs import export, record, replayer_of

NIGHT = REPOSITORY / "examples/night.yaml"
PREEMPTING = "{queues: {default: {preempt_lower_priority: true, preempt_after: 10}}}"
N1 = "{at: 0, type: node.join, node: n1, capacity: {cpu: 4}}"
LONG = "{at: 0, type: job.submit, name: a, resources: {cpu: 4}, duration: 100, stop_delay: 5}"


def submit(at, name, more=""):
    return f"{{at: {at}, type: job.submit, name: {name}, duration: 10, {more}}}"


@pytest.fixture
def ask(tmp_path):
    def ask(steps, ref, at=None, config="{}"):
        scenario = f"{{config: {config}, steps: [{', '.join(steps)}]}}"
        log = tmp_path / f"{len(list(tmp_path.iterdir()))}.db"
        with replayer_of(record(scenario, log)) as replayer:
            position = replayer.position(at)
            return explain(replayer, ref, position, position.at_us if at else 0)

    return ask


def told(explanation):
    return "\n".join(lines_of(explanation))


def parts(explanation):
    return {part.kind: part.seconds for part in explanation.wait.parts}


def chain(explanation, which=0):
    return [link.type for link in explanation.setbacks[which].chain]


def test_a_wait_divides_among_its_causes_and_sums_to_the_whole(ask):
    steps = [
        N1,
        LONG,
        submit(0, "parent", "resources: {gpu: 1, cpu: 0}"),
        submit(1, "b", "after: [parent], priority: 5, start_delay: 2"),
        "{at: 5, type: node.join, node: g, capacity: {gpu: 1}}",
        "{at: 17, type: job.hold, name: b}",
        "{at: 20, type: job.resume, name: b}",
    ]
    b = ask(steps, "b", config=PREEMPTING)
    assert parts(b) == {
        "dependency": 14,
        "no-room": 12,
        "held": 3,
        "victims-stopping": 5,
        "starting": 2,
    }
    assert b.wait.seconds == 37 - 1
    assert "at 1970-01-01T00:00:30Z it may stop a (j1)" in told(ask(steps, "b", "+25s", PREEMPTING))
    assert ask(steps, "b", "+25s", PREEMPTING).wait.seconds == 24

    a = ask(steps, "a", config=PREEMPTING)
    assert parts(a) == {"no-room": 12}
    assert chain(a) == ["job.unlocked", "allocation.stopping", "job.resumed"]
    assert a.setbacks[0].input == "job.resume"


def test_thousands_of_nodes_take_a_few_lines(ask):
    steps = [
        f"{{at: 0, type: node.join, node: n{n}, capacity: {{cpu: {1 + n % 2}}}, "
        f"labels: {{disk: {'hdd' if n < 100 else 'ssd'}}}}}"
        for n in range(2000)
    ]
    steps += [
        "{at: 1, type: job.submit, name: fill, array: 1-1000, resources: {cpu: 2}}",
        "{at: 2, type: node.hold, node: n101, reason: fan}",
        submit(3, "b", "resources: {cpu: 2}, labels: {disk: ssd}"),
    ]
    b = ask(steps, "b")
    assert {each.kind: len(each.nodes) for each in b.causes} == {
        "no-room": 1,
        "out-of-service": 1,
        "unsuitable": 1000,
    }
    assert "of the 949 nodes that could hold it, 949 lack free cpu" in told(b)
    assert "97 more would need the label disk=ssd" in told(b)
    assert "n101 could hold it, but is held (fan)" in told(b)
    assert len(told(b)) < 1000


def test_a_reservation_names_its_owner_and_the_time_limit_that_would_pass(ask):
    steps = [
        N1,
        "{at: 0, type: job.submit, name: a, resources: {cpu: 2}, time_limit: 100}",
        submit(1, "wide", "resources: {cpu: 4}"),
        submit(2, "b"),
    ]
    text = told(ask(steps, "b", "+5s"))
    assert "on n1 is reserved for wide (j2), which can start from 1970-01-01T00:01:40Z" in text
    assert "it has no time limit" in text
    assert parts(ask(steps, "b")) == {"reservation": 98, "no-room": 10}
    assert parts(ask(steps, "b", config="{policy: fifo}")) == {"fifo": 98, "no-room": 10}


def test_a_pool_a_boot_and_a_gang_are_named(ask):
    pools = "{pools: {p: {provider: simulated, capacity: {cpu: 2}, boot_time: 30}}}"
    steps = [submit(0, "gang", "count: 2, start_delay: 4"), submit(1, "b")]
    assert "p-1 joins, which is expected at 1970-01-01T00:00:30Z" in told(
        ask(steps, "gang", "+5s", pools)
    )
    assert "pool p has 1 of its 1 nodes" in told(ask(steps, "b", "+5s", pools))
    assert parts(ask(steps, "gang", config=pools)) == {"booting": 30, "preparing": 4}


def test_tasks_are_explained_before_they_are_introduced(ask):
    steps = [N1, submit(0, "t", "array: 0-9, resources: {cpu: 4}")]
    task = ask(steps, "t[7]", "+15s")
    assert (task.job, task.state, task.wait.seconds) == ("j1.7", "queued", 15)
    assert "behind 5 tasks of its own array" in told(task)
    assert parts(ask(steps, "j1.7")) == {"no-room": 70}
    assert "8 queued, 1 running, 1 succeeded" in ask(steps, "t", "+15s").summary
    dropped = ask([*steps, "{at: 15, type: job.cancel, name: t, user: ann}"], "t[7]")
    assert (dropped.state, dropped.wait.seconds) == ("cancelled", 15)
    assert dropped.setbacks[0].input == "job.cancel from ann"
    with pytest.raises(BadInput, match=r"no job 'j1\.10'"):
        ask(steps, "j1.10")


@pytest.mark.parametrize(
    ("event", "expected", "began"),
    [
        ("type: node.remove, node: n1", ["allocation.released", "node.leaving"], "node.remove"),
        ("type: node.lose, node: n1", ["allocation.released", "node.lost"], "node.lose of n1"),
        (
            "type: node.reboot, node: n1",
            ["allocation.released", "node.restarted"],
            "node.join from n1",
        ),
        (
            "type: node.drain, node: n1, deadline: 5",
            ["allocation.stopping", "node.draining"],
            "node.drain",
        ),
        ("type: job.exit, name: a, exit_code: 3", ["allocation.released"], "node.progress from n1"),
        ("type: job.cancel, name: a", ["job.cancelling"], "job.cancel"),
        (
            "type: config.set, config: {queues: {default: {max: {cpu: 1}, enforce_max_after: 5}}}",
            ["allocation.stopping", "queue.configured"],
            "config.set",
        ),
    ],
)
def test_a_setback_leads_back_to_its_input(ask, event, expected, began):
    a = ask([N1, LONG.replace("duration", "retries: 1, duration"), f"{{at: 9, {event}}}"], "a")
    assert chain(a)[1:] == expected
    assert a.setbacks[0].input == began


def test_a_chain_crosses_dependencies_and_arrays(ask):
    steps = [N1, submit(0, "t", "array: 0-1, time_limit: 5"), submit(0, "b", "after: [t]")]
    c = ask([*steps, submit(0, "c", "after: [b]")], "c")
    assert chain(c) == [
        *["job.finished", "job.cancelling"] * 2,
        *["array.finished", "job.finished", "allocation.stopping", "allocation.started"],
    ]
    assert "t[0] (j1.0) on n1 ran out of time: time limit of 5s reached" in told(c)


def test_the_answer_is_the_same_without_indexes(tmp_path):
    log = record(NIGHT, tmp_path / "night.db")
    with replayer_of(log) as indexed, replayer_of(export(log, full=True)) as text:
        for ref in ("train", "sweep", "sweep[1]", "evaluate", "invoices"):
            for at in ("+62m", None):
                assert explain(indexed, ref, indexed.position(at)) == explain(
                    text, ref, text.position(at)
                )


def test_the_outside_systems_reason_is_quoted(tmp_path):
    lines = [
        {"type": "node.joined", "node": "slurm", "capacity": {"slots": 1}},
        {
            "type": "job.submitted",
            "job": "x",
            "queue": "q",
            "priority": 0,
            "resources": {"slots": 1},
        },
        {"type": "job.locked", "job": "x", "token": 1},
        {
            "type": "allocation.made",
            "allocation": "a",
            "job": "x",
            "token": 1,
            "node": "slurm",
            "resources": {"slots": 1},
        },
        {"type": "allocation.waiting", "allocation": "a", "reason": "QOSMaxJobs"},
    ]
    log = tmp_path / "foreign.jsonl"
    log.write_text("".join(json.dumps(line) + "\n" for line in lines))
    with replayer_of(log) as replayer:
        assert 'the system behind slurm says "QOSMaxJobs"' in told(explain(replayer, "x"))


def test_on_a_live_cluster(tmp_path):
    with Cluster(tmp_path / "c").up("--cpu", "1") as cluster:
        cluster.rota("submit", "--name", "quick", "--wait", "--", "true")
        cluster.rota("submit", "--name", "hog\x1b[31m", "--", "sleep", "600")
        cluster.rota("submit", "--name", "next", "--", "true")
        answer = cluster.json("why", "next")
        assert [(each["kind"], each["jobs"]) for each in answer["causes"]] == [("no-room", ["j2"])]
        assert answer["wait"]["seconds"] > 0
        assert r"hog\x1b[31m (j2)" in cluster.rota("why", "next").stdout
        assert "next" in cluster.rota("why", "nxet", status=2).stderr

        eventually(lambda: len(cluster.facts("allocation.started")) == 2)
        cluster.rota("cancel", "j2")
        cluster.rota("wait", "next")
        made = cluster.json("log", "scenario", "-o", tmp_path / "live.yaml")
        assert made["same"] == made["decisions"] > 10
        total = cluster.json("whatif", "--add-node", "cpu=1")["total"]
        assert total["after"]["max_wait"] < total["before"]["max_wait"]


@pytest.mark.parametrize("seed", range(6))
def test_every_job_of_a_random_log_is_explained_and_every_second_is_accounted_for(seed, tmp_path):
    *_, bench = settled_benches([seed])
    log = tmp_path / "random.jsonl"
    log.write_bytes(b"".join(fact_lines(bench.entries)))
    end_us = bench.entries[-1].at_us
    with replayer_of(log) as replayer:
        for node in bench.state.nodes:
            assert explain_node(replayer, node, replayer.position(None)).causes
        jobs = [*bench.state.jobs.values(), *bench.history.jobs.values()]
        explained = cache(partial(explain, replayer))
        for job in jobs:
            explanation = explained(job.id)
            assert sum(part.seconds for part in explanation.wait.parts) == explanation.wait.seconds
            if (
                job.tasks is None
                and job.token <= 1
                and (job.locked or job.outcome or not job.token)
            ):
                until_us = next(
                    t for t in (job.started_us, job.finished_us, end_us) if t is not None
                )
                if not (job.outcome and job.token and job.started_us is None):
                    assert explanation.wait.seconds == (until_us - job.submitted_us) / 1e6, job
            life = explanation.life
            ended_us = end_us if job.finished_us is None else job.finished_us
            assert life.seconds == (ended_us - job.submitted_us) / 1e6, job
            assert sum(part.seconds for part in life.parts) == life.seconds
            waiting = sum(part.seconds for part in life.parts if part.kind == "waiting")
            assert waiting == explanation.wait.seconds
            if job.tasks and job.tasks.size <= 10:
                indices = {each.index for each in jobs if each.array == job.id}
                for first, last, step in job.tasks.pending + job.tasks.dropped:
                    indices.update(range(first, last + 1, step))
                waits = [explained(f"{job.id}.{each}").wait.seconds for each in indices]
                summed = explanation.task_waits
                assert (summed.seconds, summed.longest_seconds) == (sum(waits), max(waits)), job
            if job.outcome in ("failed", "cancelled") and not job.tasks:
                assert len(explanation.setbacks[-1].chain) > 1, job


def test_a_hold_is_told_with_who_set_it_and_when(ask):
    hold = "{at: 2, type: job.hold, name: b, user: ann}"
    b = ask([N1, LONG, submit(1, "b"), hold], "b", "+9s")
    assert b.causes[0].text.startswith("it is held by ann, since 1970-01-01T00:00:02Z (seq ")


def test_a_running_job_is_told_that_its_node_is_lost(ask):
    a = ask([N1, LONG, "{at: 1, type: node.lose, node: n1}"], "a", "+50s")
    assert (a.state, [each.text for each in a.causes]) == ("running", ["contact with n1 is lost"])
    assert "Why it waits" not in told(a)


def test_a_job_in_the_way_is_said_to_be_stopping(ask):
    cancel = "{at: 2, type: job.cancel, name: a}"
    b = ask([N1, LONG, submit(1, "b"), cancel], "b", "+3s")
    assert b.causes[0].text.endswith("already being stopped: a (j1)")


def test_a_wait_for_room_names_the_nodes_that_were_out_of_service(ask):
    steps = [
        N1,
        "{at: 0, type: node.join, node: n2, capacity: {cpu: 4}}",
        "{at: 0, type: node.join, node: small, capacity: {cpu: 1}}",
        "{at: 0, type: node.hold, node: n2}",
        "{at: 0, type: node.hold, node: small}",
        LONG,
        submit(10, "b", "resources: {cpu: 4}"),
        "{at: 70, type: node.remove, node: n2}",
    ]
    assert [(part.text, part.seconds) for part in ask(steps, "b").wait.parts] == [
        ("no node had room, while n2 was out of service", 60),
        ("no node had room", 30),
    ]


def test_a_wait_with_no_node_is_told_apart_from_one_with_small_nodes(ask):
    small = "{at: 10, type: node.join, node: small, capacity: {cpu: 1}}"
    large = "{at: 40, type: node.join, node: large, capacity: {cpu: 4}}"
    wait = ask([submit(0, "a", "resources: {cpu: 4}"), small, large], "a").wait
    assert [(part.kind, part.text, part.seconds) for part in wait.parts] == [
        ("never-fits", "no node or limit was large enough", 30),
        ("never-fits", "the cluster had no node", 10),
    ]


def test_a_providers_quota_is_not_taken_for_a_boot(ask):
    pools = "{pools: {p: {provider: simulated, capacity: {cpu: 1}, max_nodes: 4, boot_time: 20}}}"
    steps = ["{at: 0, type: provider.quota, nodes: 1}", submit(1, "a"), submit(1, "b")]
    waiting = ask(steps, "b", "+25s", pools)
    assert waiting.causes[0].text == "pool p is blocked: quota (at most 1 nodes)"
    assert "no answer" not in told(waiting)
    [part] = ask(steps, "b", config=pools).wait.parts
    assert (part.text, part.seconds) == ("pool p was blocked by its provider: quota", 30)
    assert parts(ask(steps, "a", config=pools)) == {"booting": 20}


def test_hours_on_a_lost_node_are_told_by_why_and_history(tmp_path):
    steps = [
        N1,
        LONG,
        "{at: 1, type: node.join, node: n2, capacity: {cpu: 4}}",
        "{at: 30, type: node.lose, node: n1}",
        "{at: 3h, type: node.remove, node: n1, force: true}",
    ]
    with replayer_of(record(f"[{', '.join(steps)}]", tmp_path / "log.db")) as replayer:
        a, history = explain(replayer, "a"), history_of(replayer, "a").sentences
    life = {part.kind: part.seconds for part in a.life.parts}
    assert (life, a.wait.seconds) == ({"lost-node": 10_740, "running": 160}, 0)
    assert "2h59m   99%  on n1, with which contact was lost" in told(a)
    assert "did not wait" not in told(a)
    assert chain(a)[-2:] == ["node.leaving", "node.lost"]
    assert "node n1 began to leave: removed, after it had been lost for 2h59m" in history


def test_an_array_between_tasks_waits_and_is_in_no_trouble(ask):
    hold = "{at: 5, type: node.hold, node: n1}"
    array = ask([N1, submit(0, "t", "array: 0-3, resources: {cpu: 4}"), hold], "t")
    assert array.state == "running" and "Why it waits:\n  [out-of-service]" in told(array)


def test_an_arrays_tasks_have_their_waits_summed(ask):
    array = ask([N1, submit(0, "t", "array: 0-3, resources: {cpu: 4}")], "t")
    assert array.wait.seconds == 0
    assert "Its 4 tasks waited 15s on average, 30s at most, and 1m in all" in told(array)
    assert "did not wait" not in told(array)


def test_an_array_is_told_that_its_tasks_were_preempted(ask):
    steps = [
        N1,
        "{at: 0, type: job.submit, name: arr, array: 1-4, duration: 100}",
        submit(10, "urgent", "resources: {cpu: 4}, priority: 5"),
    ]
    found = ask(steps, "arr", config=PREEMPTING)
    assert (len(found.setbacks), found.earlier_setbacks) == (3, 1)
    assert chain(found) == ["job.unlocked", "allocation.stopping", "job.submitted"]
    assert "was preempted for urgent" in told(found)


def test_the_dependency_that_ended_last_is_named(ask):
    steps = [N1, submit(0, "quick"), submit(0, "slow", "start_delay: 5")]
    [part] = ask([*steps, submit(0, "c", "after: [quick, slow]")], "c").wait.parts
    assert (part.text, part.seconds) == ("waiting for slow (j2), the last of 2 dependencies", 15)


@pytest.mark.parametrize("rank", [0, 1])
def test_the_rank_that_failed_is_named(ask, rank):
    node = f"n{rank + 1}"
    steps = [N1, N1.replace("n1", "n2"), submit(0, "g", "count: 2, resources: {cpu: 4}")]
    gang = ask([*steps, f"{{at: 3, type: node.reboot, node: {node}}}"], "g")
    assert f"<- rank {rank} of g (j1) on {node} was given up for lost" in told(gang)


def test_a_schedulers_outage_is_set_apart(ask):
    crash = "{at: 50, type: worker.crash, worker: scheduler, down_for: 550}"
    b = ask([N1, LONG, submit(40, "b"), crash], "b")
    assert b.wait.parts[0].text.endswith("with no scheduler for some or all of the time")
    assert b.wait.parts[0].seconds == 560
    assert "began to lead at 1970-01-01T00:10:00Z" in b.notes[0]


@pytest.mark.parametrize(
    ("steps", "kinds", "words"),
    [
        ([], ["nothing"], "is up, and has been idle for 1m"),
        (
            ["{type: node.hold, node: n1, user: ann, reason: fan}"],
            ["held"],
            "fan (input: node.hold from ann)",
        ),
        ([LONG, "{at: 1, type: node.lose, node: n1}"], ["lost"], "is lost, and has a (j1)"),
        ([submit(0, "b", "labels: {disk: ssd}")], ["unsuitable"], "need the label disk=ssd"),
        ([LONG, submit(1, "b")], ["no-room"], "1 waiting job, b (j2)"),
        (["{at: 1, type: node.remove, node: n1, user: ann}"], ["removed"], "node.remove from ann"),
    ],
)
def test_a_node_is_explained(steps, kinds, words, tmp_path):
    with replayer_of(record(f"[{', '.join([N1, *steps])}]", tmp_path / "log.db")) as replayer:
        position = replayer.position("+60s")
        node = explain_node(replayer, "n1", position, position.at_us)
        assert explain_node(replayer, "n9", position) is None
    assert [cause.kind for cause in node.causes] == kinds
    assert words in "\n".join(lines_of_node(node))


@pytest.mark.parametrize(("cpu", "kind"), [(2, "queue-max"), (1, "never-fits")])
def test_a_wait_at_a_lowered_max_says_who_lowered_it(ask, cpu, kind):
    def limit(cpu):
        return f"{{queues: {{lab: {{max: {{cpu: {cpu}}}}}, lab.x: {{}}}}}}"

    lower = f"{{at: 1, type: config.set, user: max, config: {limit(cpu)}}}"
    jobs = [submit(at, name, "queue: lab.x, resources: {cpu: 2}") for at, name in enumerate("a b")]
    steps = [N1, jobs[0], lower, jobs[2]]
    explanation = ask(steps, "b", "+3s", limit(4))
    assert explanation.causes[0].kind == kind
    [note] = explanation.notes
    assert f"queue lab was lowered from cpu 4 to cpu {cpu} by max at 1970-01-01T00:00:01Z" in note
    assert ask([N1, jobs[0], jobs[2]], "b", "+3s", limit(cpu)).notes == []
