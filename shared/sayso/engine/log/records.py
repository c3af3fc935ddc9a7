"""What a session keeps in the table beside its commits, and under which keys."""

import re
from typing import Self

from sayso.core.record import Record
from sayso.core.session.events import Commit, RequestOpened, RunQueued
from sayso.core.session.lanes import Delay
from sayso.core.session.request_history import RequestHistory
from sayso.core.session.state import Control
from sayso.core.session.transitions import NEVER
from sayso.engine import due
from sayso.engine.access.marks import marked
from sayso.engine.access.revocations import keys_relied_on
from sayso.engine.log.filters import label_words
from sayso.engine.ports import SESSION_PREFIX, Item, Key
from sayso.engine.receipts import digest
from sayso.engine.store import Store, position

ANY_APPROVER = "anybody with the role approve"
FINAL = "no change of the rules can change who decides"

UNLISTED, LISTED = "0", "1"
"""What a position in the audit starts with. Format 1 listed no calls, so they come first, by session."""
PLACE = "#"
"""Parts the position of a stretch from a call's place in it."""
DELETED = "9"
LAST = "~"
REFERENCE_PREFIX = "deferred/key/"
LOOSE_COMMITS = 12
"""A worker that would read this many commits from before the head uses packs."""
CARD_SECONDS = 30
"""How long an erased session's requests are kept, so that their cards can be closed."""
HINTED_COMMITS = 20
"""A hint names the end of a log up to this long. Reads by key are billed by the item, and a query by size."""


class SessionRef(Record):
    tenant: str
    agent: str
    id: str

    @property
    def key(self) -> Key:
        return Key(f"{SESSION_PREFIX}{self.tenant}/{self.agent}/{self.id}")

    def shared_id(self, run: RunQueued | RequestOpened) -> str | None:
        """Return the id of an outside request's shared session. No other caller or requester has that id."""
        whose = self.tenant, self.agent, run.started_by, run.requester
        return run.shared_session and digest(*whose, run.shared_session)

    @property
    def archive(self) -> str:
        """The partition with the entries of each deleted session that had this id."""
        return f"audit/calls/{self.tenant}/{self.agent}/{self.id}"


class Head(Record):
    ref: SessionRef
    log: str
    """Random, so that a session id used again after a delete gets a fresh log."""
    created_at: float
    control: Control = Control()
    due_at: float | None = None
    marks: str | None = None
    """Those of its first run, which is found through the head. An earlier format has none."""

    @property
    def listed(self) -> Key:
        at = position(self.created_at, self.log) + (self.marks or "")
        return Key(session_list(self.ref.tenant, self.ref.agent), at)

    @property
    def pointers(self) -> dict[Key, Key]:
        """The empty items that list the session for the people who began it, each with its place there."""
        ref, people = self.ref, self.control.speakers[0] if self.control.speakers else ()
        return {
            Key(ref.key.partition, f"for/{number}"): Key(
                own_list(ref.tenant, ref.agent, each), self.listed.sort
            )
            for number, each in enumerate(people)
        }


class StoredRequest(RequestHistory):
    """A copy of a request's events, written with their commits, for look-up by id and by status."""

    ref: SessionRef
    log: str
    approved_seq: int | None = None
    """The commit that approved it, after which the log has its call's outcome."""
    delay: Delay | None = None
    """What its approved call waits for. It is worked out on reading, and never stored."""

    @classmethod
    def of(cls, ref: SessionRef, history: RequestHistory) -> Self:
        """Wrap a request that was read from the log, for display only."""
        return cls(ref=ref, log="", **dict(history))

    @property
    def listed(self) -> Key:
        """The key in the list index. Requests that open together keep the order of the model's calls."""
        tiebreak = self.opened.call_id.rpartition("-")[2].zfill(3) + self.id
        at = marked(position(self.opened_at, tiebreak), self._marked_words())
        return Key(request_list(self.ref.tenant, self.ref.agent, self.status), at)

    @property
    def parties(self) -> list[str | None]:
        """Those who asked for it, or have had their say."""
        voters = [vote.by for vote in self.standing.votes]
        settler = self.settled.by if self.settled else None
        return [self.opened.requester, self.opened.started_by, settler, *voters]

    def deciders(self, now: float) -> list[str]:
        """Return the identities of its approvers, or `ANY_APPROVER`. A question for the caller has none."""
        if self.opened.terms.kind == "question":
            return [ANY_APPROVER] if self.opened.destinations else []
        approvers = self.panel(now).approvers
        if approvers is None:
            return [ANY_APPROVER]
        return [identity for person in approvers for identity in person.identities]

    def _marked_words(self) -> list[str]:
        """Return its labels, whom it concerns now or once escalated, and under which rules that holds."""
        opened = self.opened
        words = [*filter(None, self.parties), *self.deciders(self.opened_at), *self.deciders(NEVER)]
        words += label_words(opened.labels)
        if self.settled or opened.terms.kind == "question":
            return [*words, FINAL]
        is_recounted = self.standing.recount and self.standing.recount.panel
        rests_on_more = is_recounted or opened.ability_rules or keys_relied_on(opened.panel.approvers or ())
        return [*words, opened.fingerprint] if opened.fingerprint and not rests_on_more else words


