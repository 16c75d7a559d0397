"""The vocabulary: inputs, facts, the state they fold into, the log and the bus."""

from rota_events.moved import keep_old_paths

keep_old_paths()
