"""The requests of one reply on one page, where those that are ticked are decided together."""

from dataclasses import field, replace

from sayso.channels import wording
from sayso.core.errors import AlreadySettled, Forbidden, InvalidInput, SaysoError
from sayso.core.frozen import frozen
from sayso.engine.decisions import Decision, decide_all
from sayso.engine.requests import batch_of
from sayso.web.decide import spelling
from sayso.web.decide.form import Form, under
from sayso.web.decide.visit import Visit

TICK = "tick."
MEMBER_BYTES = 40_000
"""More would bury its neighbours, and 45 of these fit in a Lambda response."""


@frozen
class Batch:
    members: list[Visit]
    results: dict[str, SaysoError | None] = field(default_factory=dict)
    """By request id, for those that were just ticked. None is success."""

    @classmethod
    def around(cls, visit: Visit) -> "Batch":
        return cls([replace(visit, stored=each) for each in batch_of(visit.runtime, visit.stored)])

    @property
    def open(self) -> list[Visit]:
        return [each for each in self.members if each.is_open]

    @property
    def tickable(self) -> list[Visit]:
        return [each for each in self.open if each.has_a_say and is_whole(each)]

    @property
    def failures(self) -> list[SaysoError]:
        return [error for error in self.results.values() if error]

    def with_all_ticked(self) -> Form:
        return {TICK + each.stored.id: "on" for each in self.tickable}

    def decided(self, form: Form) -> "Batch":
        decision, ticked = self._decision_in(form), self._ticked_in(form)
        unseen = [each for each in ticked if decision.status == "approved" and not is_whole(each)]
        seen = [each for each in ticked if each not in unseen]
        results: dict[str, SaysoError | None] = {
            each.stored.id: InvalidInput("it is too long to be shown here, so approve it on its own page")
            for each in unseen
        }
        cast = decide_all(self.members[0].runtime, [(each.stored, decision) for each in seen])
        members = {each.stored.id: each for each in Batch.around(self.members[0]).members}
        for visit, result in zip(seen, cast, strict=True):
            if isinstance(result, SaysoError):
                results[visit.stored.id] = result
            else:
                members[result.id] = after = replace(visit, stored=result)
                results[result.id] = None if after.shows_effect_of(decision) else AlreadySettled("too late")
        return Batch(list(members.values()), results)

    def _decision_in(self, form: Form) -> Decision:
        identity = self.members[0].link.identity
        if self.open and not any(each.has_a_say for each in self.members):
            raise Forbidden(self.open[0].refusal)
        if form.keys() - {"decision", "reason"} - under(TICK, form).keys():
            raise InvalidInput("edits, payloads and remembering are on each call's own page")
        if form.get("decision") == "approve":
            return Decision("approved", identity, "link")
        if form.get("decision") == "deny":
            return Decision("denied", identity, "link", reason=form.get("reason", "").strip() or None)
        raise InvalidInput("choose whether to approve or deny")

    def _ticked_in(self, form: Form) -> list[Visit]:
        ticked = [each for each in self.members if form.get(TICK + each.stored.id)]
        if len(ticked) < len(under(TICK, form)):
            raise InvalidInput("the form has a tick that this page does not")
        if not ticked:
            raise InvalidInput("tick at least one call")
        return ticked


def is_whole(member: Visit) -> bool:
    """Whether the list shows all that its own page would."""
    preview = wording.preview_of(member.request)
    if preview is None:
        return member.shown_bytes <= MEMBER_BYTES
    lead = [(preview.title, preview.url), *wording.facts(member.request)]
    return member.shown_bytes + sum(spelling.size({name: text}) for name, text in lead) <= MEMBER_BYTES