class Tombstone(Record):
    """What is left of a deleted session's head until its log is purged."""

    log: str
    purge_at: float
    ref: SessionRef | None = None
    """None if an earlier format deleted the session, and its audit with it."""
    created_at: float = 0
    deleted_at: float = 0
    is_erased: bool = False
    """Whether an erasure deleted it. Its requests then go when it is archived, without awaiting the purge."""
    is_archived: bool = False

    @property
    def archive_at(self) -> float:
        return self.deleted_at + CARD_SECONDS * self.is_erased

    @property
    def awaits_archive(self) -> bool:
        return self.ref is not None and not self.is_archived

    def pack(self, store: Store, revision: str) -> Item:
        key, ref = tombstone_key(self.log), self.ref
        listed = (
            Key(tombstone_list(ref.tenant, ref.agent), position(self.deleted_at, self.log)) if ref else None
        )
        entry = due.entry(key, self.archive_at if self.awaits_archive else self.purge_at)
        return store.pack(key, self, due=entry, listed=listed, revision=revision)


class DeletedLog(Record):
    """Leads the audit from a session's id to a log whose head is gone, until the log is purged."""

    log: str
    created_at: float


def deleted_log_key(ref: SessionRef, log: str) -> Key:
    return Key(ref.archive, DELETED + log)


def began_in_format_1(store: Store, log: str) -> bool:
    first = store.table.get(commit_key(log, 1))
    return first is not None and first.format == 1


def log_position(ref: SessionRef, log: str, created_at: float) -> str:
    return position(created_at, f"{log}/{ref.id}")


def place_in_session(log: str, created_at: float, listed_seq: int) -> str:
    """Return a stretch's position among those of one session's id. It follows the log, and not the clock."""
    return position(created_at, f"{log}/{listed_seq:010d}")


def stretch_position(ref: SessionRef, listed: Commit) -> str:
    return position(listed.at, "/".join(map(str, filter(None, [listed.id, listed.queued_seq, ref.id]))))


def queued_in(commit: Commit) -> RunQueued | None:
    return next((event for event in commit.events if isinstance(event, RunQueued)), None)


def marks_of(run: RunQueued) -> str:
    return marked("", [run.requester, run.started_by, *label_words(run.labels)])


def ref_of_later_run(item: Item, commit: Commit) -> SessionRef:
    assert item.listed and commit.session_id
    _, tenant, agent = item.listed.partition.split("/")
    return SessionRef(tenant=tenant, agent=agent, id=commit.session_id)


def ref_of(session: Key) -> SessionRef:
    tenant, _, rest = session.partition.removeprefix(SESSION_PREFIX).partition("/")
    agent, _, session_id = rest.partition("/")
    return SessionRef(tenant=tenant, agent=agent, id=session_id)


def subject_of(head: Head, seq: int) -> Key:
    """Return the subject of a hint that lets a worker read a short log in the same request as its head."""
    key = head.ref.key
    return Key(f"{key.partition}#{head.log}/{seq}") if seq <= HINTED_COMMITS else key


def named_by(subject: str) -> tuple[Key, list[Key]]:
    """Return the key of a hint's session, and those of its commits and of the slot after them, if it says."""
    session, _, end = subject.partition("#")
    match = re.fullmatch(r"([a-z2-7]{24})/([0-9]{1,2})", end)
    return Key(session), [commit_key(match[1], seq + 1) for seq in range(int(match[2]) + 1)] if match else []


def log_partition(log: str) -> str:
    return f"log/{log}"


def commit_key(log: str, seq: int) -> Key:
    return Key(log_partition(log), f"{seq:010d}")


def pack_partition(log: str) -> str:
    return f"pack/{log}"


def pack_key(log: str, first_seq: int) -> Key:
    return Key(pack_partition(log), f"{first_seq:010d}")


def batch_key(log: str, listed_seq: int) -> Key:
    return Key(f"audit/batches/{log}", f"{listed_seq:010d}")


def delta_partition(log: str, run_id: str) -> str:
    return f"delta/{log}/{run_id}"


def waiter_partition(log: str) -> str:
    return f"deferred/{log}"


def task_marks_partition(log: str) -> str:
    """Return the partition that has an empty item for each task that the log's calls have made."""
    return f"task/made/{log}"


def reference_key(name: str) -> Key:
    return Key(REFERENCE_PREFIX + name)


def file_folder(log: str) -> str:
    return f"{log}/files"


def file_blob(log: str, file_id: str) -> str:
    return f"{file_folder(log)}/{file_id}"


def request_key(request_id: str) -> Key:
    return Key(f"request/{request_id}")


def grant_key(grant_id: str) -> Key:
    return Key(f"grant/{grant_id}")


def shared_grants_partition(shared_id: str) -> str:
    """Return the partition that has an empty item for each grant of a shared session, sorted by its id."""
    return f"grant/grant_shared/{shared_id}"


def tombstone_key(log: str) -> Key:
    return Key(f"purge/{log}")


def session_list(tenant: str, agent: str) -> str:
    return f"sessions/{tenant}/{agent}"


def later_run_list(tenant: str, agent: str) -> str:
    return f"runs/{tenant}/{agent}"


def own_list(tenant: str, agent: str, identity: str) -> str:
    return f"own/{tenant}/{agent}/{identity}"


def stretch_list(tenant: str, agent: str) -> str:
    """Return the list of commits through which the audit finds the calls of live logs."""
    return f"shifts/{tenant}/{agent}"


def archive_list(tenant: str, agent: str) -> str:
    return f"archive/{tenant}/{agent}"


def tombstone_list(tenant: str, agent: str) -> str:
    return f"deleted/{tenant}/{agent}"


def waiter_list(tenant: str, agent: str) -> str:
    """Return the list of calls that have deferred, by the time until which they would wait."""
    return f"deferred/{tenant}/{agent}"


def request_list(tenant: str, agent: str, status: str) -> str:
    return f"requests/{tenant}/{agent}/{status}"
