import json
import sys

from benchmarks.__main__ import ROWS
from benchmarks.gpu_cluster import DATA
from benchmarks.measuring import ROOT, output_of


def test_every_row_gives_figures_and_goes_on_without_its_peers(tmp_path):
    command = [sys.executable, "-m", "benchmarks", "--quick", "--json", "--cache", tmp_path]
    figures = json.loads(output_of(*command, cwd=ROOT))["figures"]

    measured = {figure["row"] for figure in figures if figure["rota"] is not None}
    assert measured == set(ROWS) - (set() if DATA.is_dir() else {"simulation"})
    assert "distributed is not installed" in [figure["beside"] for figure in figures]
