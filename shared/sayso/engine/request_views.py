"""Requests as callers see them."""

from collections.abc import Iterator

from sayso.core import events as e
from sayso.core.instant import time_of
from sayso.core.request import Request, Vote
from sayso.engine.records import StoredRequest


def request_view(stored: StoredRequest, now: float = 0) -> Request:
    """Without `now` it is as its last commit left it, so an escalation whose timer is late does not show."""
    opened, settled, panel = stored.opened, stored.settled, stored.panel(now)
    edited = settled.edited_args if settled else None
    return Request(
        id=stored.id,
        kind=opened.terms.kind,
        status=settled.status if settled else "open",
        agent=stored.ref.agent,
        session_id=stored.ref.id,
        run_id=opened.run_id,
        tool=opened.tool,
        effect=opened.effect,
        args=opened.args if edited is None else edited,
        original_args=None if edited is None else opened.args,
        args_schema=opened.args_schema,
        question=opened.question,
        options=opened.options,
        answer=settled and settled.answer,
        rule=opened.rule,
        rule_reason=opened.rule_reason,
        decision_reason=settled and settled.reason,
        quorum=panel.quorum,
        votes=list(_votes(stored)),
        settled_by=settled and settled.by,
        created_at=time_of(stored.opened_at),
        expires_at=time_of(opened.terms.expires_at) if opened.terms.expires_at else None,
        settled_at=time_of(stored.settled_at) if stored.settled_at else None,
        questions=opened.questions,
        preview=opened.preview,
        category=opened.category,
        started_by=opened.started_by,
        chain=opened.chain,
        outside=opened.outside,
        summary=opened.summary,
        outcome=stored.outcome if opened.outside else None,
        approvers=panel.approvers,
        excluded=panel.excluded,
        reminded=stored.standing.reminded,
        escalated=stored.is_escalated(now),
        batch=opened.batch,
        payload=settled and settled.payload,
        grant_id=settled.grant.id if settled and settled.grant else None,
    )


def _votes(stored: StoredRequest) -> Iterator[Vote]:
    def vote(cast: e.RequestVoted | e.RequestSettled, at: float, approves: bool) -> Vote:
        said = {"by": cast.by, "person": cast.person or cast.by, "via": cast.via, "reason": cast.reason}
        return Vote.model_validate(said | {"decision": "approve" if approves else "deny", "at": time_of(at)})

    yield from (vote(each, each.at, True) for each in stored.standing.votes)
    last, is_counted = (
        stored.settled,
        stored.opened.terms.kind == "approval" or stored.opened.panel.quorum > 1,
    )
    if last and last.by and stored.settled_at and is_counted:
        yield vote(last, stored.settled_at, last.status == "approved" or last.answer == "retry")
