"""Why a job is not running, by the predicates that placement itself uses.

Nothing here changes the state or decides anything. `causes_of` gives every cause of one job, and
rehearses a real pass to do so. `main_cause` names one without a pass, which is cheap enough to ask
after every record of a log, or of every line of a live cluster (`waiting_by_cause`).
"""

from rota_services.scheduler.diagnosis.cause import Cause, called, counted
from rota_services.scheduler.diagnosis.every import causes_of
from rota_services.scheduler.diagnosis.main import main_cause, waiting_by_cause
from rota_services.scheduler.diagnosis.rehearsal import rooms_of

__all__ = ["Cause", "called", "causes_of", "counted", "main_cause", "rooms_of", "waiting_by_cause"]
