"""Rota: a batch scheduler that can prove what it did.

Every command imports this package, so its names are loaded only when they are used.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rota.client import Client as Client
    from rota.client import Submission as Submission
    from rota_events.errors import BadInput as BadInput
    from rota_events.errors import RotaError as RotaError
    from rota_events.errors import Unreachable as Unreachable
    from rota_events.files.jobs import read_jobs as read_jobs
    from rota_events.spec import JobSpec as JobSpec
    from rota_events.views import JobView as JobView

_HOMES = {
    "BadInput": "rota_events.errors",
    "Client": "rota.client",
    "JobSpec": "rota_events.spec",
    "JobView": "rota_events.views",
    "RotaError": "rota_events.errors",
    "Submission": "rota.client",
    "Unreachable": "rota_events.errors",
    "read_jobs": "rota_events.files.jobs",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'rota' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
