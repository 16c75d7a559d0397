"""Scripts and their #SBATCH lines. All the scripts here were made for these tests."""

import re
import subprocess

import pytest

from rota_events.errors import BadInput
from rota_events.files.job_flags import fields_from_flags, job_from_flags
from rota_events.files.jobs import read_jobs
from rota_events.files.remarks import looks_secret
from rota_events.files.sbatch import options
from rota_events.model.spec import MAX_SCRIPT_BYTES, Signal
from rota_events.model.validation import check_jobs
from rota_events.times import MINUTE, SECOND
from tests.support.slurm import private_slurm

MIB = 1 << 20


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Return the job of a script with these #SBATCH lines. Its remarks are in `read.notes`."""
    monkeypatch.chdir(tmp_path)

    def read(lines="", body="true", words=(), data=None, **flags):
        header = "".join(f"#SBATCH {line}\n" for line in lines.split("\n") if line)
        (tmp_path / "s.sh").write_bytes(data or f"#!/bin/sh\n{header}{body}\n".encode())
        read.notes = []
        repeated = {"env": flags.pop("env", None)}
        fields = fields_from_flags({"script": "s.sh"} | flags, repeated)
        spec = job_from_flags(list(words), fields, read.notes.append)
        check_jobs([spec])
        return spec

    return read


AS_IN_SLURM = [
    *("-t 60", "--time 1:30", "--time=1-0", "--time=0-2:3", "-t00:90:00", "--time=0-1:2:3"),
    *("--mem=1000", "--mem=1gb", "--mem=10k", "--mem 2G\t# comment", "--mem=1.5G", "--mem=1Gi"),
    *("--mem-per-cpu=100 -c2 -n2", "--mem=1G --mem-per-cpu=1G", "-c 2\n-c 3", "-c=2", "-c 0x"),
    *("-J a#b", "-J 'a b' # c", '--job="a#b"', "-J a b", '-J "open', "-J\nnext", "-HJx"),
    *("--cpus-per=2", "--cpus-per-t=2", "--cpus_per_task=2", "--time = 10", "-t 1h", "--tim=1"),
    *("--ntasks-per-node=3", "--tasks-per-node 2 -c 2", "-N1-2", "--mincpus=3", "--exclusive user"),
]


def test_lines_mean_what_they_do_to_the_real_sbatch(read, tmp_path):
    def by_rota(lines):
        try:
            spec = read(lines)
        except BadInput:
            return None
        limit_us, amounts = spec.time_limit_us or 24 * 60 * MINUTE, spec.resources
        cores, mebibytes = amounts["cpu_milli"] // 1000, amounts.get("memory_bytes", 0) // MIB
        return spec.name, limit_us // MINUTE, cores, mebibytes

    def by_slurm():
        said = subprocess.run(
            ["sbatch", "-H", "--parsable", "s.sh"], capture_output=True, text=True
        )
        if said.returncode:
            return None
        shown = slurm.run("scontrol", "show", "job", said.stdout.strip())
        days, hours, minutes = re.search(r"TimeLimit=(?:(\d+)-)?(\d+):(\d+)", shown).groups(0)
        cores = int(re.search(r"NumCPUs=(\d+)", shown)[1])
        per, size, unit = re.search(r"MinMemory(Node|CPU)=(\d+)(G?)", shown).groups()
        return (
            re.search("JobName=(.*)", shown)[1],
            (int(days) * 24 + int(hours)) * 60 + int(minutes),
            max(cores, int(re.search(r"MinCPUsNode=(\d+)", shown)[1])),
            int(size) * (1024 if unit else 1) * (cores if per == "CPU" else 1),
        )

    with private_slurm(timeout_s=30) as slurm:
        both = {lines: (by_rota(lines), by_slurm()) for lines in AS_IN_SLURM}
        listed = set(re.findall(r"^ +(?:-\w, )?--([\w-]+)", slurm.run("sbatch", "--help"), re.M))
    assert {lines: pair for lines, pair in both.items() if pair[0] != pair[1]} == {}
    assert both["-t 60"][1] == ("s.sh", 60, 1, 0)
    assert listed - set(options.ALL) == {"help", "usage", "version"}


