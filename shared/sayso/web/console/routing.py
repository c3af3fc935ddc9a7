"""The console's pages, and the forms on them.

Every address is `/console/NAME?QUERY` and every link is relative, so the console works under any prefix that
a stage, a domain or a proxy adds. A form posts to its own page, and says in `do` what it is for.
"""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from sayso.core.frozen import frozen
from sayso.engine.keys import Caller, Role

if TYPE_CHECKING:
    from sayso.web.console.replies import Reply
    from sayso.web.console.visit import Visit

Handler = Callable[["Visit"], "Reply"]
Need = Role | Literal["operator"]
"""An operator is an admin of all tenants."""

ANY_ROLE: tuple[Need, ...] = ("run", "approve", "admin")


@frozen
class Route:
    handler: Handler
    any_of: tuple[Need, ...]

    def admits(self, caller: Caller) -> bool:
        return any(caller.is_operator if need == "operator" else need in caller.roles for need in self.any_of)

    def serve(self, visit: "Visit") -> "Reply":
        if self.any_of == ("operator",):
            visit.caller.require_operator()
        else:
            visit.caller.require(*(need for need in self.any_of if need != "operator"))
        return self.handler(visit)


ROUTES: dict[tuple[str, str | None], Route] = {}


def own_address(text: str) -> str | None:
    """The text, if it is that of a page of the console, and so safe to send somebody on to."""
    found = re.fullmatch(r"([a-z-]+)(\?[!-~]*)?", text)
    return text if found and (found[1], None) in ROUTES else None


def page(name: str, need: Need, *or_else: Need) -> Callable[[Handler], Handler]:
    """It changes nothing. It is also shown, with `visit.problem`, when one of its forms is refused."""
    return _adding((name, None), (need, *or_else))


def action(page_name: str, do: str, need: Need, *or_else: Need) -> Callable[[Handler], Handler]:
    return _adding((page_name, do), (need, *or_else))


def _adding(key: tuple[str, str | None], any_of: tuple[Need, ...]) -> Callable[[Handler], Handler]:
    def add(handler: Handler) -> Handler:
        assert key not in ROUTES, key
        ROUTES[key] = Route(handler, any_of)
        return handler

    return add
