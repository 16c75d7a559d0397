"""The version of the installed Rota."""

from functools import cache


@cache
def rota_version() -> str:
    from importlib.metadata import version  # slow to import

    return version("rota")
