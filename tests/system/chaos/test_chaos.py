"""A short chaos run, and proof that its judge can say no. `scripts/chaos` is the long one."""

import pytest

from tests.system.chaos.judge import fault_in
from tests.system.chaos.run import run_chaos

SEED = 2839
"""Its six faults kill a server and a node, freeze the leader, and cut connections."""


@pytest.mark.timeout(400)
async def test_a_short_chaos_run_breaks_no_promise(tmp_path):
    summary = await run_chaos(
        tmp_path, seed=SEED, jobs=100, faults=6, longest_s=3, limit_s=360, backlog=2500
    )
    assert sum(summary["faults"].values()) == 6
    assert summary["runs"] >= summary["jobs"] == 100
    assert summary["waits"] == 110 and summary["listings"] and summary["clock steps logged"]


@pytest.mark.parametrize(
    ("mode", "lines", "fault"),
    [
        ("stop", "1 start,1 tick,2 start,2 end", ""),
        ("stop", "1 start,2 start,1 tick,2 end", "ran twice at once"),
        ("replace", "1 start,2 start,1 tick,2 end", ""),
        ("replace", "1 start,1 end,1 start,1 end", "ran one attempt twice"),
        ("wait", "1 start,2 start,2 end", "ran twice"),
        ("wait", "1 start,1 tick", "never ran to its end"),
    ],
)
def test_the_judge_reads_a_jobs_own_account(mode, lines, fault):
    assert fault_in(mode, lines.split(",")) == fault
