"""What a worker answers at /healthz."""

from typing import Literal

from msgspec import Struct

Status = Literal["starting", "ok", "standby", "failing"]


class Health(Struct, kw_only=True):
    """`problems` say what is wrong, by the part that it is wrong with."""

    worker: str
    status: Status
    problems: dict[str, str] = {}

    @property
    def well(self) -> bool:
        return self.status in ("ok", "standby")
