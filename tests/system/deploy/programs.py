"""Runs the tools that read the files in deploy/."""

import shutil
import subprocess

import pytest


def run(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    return subprocess.run([program, *arguments], capture_output=True, text=True, timeout=120)
