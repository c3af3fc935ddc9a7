"""Tools that are known only once somebody has been asked, as an MCP server's are."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from sayso.tools.tool import AnyTool


class ToolSource(ABC):
    name: str
    """Each of its tools' names starts with this and `_`, so that a rule can name one before it is known."""

    @abstractmethod
    def tools(self, setting: Callable[[str], str | None]) -> Sequence[AnyTool]:
        """Called by each worker, on a thread. If it raises or is slow, the agent goes on without them."""

    def may_have(self, tool_name: str) -> bool:
        return tool_name.startswith(f"{self.name}_")

    @property
    def likely_names(self) -> list[str]:
        """What can be said of its tools' names without asking, for a hint."""
        return [f"{self.name}_TOOL"]
