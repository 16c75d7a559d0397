"""Remarks on jobs that are accepted, but may not do what their user meant."""

import os
import re
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress

from rota_events.model.spec import MAX_SCRIPT_BYTES, JobSpec

Note = Callable[[str], None]
"""Tells the user a remark."""

MOST_REMARKS = 40

_SECRET_NAME = re.compile(
    r"(^|_)(PASS|PW|PWD|AUTH|KEY|PAT|CREDENTIALS?)$|TOKEN($|_)|SECRET|PASSW(OR)?D|PASSPHRASE"
    r"|(API|ACCESS|PRIVATE)_?KEY|WEBHOOK",
    re.IGNORECASE,
)
_PLACE_NAME = re.compile(r"_(FILE|PATH|DIR)$|^(OLD)?PWD$|^GOOGLE_APPLICATION_CREDENTIALS$")
_URL_WITH_PASSWORD = re.compile(r"://[^/:@\s]*:[^/@\s]+@")


def warn(text: str) -> None:
    """Tell a remark as a Python warning, for a caller that has given no other way."""
    warnings.warn(text, stacklevel=2)


def once_each(note: Note) -> Note:
    """Return a `Note` that passes each text on once, and only the first few of them."""
    told: set[str] = set()

    def tell(text: str) -> None:
        if text not in told and len(told) <= MOST_REMARKS:
            told.add(text)
            note(text if len(told) <= MOST_REMARKS else "further remarks are left out")

    return tell


def looks_secret(name: str, value: str) -> bool:
    """Return whether a variable's name, or a password in its URL, suggests that it is a secret."""
    by_name = value and _SECRET_NAME.search(name) and not _PLACE_NAME.search(name)
    return bool(by_name or _URL_WITH_PASSWORD.search(value))


def remark_on(specs: list[JobSpec], note: Note) -> None:
    """Note secrets that would enter the log, gangs that could not meet, and unread directives."""
    for name, value in dict.fromkeys(each for spec in specs for each in spec.env.items()):
        if looks_secret(name, value):
            note(
                f"{name} looks like a secret, and its value is stored in the log for good: put "
                "secrets in a file, and give that as --env-file, or `env_file` in a jobs file"
            )
    if any(spec.image and spec.count > 1 and not spec.one_per_node for spec in specs):
        note(
            "under podman and docker, a gang's containers can meet at ROTA_ADDRESSES only with "
            "--one-per-node, or `one_per_node` in a jobs file, which gives them the nodes' network"
        )
    _note_unread_directives(specs, note)


def _note_unread_directives(specs: Iterable[JobSpec], note: Note) -> None:
    """Say if a command is a script with `#SBATCH` lines, which only `script` reads."""
    paths: dict[tuple[str, str], None] = {}
    for spec in specs:
        words = spec.command.split(None, 2) if isinstance(spec.command, str) else spec.command
        if words and not spec.script:
            by_shell = os.path.basename(words[0]) in ("sh", "bash", "zsh") and words[1:]
            paths[spec.cwd, words[1] if by_shell else words[0]] = None
    for folder, program in paths:
        if _has_directives(os.path.join(folder, program)):
            note(
                f"{program} is run as a command, so its #SBATCH lines are ignored; to have them "
                "read, submit it with --script, or as `script` in a jobs file"
            )


def _has_directives(path: str) -> bool:
    with suppress(OSError, ValueError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                start = file.read(MAX_SCRIPT_BYTES)
            return start.startswith(b"#") and b"\n#SBATCH" in b"\n" + start
    return False
