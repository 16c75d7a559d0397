"""Draws a log as a timeline, in one HTML file that needs nothing else (`rota report`).

- `timeline` gathers what the page draws, in one pass over the facts.
- `row_layout` finds each allocation a place in its node's row.
- `page` packs a timeline and the files in static/ into the HTML file.
- static/ holds the page. `model.js` unpacks the data, `draw.js` paints the charts, `panel.js`
  fills the side panel, and `main.js` handles the pointer and the keys.
"""

from rota_replay.web.page import render
from rota_replay.web.timeline import Timeline, chart

__all__ = ["Timeline", "chart", "render"]
