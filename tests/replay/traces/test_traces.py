import gzip
import json
import random

import pytest

from rota_events.errors import BadInput
from rota_events.times import DAY, HOUR, MINUTE, SECOND
from rota_replay.traces.model import TraceJob
from rota_replay.traces.reading import read_workload
from tests.support.paths import SHARED

DATA = SHARED / "data"
needs_data = pytest.mark.skipif(not DATA.exists(), reason="the public traces are not in ../shared")
NOON = 1_735_732_800 * SECOND


def swf_row(job, submit=0, run=10, given=1, asked=1, limit=100, user=7):
    return f"{job} {submit} 0 {run} {given} 1.5 -1 {asked} {limit} -1 1 {user} 1 -1 -1 -1 -1 -1\n"


@pytest.fixture
def read(tmp_path):
    def read(content, *options, **named):
        path = tmp_path / "trace"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_workload(path, *options, **named)

    return read


def test_swf_rows_follow_the_published_rules(read):
    trace = read(
        "; MaxProcs: 8 (two racks)\n"
        + swf_row(1, submit=5, run=500, given=4, asked=2)
        + swf_row(2, given=3, asked=-1, user=-1)
        + swf_row(3, asked=9)
        + swf_row(4, run=0)
        + swf_row(5, limit=-1)
        + swf_row(6, given=-1, asked=-1)
        + swf_row(7, submit=-1),
        skip_unlimited=True,
    )
    assert trace.processors == 8
    assert trace.jobs == [
        TraceJob("1", "user7", 5 * SECOND, 100 * SECOND, 2, 100 * SECOND),
        TraceJob("2", "", 0, 10 * SECOND, 3, 100 * SECOND),
    ]
    reasons = ["wider than the cluster", "no run time", "no time asked", "no processors"]
    assert trace.skipped == dict.fromkeys([*reasons, "no submit time"], 1)


def test_jobs_that_asked_for_no_time_run_without_limits_unless_they_are_skipped(read):
    rows = swf_row(1, limit=-1) + swf_row(2, limit=0) + swf_row(3)
    trace = read(rows, 4)
    assert [job.limit_us for job in trace.jobs] == [None, None, 100 * SECOND]
    assert "no time limit (2 of 3)" in trace.notes[0]
    published = read(rows, 4, skip_unlimited=True)
    assert (published.jobs, published.skipped) == (trace.jobs[2:], {"no time asked": 2})
    assert read("\n".join([HEADER, *ROWS]), 8, skip_unlimited=True).jobs == JOBS[:2]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: ("\n" + text.replace(" ", "\t")).encode("utf-8-sig"),
    ],
)
def test_swf_as_people_save_it(read, save):
    text = "; MaxNodes: 2\n" + swf_row(1)
    assert read(save(text)) == read(text)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", "trace is empty"),
        (swf_row(1), "no MaxProcs.*--cpu"),
        ("; MaxProcs: 4\n1 2 3\n", "trace:2: .*18 numbers"),
        ("; MaxProcs: 4\n" + swf_row(1, run="nan"), "trace:2: column 4 is 'nan'"),
        ("; MaxProcs: 4\n" + swf_row(1, run=0), "no job that could run.*1 no run time"),
        (gzip.compress(swf_row(1).encode())[:-9], "trace: Compressed file ended"),
        ("JobID|State\n1|COMPLETED\n", "lacks the columns Submit.*sacct --allusers"),
        ("JobID|Submit|Elapsed|NCPUS\n", "--cpu N"),
        ("1|ann|2025-01-01T12:00:00\n", "no header.*--fields"),
        ("ann|1|2025-01-01T12:00:00\n", "no header.*--fields"),
    ],
)
def test_an_unusable_trace_says_why(read, content, message):
    with pytest.raises(BadInput, match=message):
        read(content)


