"""The timeline: a log as one HTML file that needs nothing else."""

from rota_replay.web.page import render
from rota_replay.web.timeline import Timeline, chart

__all__ = ["Timeline", "chart", "render"]
