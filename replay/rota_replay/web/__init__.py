"""The web page, which `rota report` writes into a file and `rota web` serves.

- `timeline` defines what the page draws, `timeline_builder` gathers it from facts, and `row_layout`
  finds each allocation a place in its node's row.
- `report` adds what a file needs because it has no server to ask, with the causes of waits from
  `cause_sampler`.
- `lines` puts facts into words, and `tasks` lists the tasks that the log has not introduced.
- `page` packs the files in static/ into one HTML document. static/main.js has a map of them.
- `server` answers the page's questions about a log or a live cluster. It needs `rota[web]`.
"""

from rota_replay.web.page import render
from rota_replay.web.report import chart
from rota_replay.web.timeline import Timeline

__all__ = ["Timeline", "chart", "render"]