HEADER = "JobID|JobName|User|Submit|Elapsed|NCPUS|Timelimit|State"
ROWS = [
    "7_1|fit|ann|2025-01-01T12:00:00|1-02:00:00|4|2-00:00:00|COMPLETED",
    "7_1.batch|batch||2025-01-01T12:00:00|1-02:00:00|4||COMPLETED",
    "7_[2-9]|fit|ann|2025-01-01T12:00:00|00:00:00|4|2-00:00:00|PENDING",
    "8|late|bob|2025-01-01T12:01:00|10:20|1|10:00|TIMEOUT",
    "9|free|bob|2025-01-01T12:02:00|00:00:30|2|UNLIMITED|CANCELLED by 5",
]
JOBS = [
    TraceJob("7_1", "ann", NOON, DAY + 2 * HOUR, 4, 2 * DAY),
    TraceJob("8", "bob", NOON + MINUTE, 10 * MINUTE, 1, 10 * MINUTE),
    TraceJob("9", "bob", NOON + 2 * MINUTE, 30 * SECOND, 2, None),
]


def fixed_width(lines):
    rows = [line.split("|") for line in lines]
    rows.insert(1, ["-" * 20] * len(rows[0]))
    return [" ".join(cell.rjust(20) for cell in row) for row in rows]


STEP_FORMATS = {
    "parsable2": lambda lines: lines,
    "parsable": lambda lines: [line + "|" for line in lines],
    "comma": lambda lines: [line.replace("|", ",") for line in lines],
    "tab": lambda lines: [line.replace("|", "\t") for line in lines],
    "long delimiter": lambda lines: [line.replace("|", "^|^") for line in lines],
    "quoted": lambda lines: ['"' + line.replace("|", '";"') + '"' for line in lines],
    "delimiter in a name": lambda lines: [line.replace("late", "a|b") for line in lines],
    "pasted command": lambda lines: ["$ sacct -P -o JobID,Submit", *lines],
    "two files joined": lambda lines: [*lines[:3], lines[0], *lines[3:]],
    "fixed width": fixed_width,
    "newline in a name": lambda lines: [line.replace("late", "a\n\nb|c\n") for line in lines],
    "newline in quotes": lambda lines: [
        '"' + line.replace("|", '";"').replace("late", "a\nb") + '"' for line in lines
    ],
    "newline in fixed width": lambda lines: [
        line.replace("late", "l\nte") for line in fixed_width(lines)
    ],
}


@pytest.mark.parametrize("form", STEP_FORMATS)
def test_sacct_in_every_form(read, form):
    trace = read("\n".join(STEP_FORMATS[form]([HEADER, *ROWS])), 8)
    assert trace.jobs == JOBS
    assert trace.skipped == {"job step": 1, "unfinished": 1}


@pytest.mark.parametrize("form", ["parsable2", "parsable", "comma", "long delimiter"])
def test_sacct_with_no_header(read, form):
    fields = HEADER.replace("|", ",").replace("JobName", "jobname%30")
    assert read("\n".join(STEP_FORMATS[form](ROWS)), 8, fields).jobs == JOBS


TYPED = ["a.sh", "cd data\nmake all", "ls | wc\n\nx | y | z\n", "\n", "sbatch\nsubmit all", "a|b"]


@pytest.mark.parametrize("seed", range(100))
def test_free_text_in_any_column_may_hold_newlines_and_delimiters(read, seed):
    rng = random.Random(seed)
    columns = [*HEADER.split("|"), "SubmitLine"]
    rng.shuffle(columns)
    if seed % 2:
        columns.sort(key="JobID".__ne__)
    end = rng.choice(["", "|"])
    lines = []
    for row in ROWS:
        cells = dict(zip(HEADER.split("|"), row.split("|"), strict=True))
        cells["SubmitLine"] = rng.choice(TYPED)
        lines.append("|".join(cells[column] for column in columns) + end)
    text = "\n".join(lines) + "\n"
    for trace in read("|".join(columns) + f"{end}\n{text}", 8), read(text, 8, ",".join(columns)):
        assert trace.jobs == JOBS
        if columns[0] == "JobID":  # Otherwise a piece of text may be counted as a bad row.
            assert trace.skipped == {"job step": 1, "unfinished": 1}


def test_a_row_that_was_cut_short_does_not_take_the_next_with_it(read):
    trace = read("\n".join([HEADER, "6|cut", *ROWS]), 8)
    assert (trace.jobs, trace.skipped["wrong number of columns"]) == (JOBS, 1)


def plain(number):
    return number


def sentinel(number):
    return 2**32 - 1 if number is None else number


def boxed(number):
    return {"set": number is not None, "infinite": False, "number": number or 0}


