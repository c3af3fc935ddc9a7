"""A decision, checked against its request: is it the right kind, and from somebody who has a say?"""

from typing import Any, Literal

from sayso.core import events as e
from sayso.core import limits
from sayso.core.errors import Forbidden, InvalidInput, TooLarge
from sayso.core.frozen import frozen
from sayso.core.grant import GrantScope, Remember
from sayso.core.people import Person
from sayso.core.questions import Answers, check_answers
from sayso.core.record import Json
from sayso.core.values import check_size, storable
from sayso.engine.records import StoredRequest
from sayso.engine.remembering import grant_for
from sayso.engine.runtime import Runtime


@frozen
class Decision:
    status: Literal["approved", "denied", "answered"]
    by: str
    """A verified identity, such as `key:ana`."""
    via: str
    reason: str | None = None
    edited_args: Json | None = None
    answer: str | list[str] | Answers | None = None
    remember: GrantScope | Remember | None = None
    payload: Any = None


@frozen
class Ballot:
    settlement: e.RequestSettled
    """What is recorded if it is the one that settles the request."""
    person: Person
    is_approving: bool

    def is_from_voter_of(self, vote: e.RequestVoted) -> bool:
        return vote.person == self.person.name or any(map(vote.is_from, self.person.identities))

    def as_vote(self, now: float) -> e.RequestVoted:
        shared = self.settlement.model_dump(
            include={"request_id", "call_id", "by", "person", "via", "reason"}
        )
        return e.RequestVoted(at=now, identities=self.person.identities, **shared)


def ballot_for(runtime: Runtime, request: StoredRequest, decision: Decision) -> Ballot:
    opened, panel = request.opened, request.panel(runtime.host.now())
    answer = _answer(opened, decision)
    is_approving = decision.status == "approved" or (opened.terms.kind == "recovery" and answer == "retry")
    if refusal := panel.refusal(decision.by, approving=is_approving):
        raise Forbidden(refusal)
    _check_extras(decision, panel.quorum)

    person = panel.member(decision.by) or Person(name=decision.by, identities=(decision.by,))
    if panel.approvers is None and panel.quorum > 1:  # Nobody was frozen into it, so they are looked up now.
        person = runtime.catalog.rules(request.ref.agent).people.behind(decision.by)
    settlement = e.RequestSettled(
        request_id=request.id,
        call_id=opened.call_id,
        status=decision.status,
        by=decision.by,
        person=person.name,
        via=decision.via,
        reason=decision.reason,
        edited_args=_edited(opened, decision.edited_args),
        answer=answer,
        payload=storable(decision.payload, "payload"),
    )
    if wish := Remember(scope=decision.remember) if isinstance(decision.remember, str) else decision.remember:
        settlement = settlement.but(grant=grant_for(runtime, request, settlement, wish))
    return Ballot(settlement, person, is_approving)


def _edited(opened: e.RequestOpened, args: Json | None) -> Json | None:
    if args is None:
        return None
    from sayso.engine import edits  # With the rules and jsonschema, which are slow to import.

    return edits.complete(opened, args)


def _answer(opened: e.RequestOpened, decision: Decision) -> str | Answers | None:
    kind, answer = opened.terms.kind, decision.answer
    if (kind == "approval") == (decision.status == "answered"):
        needs = "a decision" if kind == "approval" else "an answer"
        raise InvalidInput(f"id: this request is of kind {kind}, and takes {needs}")
    if kind == "approval":
        return None
    if opened.questions:
        return check_answers(opened.questions, answer or {})
    if not isinstance(answer, str):
        raise InvalidInput("answer: must be text")
    if kind == "recovery" and (answer := answer.strip().lower()) not in e.RECOVERY_ANSWERS:
        raise InvalidInput(f"answer: must be one of {', '.join(e.RECOVERY_ANSWERS)}")
    return answer


def _check_extras(decision: Decision, quorum: int) -> None:
    for name in ("edited_args", "payload", "remember"):
        if getattr(decision, name) is None:
            continue
        if name != "remember" and decision.status != "approved":
            raise InvalidInput(f"{name}: only an approval can have {'it' if name == 'payload' else 'them'}")
        if quorum > 1:
            raise InvalidInput(f"{name}: not with a quorum, where each must approve the very same thing")
    check_size(decision.payload, limits.PAYLOAD_BYTES, "payload")
    if quorum > 1 and len(decision.reason or "") > limits.VOTE_REASON_CHARACTERS:
        raise TooLarge(f"reason: longer than {limits.VOTE_REASON_CHARACTERS:,} characters")
