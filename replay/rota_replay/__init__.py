"""What can be learned from a log, and the simulator."""

from rota_events.moved import keep_old_paths

keep_old_paths()
