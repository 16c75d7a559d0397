"""Lists the back ends by name, and loads the one that a node-manager was asked to use."""

from importlib import import_module
from os.path import exists
from typing import NamedTuple, cast

from rota_events.errors import BadInput
from rota_services.node_manager.backends.interface import BackendModule, NodeSettings, Serve


class Registration(NamedTuple):
    """What is known of a back end before its module is imported."""

    module: str
    """Its module. A name that begins with a dot is in this package."""

    state_folder: str = ""
    """Where, in a node's folder, it records the jobs that outlive a node-manager."""

    flags: tuple[str, ...] = ()
    """The flags of `rota node-manager` that only this back end takes."""

    def load(self) -> BackendModule:
        return cast(BackendModule, import_module(self.module, __package__))


BACKENDS = {
    "process": Registration(".process", state_folder="supervisor"),
    "container": Registration(".process", state_folder="supervisor"),
    "slurm": Registration(".slurm.backend", state_folder="slurm", flags=("--sbatch-arg",)),
    "kubernetes": Registration(
        ".kubernetes.manager", flags=("--namespace", "--selector", "--pod-template")
    ),
    "fake": Registration(".live_fake"),
}


def backend_choices() -> str:
    """Return the back ends' names as they would stand in a sentence."""
    *others, last = BACKENDS
    return f"{', '.join(others)} or {last}"


def prepare_backend(settings: NodeSettings) -> Serve:
    """Return what runs the node on the back end that the settings name, or raise BadInput."""
    if not (chosen := BACKENDS.get(settings.backend)):
        raise BadInput(f"--backend is {backend_choices()}, not {settings.backend!r}")
    for name, other in BACKENDS.items():
        for flag in other.flags:
            if settings.backend_flags.get(flag) and flag not in chosen.flags:
                raise BadInput(f"{flag} needs --backend {name}")
        # The chosen back end would not take another's jobs back, so they would run twice at once.
        separate = other.state_folder not in ("", chosen.state_folder)
        if separate and exists(settings.folder / other.state_folder):
            other.load().check_no_jobs(settings.folder)
    return chosen.load().prepare(settings)
