"""The scheduler's decisions, as a pure function of the state, the inputs and the record's time.

`scheduler` is the entry point. Each step of a decision applies its facts at once, through a
`DecisionBuilder`, so later steps see what earlier ones did. Imports run down this list:

- `liveness` turns heartbeats, and their absence, into inputs.
- `handlers` answers each kind of input.
- `deadlines` does what is due because time has passed, and says when that is next.
- `placement` walks over the waiting jobs, and decides which start and where.
- `preemption` chooses the victims that make room for a job.
- `backfill` reserves room for a blocked job, and says who may run around it.
- `lifecycle` starts and ends attempts, and takes nodes and pools out of use.
- `capacity` says what room there is: on nodes, under limits, by share, and later.
- `orders` builds the messages for nodes and providers.
- `decision` holds the decision that is being made.
"""

from rota_services.scheduler.core.deadlines import next_deadline_us
from rota_services.scheduler.core.decision import Decision
from rota_services.scheduler.core.handlers.references import attach_past
from rota_services.scheduler.core.liveness import Liveness
from rota_services.scheduler.core.orders import pool_orders
from rota_services.scheduler.core.scheduler import Scheduler

__all__ = ["Decision", "Liveness", "Scheduler", "attach_past", "next_deadline_us", "pool_orders"]
