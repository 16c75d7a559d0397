"""The manual's recipes for torchrun and Open MPI, with the real tools.

Both listen on every address, so they run in a network namespace that has only loopback.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cluster import ROTA
from tests.support.paths import REPOSITORY

PATH = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && "$@"', "sh"]
OPEN_MPI = """{OMPI_ALLOW_RUN_AS_ROOT: 1, OMPI_ALLOW_RUN_AS_ROOT_CONFIRM: 1,
               OMPI_MCA_btl_tcp_if_include: lo, OMPI_MCA_oob_tcp_if_include: lo}"""


def needs(*programs):
    missing = [each for each in (*programs, "unshare", "ip") if not shutil.which(each, path=PATH)]
    return pytest.mark.skipif(bool(missing), reason=f"it needs {', '.join(missing)}")


@pytest.fixture
def run_gang(tmp_path):
    if subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("it needs a network namespace")
    shutil.copytree(REPOSITORY / "examples/gangs", tmp_path, dirs_exist_ok=True)

    def run(fields):
        (tmp_path / "jobs.yaml").write_text(f"- {{count: 2, time_limit: 10m, {fields}}}")
        command = [*ISOLATED, *ROTA, "run", "jobs.yaml", "--cpu=4"]
        env = os.environ | {"PATH": PATH}
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        output = "".join(each.read_text() for each in tmp_path.rglob("j1-1-*.log"))
        assert done.returncode == 0, done.stdout + done.stderr + output
        return output

    return run


@needs("torchrun")
def test_torchrun(run_gang):
    output = run_gang("command: [./torchrun.sh, sum_torch.py]")
    assert all(f"rank {rank} of 2: the sum is 1" in output for rank in range(2))


@needs("mpicc.openmpi", "orted")
def test_open_mpi(run_gang, tmp_path):
    subprocess.run(["mpicc.openmpi", "-o", "sum_mpi", "sum_mpi.c"], cwd=tmp_path, check=True)
    output = run_gang(f"command: [./mpirun.sh, ./sum_mpi], resources: {{cpu: 2}}, env: {OPEN_MPI}")
    assert all(f"rank {n} of 4, in member {n // 2}: the sum is 6" in output for n in range(4))
    assert not list(tmp_path.glob(".mpirun-*"))