@pytest.mark.parametrize(
    ("lines", "fields"),
    [
        ("-t 0", {"time_limit_us": None, "output": "slurm-{number}.out"}),
        ("-a 0-9:3%2", {"throttle": 2, "output": "slurm-{array_number}_{index}.out"}),
        (
            "-a 1 -o %x_%3a%%{%q}.%N -e e",
            {"output": "{name}_{index:3}%{{%q}}.{host}", "error": "e"},
        ),
        ("-o 'a\\%j' -e %a", {"output": "a%j", "error": "4294967294"}),
        (
            "-d afterok:1:2_3,afterany:pack,7",
            {"after": ["j1", "j2.3"], "after_any": ["pack", "j7"]},
        ),
        ("-a 0-1 -d aftercorr:4,afternotok:j5", {"after_each": ["j4"], "after_failed": ["j5"]}),
        ("--begin=now+1hour -H -D /data", {"begin": "now+1hour", "hold": True, "cwd": "/data"}),
        ("--begin=12/31/30", {"begin": "2030-12-31"}),
        ("--signal=B:SIGUSR1@90", {"signal": Signal(name="USR1", before_us=90 * SECOND)}),
        ("--nice --no-requeue -w n1", {"priority": -100, "preemptible": False, "node": "n1"}),
        ("--requeue --open-mode=append", {"requeue_on": 119, "append_output": True}),
        ("--export=NONE,A=b=c", {"env": {"A": "b=c"}}),
        ("-N2 -n5 -c2", {"count": 2, "one_per_node": True, "resources": {"cpu_milli": 6000}}),
        ("-n8 --ntasks-per-node=4", {"count": 2, "resources": {"cpu_milli": 4000}}),
        ("-n2 --gpus-per-task=1", {"resources": {"cpu_milli": 2000, "gpu_milli": 2000}}),
        (
            "--gres=gpu:a100:2,fpga --cpus-per-gpu=3 --mem-per-gpu=1M -L matlab:2",
            {
                "resources": {"cpu_milli": 6000, "gpu_milli": 2000, "memory_bytes": 2 * MIB}
                | {"fpga": 1, "matlab": 2}
            },
        ),
    ],
)
def test_lines_become_fields(read, lines, fields):
    spec = read(lines)
    assert {name: getattr(spec, name) for name in fields} == fields


def test_a_flag_wins_over_a_line(read):
    lines = "-J a -t 5 -c 2 --mem-per-cpu=1G -G 1 -p gpu -a 0-9%2 --export=A=1,B=2"
    spec = read(lines, name="b", cpu="4", gpu="0", queue="q", array="3", env=["A=3"], words=["-x"])
    assert spec.resources == {"cpu_milli": 4000, "memory_bytes": 4 << 30}
    assert (spec.name, spec.time_limit_us, spec.command) == ("b", 5 * MINUTE, ["s.sh", "-x"])
    assert (spec.queue, spec.sbatch.partitions, spec.throttle) == ("q", [], None)
    assert (spec.env, spec.sbatch.env["SLURM_ARRAY_TASK_MAX"]) == ({"A": "3", "B": "2"}, "3")


