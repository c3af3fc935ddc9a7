"""What a worker does with a hint."""

from contextlib import suppress

from sayso.core import events as e
from sayso.core import transitions
from sayso.core.draft import Draft
from sayso.core.errors import DefinitionError
from sayso.core.transitions import NEVER
from sayso.engine.overrides import Version, Watch, latest_key
from sayso.engine.ports import DECLARED_PREFIX, Key
from sayso.engine.purge import purge
from sayso.engine.records import Head, agent_of
from sayso.engine.runtime import Runtime
from sayso.engine.session import Session
from sayso.engine.shift import Shift
from sayso.engine.workshop import Workshop


def look_at(runtime: Runtime, subject: str, ends_at: float) -> None:
    """Do whatever the table says is due there, which may be nothing."""
    if subject.startswith("purge/"):
        purge(runtime, Key(subject))
    elif subject.startswith(DECLARED_PREFIX):
        from sayso.engine.declared import reconcile  # With all that tasks need, which few runs do.

        with suppress(DefinitionError):  # Its tasks are left as they are, and their runs say what is wrong.
            reconcile(runtime, subject.removeprefix(DECLARED_PREFIX))
    else:
        head, watch = _read_head(runtime, Key(subject))
        if head and (session := Session.at(runtime, head, for_history=True)):
            _work_on(session, watch, ends_at)


def _read_head(runtime: Runtime, key: Key) -> tuple[Head | None, Watch]:
    """The agent's version comes in the same request."""
    agent, store, now = agent_of(key), runtime.store, runtime.host.now()
    if not runtime.editing:
        return store.get(Head, key), Watch(runtime, agent, Version(), NEVER)
    found = {item.key: item for item in store.table.get_many([key, latest_key(agent)])}
    head, latest = found.get(key), found.get(latest_key(agent))
    version = store.unpack(Version, latest) if latest else Version()
    return store.unpack(Head, head) if head else None, Watch(runtime, agent, version, now)


def _work_on(session: Session, watch: Watch, ends_at: float) -> None:
    runtime, worker = session.runtime, session.runtime.new_id()

    def begin(draft: Draft, now: float) -> None:
        if draft.control.runs:
            transitions.take_lease(draft, worker, now, runtime.lease_seconds)
        elif not draft.control.deleted and session.due_at(draft.control, now) <= now:
            draft.add(e.SessionDeleted())

    # The lease comes before the agent's code, so that a crash on import counts as an attempt.
    session.change(begin)
    if not session.control.is_leased_to(worker):
        return
    try:
        shift = Shift(Workshop(session, worker, watch, ends_at))
    except DefinitionError as error:
        _fail(session, worker, e.Ending(status="failed", stop_reason=error.code, error=str(error)))
    else:
        shift.work()


def _fail(session: Session, worker: str, ending: e.Ending) -> None:
    def fail(draft: Draft, now: float) -> None:
        if draft.control.is_leased_to(worker):
            transitions.end_run(draft, ending)

    session.change(fail)
