"""From a form to a decision on one request."""

from functools import partial

from sayso.core.errors import Forbidden, InvalidInput
from sayso.engine.decisions import Decision
from sayso.web.decide import fields
from sayso.web.decide.answers import answer_in
from sayso.web.decide.batch import TICK
from sayso.web.decide.extras import payload_in, remember_in
from sayso.web.decide.form import Form, under
from sayso.web.decide.visit import Review


def decision_in(form: Form, visit: Review) -> Decision:
    """Who may not decide hears that first, rather than of a typing mistake."""
    request, decision = visit.request, partial(Decision, by=visit.identity, via=visit.via)
    if visit.refusal and (not visit.has_a_say or form.get("decision") == "approve"):
        raise Forbidden(visit.refusal)
    if under(TICK, form):
        raise InvalidInput("this page decides only the one request that it shows")
    if request.kind == "approval" and form.get("decision") == "deny":
        return decision("denied", reason=form.get("reason", "").strip() or None, remember=remember_in(form))
    if not visit.fits:
        raise InvalidInput("this request is too large for the page")
    if request.kind != "approval":
        return decision("answered", answer=answer_in(form, request))
    if form.get("decision") != "approve":
        raise InvalidInput("choose whether to approve or deny")
    typed = under(fields.PREFIX, form)
    if typed and request.quorum > 1:
        raise InvalidInput("a call that several people approve cannot be edited")
    args = fields.edited(visit.stored.opened.args, visit.fields, typed) if typed else None
    return decision("approved", edited_args=args, remember=remember_in(form), payload=payload_in(form))
