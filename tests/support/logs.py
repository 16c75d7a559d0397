"""Checking the logs that tests yield."""

from rota.pytest_plugin import assert_clean

__all__ = ["assert_clean"]
