"""The scheduler's decisions: a pure function of the state, the inputs and the record's time.

`scheduler` is the entry point. It hands each input to the module that answers it, fires the
deadlines that are due, and places waiting work (`placement`). Each of those applies its facts as
it goes, through a `DecisionBuilder`, so later steps see what earlier ones did.
"""

from rota_services.scheduler.core.decision import Decision
from rota_services.scheduler.core.handlers.past import attach_past
from rota_services.scheduler.core.liveness import Liveness
from rota_services.scheduler.core.orders import pool_orders
from rota_services.scheduler.core.scheduler import Scheduler

__all__ = ["Decision", "Liveness", "Scheduler", "attach_past", "pool_orders"]
