"""Grants as stored, listed and revoked."""

import re
from collections.abc import Iterable
from typing import Literal

from sayso.core.errors import NotFound
from sayso.core.grant import Grant, GrantScope
from sayso.core.instant import Instant, time_of
from sayso.core.record import Json, Record
from sayso.core.transitions import NEVER
from sayso.engine.keys import Caller, revoked_givers
from sayso.engine.paging import page_of, within_size
from sayso.engine.ports import ConditionFailed, Item, Key, Put
from sayso.engine.records import SessionRef
from sayso.engine.runtime import Runtime
from sayso.engine.store import Store, position

GrantStatus = Literal["live", "revoked", "used_up", "expired"]

_END_OF_TIME = 900_000_000_000


class StoredGrant(Record):
    grant: Grant
    ref: SessionRef
    request_id: str
    created_at: float
    used: int = 0
    revoked_at: float | None = None
    revoked_by: str | None = None

    def status(self, now: float) -> GrantStatus:
        if self.revoked_at is not None:
            return "revoked"
        if self.used >= (self.grant.uses or NEVER):
            return "used_up"
        return "live" if now < (self.grant.expires_at or NEVER) else "expired"

    def pack(self, store: Store, revision: str) -> Item:
        """Listed by expiry, so that a search for live ones starts at the present and meets no other."""
        grant, ref = self.grant, self.ref
        name = grant_list(ref.tenant, ref.agent, grant.scope if self.status(0) == "live" else "ended")
        tiebreak = position(self.created_at, grant.rule_digest + grant.id)
        listed = Key(name, position(grant.expires_at or _END_OF_TIME, tiebreak))
        return store.pack(grant_key(grant.id), self, listed=listed, revision=revision)


class GrantView(Record):
    id: str
    status: GrantStatus
    decision: Literal["allow", "deny"]
    by: str
    agent: str
    scope: GrantScope
    session_id: str
    """Where it was given."""
    request_id: str
    rule: str | None
    tool: str | None
    category: str | None
    principal: str | None
    args: Json | None
    uses: int | None
    used: int
    created_at: Instant
    expires_at: Instant | None
    revoked_at: Instant | None
    revoked_by: str | None

    @property
    def subject(self) -> str:
        return self.tool or f"the category {self.category}"


def grant_key(grant_id: str) -> Key:
    return Key(f"grant/{grant_id}")


def grant_list(tenant: str, agent: str, which: GrantScope | Literal["ended"]) -> str:
    return f"grants/{tenant}/{agent}/{which}"


def without_revoked_givers(runtime: Runtime, grants: Iterable[StoredGrant]) -> list[StoredGrant]:
    """Those given with a key that has since been revoked come back as revoked too."""
    grants = list(grants)
    gone = revoked_givers(runtime, {each.grant.by for each in grants})
    return [
        each.but(**dict(gone[each.grant.by])) if each.grant.by in gone and not each.revoked_at else each
        for each in grants
    ]


def list_grants(
    runtime: Runtime,
    caller: Caller,
    *,
    agent: str | None = None,
    ended: bool = False,
    cursor: str | None = None,
    limit: int,
) -> tuple[list[GrantView], str | None]:
    """The live ones, or with `ended` all, soonest expiry first."""
    if agent is not None:
        runtime.require_agent(agent)
    now, agents = runtime.host.now(), [agent] if agent else runtime.catalog.names()
    lists = [grant_list(caller.tenant, name, scope) for name in agents for scope in ("always", "session")]
    lists += [grant_list(caller.tenant, name, "ended") for name in agents if ended]
    page = page_of(runtime.store, StoredGrant, lists, cursor, limit, since=0 if ended else now)
    found = without_revoked_givers(runtime, (stored for _, stored in page.entries))
    shown = ((at, _view(stored, now)) for (at, _), stored in zip(page.entries, found, strict=True))
    return within_size(((at, view) for at, view in shown if ended or view.status == "live"), page.next_cursor)


def revoke(runtime: Runtime, caller: Caller, grant_id: str) -> GrantView:
    """Whoever may approve may revoke: the worst that comes of it is that a person is asked."""
    store = runtime.store
    while True:
        item = store.table.get(grant_key(grant_id)) if re.fullmatch(r"grant_[a-z2-7]{24}", grant_id) else None
        stored = store.unpack(StoredGrant, item) if item else None
        if not (item and stored and stored.ref.tenant == caller.tenant):
            raise NotFound(f"id: there is no grant {grant_id!r}")
        now, revision = runtime.host.now(), runtime.new_id()
        if stored.revoked_at is None:
            stored = stored.but(revoked_at=now, revoked_by=caller.identity)
            try:
                store.table.write([Put(stored.pack(store, revision), if_revision=item.revision)], revision)
            except ConditionFailed:
                continue
        return _view(stored, now)


def _view(stored: StoredGrant, now: float) -> GrantView:
    where = {"agent": stored.ref.agent, "session_id": stored.ref.id, "status": stored.status(now)}
    fields: Json = dict(stored.grant) | dict(stored) | where
    times = {
        name: fields[name] and time_of(fields[name]) for name in ("created_at", "expires_at", "revoked_at")
    }
    return GrantView.model_validate(fields | times)
