"""Hints for people who give `rota submit` what they would give `sbatch`."""

import re
from collections.abc import Iterator
from typing import Any

from typer.core import TyperCommand

from rota_events.errors import BadInput


class HintingCommand(TyperCommand):
    """A command that answers a flag of Slurm's with the flag that does the same."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except Exception as error:  # Typer keeps this class in no public module.
            from rota_events.files.sbatch.options import hint_for

            flag = getattr(error, "option_name", "")
            if type(error).__name__ != "NoSuchOption" or not (hint := hint_for(flag)):
                raise
            raise BadInput(
                f"{flag} is a flag of Slurm's: {hint}. To have a script's #SBATCH lines read, "
                "submit it with --script"
            ) from None


def misreadings(time_limit: str | None, *paths: str | None) -> Iterator[str]:
    """Yield a note for each value that Slurm would have read differently."""
    if time_limit and re.fullmatch(r"\d+", bare := time_limit.strip()):
        yield f"--time-limit {bare} means {bare} seconds; for minutes, as in Slurm, write {bare}m"
    for path in filter(None, paths):
        from rota_events.files.sbatch.values import has_symbols

        if has_symbols(path):
            yield f"% stands for itself in {path}: write {{job}}, {{name}} or {{index}}"
