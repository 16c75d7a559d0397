"""The three workers, and what starts them."""

from rota_events.moved import keep_old_paths

keep_old_paths()
