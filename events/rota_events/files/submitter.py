"""What a job takes from the shell that submits it.

That is its folder, its umask and limits, where its programs and libraries are, and its cluster.
Nothing else of the environment is carried, since all that is carried goes into the log.
"""

import os
import threading
from collections.abc import Iterable
from datetime import datetime
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from rota_events.bus.connection import without_secret
from rota_events.errors import BadInput
from rota_events.files.begin import with_time_zone
from rota_events.folder import cluster_folder
from rota_events.model.output_paths import as_pattern
from rota_events.model.spec import Inherited, JobSpec
from rota_events.ulimits import UNLIMITED, own_limits

SEARCH_PATHS = (
    *("PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV", "PYTHONPATH"),
    *("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "PKG_CONFIG_PATH"),
    *("R_LIBS", "R_LIBS_USER", "PERL5LIB", "CLASSPATH", "NODE_PATH", "GEM_PATH"),
    *("JULIA_LOAD_PATH", "JULIA_DEPOT_PATH", "JAVA_HOME", "CUDA_HOME"),
)
LOGIN_FILES = (
    *("ROTA_CREDENTIALS", "ROTA_TOKEN_FILE", "ROTA_PASSWORD_FILE"),
    *("ROTA_TLS_CA", "ROTA_TLS_CERT", "ROTA_TLS_KEY"),
)
LOGIN_NAMES = ("ROTA_USER", "ROTA_ROLE")
CARRIED = (*SEARCH_PATHS, *LOGIN_FILES, *LOGIN_NAMES, "ROTA_DIR", "ROTA_URL")
_READING_UMASK = threading.Lock()


def as_submitted(
    specs: Iterable[JobSpec], folder: Path | str | None = None, url: str | None = None
) -> list[JobSpec]:
    """Return the jobs with absolute paths, and with what they inherit from this shell.

    `folder` and `url` name the cluster, as for a client. A job with an image gets no variables,
    since the image brings its own.
    """
    try:
        here = os.getcwd()
    except OSError:
        raise BadInput("the current folder no longer exists") from None
    carried = _given(SEARCH_PATHS) | _cluster_variables(folder, url, here)
    origin = {"SLURM_SUBMIT_DIR": here, "SLURM_SUBMIT_HOST": os.uname().nodename}
    inherited = cache(_inherited)
    return [
        replace(
            spec,
            cwd=_absolute(spec.cwd, here),
            env=spec.env if spec.image else carried | spec.env,
            mounts=[_mount(mount, here) for mount in spec.mounts],
            env_file=spec.env_file and _absolute(spec.env_file, here),
            output=_with_home(spec.output),
            error=_with_home(spec.error),
            sbatch=spec.sbatch and replace(spec.sbatch, env=origin | spec.sbatch.env),
            inherited=spec.inherited or inherited(),
            begin=spec.begin and with_time_zone(spec.begin, datetime.now()),
        )
        for spec in specs
    ]


def _given(names: Iterable[str]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if os.environ.get(name)}


def _cluster_variables(folder: Path | str | None, url: str | None, here: str) -> dict[str, str]:
    """Return the variables with which `rota` in a job reaches this cluster. None is a secret."""
    files = {name: _absolute(path, here) for name, path in _given(LOGIN_FILES).items()}
    # A value that names no file may be the secret itself, put there by mistake.
    variables = {name: path for name, path in files.items() if os.path.isfile(path)}
    if (home := cluster_folder(folder)) != Path(os.path.expanduser("~"), ".local/state/rota"):
        variables["ROTA_DIR"] = str(home)
    if url := url or os.environ.get("ROTA_URL"):
        variables["ROTA_URL"] = without_secret(url)
    return variables | _given(LOGIN_NAMES)


def _inherited() -> Inherited:
    ulimits = {name: soft for name, (soft, _) in own_limits().items() if soft != UNLIMITED}
    return Inherited(umask=_umask(), ulimits=ulimits)


def _umask() -> int:
    # It is read by setting it. Another thread's file is at worst too private meanwhile.
    with _READING_UMASK:  # Two readers at once would leave it changed.
        umask = os.umask(0o077)
        os.umask(umask)
    return umask


def _absolute(path: str, here: str) -> str:
    return os.path.normpath(os.path.join(here, os.path.expanduser(path))) if path else here


def _with_home(pattern: str) -> str:
    if not pattern.startswith("~"):
        return pattern
    home, slash, rest = pattern.partition("/")
    return as_pattern(os.path.expanduser(home)) + slash + rest if slash else pattern


def _mount(mount: str, here: str) -> str:
    outside, colon, rest = mount.partition(":")
    return _absolute(outside, here) + colon + rest
