"""The launcher's shell scripts, run as a back end would run them."""

import os
import signal
import subprocess
from contextlib import suppress

import pytest

from rota_events.model.spec import JobSpec, Sbatch
from rota_events.protocol.messages import Start
from rota_services.node_manager.environment import job_variables
from rota_services.node_manager.launcher.wrapping import wrapped_command
from rota_services.node_manager.supervisor.groups import handlers_of, with_descendants
from tests.support.cluster import PATIENCE, eventually


@pytest.fixture
def start(tmp_path):
    started = []

    def start(cores=1, gpus=(), order=None, edit=str, **fields):
        resources = {"cpu_milli": cores * 1000, "gpu_milli": len(gpus) * 1000}
        spec = JobSpec(**{"command": ["s"], "cwd": str(tmp_path), "name": "n"} | fields)
        known = {"allocation": "a1", "job": "j7", "token": 1, "attempt": 1, "user": "u"}
        known |= {"priority": 0, "resources": resources, "within_us": 1, "gpus": list(gpus)}
        order = Start(spec=spec, **known | (order or {}))
        process = subprocess.Popen(
            list(map(edit, wrapped_command(order, str(tmp_path / f"scratch {len(started)}")))),
            env={"PATH": os.defpath} | job_variables("c", order),
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def ended(process):
    output = process.communicate(timeout=PATIENCE)[0]
    return process.returncode, output


@pytest.fixture
def batch(start):
    def batch(body, tasks=0, **options):
        env = {"SLURM_NTASKS": str(tasks)} if tasks else {}
        return start(
            script=f"#!/bin/bash\n{body}\n", sbatch=Sbatch(tasks=tasks, env=env), **options
        )

    return batch


def test_output_goes_to_the_files_and_to_rota(start, tmp_path):
    command = "echo out; echo a >/dev/stderr; echo b >/dev/stderr; exit 3"
    process = start(command=command, name="$(x) '/", output="d/{name}.{attempt:2}", error="{job}")
    code, output = ended(process)
    assert (code, sorted(output.split())) == (3, ["a", "b", "out"])
    assert (tmp_path / "d/$(x) '_.01").read_text() == "out\n"
    assert (tmp_path / "j7").read_text() == "a\nb\n"
    assert sorted(os.listdir(tmp_path)) == ["d", "j7"]


@pytest.mark.parametrize(
    ("fields", "kept"),
    [
        ({}, False),
        ({"append_output": True}, True),
        ({"order": {"attempt": 2}}, True),
        ({"order": {"index": 3}}, True),
        ({"order": {"index": 3}, "output": "o{index}"}, False),
        ({"count": 2}, True),
    ],
)
def test_a_file_is_emptied_only_if_none_of_the_job_has_written_to_it(start, tmp_path, fields, kept):
    (tmp_path / "o3").write_text("old\n")
    assert ended(start(**{"command": "echo new", "output": "o3"} | fields)) == (0, "new\n")
    assert (tmp_path / "o3").read_text() == "old\n" * kept + "new\n"


def test_output_that_cannot_be_written_fails_the_job(start, tmp_path):
    (tmp_path / "folder").mkdir()
    code, output = ended(start(command="echo ran", output="folder"))
    assert code == 126 and "rota: cannot write" in output and "ran\n" not in output
    code, output = ended(start(command="echo kept", output="/dev/full"))
    assert code == 74 and "kept\n" in output


def test_a_stopped_job_has_its_last_words_and_its_exit_code(start, tmp_path):
    script = (
        "#!/bin/sh\ntrap 'echo saved; exit 5' TERM\necho up\nwhile :; do sleep 1 & wait; done\n"
    )
    process = start(script=script, output="o")
    assert process.stdout.readline() == "up\n"
    os.killpg(process.pid, signal.SIGTERM)
    assert ended(process) == (5, "saved\n")
    assert (tmp_path / "o").read_text() == "up\nsaved\n"


def test_a_job_that_is_stopped_while_its_pipe_is_opened_leaves_nothing(start, tmp_path):
    def stall(text):
        return text.replace("command -p tee", "echo up; exec sleep 600; tee")

    process = start(command="touch ran", output="o", edit=stall)
    assert process.stdout.readline() == "up\n"
    # Again and again, since this `tee` never ends an open that began just after the signal.
    eventually(lambda: process.poll() is not None or process.terminate())
    assert ended(process)[0] != 0
    assert os.listdir(tmp_path) == ["o"]


def test_a_wrapped_job_ignores_no_signal(start):
    process = start(command=["grep", "SigIgn", "/proc/self/status"], output="o")
    assert int(ended(process)[1].split()[1], 16) == 0


def test_only_the_jobs_own_processes_count_as_handling_its_signal(batch):
    # A child has its shell's handlers until it runs its program, so this one is made first.
    task = "sleep 600 & trap : USR1; echo $$; wait"
    process = batch(f"srun sh -c '{task}'", tasks=2, cores=2, output="o")
    tasks = {int(process.stdout.readline()) for _ in range(2)}
    everyone = with_descendants([process.pid])
    assert set(handlers_of(signal.SIGUSR1, everyone)) == tasks


def test_an_env_file_is_read_as_people_write_it(start, tmp_path):
    lines = [
        "\ufeffA=1",
        "# no",
        "",
        "export B = 'x # $y' # c",
        'C="q r"',
        " D=a#b  # c",
        "E=$(id)=",
    ]
    (tmp_path / "e").write_bytes("\r\n".join(lines).encode())
    process = start(command='echo "$A|$B|$C|$D|$E"', env={"A": "0"}, env_file="e")
    assert ended(process) == (0, "1|x # $y|q r|a#b|$(id)=\n")


@pytest.mark.parametrize(
    "line", ["hunter2", "A='hunter2", "A='x'hunter2", "1=hunter2", "ROTA_ALLOCATION=hunter2"]
)
def test_a_bad_line_of_an_env_file_is_named_but_not_shown(start, tmp_path, line):
    (tmp_path / "e").write_text(f"B=1\n{line}\n")
    code, output = ended(start(command="echo started", env_file="e"))
    assert code == 126 and output.startswith(f"rota: {tmp_path}/e:2: ")
    assert "hunter2" not in output and "started" not in output


def test_no_default_overrules_a_scripts_own_number_of_threads(batch):
    body = "echo $OMP_NUM_THREADS ${MKL_NUM_THREADS-unset} ${OPENBLAS_NUM_THREADS-unset}"
    assert ended(batch(body, cores=4)) == (0, "4 unset unset\n")


def test_srun_runs_each_task_and_gives_the_worst_exit_code(batch):
    task = "echo $SLURM_PROCID/$SLURM_NTASKS $OMP_NUM_THREADS $(cat); exit $((3 - SLURM_PROCID))"
    code, output = ended(batch(f"echo hi | srun -ul sh -c '{task}'", tasks=2, cores=4))
    assert (code, sorted(output.splitlines())) == (3, ["0: 0/2 2 hi", "1: 1/2 2"])


def test_steps_wait_for_cores_and_get_gpus_of_their_own(batch):
    task = "mkdir $CUDA_VISIBLE_DEVICES && sleep 0.1 && rmdir $CUDA_VISIBLE_DEVICES && echo $0"
    body = f"for n in 1 2 3 4 5; do srun -n1 --gres=gpu:1 --exact sh -c '{task}' $n & done; wait"
    body += "\nsrun --gpus-per-task=1 -o gpu-%2t printenv CUDA_VISIBLE_DEVICES; cat gpu-00 gpu-01"
    code, output = ended(batch(body, tasks=2, cores=2, gpus=["4", "6"]))
    assert (code, sorted(output.split()[:5]), output.split()[5:]) == (0, [*"12345"], ["4", "6"])


def test_one_bad_task_ends_the_others_if_asked(batch):
    body = "srun -K sh -c '[ $SLURM_PROCID = 0 ] && exit 2; exec sleep 600'"
    assert ended(batch(body, tasks=2, cores=2))[0] == 128 + signal.SIGTERM


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("srun -n 3 true", "needs 3 cores on a node, and the job has 1"),
        ("srun -N2 true", "the job's nodes are only"),
        ("srun --mpi=pmix true", "start MPI programs with mpirun"),
        ("srun --multi-prog x", "--multi-prog is not supported"),
        ("scancel $SLURM_JOB_ID", "this job is j7 of Rota"),
    ],
)
def test_what_the_stand_ins_cannot_do_is_refused_by_name(batch, line, complaint):
    code, output = ended(batch(line))
    assert code == 1 and complaint in output


def test_a_script_can_ask_to_be_queued_again(batch, tmp_path):
    process = batch("scontrol requeue $SLURM_JOB_ID; sleep 600", requeue_on=119)
    assert process.wait(PATIENCE) == 119


def test_only_the_first_node_runs_the_script_and_srun_reaches_the_other(batch, tmp_path):
    task = 'echo "$0 $SAID $SLURMD_NODENAME $ROTA_RANK $SLURM_PROCID"; exit 4'
    body = f"echo once; export SAID=\"it's\"; srun -N1 -n1 -w b sh -c '{task}' \"a 'word\" >got"
    gang = {"nodes": ["n1", "n2"], "addresses": ["a", "b"]}
    members = [batch(body, count=2, order=gang | {"rank": rank}) for rank in (1, 0)]
    assert [ended(each) for each in members] == [(0, ""), (4, "once\n")]
    assert (tmp_path / "got").read_text() == "a 'word it's b 1 0\n"
    eventually(lambda: os.listdir(tmp_path) == ["got"], "the scratch folders to go")
