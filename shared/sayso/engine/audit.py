"""Finding calls by agent and time, without a write for each call.

Every call is proposed during a worker's shift, which begins with a lease and lasts one invocation at most. So
only the commits that take a lease are listed, and the calls of a period lie in the shifts that began in it or
just before. Format 1 listed none: its shifts are found through the sessions that predate the list.
"""

import heapq
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from typing import NamedTuple

from sayso.core import limits
from sayso.core.errors import InvalidInput
from sayso.core.frozen import frozen
from sayso.core.transitions import NEVER
from sayso.engine import records
from sayso.engine.keys import Caller
from sayso.engine.paging import within_size
from sayso.engine.ports import IndexEntry
from sayso.engine.records import Head, SessionRef
from sayso.engine.runtime import Runtime
from sayso.engine.session import Session
from sayso.engine.sessions import find_session
from sayso.engine.store import position
from sayso.engine.trail import AuditEntry, Trail

SKEW_SECONDS = 300
"""Room for clocks that disagree."""
SHIFT_SECONDS = limits.INVOCATION_SECONDS + SKEW_SECONDS
SHIFTS_PER_PAGE = 200

_OLD, _LISTED, _LAST = "0", "1", "~"


@dataclass(frozen=True, kw_only=True)
class Query:
    agent: str | None = None
    session_id: str | None = None
    tool: str | None = None
    status: str | None = None
    since: float = 0
    until: float = NEVER

    def matches(self, entry: AuditEntry) -> bool:
        statuses = (None, entry.status, *(request.status for request in entry.requests))
        in_period = self.since <= entry.at.timestamp() < self.until
        return in_period and self.tool in (None, entry.tool) and self.status in statuses


class _Part(NamedTuple):
    """Some of one session's calls."""

    position: str
    ref: SessionRef
    log: str | None = None
    """Left out, the head knows it."""
    shift: int | None = None
    """The commit that took the lease; 0 for all that are not listed, and None for all."""


def audit(
    runtime: Runtime, caller: Caller, query: Query, cursor: str | None, limit: int
) -> tuple[list[AuditEntry], str | None]:
    """Oldest first, by shift. A page may be short, or even empty, and still have a cursor."""
    start, skip = _decode(cursor) if cursor is not None else ("", 0)
    parts = list(islice(_parts(runtime, caller, query, start), SHIFTS_PER_PAGE + 1))

    @lru_cache(maxsize=16)
    def trail_of(ref: SessionRef, log: str | None) -> Trail:
        head = runtime.store.get(Head, ref.key)  # Without it, the log may be half purged.
        return Trail(ref, Session(runtime, head).read() if head and log in (None, head.log) else ())

    def matching() -> Iterator[tuple[str, AuditEntry]]:
        for part in parts[:SHIFTS_PER_PAGE]:
            entries = enumerate(trail_of(part.ref, part.log).entries(part.shift))
            for number, entry in islice(entries, skip if part.position == start else 0, None):
                if query.matches(entry):
                    yield _encode(part.position, number), entry

    beyond = _encode(parts[-1].position, 0) if len(parts) > SHIFTS_PER_PAGE else None
    return within_size(matching(), beyond, most=limit)


def _parts(runtime: Runtime, caller: Caller, query: Query, start: str) -> Iterator[_Part]:
    if query.session_id is not None:
        if query.agent is None:
            raise InvalidInput("session_id: give agent as well")
        head = find_session(runtime, caller, query.agent, query.session_id).head
        return iter([_Part(_OLD, head.ref, head.log)])
    if query.agent is not None:
        runtime.require_agent(query.agent)
    agents = [query.agent] if query.agent else runtime.catalog.names()
    finders = [_Finder(runtime, caller.tenant, agent, query, start) for agent in agents]
    return heapq.merge(
        *(chain(each.old(), each.listed()) for each in finders), key=lambda part: part.position
    )


@frozen
class _Finder:
    runtime: Runtime
    tenant: str
    agent: str
    query: Query
    start: str

    def listed(self) -> Iterator[_Part]:
        name = records.shift_list(self.tenant, self.agent)
        for entry in self._range(name, _LISTED, self.query.since - SHIFT_SECONDS, self.query.until):
            ref = self._ref(entry.position)
            log = entry.key.partition.removeprefix(records.log_partition(""))
            yield _Part(_LISTED + entry.position, ref, log, int(entry.key.sort))

    def old(self) -> Iterator[_Part]:
        name, table = records.shift_list(self.tenant, self.agent), self.runtime.store.table
        first = next(table.index_range("list", name, position(0), _LAST, page=1), None)
        old_until = int(first.position[:15]) / 1000 + SHIFT_SECONDS if first else NEVER
        if self.query.since <= old_until:
            sessions = records.session_list(self.tenant, self.agent)
            for entry in self._range(sessions, _OLD, 0, min(old_until, self.query.until)):
                yield _Part(_OLD + entry.position, self._ref(entry.key.partition), shift=0)

    def _range(self, name: str, kind: str, since: float, until: float) -> Iterator[IndexEntry]:
        low = max(kind + position(since), self.start)
        high = kind + (_LAST if until == NEVER else position(until + SKEW_SECONDS, _LAST))
        table = self.runtime.store.table
        return (
            table.index_range("list", name, low[1:], high[1:], page=SHIFTS_PER_PAGE + 1)
            if low <= high
            else iter(())
        )

    def _ref(self, ending_in_session_id: str) -> SessionRef:
        return SessionRef(tenant=self.tenant, agent=self.agent, id=ending_in_session_id.rpartition("/")[2])


def _encode(part: str, number: int) -> str:
    return f"{part.encode().hex()}.{number}"


def _decode(cursor: str) -> tuple[str, int]:
    match = re.fullmatch(r"((?:[2-7][0-9a-e]|[2-6]f){1,256})\.([0-9]{1,9})", cursor)
    if match is None:
        raise InvalidInput("cursor: not one that this API gave out")
    return bytes.fromhex(match[1]).decode(), int(match[2])
