"""Imports nats-py without two slow parts that few commands use. Import this before nats-py.

nats-py loads JetStream's whole API, and for WebSockets it loads aiohttp wherever that is installed,
as it is for `rota web`. Together they take longer than all the rest of a short command. So nats-py
is given stand-ins, which load each module when it is first used.
"""

import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any


class _LoadedOnUse(ModuleType):
    def __getattr__(self, name: str) -> Any:
        self.withdraw()
        return getattr(import_module(self.__name__), name)

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


def _import_nats() -> None:
    names = ["nats.js", *filter(find_spec, {"aiohttp", "multidict"} - sys.modules.keys())]
    stand_ins = {name: _LoadedOnUse(name) for name in names}
    sys.modules.update(stand_ins)
    try:
        vars(import_module("nats")).setdefault("js", stand_ins["nats.js"])
    finally:
        for each in stand_ins.values():
            each.withdraw()


if "nats" not in sys.modules:
    _import_nats()
