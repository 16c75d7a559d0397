"""Jobs as pods on a real Kubernetes: what reaches them, and what comes back."""

import json

import pytest

from rota_events.model.spec import Signal
from rota_events.times import SECOND
from rota_services.node_manager.backends.kubernetes.rights import RIGHTS
from tests.support.kubernetes import ADDRESS, IMAGE, needs_kubernetes
from tests.support.kubernetes.cluster import PATIENCE
from tests.support.kubernetes.site import make_account

pytestmark = needs_kubernetes

AWKWARD = ["$(HOME)", "$$", "$$(HOME)", "$", "a  b", "", "'\"\\", "line\nbreak", "é", "--"]


def test_arguments_variables_output_and_the_exit_code(site):
    show = 'printf "[%s]" "$@" "$ODD" "$ROTA_JOB" "$PWD"; exit 3'
    job = site.submit(
        ["sh", "-c", show, "sh", *AWKWARD], env={"HOME": "/x", "ODD": "$(HOME) $$"}, cwd="/a/b"
    )
    assert job.wait(PATIENCE).exit_code == 3
    assert not site.kubernetes.get("pods")["items"]
    assert job.output() == "".join(f"[{each}]" for each in [*AWKWARD, "$(HOME) $$", job, "/a/b"])


def test_much_output_comes_back_whole(site):
    jobs = [site.submit("seq 30000; head -c 70000 /dev/zero | tr '\\0' x") for _ in range(6)]
    whole = "".join(f"{n}\n" for n in range(1, 30001)) + "x" * 70000
    assert {job.wait(PATIENCE).state for job in jobs} == {"succeeded"}
    assert [job.output() == whole for job in jobs] == [True] * 6, "containerd must be recent"


def test_a_shell_leaves_its_jobs_peak_memory_and_cpu_time(site):
    job = site.submit("dd if=/dev/zero of=/dev/null bs=40M count=5; exit 9")
    assert job.wait(PATIENCE).exit_code == 9
    (released,) = site.facts_of(job, "allocation.released")
    assert 40 << 20 <= released.peak_memory_bytes < 80 << 20
    assert 1000 < released.cpu_us < 60 * SECOND


def test_a_job_can_have_all_that_a_node_offers_beside_a_sidecar(site):
    plain, cores = site.template.read_text(), site.node("one").capacity["cpu_milli"]
    sidecar = {"name": "side", "image": IMAGE, "restartPolicy": "Always"}
    sidecar["resources"] = {"requests": {"cpu": "250m"}}
    template = json.loads(plain)
    template["spec"]["initContainers"] = [sidecar]
    try:
        site.restart_manager(json.dumps(template))
        site.wait(lambda: site.node("one").capacity["cpu_milli"] == cores - 250, "less room")
        job = site.submit("exit 8", resources={"cpu_milli": cores - 250}, grace_us=SECOND)
        view = job.wait(PATIENCE)
        assert (view.exit_code, view.attempt) == (8, 1)
    finally:
        site.restart_manager(plain)
    site.wait(lambda: {n.capacity["cpu_milli"] for n in site.client.nodes()} == {cores}, "the room")


def test_ways_to_fail_are_told_apart(site):
    small = {"cpu_milli": 500, "memory_bytes": 32 << 20}
    greedy = site.submit(["dd", "if=/dev/zero", "of=/dev/null", "bs=200M"], resources=small)
    missing = site.submit(["no-such-program"], node="one")
    invalid = site.submit(["true"], image=" padded ", node="one")
    unshared = site.submit("true", output="/elsewhere/out", node="one")
    view = greedy.wait(PATIENCE)
    assert (view.exit_code, view.reason) == (137, "out of memory (it asked for memory 32Mi)")
    view = missing.wait(PATIENCE)
    assert view.exit_code == 127 and "no-such-program" in view.reason
    assert "spec.containers[0].image: Invalid value" in invalid.wait(PATIENCE).reason
    assert "`output` must be on a volume of the pod template" in unshared.wait(PATIENCE).reason


def test_why_says_that_an_image_cannot_be_pulled(site):
    # Nothing listens there, in the tests' own network namespace.
    job = site.submit("true", image="127.0.0.1:1/absent")
    site.wait(lambda: site.facts_of(job, "allocation.waiting"), "the pull to fail")
    said = " ".join(site.cluster.rota("why", job).stdout.split())
    assert "its image cannot be pulled" in said and "127.0.0.1:1/absent" in said
    job.cancel()
    assert job.wait(PATIENCE).state == "cancelled"


def test_a_script_with_its_files_and_mounts(site):
    (site.shared / "data").mkdir()
    (site.shared / "data/who").write_text("world")
    (site.shared / "secrets").write_text("WORD=hello\n")
    script = site.shared / "greet.sh"
    script.write_text(
        "#!/bin/sh\n#SBATCH --output=out-%j.txt\n"
        'echo "$WORD $(cat /data/who) $SLURM_JOB_NAME"; ! touch /data/new 2>/dev/null\n'
    )
    flags = ["--image", IMAGE, "--env-file", "secrets", "--mount", "data:/data:ro", "--wait"]
    site.cluster.rota("submit", *flags, "--script", script, cwd=site.shared, timeout=PATIENCE)
    assert [each.read_text() for each in site.shared.glob("out-*")] == ["hello world greet.sh\n"]


