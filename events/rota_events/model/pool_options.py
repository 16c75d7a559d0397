"""Checks the parts of a pool's configuration that only its provider reads.

Each option has a function that returns what the option takes if a value is wrong, and else "".
"""

from collections.abc import Callable, Iterator

from rota_events.errors import BadInput, did_you_mean
from rota_events.files.units import parse_duration
from rota_events.model.config import PoolConfig

Option = str | list[str]

SECRETS = ("ROTA_TOKEN", "ROTA_PASSWORD")
IN_THE_LOG = "a configuration is in the log, which others can read"


def _duration(value: Option) -> str:
    try:
        return "" if isinstance(value, str) and parse_duration(value) else "a duration above zero"
    except BadInput:
        return "a duration, such as 30s"


def _path(value: Option) -> str:
    return "" if isinstance(value, str) and value.startswith("/") else "an absolute path"


def _url(value: Option) -> str:
    if not isinstance(value, str) or not value.strip():
        return "a NATS address"
    return f"an address with no secret in it: {IN_THE_LOG}" if "@" in value else ""


def _command(value: Option) -> str:
    program = value if isinstance(value, str) else "".join(value[:1])
    return "" if program.strip() else "a command: a string for sh, or a list to run as it is"


def _arguments(value: Option) -> str:
    if isinstance(value, list) and all(each.startswith("--") for each in value):
        return ""
    return "a list of long options, such as [--partition=short]"


def _variables(value: Option) -> str:
    for each in [value] if isinstance(value, str) else value:
        name, equals, _ = each.partition("=")
        if not (equals and name.isidentifier()):
            return "a list of NAME=VALUE"
        if name in SECRETS:
            return f"{name}_FILE in place of {name}: {IN_THE_LOG}"
    return ""


_ANY = {"credentials": _path, "url": _url, "env": _variables, "poll": _duration}
_COMMANDS = dict.fromkeys(("create", "list", "destroy"), _command)
OPTIONS: dict[str, dict[str, Callable[[Option], str]]] = {
    "simulated": {},
    "local": {**_ANY, "dir": _path},
    "slurm": {**_ANY, "dir": _path, "python": _path, "sbatch": _arguments},
    "command": {**_ANY, **_COMMANDS, "timeout": _duration},
}


def provider_problems(pool: PoolConfig) -> Iterator[tuple[str, str]]:
    """Yield each field of the pool that its provider cannot use, with what is wrong."""
    known = OPTIONS[pool.provider]
    for name, value in pool.options.items():
        if name not in known:
            hint = did_you_mean(name, known)
            yield "options", f"the provider {pool.provider} has no option {name!r}{hint}"
        elif "\0" in "".join(value):
            yield "options", f"the option `{name}` holds a NUL character"
        elif wanted := known[name](value):
            yield "options", f"the option `{name}` takes {wanted}"
    if pool.provider == "command" and (missing := [n for n in _COMMANDS if n not in pool.options]):
        yield "options", f"the provider command needs the options {', '.join(missing)}"
    if pool.provider == "slurm" and pool.lifetime_us is None:
        yield "provider", "the provider slurm needs a `lifetime`, to ask Slurm for that much time"
    if not pool.test:
        for key, text in pool.labels.items():
            if not _is_word(key) or not _is_word(text.replace("=", "-")):
                yield "labels", f"a real node's label is two words, not {key!r}: {text!r}"
        for name in pool.capacity:
            if not _is_word(name):
                yield "capacity", f"a real node's resource is named by one word, not {name!r}"


def _is_word(text: str) -> bool:
    return bool(text) and text.isprintable() and " " not in text and "=" not in text
