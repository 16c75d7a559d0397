"""Rota's executor, under the top-level name by which Snakemake finds its plug-ins."""

from rota.integrations.snakemake import Executor, ExecutorSettings, common_settings

__all__ = ["Executor", "ExecutorSettings", "common_settings"]
