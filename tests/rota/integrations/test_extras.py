"""The tools stay optional."""

import re
import subprocess
import sys
import tomllib

import pytest

from tests.support.paths import REPOSITORY

TOOLS = {"dask", "dask_jobqueue", "distributed", "joblib", "snakemake", "submitit"}


def loaded_by(program):
    command = [sys.executable, "-c", f"{program}; import sys; print(*sys.modules)"]
    return set(subprocess.check_output(command, text=True).split())


def test_rota_neither_installs_nor_loads_a_tool():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    assert not TOOLS & {re.match(r"\w+", each)[0] for each in project["dependencies"]}
    assert not TOOLS & loaded_by("from rota import *")


@pytest.mark.parametrize(
    ("module", "tool"),
    [("snakemake_executor_plugin_rota", "snakemake"), ("rota.integrations.submitit", "submitit")],
)
def test_a_plug_in_that_its_tool_always_loads_needs_no_other_tool_and_no_client(module, tool):
    assert loaded_by(f"import {module}") & {*TOOLS, "rota.client", "nats"} <= {tool}
