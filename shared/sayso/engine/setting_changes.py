"""Writing to the vault for an operator. The table has each name that was set, and never a value."""

import re
from collections.abc import Iterable
from contextlib import suppress

from sayso.core import limits
from sayso.core.errors import Conflict, InvalidInput, TooLarge
from sayso.core.record import Record
from sayso.engine import overrides
from sayso.engine.keys import Caller
from sayso.engine.ports import ConditionFailed, Key, Put, Vault
from sayso.engine.runtime import Runtime

is_name = re.compile(r"[A-Za-z0-9_]{1,256}").fullmatch

_PARTITION = "override/-settings"


class LastChange(Record):
    name: str
    id: str
    by: str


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
    is_new = _claim(runtime, LastChange(name=name, id=change_id, by=caller.identity), seen)
    if not is_new and vault.read([name]).get(name) == value:  # Sent twice, and the first went through.
        return
    for agent in agents:
        overrides.note(runtime, caller, agent, f"{'Removed' if value is None else 'Set'} the setting {name}")
    if value is None:
        vault.remove(name)
    else:
        vault.put(name, value)


def _claim(runtime: Runtime, new: LastChange, seen: str) -> bool:
    """False if it was the last change already."""
    store, key = runtime.store, Key(_PARTITION, new.name)
    while True:
        item = store.table.get(key)
        last = store.unpack(LastChange, item) if item else None
        if last and last.id == new.id:
            return False
        if last and last.id != seen:
            raise Conflict(
                f"{last.by} changed {new.name} while you were editing, so yours was not saved; "
                "send it again if it should stand"
            )
        with suppress(ConditionFailed):
            write = Put.replacing(item, store.pack(key, new, revision=new.id))
            store.table.write([write], token=runtime.new_id())
            return True
