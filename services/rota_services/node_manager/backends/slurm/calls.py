"""Defines the calls that the core makes to Slurm. Each gets one `CallResult`, sooner or later."""

from rota_events.model.spec import Value


class SbatchCall(Value, frozen=True):
    """Make submission `number` of the allocation whose folder is called `stem`."""

    name: str
    stem: str
    number: int
    grace_us: int
    options: tuple[str, ...]


class SendTerm(Value, frozen=True):
    name: str


class Scancel(Value, frozen=True):
    name: str


class SetNice(Value, frozen=True):
    job_id: str
    nice: int


SlurmCall = SbatchCall | SendTerm | Scancel | SetNice


class CallResult(Value, frozen=True):
    """How a call ended.

    After an `error` it may still take effect. `refused` is as in SlurmError.
    """

    call: SlurmCall
    job_id: str = ""
    error: str = ""
    refused: bool = False
