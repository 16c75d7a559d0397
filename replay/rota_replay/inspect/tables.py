"""Runs a read-only SQL query over tables that are made from a log's facts (`rota log sql`).

The tables live in a temporary database, so they are the same for every format of log, and a query
never touches the log itself. docs/how-to/debug-a-log.md describes the columns.
"""

import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any, NamedTuple

import msgspec

from rota_events import facts
from rota_events.errors import BadInput
from rota_events.facts import Entry
from rota_events.log.citations import citation_of
from rota_events.model.resources import Resources
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.state.fold import apply
from rota_events.times import SECOND, rfc3339

_AMOUNTS = "cpu REAL, memory_bytes INT, gpu REAL"
TABLES = {
    "facts": "seq INT, at TEXT, time REAL, type TEXT, job TEXT, node TEXT, allocation TEXT, "
    "reason TEXT, data TEXT, file TEXT, line INT, text TEXT",
    "jobs": "job TEXT, name TEXT, user TEXT, queue TEXT, priority INT, array TEXT, tasks INT, "
    f"count INT, {_AMOUNTS}, state TEXT, exit_code INT, reason TEXT, attempts INT, "
    "submitted REAL, started REAL, finished REAL",
    "allocations": "allocation TEXT, job TEXT, node TEXT, token INT, rank INT, placeholder INT, "
    f"{_AMOUNTS}, made REAL, started REAL, released REAL, stopped_for TEXT, reason TEXT, "
    "exit_code INT",
    "nodes": f"node TEXT, pool TEXT, state TEXT, {_AMOUNTS}, joined REAL, removed REAL, "
    "times_lost INT",
}
_READING = (
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
)
_STEPS_BETWEEN_SIGNALS = 100_000
_CULPRIT = re.compile(r'near "(.+)": syntax|token: "(.+)"|(?:no such \w+|column name): (.+)', re.S)

_Row = dict[str, Any]


class QueryResult(NamedTuple):
    """The names of a query's columns, and its rows. A blob is given in hexadecimal."""

    columns: list[str]
    rows: list[list[object]]


def run_query(entries: Iterable[Entry], query: str) -> QueryResult:
    """Return the result of one SELECT. A malformed query is refused before any fact is read."""
    with closing(sqlite3.connect("", cached_statements=0)) as database:
        for table, columns in TABLES.items():
            database.execute(f"CREATE TABLE {table} ({columns})")
        # SQLite declares these tables at their first use, which a query is not allowed to do.
        database.execute("SELECT 1 FROM json_each('[]'), json_tree('[]')").fetchall()
        read: set[str | None] = set()

        def authorize(action: int, table: str | None, *_: str | None) -> int:
            read.add(table and table.lower())
            return sqlite3.SQLITE_OK if action in _READING else sqlite3.SQLITE_DENY

        try:
            database.set_authorizer(authorize)
            database.execute(f"EXPLAIN {query}").close()
            database.set_authorizer(None)
            _fill(database, entries, read)
            database.set_authorizer(authorize)
            # Python handles Ctrl-C only while it runs Python code.
            database.set_progress_handler(lambda: 0, _STEPS_BETWEEN_SIGNALS)
            cursor = database.execute(query)
            rows = [[v.hex() if isinstance(v, bytes) else v for v in row] for row in cursor]
        except (sqlite3.Error, UnicodeError, OverflowError) as error:
            if str(error) == "interrupted":
                raise KeyboardInterrupt from None
            raise BadInput(_describe_error(database, query, str(error))) from None
        return QueryResult([column[0] for column in cursor.description or ()], rows)


def _describe_error(database: sqlite3.Connection, query: str, cause: str) -> str:
    """Return SQLite's message with the place that it is about, and with what would be right."""
    if re.search("not authorized|authorization denied|may not be modified|cannot VACUUM", cause):
        return "query:1:1: the tables can only be read: write one SELECT"
    offset = len(query) if cause == "incomplete input" else None
    if found := _CULPRIT.search(cause):
        token = found[found.lastindex or 0]
        places = list(re.finditer(rf"(?<!\w){re.escape(token)}|{re.escape(token)}(?!\w)", query))
        # SQLite gives no offset, but a syntax error recurs in the query's text up to its token.
        exact = (each for each in places if _error_of(database, query[: each.end()]) == cause)
        offset = next((each.start() for each in (*exact, *places)), None)
    if cause.startswith("no such table"):
        cause += f" (the tables are {', '.join(TABLES)})"
    elif cause.startswith("no such column"):
        for table in filter(query.lower().__contains__, TABLES):
            cause += f"; {table} has {', '.join(_columns(table))}"
    if offset is None:
        return f"query: {cause}"
    lines = query[:offset].split("\n")
    return f"query:{len(lines)}:{len(lines[-1]) + 1}: {cause}"