def test_a_job_is_warned_of_its_time_limit(site):
    job = site.submit(
        "trap 'echo warned; exit 0' USR1; while :; do sleep 0.2; done",
        time_limit_us=600 * SECOND,
        signal=Signal(name="USR1", before_us=597 * SECOND),
    )
    assert job.wait(PATIENCE).state == "succeeded"
    assert "warned\n" in job.output()
    assert site.facts_of(job, "allocation.warned")


def test_a_gang_meets_at_its_port(site):
    command = """
    if [ "$ROTA_RANK" = 0 ]; then
      nc -l -p "$ROTA_PORT" -e sh -c 'head -n 1 >/tmp/heard'; cat /tmp/heard
    else until echo "from $ROTA_RANK" | nc "${ROTA_ADDRESSES%%,*}" "$ROTA_PORT" >/dev/null
      do sleep 0.2; done
    fi"""
    job = site.submit(command, count=2, one_per_node=True)
    view = job.wait(PATIENCE)
    assert (view.state, sorted(view.nodes)) == ("succeeded", ["one", "two"])
    assert job.output(rank=0) == "from 1\n"
    assert {each.address for each in site.cluster.facts("node.joined")} == {ADDRESS}


def test_a_short_job_runs_around_a_blocked_one_and_a_long_one_waits(site):
    cores, gate = site.node("one").capacity["cpu_milli"], site.shared / "gate"

    def submit(command, cpu, hours):
        limit_us = hours * 3600 * SECOND
        return site.submit(
            command, resources={"cpu_milli": cpu}, time_limit_us=limit_us, node="one"
        )

    first = submit(f"echo up; until [ -e {gate} ]; do sleep 0.1; done", cores - 200, 2)
    site.wait_for_line(first, "up")
    head, long, short = submit("true", cores, 1), submit("true", 100, 9), submit("true", 100, 1)
    assert short.wait(PATIENCE).state == "succeeded"
    assert (head.view().state, long.view().state) == ("queued", "queued")
    gate.touch()
    assert {job.wait(PATIENCE).state for job in (head, long)} == {"succeeded"}
    made = [each.job for each in site.cluster.facts("allocation.made")]
    assert made[-4:] == [first, short, head, long]


def test_labels_taints_and_gpus_are_the_nodes(site):
    kubectl = site.kubernetes.kubectl
    kubectl("label", "node", "two", "disk=ssd")
    kubectl("taint", "node", "two", "team=ml:NoExecute")
    gpus = '{"status": {"capacity": {"nvidia.com/gpu": "2"}}}'
    kubectl("patch", "node", "two", "--subresource=status", "--type=merge", "--patch", gpus)
    try:
        site.wait(lambda: site.node("two").capacity.get("gpu_milli") == 2000, "the GPUs")
        barred = site.submit("true", labels={"disk": "ssd"})
        said = " ".join(site.cluster.rota("why", barred).stdout.split())
        assert "two is tainted, and takes only jobs with the label rota/taints=team=ml" in said
        labels, resources = {"rota/taints": "team=ml"}, {"cpu_milli": 100, "gpu_milli": 1000}
        let_in = site.submit("echo $CUDA_VISIBLE_DEVICES", labels=labels, resources=resources)
        assert let_in.wait(PATIENCE).nodes == ["two"]
        assert let_in.output() == "0\n"
        assert barred.view().state == "queued"
    finally:
        kubectl("taint", "node", "two", "team-")
    assert barred.wait(PATIENCE).nodes == ["two"]


def test_a_terminal_is_refused_by_name(site):
    refused = site.cluster.rota("shell", "--image", IMAGE, "--", "true", status=2, input="")
    assert "the Kubernetes back end cannot give a job a terminal" in refused.stderr


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--namespace", "absent"], "a Role in namespace absent that allows create pods, delete"),
        (["--selector", "a in ("], "--selector is not valid"),
        (["--pod-template", "wrong.yaml"], 'unknown field "spec.volumez"'),
    ],
)
def test_a_wrong_setting_says_what_to_fix(site, tmp_path, flags, said):
    (tmp_path / "wrong.yaml").write_text("spec: {volumez: []}\n")
    assert said in refusal_of(site, tmp_path, site.cluster.env["KUBECONFIG"], *flags)


def test_a_refused_right_is_named(site, tmp_path):
    rights = [each for each in RIGHTS if each.resource != "pods/log" and each != RIGHTS[1]]
    said = refusal_of(site, tmp_path, make_account(site.kubernetes, "lacking", rights))
    assert (
        "a ClusterRole that allows watch nodes and a Role in namespace rota that allows get "
        in said
    )


def refusal_of(site, folder, kubeconfig, *flags):
    env = site.cluster.env | {"KUBECONFIG": str(kubeconfig)}
    command = ["node-manager", "--backend", "kubernetes", "--name", "other", *flags]
    done = site.cluster.rota(*command, status=2, env=env, cwd=folder, timeout=PATIENCE)
    return " ".join(done.stderr.split())
