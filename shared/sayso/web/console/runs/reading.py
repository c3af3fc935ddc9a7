"""What the pages of Chat and Runs read from an address."""

from sayso.core.errors import InvalidInput
from sayso.engine.session import Session
from sayso.engine.sessions import find_session
from sayso.web.console.visit import Visit


def session_of(visit: Visit) -> Session:
    return find_session(visit.runtime, visit.caller, visit.agent, visit.query.get("session", ""))


def number(visit: Visit, name: str) -> int | None:
    text = visit.query.get(name, "")
    if text and not (text.isascii() and text.isdecimal() and len(text) < 11):
        raise InvalidInput(f"{name}: not a number that the console gave out")
    return int(text) if text else None


def is_up_to_date(visit: Visit, session: Session) -> bool:
    """Whether a page that refreshes itself already shows all of the log."""
    return visit.is_partial and number(visit, "seen") == session.control.seq
