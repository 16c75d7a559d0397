"""A private podman, with one tiny image built from this machine's static busybox."""

import os
import shutil
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

IMAGE = "localhost/rota-test-busybox"
APPLETS = ["sh", "cat", "dd", "echo", "env", "sleep", "touch", "true"]
SETTINGS = """
[containers]
netns = "host"
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
tmp_dir = "{folder}/tmp"
"""
STORAGE = """
[storage]
driver = "{driver}"
graphroot = "{folder}/graph"
runroot = "{folder}/run"
"""


def podman(*arguments):
    command = ["podman", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout


@contextmanager
def private_podman(driver="vfs"):
    """Skips the test where containers cannot run. vfs works anywhere, but copies every image."""
    for program in ("podman", "runc", "busybox"):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    # podman refuses a long path for its run folder.
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch, pytest.MonkeyPatch.context() as patch:
        for variable, text in (("CONTAINERS_CONF", SETTINGS), ("CONTAINERS_STORAGE_CONF", STORAGE)):
            Path(scratch, variable).write_text(text.format(folder=scratch, driver=driver))
            patch.setenv(variable, f"{scratch}/{variable}")
        try:
            podman("import", _root_archive(Path(scratch)), IMAGE)
            podman("run", "--rm", "--init", "--cpus=1", "--memory=64m", IMAGE, "/bin/true")
        except subprocess.CalledProcessError as error:
            pytest.skip(f"podman cannot run a container here: {error.stderr.strip()}")
        try:
            yield
        finally:
            podman("rm", "--all", "--force", "--time=0")
            podman("rmi", "--all", "--force")


def _root_archive(folder):
    programs = folder / "bin"
    programs.mkdir()
    shutil.copy(shutil.which("busybox"), programs)
    for applet in APPLETS:
        os.symlink("busybox", programs / applet)
    with tarfile.open(folder / "root.tar", "w") as archive:
        archive.add(programs, "bin")
    return folder / "root.tar"
