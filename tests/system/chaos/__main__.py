"""`scripts/chaos`. The folder is kept when a promise breaks."""

import argparse
import asyncio
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

import pytest

from tests.system.chaos.run import run_chaos

parser = argparse.ArgumentParser("scripts/chaos", description="Run real jobs through faults.")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--jobs", type=int, default=2000)
parser.add_argument("--faults", type=int, default=100)
parser.add_argument("--backlog", type=int, default=12_000, help="jobs that only fill the answers")
parser.add_argument("--keep", action="store_true", help="keep the logs of a run that passes")
options = parser.parse_args()
folder, began = Path(tempfile.mkdtemp(prefix="rota-chaos-")), time.monotonic()


def say(text):
    print(f"{time.strftime('%T')} {text}", file=sys.stderr)


say(f"seed {options.seed}, in {folder}")
limit_s = 300 + 8 * options.faults + options.jobs / 10
try:
    summary = asyncio.run(
        run_chaos(
            folder, options.seed, options.jobs, options.faults, 8, limit_s, options.backlog, say
        )
    )
except pytest.skip.Exception as missing:
    sys.exit(str(missing))
print(json.dumps({"seed": options.seed, **summary, "seconds": round(time.monotonic() - began)}))
if not options.keep:
    shutil.rmtree(folder)