def test_no_option_passes_without_an_effect_or_a_word(read):
    plain = read("-c1 --gpus=1")
    for name in {*options.ALL} - {*options.ALIASES, "mail-user", "mincpus", "nodes", "mail-type"}:
        try:
            spec = read(f"-c1 --gpus=1 --{name}=2")
        except BadInput as error:
            assert f"s.sh:2: #SBATCH --{name}: " in str(error)
        else:
            changed = spec.__replace__(script=plain.script) != plain
            assert changed or f"s.sh:2: #SBATCH --{name}: " in read.notes[0], name


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        ("--memory=4G", "unknown option --memory (did you mean"),
        ("-J a\n--time", "s.sh:3: #SBATCH --time: it needs a value"),
        ("-d singleton", "Rota cannot do 'singleton'"),
        ("-d afterok:1?afterok:2", "cannot do `?`"),
        ("-d afterok:$JOB", "variables are not expanded"),
        ("-w n[1-4]", "one node's name"),
        ("-c 1\nhetjob", "no heterogeneous jobs"),
        ("-a 4000001", "at most 4,000,000"),
        ("-o logs/", "names a file, not a folder"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(read, lines, complaint):
    with pytest.raises(BadInput, match=re.escape(complaint)):
        read(lines)


@pytest.mark.parametrize(
    ("lines", "body", "remark"),
    [
        ("-c1", "true\n#SBATCH -c4", "s.sh:4: #SBATCH lines after the first command are ignored"),
        ("-c1", "  #SBATCH -c4\ntrue", "s.sh:3: this line is ignored"),
        ("", "#PBS -l walltime=1\n#PBS -N a\ntrue", "#PBS lines are ignored"),
        ("--gres=gpu:v100:1", "true", "the GPU's type has no effect"),
        ("--mem=0", "true", "no memory is set aside"),
        ("-n2", "srun ./solver", "start MPI with mpirun"),
    ],
)
def test_what_may_surprise_is_noted_once(read, lines, body, remark):
    assert read(lines, body).resources["cpu_milli"] < 4000
    [note] = read.notes
    assert remark in note


def test_a_gang_whose_containers_cannot_meet_is_noted(read):
    assert read("-N2", image="work").one_per_node and not read.notes
    assert read(count="2", image="work", data=b"true").count == 2
    assert "only with --one-per-node" in read.notes[0]


def test_mail_becomes_a_notice_where_there_is_a_mail_program(read, tmp_path, monkeypatch):
    lines = "--mail-type=FAIL --mail-user='a@b;c'"
    monkeypatch.setenv("PATH", str(tmp_path))
    assert (read(lines).notify, "no mail is sent" in read.notes[0]) == ("", True)
    (tmp_path / "mail").write_text('#!/bin/sh\nread -r body; echo "$*: $body"')
    (tmp_path / "mail").chmod(0o755)
    for outcome, sent in {
        "failed": "-s Rota job j1 (n) failed -- a@b;c: why\n",
        "succeeded": "",
    }.items():
        ended = {"ROTA_ENDED_JOB": "j1", "ROTA_ENDED_NAME": "n", "ROTA_REASON": "why"}
        env = ended | {"PATH": str(tmp_path), "ROTA_OUTCOME": outcome}
        assert subprocess.check_output(read(lines).notify, shell=True, env=env, text=True) == sent


def test_of_the_shells_variables_only_paths_that_the_script_uses_are_kept(read, monkeypatch):
    shell = {"SCRATCH": "/tmp/me", "UNUSED": "/tmp", "OWN": "/tmp", "RATE": "3", "A_KEY": "/tmp/x"}
    for name, value in shell.items():
        monkeypatch.setenv(name, value)
    spec = read("-c1", 'OWN=1\nRATE=${RATE:-1}\n# $UNUSED\nls "$SCRATCH" $OWN $A_KEY $HOME')
    assert spec.env == {"SCRATCH": "/tmp/me"}
    assert read.notes[0].startswith("s.sh uses $A_KEY, $RATE, which the job will not get")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_script_from_windows_reads_like_a_clean_one(read, encoding):
    text = "#!/bin/sh\n#SBATCH -J \u00e9 \n\n#SBATCH -t 5\ntrue\n"
    assert read(data=text.strip().replace("\n", "\r\n").encode(encoding)) == read(
        data=text.encode()
    )


def test_a_return_within_a_line_is_kept_and_a_pasted_space_is_a_space(read):
    spec = read("-c\u00a02", "tr -d '\r'")
    assert spec.script.endswith("tr -d '\r'\n") and spec.resources == {"cpu_milli": 2000}


def test_a_script_must_be_text_within_the_limit(read):
    assert read(data=b"#" * (MAX_SCRIPT_BYTES - 1) + b"\n").sbatch is None
    bad = {b"#" * (MAX_SCRIPT_BYTES + 1): "limit of 100 KiB", b" \n": "empty", b"\x7fELF\0": "text"}
    for data, complaint in bad.items():
        with pytest.raises(BadInput, match=complaint):
            read(data=data)


def test_a_jobs_file_names_a_script_or_holds_one(read, tmp_path):
    read("-c 2 --qos=x")
    (tmp_path / "j.yaml").write_text(
        '- {script: [s.sh, a], resources: {memory: 1Gi}}\n- script: "#SBATCH -t 1\\ntrue"\n'
        "- {command: bash s.sh, env: {HF_TOKEN: x}}\n- {script: s.sh}"
    )
    notes = []
    named, held, _, _ = read_jobs("j.yaml", notes.append)
    assert named.resources == {"cpu_milli": 2000, "memory_bytes": 1 << 30}
    assert (named.command, held.time_limit_us) == (["s.sh", "a"], MINUTE)
    assert [note[:20] for note in notes] == [
        *("s.sh:2: #SBATCH --qo", "HF_TOKEN looks like ", "s.sh is run as a com")
    ]
    (tmp_path / "j.yaml").write_text("- {script: s.sh, command: a}")
    with pytest.raises(BadInput, match=r"j\.yaml:1:12: give a `script` or a `command`"):
        read_jobs("j.yaml")


def test_which_variables_look_secret():
    secret = ["HF_TOKEN", "AWS_SECRET_ACCESS_KEY", "wandb_api_key", "PGPASSWORD", "DB_PASS"]
    plain = ["TOKENIZERS_PARALLELISM", "MAX_TOKENS", "ROTA_TOKEN_FILE", "PWD", "KEYWORD", "BYPASS"]
    assert [name for name in secret + plain if looks_secret(name, "x")] == secret
    assert looks_secret("DATABASE", "postgres://me:pw@db/x") and not looks_secret(
        "A", "http://a:80"
    )
