"""What a running tool knows about its call."""

from collections.abc import Callable
from dataclasses import field
from typing import TYPE_CHECKING, Any

from sayso.core.errors import DefinitionError
from sayso.core.frozen import frozen
from sayso.core.record import Json

if TYPE_CHECKING:
    from sayso.engine.task_desk import TaskDesk


@frozen
class ToolContext:
    """Given to any parameter annotated with this type. The model neither sees nor sets it."""

    tenant: str
    session_id: str
    run_id: str
    idempotency_key: str
    """Unique to the call, and the same on every attempt."""
    state: Json = field(default_factory=dict)
    approved_by: list[str] = field(default_factory=list)
    """Identities such as `key:ana`. Empty when a rule allowed the call."""
    setting: Callable[[str], str | None] = field(default=lambda name: None, repr=False)
    payload: Any = None
    """The JSON that came with the approval."""
    shadow: bool = False
    started_by: str | None = None
    tasks: Callable[[], "TaskDesk"] | None = field(default=None, repr=False, compare=False)
    read_result: Callable[[str, int], str] | None = field(default=None, repr=False, compare=False)
    """This and `tasks` are for the built-in tools."""
    chain: tuple[str, ...] = ()
    """The sub-agents through which the call came, outermost first."""

    def secret(self, name: str) -> str:
        value = self.setting(name)
        if value is None:
            raise DefinitionError(f"the secret {name} is not set")
        return value
