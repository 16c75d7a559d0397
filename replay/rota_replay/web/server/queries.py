"""The parameters of each route under /api/. A parameter that is not declared here is refused."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

MOST_IN_A_PAGE = 1_000
FINISHED_SEARCHED = 10_000

Natural = Annotated[int, Meta(ge=0, le=2**62)]
Text = Annotated[str, Meta(max_length=1_000)]


class Parameters(Struct, kw_only=True, forbid_unknown_fields=True):
    """No parameters."""


class At(Parameters, kw_only=True):
    """A point of the log, written as for `--at`. The default is its end."""

    at: Text | None = None


class Paged(At, kw_only=True):
    offset: Natural = 0
    limit: Annotated[int, Meta(ge=1, le=MOST_IN_A_PAGE)] = 100


class NodesQuery(Paged, kw_only=True):
    search: Text = ""


class JobsQuery(Paged, kw_only=True):
    """`finished` is how many of the jobs that finished last are searched, beside the unfinished."""

    search: Text = ""
    state: Text = ""
    user: Text = ""
    queue: Text = ""
    node: Text = ""
    array: Text = ""
    since: Text | None = None
    until: Text | None = None
    sort: Text = "-submitted"
    finished: Natural = FINISHED_SEARCHED


class JobQuery(At, kw_only=True):
    job: Text


class NodeQuery(At, kw_only=True):
    node: Text


class HistoryQuery(Paged, kw_only=True):
    job: Text


class MarkQuery(At, kw_only=True):
    direction: Literal["next", "previous"] = "next"
    kind: Literal["any", "violation"] = "any"


class OutputQuery(Parameters, kw_only=True):
    """With no `offset`, the output begins shortly before its end."""

    job: Text
    attempt: Annotated[int, Meta(ge=1, le=2**62)] | None = None
    rank: Natural = 0
    offset: Natural | None = None


class Action(Parameters, kw_only=True):
    job: Text
