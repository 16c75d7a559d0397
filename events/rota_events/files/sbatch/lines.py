"""Finds a script's `#SBATCH` lines, and splits them into options as `sbatch` does."""

import re
import shlex
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from rota_events.errors import BadInput, did_you_mean
from rota_events.files.remarks import Note
from rota_events.files.sbatch.options import ALIASES, ALL, LETTERS, WITHOUT_VALUE

T = TypeVar("T")

PREFIX = "#SBATCH"
_OTHER_SCHEDULER = re.compile(r"#(PBS|BSUB|SLURM|\$)\s+-")
_MISSPELT = re.compile(r"\s*#sbatch\s+-", re.IGNORECASE)


class Directive(NamedTuple):
    """An option by its full name, with its value, and the file and line that it is on."""

    name: str
    value: str
    where: str

    def error(self, cause: str) -> BadInput:
        return BadInput(self.remark(cause))

    def remark(self, text: str) -> str:
        return f"{self.where}: #SBATCH --{self.name}: {text}"

    def parsed(self, parse: Callable[[str], T]) -> T:
        try:
            return parse(self.value)
        except BadInput as error:
            raise self.error(str(error)) from None


def read_directives(script: str, source: str, note: Note) -> dict[str, Directive]:
    """Return the options of the lines before the first command. Of two alike, the later counts."""
    words = _words(script, source, note)
    found = {}
    for word, where in words:
        for name, value in _options(word, where):
            if value is None and name not in WITHOUT_VALUE:
                value, _ = next(words, (None, ""))
                if value is None or value.startswith("--"):
                    raise Directive(name, "", where).error("it needs a value")
            found[name] = Directive(name, value or "", where)
    return found


def _words(script: str, source: str, note: Note) -> Iterator[tuple[str, str]]:
    in_header = True
    for number, line in enumerate(script.split("\n"), 1):
        where, line = f"{source}:{number}", line.replace("\N{NO-BREAK SPACE}", " ")
        if line.startswith(PREFIX) and in_header:
            try:
                yield from ((word, where) for word in shlex.split(line[len(PREFIX) :], True))
            except ValueError:
                raise BadInput(f"{where}: a quote is not closed, or \\ ends the line") from None
        elif line.startswith(PREFIX):
            note(f"{where}: #SBATCH lines after the first command are ignored, as in Slurm")
            return
        elif in_header and _MISSPELT.match(line):
            note(f"{where}: this line is ignored, as in Slurm, since it does not begin `#SBATCH`")
        elif in_header and (other := _OTHER_SCHEDULER.match(line)):
            note(f"{source}: #{other[1]} lines are ignored: Rota reads only #SBATCH")
        elif line.strip() and not line.lstrip().startswith("#"):
            in_header = False


def _options(word: str, where: str) -> Iterator[tuple[str, str | None]]:
    """Yield the options in one word, each with the value that is joined to it, if one is."""
    if word.startswith("--"):
        name, equals, value = word[2:].partition("=")
        yield _full_name(name, where), value if equals else None
    elif word in ("hetjob", "packjob", ":"):
        raise BadInput(f"{where}: #SBATCH {word}: Rota has no heterogeneous jobs")
    elif len(word) < 2 or not word.startswith("-"):
        raise BadInput(f"{where}: #SBATCH: expected an option such as --time=10, not {word[:80]!r}")
    else:
        for position, letter in enumerate(word[1:], 2):
            if letter not in LETTERS:
                raise BadInput(f"{where}: #SBATCH: unknown option -{letter}")
            if LETTERS[letter] not in WITHOUT_VALUE:
                yield LETTERS[letter], word[position:] or None
                return
            yield LETTERS[letter], None


def _full_name(name: str, where: str) -> str:
    """Return the option's name, of which any beginning that is not ambiguous will do."""
    matches = [name] if name in ALL else [each for each in ALL if each.startswith(name)]
    if len(matches) == 1:
        return ALIASES.get(matches[0], matches[0])
    if matches and name:
        raise BadInput(f"{where}: #SBATCH --{name} could be --{' or --'.join(matches)}")
    raise BadInput(f"{where}: #SBATCH: unknown option --{name[:80]}{did_you_mean(name[:80], ALL)}")