def boxed_infinite(number):
    return {"set": True, "infinite": number is None, "number": 1 if number is None else number}


def json_jobs(number=boxed, state=lambda word: [word]):
    def job(job_id, user, word, late, elapsed, cpus, limit, array=0, task=None):
        submitted = NOON // SECOND + late
        return {
            "job_id": job_id,
            "array": {"job_id": array, "task_id": number(task)},
            "het": {"job_id": 0, "job_offset": number(None)},
            "user": user,
            "state": {"current": state(word), "reason": "None"},
            "required": {"CPUs": cpus if array else 0},
            "steps": [{"time": {"elapsed": 1}}],
            "time": {"submission": submitted, "elapsed": elapsed, "limit": number(limit)},
            "tres": {"requested": [{"type": "mem", "count": 9}, {"type": "cpu", "count": cpus}]},
        }

    return [
        job(11, "ann", "COMPLETED", 0, 26 * 3600, 4, 2880, array=7, task=1),
        job(7, "ann", "RUNNING", 0, 5, 4, 2880, array=7, task=2),
        job(8, "bob", "TIMEOUT", 60, 620, 1, 10),
        job(9, "bob", "CANCELLED", 120, 30, 2, None),
    ]


def export(jobs, **more):
    return json.dumps({"meta": {"plugin": {}}, "errors": [], "jobs": jobs, **more}, indent=2)


JSON_FORMS = {
    "plain numbers": export(json_jobs(plain, plain)),
    "sentinels": export(json_jobs(sentinel, plain)),
    "numbers as objects": export(json_jobs(boxed, plain)),
    "states as lists": export(json_jobs(boxed_infinite)),
    "pasted command": f"$ sacct --json\n{export(json_jobs())}",
    "two files joined": f"{export(json_jobs()[:1])}\n{export(json_jobs()[1:])}\n",
    "a list": json.dumps(json_jobs()),
    "a job on each line": "\n".join(map(json.dumps, json_jobs())),
}


@pytest.mark.parametrize("form", JSON_FORMS)
def test_sacct_json_reads_like_the_table(tmp_path, form):
    path = tmp_path / "history.json"
    path.write_text(JSON_FORMS[form], "utf-16")
    trace = read_workload(path, 8)
    assert (trace.jobs, trace.skipped) == (JOBS, {"unfinished": 1})


def test_sacct_json_says_what_is_wrong_with_it(read):
    trace = read(export([*json_jobs(), {"job_id": 3}], errors=[{"description": "timed out"}]), 8)
    assert (trace.jobs, trace.skipped["damaged"]) == (JOBS, 1)
    assert "may be missing: timed out" in trace.notes[0]
    assert "job number 5 is not as `sacct --json` writes one" in trace.notes[1]
    with pytest.raises(BadInput, match="not whole `sacct --json` output"):
        read(export(json_jobs())[:-50], 8)
    with pytest.raises(BadInput, match="holds no job"):
        read(export([]), 8)
    with pytest.raises(BadInput, match="--cpu N"):
        read(export(json_jobs()))


def test_sacct_from_start_end_raw_minutes_and_tres(read):
    trace = read(
        "JobIDRaw|Submit|Start|End|TimelimitRaw|AllocTRES\n"
        "1|1735732800|2025/01/01 13:00:00|2025-01-01 13:00:42|5E+00|billing=9,cpu=3,mem=1G\n"
        "2|1735732800|None|2025-01-01 13:00:00|5|cpu=1\n"
        "3|1735732800\n",
        8,
    )
    assert trace.jobs == [TraceJob("1", "", NOON, 42 * SECOND, 3, 5 * MINUTE)]
    assert trace.skipped == {"no run time": 1, "wrong number of columns": 1}


def test_sacct_names_a_cell_that_it_cannot_read(read):
    with pytest.raises(BadInput, match="trace:2: submit is '01/02/2025'"):
        read("JobID|Submit|Elapsed|NCPUS\n1|01/02/2025|00:01:00|1\n", 8)
    with pytest.raises(BadInput, match="--fields names 4 columns, but a row has 8"):
        read(ROWS[0], 8, "JobID,Submit,Elapsed,NCPUS")


