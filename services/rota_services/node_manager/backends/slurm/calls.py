"""What the core asks of Slurm. Each call is answered by one `CallResult`, sooner or later."""

from rota_events.model.spec import Value


class Sbatch(Value, frozen=True):
    """Submission `number` of the allocation whose folder is called `stem`."""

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


SlurmCall = Sbatch | SendTerm | Scancel | SetNice


class CallResult(Value, frozen=True):
    """After an `error` the call may still take effect. `refused` is as in SlurmError."""

    call: SlurmCall
    job_id: str = ""
    error: str = ""
    refused: bool = False