def _error_of(database: sqlite3.Connection, query: str) -> str:
    try:
        database.execute(f"EXPLAIN {query}").close()
    except sqlite3.Error as error:
        return str(error)
    return ""


def _columns(table: str) -> list[str]:
    return [each.split()[0] for each in TABLES[table].split(",")]


def _fill(database: sqlite3.Connection, entries: Iterable[Entry], read: set[str | None]) -> None:
    """Fill the tables that the query reads."""

    def insert(table: str, rows: Iterable[_Row]) -> None:
        columns = _columns(table)
        values = ([row.get(column) for column in columns] for row in rows)
        database.executemany(f"INSERT INTO {table} VALUES ({','.join('?' * len(columns))})", values)

    builder = _RowBuilder()
    followed = map(builder.follow, entries)
    insert("facts", (builder.fact_row(each) for each in followed if "facts" in read))
    for table, rows in (
        ("jobs", builder.job_rows()),
        ("allocations", builder.allocations.values()),
        ("nodes", builder.nodes.values()),
    ):
        if table in read:
            insert(table, rows)


def _amounts(resources: Resources) -> _Row:
    return {
        "cpu": resources.get("cpu_milli", 0) / 1000,
        "memory_bytes": resources.get("memory_bytes", 0),
        "gpu": resources.get("gpu_milli", 0) / 1000,
    }


class _RowBuilder:
    """Folds a log, and keeps a row for each job, allocation and node that it has had."""

    def __init__(self) -> None:
        self._state = State()
        self._finished: list[Job] = []
        self._started: dict[str, float] = {}
        self.allocations: dict[str, _Row] = {}
        self.nodes: dict[str, _Row] = {}

    def follow(self, entry: Entry) -> Entry:
        fact, time = entry.fact, entry.at_us / SECOND
        if finished := apply(self._state, *entry):
            self._finished.append(finished)
        if isinstance(fact, facts.AllocationFact):
            self._follow_allocation(fact, time)
        elif isinstance(fact, facts.NodeFact):
            self._follow_node(fact, time)
        return entry

    def _follow_allocation(self, fact: facts.AllocationFact, time: float) -> None:
        row = self.allocations.setdefault(fact.allocation, {"allocation": fact.allocation})
        match fact:
            case facts.AllocationMade():
                row.update(_amounts(fact.resources), job=fact.job, node=fact.node, made=time)
                row.update(token=fact.token, rank=fact.rank, placeholder=fact.placeholder)
            case facts.AllocationStarted():
                row["started"] = time
                if job := self._state.jobs.get(row.get("job", "")):
                    for each in (job.id, job.array):
                        self._started.setdefault(each, time)
            case facts.AllocationStopping():
                row["stopped_for"] = fact.for_
            case facts.AllocationReleased():
                row.update(released=time, reason=fact.reason, exit_code=fact.exit_code)

    def _follow_node(self, fact: facts.NodeFact, time: float) -> None:
        row = self.nodes.setdefault(fact.node, {"node": fact.node, "times_lost": 0})
        row["times_lost"] += isinstance(fact, facts.NodeLost)
        if isinstance(fact, facts.NodeJoined):
            row["joined"] = time
        if node := self._state.nodes.get(fact.node):
            row.update(_amounts(node.capacity), pool=node.pool or None)
            row.update(state=node.state, removed=None)
        elif isinstance(fact, facts.NodeRemoved | facts.NodeAbandoned):
            row.update(state="removed", removed=time)

    def fact_row(self, entry: Entry) -> _Row:
        seq, at_us, fact = entry
        owner = self.allocations.get(getattr(fact, "allocation", ""), {})
        return {
            "seq": seq,
            "at": rfc3339(at_us),
            "time": at_us / SECOND,
            "type": fact.type,
            **{
                name: getattr(fact, name, owner.get(name)) for name in ("job", "node", "allocation")
            },
            "reason": getattr(fact, "reason", "") or None,
            "data": msgspec.json.encode(fact).decode(),
            **(citation.fields() if (citation := citation_of(entry)) else {}),
        }

    def job_rows(self) -> Iterator[_Row]:
        for job in sorted((*self._finished, *self._state.jobs.values()), key=lambda job: job.seen):
            yield {
                "job": job.id,
                "name": job.name or None,
                "user": job.user or None,
                "queue": job.queue,
                "priority": job.priority,
                "array": job.array or None,
                "tasks": job.tasks.size if job.tasks else None,
                "count": job.count,
                **_amounts(job.resources),
                "state": job.state,
                "exit_code": job.exit_code,
                "reason": job.reason or None,
                "attempts": job.attempt,
                "submitted": job.submitted_us / SECOND,
                "started": self._started.get(job.id),
                "finished": None if job.finished_us is None else job.finished_us / SECOND,
            }
