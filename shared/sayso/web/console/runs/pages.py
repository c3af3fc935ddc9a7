"""An agent's sessions, a session's runs, and one run's timeline."""

from dataclasses import replace
from statistics import median

from sayso.core.errors import NotFound
from sayso.engine import trends
from sayso.engine.history import History, recent_sessions
from sayso.engine.request_views import request_view
from sayso.engine.timeline import Timeline
from sayso.web.console.rendering import render
from sayso.web.console.replies import Reply
from sayso.web.console.routing import page
from sayso.web.console.runs import drawing
from sayso.web.console.runs.reading import is_up_to_date, session_of
from sayso.web.console.visit import Visit
from sayso.web.decide.spelling import as_json

_LISTED = 20
_STEPS = 100
_TEXT_CHARACTERS = 100_000


@page("runs", "run", "admin")
def runs(visit: Visit) -> Reply:
    if "session" in visit.query:
        found, earlier = History(session_of(visit)).latest(_LISTED, visit.number("cursor"))
        return render(visit, "runs/session", runs=found[::-1], cursor=earlier)
    runtime, tenant, start = visit.runtime, visit.caller.tenant, visit.query.get("cursor")
    sessions, cursor = recent_sessions(runtime, visit.caller, visit.agent, start, _LISTED)
    days, seconds = [], []
    if not start:
        seconds = trends.seconds_to_decide(runtime, tenant, visit.agent)
        if "admin" in visit.caller.roles:
            days = trends.tokens_by_day(runtime, tenant, visit.agent, in_full="count" in visit.query)
    decided = {"bands": drawing.banded(seconds), "median": median(seconds)} if seconds else None
    return render(visit, "runs/list", sessions=sessions, cursor=cursor, days=days, decided=decided)


@page("run", "run", "admin")
def run(visit: Visit) -> Reply:
    session = session_of(visit)
    if is_up_to_date(visit, session):
        return Reply(204)
    timeline = History(session).run(visit.query.get("run") or None, visit.number("at"))
    visit = replace(visit, query={**visit.query, "run": timeline.queued.run_id})  # A later one may come.
    if "text" in visit.query:
        return _one_text(visit, timeline)
    first = visit.number("from") or 0
    steps = timeline.steps[first : first + _STEPS]
    return render(
        visit,
        "runs/run",
        run=timeline,
        seq=session.control.seq,
        first=first,
        rows=list(zip(steps, drawing.bars(steps, visit.now), strict=True)),
        page_size=_STEPS,
        texts_of=texts_of,
        end_of=drawing.end_of,
        request_view=request_view,
    )


def texts_of(run: Timeline, place: int | None) -> dict[str, str]:
    """All that may be long in a step, or else in the run itself, by its label."""
    texts: dict[str, str | None] = {}
    step = None if place is None else run.steps[place]
    if step is None:
        texts["Message"] = run.queued.message
        if run.ending:
            texts |= {"Reply": run.ending.text, "Error": run.ending.error}
    elif step.request:
        request = request_view(step.request)
        texts = {"Question": request.question, "Reason given": request.decision_reason}
        if request.kind != "question":
            texts["Proposed"] = as_json(step.request.opened.args)
        if request.original_args is not None:
            texts["Edited to"] = as_json(request.args)
        if request.preview:
            texts["Preview"] = f"{request.preview.title}\n{as_json(request.preview.facts)}"
        answer = request.answer
        texts["Answer"] = as_json(answer) if isinstance(answer, dict) else answer
    elif call := step.call:
        texts["Arguments"] = as_json(call.args) if call.judged else call.proposed.arguments
        texts["Result"] = call.result.content if call.result else None
        texts["Reported late"] = "\n".join(step.late_results)
    else:
        texts[{"failure": "Error", "summary": "Summary"}.get(step.kind, "Said")] = step.text
    return {label: text for label, text in texts.items() if text}


def _one_text(visit: Visit, run: Timeline) -> Reply:
    place, label, offset = visit.number("step"), visit.query["text"], visit.number("offset") or 0
    text = texts_of(run, place).get(label) if place is None or place < len(run.steps) else None
    if text is None:
        raise NotFound("this run has no such text")
    end = offset + _TEXT_CHARACTERS
    return render(
        visit, "runs/text", label=label, text=text[offset:end], offset=offset, end=end, length=len(text)
    )
