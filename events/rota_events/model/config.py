"""A cluster's configuration. It reaches the scheduler as an input, so it is in the log."""

from functools import lru_cache
from typing import Annotated, Literal

from msgspec import Meta

from rota_events.model.spec import Amounts, Duration, Name, Priority, Value
from rota_events.times import DAY, MINUTE, SECOND

DEFAULT_QUEUE = "default"
DEFAULT_PREEMPT_AFTER_US = 30 * SECOND

Count = Annotated[int, Meta(ge=0, le=2**53)]
Positive = Annotated[int, Meta(ge=1, le=2**53)]
Provider = Literal["simulated", "local", "slurm", "command"]


class QueueConfig(Value, frozen=True, kw_only=True):
    """A queue's limits and settings.

    The amounts and counts bound the queue together with all the queues below it. Any other setting
    that is unset is inherited from the queue above.
    """

    guaranteed: Amounts = {}
    max: Amounts = {}
    max_running: Count | None = None
    user_max: Amounts = {}
    user_max_running: Count | None = None
    max_priority: Priority | None = None
    default_time_limit_us: Duration | None = None
    max_time_limit_us: Duration | None = None
    fair_users: bool | None = None
    preempt_after_us: Duration | None = None
    preempt_lower_priority: bool | None = None
    enforce_max_after_us: Duration | None = None


class PoolConfig(Value, frozen=True, kw_only=True):
    """A type of node that is created on demand. Only its provider reads `options`."""

    provider: Provider
    capacity: Amounts
    labels: dict[str, str] = {}
    price_micro: Count = 0
    max_nodes: Count = 1
    boot_time_us: Duration = 0
    boot_timeout_us: Duration = 10 * MINUTE
    idle_timeout_us: Duration = MINUTE
    lifetime_us: Duration | None = None
    options: dict[str, str | list[str]] = {}

    @property
    def test(self) -> bool:
        """Whether the pool's nodes are fakes, which take only test jobs."""
        return self.provider == "simulated"


class Config(Value, frozen=True, kw_only=True):
    """A cluster's queues, pools, policy and time-outs."""

    queues: dict[Name, QueueConfig] = {}
    policy: Name = "easy"
    patience_us: Duration = DAY
    half_life_us: Duration = DAY
    placement: Literal["pack", "spread"] = "pack"
    pools: dict[Name, PoolConfig] = {}
    start_timeout_us: Duration = 10 * MINUTE
    max_start_failures: Positive = 5
    max_node_failures: Positive = 5
    node_timeout_us: Duration = 30 * SECOND
    max_jobs: Positive = 1_000_000


@lru_cache(maxsize=4096)
def lineage(queue: str) -> tuple[str, ...]:
    """Return the queue's ancestors and the queue itself, from the top: `a.b` gives `a`, `a.b`."""
    parts = queue.split(".")
    return tuple(".".join(parts[: depth + 1]) for depth in range(len(parts)))
