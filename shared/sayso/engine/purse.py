"""The grants that one session can draw on, and the writes that give and spend them.

A use is written with the commit that judges the call, on condition that the grant is as it was read. So two
sessions cannot both have its last use, and none has one after it is revoked.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from sayso.core import events as e
from sayso.core.frozen import frozen
from sayso.core.grant import Grant
from sayso.core.people import Person
from sayso.core.record import Json
from sayso.core.rules import Judgement
from sayso.engine.grants import StoredGrant, grant_key, grant_list, without_revoked_givers
from sayso.engine.ports import Key, Put
from sayso.engine.records import SessionRef
from sayso.engine.runtime import Runtime
from sayso.engine.store import position


@frozen
class Ask:
    """A call that a rule would put to a person."""

    judgement: Judgement
    tool: str
    category: str | None
    args: Json
    starter: Person
    are_equal: Callable[[Json, Json], bool]

    def is_covered_by(self, grant: Grant) -> bool:
        is_allow, panel = grant.decision == "allow", self.judgement.asking.panel(self.starter)
        fixed = grant.args or {}
        return (
            grant.rule_digest == self.judgement.rule_digest
            and (grant.category == self.category if grant.category else grant.tool == self.tool)
            and grant.principal in (None, self.starter.name, *self.starter.identities)
            and (not grant.no_other_args or fixed.keys() == self.args.keys())
            and (not fixed or self.are_equal(self.args | fixed, self.args))
            # Its giver could have decided this very call alone, under the rule as it is now.
            and panel.refusal(grant.by, approving=is_allow) is None
            and (not is_allow or (panel.quorum == 1 and self.judgement.certain))
        )


class Purse:
    def __init__(self, runtime: Runtime, ref: SessionRef) -> None:
        self._runtime, self._ref = runtime, ref
        self._by_rule: dict[str, list[StoredGrant]] = {}
        self._read: dict[str, tuple[StoredGrant, str | None]] = {}
        self._lapsed: set[str] = set()
        """Found revoked at a call's start. What was read earlier would offer them to that call again."""

    def find(self, ask: Ask, given_here: Sequence[Grant], unsaved: Iterable[e.Event]) -> Grant | None:
        """A denial before an approval, and one that is not counted before one that is."""
        digest, now, planned = ask.judgement.rule_digest, self._runtime.host.now(), _uses(unsaved)
        if digest not in self._by_rule:
            own = [grant_key(grant.id) for grant in given_here if grant.rule_digest == digest]
            self._by_rule[digest] = self._load([*own, *self._for_all_sessions(digest, now)])
        usable = (
            each.grant
            for each in self._by_rule[digest]
            if each.grant.id not in self._lapsed
            and each.but(used=each.used + planned[each.grant.id]).status(now) == "live"
        )
        covering = filter(ask.is_covered_by, usable)
        return min(covering, key=lambda grant: (grant.decision == "allow", bool(grant.uses)), default=None)

    def still_covers(self, grant_id: str, ask: Ask) -> bool:
        """For a call that has had its use, and may have waited since. Only expiry does not take that back."""
        stored = self._runtime.store.get_many(StoredGrant, [grant_key(grant_id)])
        found = without_revoked_givers(self._runtime, stored)
        standing = next((each.grant for each in found if not each.revoked_at), None)
        if standing is None:
            self._lapsed.add(grant_id)
        return standing is not None and ask.is_covered_by(standing)

    def writes(self, commit: e.Commit) -> Iterator[Put]:
        """What was read is then forgotten, since it is stale whether the commit lands or not."""
        store, read = self._runtime.store, self._read
        self._by_rule, self._read = {}, {}
        for grant_id, count in _uses(commit.events).items():
            stored, revision = read[grant_id]
            yield Put(stored.but(used=stored.used + count).pack(store, commit.id), if_revision=revision)
        for event in commit.events:
            if isinstance(event, e.RequestSettled) and event.grant:
                new = StoredGrant(
                    grant=event.grant, ref=self._ref, request_id=event.request_id, created_at=commit.at
                )
                yield Put(new.pack(store, commit.id))

    def _for_all_sessions(self, digest: str, now: float) -> list[Key]:
        name = grant_list(self._ref.tenant, self._ref.agent, "always")
        entries = self._runtime.store.table.index_range("list", name, position(now), "~")
        return [entry.key for entry in entries if digest in entry.position]

    def _load(self, keys: list[Key]) -> list[StoredGrant]:
        store, ids = self._runtime.store, []
        for item in store.table.get_many(list(dict.fromkeys(keys))) if keys else ():
            stored = store.unpack(StoredGrant, item)
            self._read.setdefault(stored.grant.id, (stored, item.revision))
            ids.append(stored.grant.id)
        found = sorted(
            (self._read[each][0] for each in ids), key=lambda each: (each.created_at, each.grant.id)
        )
        return without_revoked_givers(self._runtime, found)


def _uses(events: Iterable[e.Event]) -> Counter[str]:
    return Counter(event.grant.id for event in events if isinstance(event, e.ToolJudged) and event.grant)
