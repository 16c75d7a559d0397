"""What a job takes from the shell that submits it: its folder, and which Python it means.

Nothing else of the environment is carried, since all that is carried goes into the log.
"""

import os
from collections.abc import Iterable

from msgspec.structs import replace

from rota_events.errors import BadInput
from rota_events.model.spec import JobSpec

CARRIED = ("PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV")


def as_submitted(specs: Iterable[JobSpec]) -> list[JobSpec]:
    """Return the jobs with absolute paths, and with the `CARRIED` variables of this shell.

    A job with an image gets no variables, since the image brings its own.
    """
    try:
        here = os.getcwd()
    except OSError:
        raise BadInput("the current folder no longer exists") from None
    carried = {name: os.environ[name] for name in CARRIED if os.environ.get(name)}
    return [
        replace(
            spec,
            cwd=_absolute(spec.cwd, here),
            env=spec.env if spec.image else carried | spec.env,
            mounts=[_mount(mount, here) for mount in spec.mounts],
        )
        for spec in specs
    ]


def _absolute(path: str, here: str) -> str:
    return os.path.normpath(os.path.join(here, os.path.expanduser(path))) if path else here


def _mount(mount: str, here: str) -> str:
    outside, colon, rest = mount.partition(":")
    return _absolute(outside, here) + colon + rest