def test_a_damaged_row_is_counted_and_named_and_the_rest_are_kept(read):
    swf = read("; MaxProcs: 4\n" + swf_row(1) + swf_row(2) + swf_row(3)[:12])
    assert (len(swf.jobs), swf.skipped) == (2, {"damaged": 1})
    assert "trace:4: " in swf.notes[0]
    sacct = read("\n".join([HEADER, ROWS[3].replace("10:20", "1?"), *ROWS]), 8)
    assert (sacct.jobs, sacct.skipped["damaged"]) == (JOBS, 1)
    assert "trace:2: elapsed is '1?'" in sacct.notes[0]


def test_a_job_name_need_not_be_utf8_but_a_scenario_must(read):
    assert (
        read("\n".join([HEADER, *ROWS]).replace("late", "café").encode("latin-1"), 8).jobs == JOBS
    )
    with pytest.raises(BadInput, match="not UTF-8"):
        read("- {at: 0, type: job.submit, name: café}".encode("latin-1"))


def test_a_job_in_two_exports_counts_once_and_a_requeued_one_twice(read):
    trace = read("\n".join([HEADER, *ROWS, ROWS[3], ROWS[3].replace("12:01", "13:01")]), 8)
    assert [job.name for job in trace.jobs] == ["7_1", "8", "9", "8"]
    assert trace.skipped["repeated"] == 1


def test_commas_within_resources_and_node_ranges_do_not_part_columns(read):
    fields = "JobID,ReqTRES,AllocTRES,NodeList,Submit,Elapsed"
    row = "1,cpu=3,gres/gpu=1,mem=1G,billing=4,cpu=4,node=3,n[1-2,7],2025-01-01T12:00:00,00:30"
    jobs = [TraceJob("1", "", NOON, 30 * SECOND, 3, None)]
    assert read(f"{fields}\n{row}", 8).jobs == read(row, 8, fields).jobs == jobs


def test_fields_and_delimiter_as_people_type_them(read):
    tabs = "\n".join(STEP_FORMATS["tab"](ROWS))
    assert read(tabs, 8, fields=HEADER, delimiter="\\t").jobs == JOBS
    with pytest.raises(BadInput, match="the header has no ';'"):
        read(HEADER, 8, delimiter=";")


XDMOD = (
    "JobID,JobIDRaw,Cluster,Partition,QOS,Account,Group,GID,User,UID,Submit,Eligible,Start,End,"
    "Elapsed,ExitCode,State,NNodes,NCPUS,ReqCPUS,ReqMem,ReqTRES,AllocTRES,Timelimit,NodeList,JobName"
)
SONAR = (
    "JobID,JobIDRaw,User,Account,State,Start,End,AveCPU,AveDiskRead,AveDiskWrite,AveRSS,AveVMSize,"
    "ElapsedRaw,ExitCode,Layout,MaxRSS,MaxVMSize,MinCPU,ReqCPUS,ReqMem,ReqNodes,Reservation,Submit,"
    "Suspended,SystemCPU,TimelimitRaw,UserCPU,NodeList,Partition,AllocTRES,Priority,JobName"
)


@needs_data
@pytest.mark.parametrize(
    ("name", "options", "rows"),
    [
        ("swf/KTH-SP2-1996.swf.gz", (), 28_489),
        ("swf/NASA-iPSC-1993-3.1-cln.swf.gz", (), 18_239),
        ("sacct/xdmod-parsable2-noheader.txt.gz", (10_000, XDMOD), 11_704),
        ("sacct/sonar-parsable2-steps.txt", (10_000, SONAR), 122),
    ],
)
def test_every_job_of_a_public_trace_is_kept_or_counted(name, options, rows):
    trace = read_workload(DATA / name, *options)
    assert len(trace.jobs) + trace.skipped.total() - trace.skipped["job step"] == rows
    assert "wrong number of columns" not in trace.skipped


@needs_data
@pytest.mark.parametrize("name", ["torchx-parsable-trailing-pipe.txt", "hpcintro-fixed-width.txt"])
def test_public_output_with_no_times_gets_the_command(name):
    with pytest.raises(BadInput, match=r"lacks the columns Submit, Elapsed[^,]*Get them with: sac"):
        read_workload(DATA / "sacct" / name)
