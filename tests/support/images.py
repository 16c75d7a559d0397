"""Builds Rota's image, and one for NATS, from what scripts/install-image-parts has fetched."""

import shutil
import subprocess

from tests.support.paths import REPOSITORY
from tests.support.podman import podman
from tests.support.replicas import recent_server

BASE, ROTA_IMAGE, NATS_IMAGE = "localhost/base", "localhost/rota:test", "localhost/nats:test"


def build_images(scratch):
    """Build both in the current podman. NATS's has Debian 13's nats-server and busybox's wget."""
    podman("import", "-c", "ENV PATH=/usr/bin", REPOSITORY / ".cache/bookworm-python.tar", BASE)
    arguments = [f"BASE={BASE}", "PIP_NO_INDEX=1", "PIP_FIND_LINKS=/wheels"]
    _build(
        ROTA_IMAGE,
        *(f"--build-arg={each}" for each in arguments),
        f"--volume={REPOSITORY}/.cache/wheels:/wheels:ro",
        f"--file={REPOSITORY}/deploy/Dockerfile",
        REPOSITORY,
    )
    shutil.copy(recent_server(), scratch / "nats-server")
    shutil.copy(shutil.which("busybox"), scratch / "wget")
    (scratch / "Dockerfile").write_text(f"FROM {BASE}\nCOPY nats-server wget /usr/bin/\n")
    _build(NATS_IMAGE, scratch)


def _build(tag, *arguments):
    command = ["podman", "build", "--pull-never", "--network=host", "--tag", tag, *arguments]
    subprocess.run(command, check=True, timeout=1200)
