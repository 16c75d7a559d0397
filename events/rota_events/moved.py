"""Keeps released import paths working after their modules have moved.

Rota's own code never imports these paths. An old module is made when it is first imported, and
holds the public names of the module that took its place.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "rota_events.config": "rota_events.model.config",
    "rota_events.entities": "rota_events.state.entities",
    "rota_events.files.node": "rota_events.files.document_node",
    "rota_events.history": "rota_events.state.finished",
    "rota_events.messages": "rota_events.protocol.messages",
    "rota_events.queries": "rota_events.protocol.queries",
    "rota_events.record": "rota_events.log.record",
    "rota_events.resources": "rota_events.model.resources",
    "rota_events.spec": "rota_events.model.spec",
    "rota_events.subjects": "rota_events.protocol.subjects",
    "rota_events.validation": "rota_events.model.validation",
    "rota_events.views": "rota_events.protocol.views",
    "rota_replay.extract": "rota_replay.transform.extract",
    "rota_replay.extract.fidelity": "rota_replay.transform.extract.fidelity",
    "rota_replay.extract.script": "rota_replay.transform.extract.transcript",
    "rota_replay.extract.stretch": "rota_replay.transform.extract.stretch",
    "rota_replay.report": "rota_replay.web",
    "rota_replay.report.timeline": "rota_replay.web.timeline",
    "rota_replay.timetravel": "rota_replay.inspect.time_travel",
    "rota_services.scheduler.core.causes": "rota_services.scheduler.diagnosis",
    "rota_services.scheduler.core.causes.cause": "rota_services.scheduler.diagnosis.cause",
    "rota_services.scheduler.core.rooms": "rota_services.scheduler.core.capacity.node_index",
}
"""Each old module, and the module that took its place."""

RENAMED = {
    "rota_replay.timetravel": {"Timeline": "rota_replay.inspect.time_travel:LogReplayer"},
    "rota_services.scheduler.core.causes": {
        "rooms_of": "rota_services.scheduler.diagnosis:index_nodes"
    },
    "rota_events.files.node": {"Node": "rota_events.files.document_node:DocumentNode"},
    "rota_replay.extract.script": {"Cue": "rota_replay.transform.extract.transcript:TimedAction"},
    "rota_services.scheduler.core.rooms": {
        "Rooms": "rota_services.scheduler.core.capacity.node_index:NodeIndex"
    },
}
"""For an old module, the names that are not found as they were: each with its `module:name`."""


class _OldPathImporter:
    """Finds and loads the modules in `MOVED`, as an entry of `sys.meta_path`."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in MOVED:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, old: ModuleType) -> None:
        new = vars(import_module(MOVED[old.__name__]))
        vars(old).update({name: value for name, value in new.items() if not name.startswith("_")})
        for name, place in RENAMED.get(old.__name__, {}).items():
            module, _, new_name = place.partition(":")
            setattr(old, name, getattr(import_module(module), new_name))


def keep_old_paths() -> None:
    """Make the old paths importable. Each of Rota's packages calls this as it is imported."""
    if not any(isinstance(finder, _OldPathImporter) for finder in sys.meta_path):
        sys.meta_path.append(_OldPathImporter())
