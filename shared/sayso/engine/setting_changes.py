"""Writing to the vault for an operator. The table has each name that was set, and never a value."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from sayso.core import limits
from sayso.core.errors import Conflict, InvalidInput, TooLarge, Unavailable
from sayso.core.record import Record
from sayso.engine import overrides
from sayso.engine.keys import Caller
from sayso.engine.ports import ConditionFailed, Key, Put, Vault
from sayso.engine.runtime import Runtime

is_name = re.compile(r"[A-Za-z0-9_]{1,256}").fullmatch

_PARTITION = "override/-settings"
_BUSY_SECONDS = 60
"""Longer than `api` can run."""


class LastChange(Record):
    name: str
    id: str
    by: str
    busy_until: float = 0


def check_value(value: str) -> None:
    if not value.strip():
        raise InvalidInput("the value is empty")
    if len(value.encode()) > limits.SETTING_BYTES:
        raise TooLarge(
            f"the value is longer than the {limits.SETTING_BYTES:,} bytes that Secrets Manager takes"
        )


def last_changes(runtime: Runtime) -> dict[str, str]:
    """Their ids, by name. It stands in for ListSecrets, which would show every name in the account."""
    items = runtime.store.table.range(_PARTITION) if runtime.editing else ()
    return {item.key.sort: runtime.store.unpack(LastChange, item).id for item in items}


def change(
    runtime: Runtime,
    caller: Caller,
    vault: Vault,
    name: str,
    value: str | None,
    *,
    seen: str,
    change_id: str,
    agents: Iterable[str],
) -> None:
    """None removes it. `seen` is the last change that the person knew of. Each agent's history notes it."""
    overrides.require_editor(runtime, caller)
    with _claim(runtime, LastChange(name=name, id=change_id, by=caller.identity), seen) as is_repeat:
        if is_repeat and vault.read([name]).get(name) == value:  # Sent twice, and the first went through.
            return
        summary = f"{'Removed' if value is None else 'Set'} the setting {name}"
        for agent in agents:
            overrides.note(runtime, caller, agent, summary)
        if value is None:
            vault.remove(name)
        else:
            vault.put(name, value)


@contextmanager
def _claim(runtime: Runtime, new: LastChange, seen: str) -> Iterator[bool]:
    """Gives whether it was the last change already.

    The vault has no conditional write, so others are kept out until this one has written or must be dead.
    """
    store, key, revision = runtime.store, Key(_PARTITION, new.name), runtime.new_id()
    while True:
        item, now = store.table.get(key), runtime.host.now()
        last = store.unpack(LastChange, item) if item else None
        is_busy = last is not None and now < last.busy_until
        if last and last.id != new.id and (is_busy or last.id != seen):
            raise _conflict(last, is_busy)
        with suppress(ConditionFailed):
            claimed = store.pack(key, new.but(busy_until=now + _BUSY_SECONDS), revision=revision)
            store.table.write([Put.replacing(item, claimed)], token=runtime.new_id())
            break
    try:
        yield last is not None and last.id == new.id
    finally:
        if not is_busy:  # Or else an earlier click on the same form may still be writing.
            with suppress(ConditionFailed, Unavailable):
                done = store.pack(key, new, revision=runtime.new_id())
                store.table.write([Put.over(revision, done)], token=runtime.new_id())


def _conflict(last: LastChange, is_busy: bool) -> Conflict:
    what = f"is changing {last.name}" if is_busy else f"changed {last.name} while you were editing"
    when = " in a minute" * is_busy
    return Conflict(f"{last.by} {what}, so yours was not saved; send it again{when} if it should stand")
