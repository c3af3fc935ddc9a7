"""Errors as pages. What somebody had typed is shown back, so that it is not lost."""

from contextlib import suppress
from dataclasses import replace

from sayso.core.errors import DefinitionError, InvalidInput, SaysoError
from sayso.engine.runtime import Runtime
from sayso.hosting.monitor import note_error
from sayso.project.overlay import BadOverride
from sayso.web.console.knock import Knock
from sayso.web.console.rendering import render, render_bare
from sayso.web.console.replies import Reply
from sayso.web.console.visit import Visit
from sayso.web.decide.form import Form
from sayso.web.statuses import status_of

_NEVER_SHOWN = ("csrf", "do", "version", "key", "secret", "once")


def inside(visit: Visit, error: Exception) -> Reply:
    problem = for_visitor(visit, error)
    details = {"status": status_of(problem), "is_bad_override": isinstance(problem, BadOverride)}
    return render(replace(visit, problem=problem), "trouble", typed=_typed(visit.form), **details)


def outside(runtime: Runtime, knock: Knock, error: Exception) -> Reply:
    problem, typed = _noted(runtime, error), {}
    with suppress(InvalidInput):
        typed = {} if knock.is_from_elsewhere else _typed(knock.form)
    return render_bare(status_of(problem), "refused", problem=problem, typed=typed)


def for_visitor(visit: Visit, error: Exception) -> SaysoError:
    problem = _noted(visit.runtime, error)
    if isinstance(error, DefinitionError) and not visit.caller.is_operator:  # It may quote any tenant's rule.
        return DefinitionError("the agent cannot be loaded; an admin of all tenants can see why")
    return problem


def _noted(runtime: Runtime, error: Exception) -> SaysoError:
    """A fault of ours is logged, and only Sayso's own messages are fit to show."""
    if status_of(error) >= 500:
        note_error(runtime.monitor, error)
    return (
        error
        if isinstance(error, SaysoError)
        else SaysoError("an unexpected error; the function's log says where")
    )


def _typed(form: Form) -> dict[str, str]:
    return {name: text for name, text in form.items() if text.strip() and name not in _NEVER_SHOWN}
