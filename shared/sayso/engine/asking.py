"""Opening requests: who may decide each, whom it is sent to, and which share a message."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from sayso.core import events as e
from sayso.core.frozen import frozen
from sayso.core.people import Panel, Person
from sayso.core.preview import Preview
from sayso.core.record import Json
from sayso.core.rules import DEFAULT_EXPIRY_SECONDS, Judgement
from sayso.core.transcript import CallRecord
from sayso.engine.roles import Role
from sayso.engine.runtime import Runtime

if TYPE_CHECKING:
    from sayso.agent import Agent


@frozen
class Asker:
    """For one moment of one run, so that requests which open together have their timers together."""

    runtime: Runtime
    role: Role
    tenant: str
    run: e.RunQueued
    starter: Person
    now: float

    @property
    def agent(self) -> "Agent":
        """The run's own, whose channels serve its sub-agents too."""
        return self.role.line[0]

    def hopeless(self, judgement: Judgement) -> str | None:
        """Why a request under that rule could never be approved, if so."""
        asking = judgement.asking
        panel = asking.panel(self.starter).joined_by(asking.escalate_to)
        if panel.approvers is None or sum(map(panel.may_approve, panel.approvers)) >= panel.quorum:
            return None
        if len(panel.approvers) < panel.quorum:
            return f"The rules '{judgement.rule}' all hold, and have too few approvers in common."
        return (
            f"Rule '{judgement.rule}' needs {panel.quorum} of its {len(panel.approvers)} approvers, which "
            "can never be met: one of them started this run, and allow_self is off."
        )

    def unheard(self, judgement: Judgement, *, is_question: bool) -> str | None:
        """Why a scheduled run, which has no caller to see its requests, must not open this one."""
        if self.run.task is None or self.run.task.may_wait or self.run.shadow:
            return None
        for_approval = self.agent.destinations("approval", self.tenant, judgement.asking.channels)
        if self._to_anybody() if is_question else for_approval:
            return None
        need = "The agent had a question." if is_question else judgement.reason
        fix = "give the agent one, or the task if_no_channel: wait"
        return f"{need} This is a scheduled run with no channel to ask on; {fix}."

    def approval(
        self, record: CallRecord, args: Json, judgement: Judgement, preview: Preview | None
    ) -> e.RequestOpened:
        tool, asking = self.role.tools[record.proposed.name], judgement.asking
        panel = asking.panel(self.starter)
        destinations, escalation = self._to_approvers(panel, asking.channels), None
        if asking.escalate_after_seconds:
            newcomers = list(filter(panel.joined_by(asking.escalate_to).may_approve, asking.escalate_to))
            told = destinations + tuple(self._in_private(newcomers, destinations))
            escalation = e.Escalation(to=asking.escalate_to, destinations=told)
        terms = self._terms("approval", judgement.expires_in_seconds).but(
            on_expiry=judgement.on_expiry,
            remind_at=self._after(asking.remind_after_seconds),
            escalate_at=self._after(asking.escalate_after_seconds),
        )
        rule = {"rule": judgement.rule, "rule_reason": judgement.reason, "rule_digest": judgement.rule_digest}
        shown = {"args_schema": tool.spec.schema, "effect": tool.effect, "category": tool.category}
        shown["ability_rules"] = self.role.ability_rules(tool.name)
        return self._open(
            record,
            args,
            terms,
            destinations,
            preview=preview,
            panel=panel,
            escalation=escalation,
            **rule | shown,
        )

    def question(self, record: CallRecord, args: Json) -> e.RequestOpened:
        form = args.get("questions") or ()
        text = "\n".join(each["question"] for each in form) or args["question"]
        asked = {"question": text, "options": args.get("options") or (), "questions": form}
        return self._open(record, args, self._terms("question"), self._to_anybody(), **asked)

    def recovery(
        self, record: CallRecord, judgement: Judgement | None, *, timed_out: bool
    ) -> e.RequestOpened:
        """`retry` buys an execution, so it takes the same people as the approval did."""
        panel = judgement.asking.panel(self.starter) if judgement else Panel()
        if (asked := record.asked) and record.approval:
            escalated_to = asked.escalation.to if asked.escalation else ()
            voters = set(record.approved_by)
            panel = asked.panel.joined_by(each for each in escalated_to if voters & set(each.identities))
        cause = "timed out" if timed_out else "was started, but its worker vanished before it finished"
        if timed_out and record.interruption and record.interruption.cause:
            cause = f"could not tell whether it took effect ({record.interruption.cause})"
        question = (
            f"The call to {record.proposed.name} {cause}. Check what happened, then answer: "
            "retry (run it again), done (it took effect) or failed (it did not)."
        )
        destinations = self._to_approvers(panel, judgement.asking.channels if judgement else None)
        details = {"question": question, "options": e.RECOVERY_ANSWERS, "panel": panel}
        return self._open(record, record.args, self._terms("recovery"), destinations, **details)

    def _to_anybody(self) -> tuple[e.Destination, ...]:
        is_kept = any(agent.questions_to == "caller" for agent in self.role.line)
        return () if is_kept else self.agent.destinations("question", self.tenant)

    def _to_approvers(self, panel: Panel, named: Sequence[str] | None) -> tuple[e.Destination, ...]:
        """The channels, and a private message for each approver who could decide from none of them."""
        shared = self.agent.destinations("approval", self.tenant, named)
        channels = [self.agent.channels_by_name[each.name] for each in shared]
        left_out = [
            person
            for person in filter(panel.may_approve, panel.approvers or ())
            if not any(channel.reaches(each) for channel in channels for each in person.identities)
        ]
        return shared + tuple(self._in_private(left_out, shared))

    def _in_private(self, people: Iterable[Person], told: Sequence[e.Destination]) -> Iterator[e.Destination]:
        """On the platforms that the request goes to; failing those, by mail to somebody who has no key."""
        channels = [self.agent.channels_by_name[each.name] for each in told if not each.direct]
        already = {each.recipient for each in told}
        for person in people if channels else ():
            identities = [each for each in person.identities if any(c.direct(each) for c in channels)]
            if not identities and not any(each.startswith("key:") for each in person.identities):
                identities = [each for each in person.identities if each.startswith("email:")]
            yield from (e.Destination.private(each) for each in identities if each not in already)

    def _terms(self, kind: e.RequestKind, seconds: float | None = DEFAULT_EXPIRY_SECONDS) -> e.Terms:
        return e.Terms(
            id=self.runtime.new_id("req_"),
            kind=kind,
            expires_at=self._after(seconds),
            on_deny=self.role.on_deny,
            holds_back=self.role.agent.run_approved == "together",
        )

    def _after(self, seconds: float | None) -> float | None:
        return seconds and self.now + seconds

    def _open(
        self,
        record: CallRecord,
        args: Json,
        terms: e.Terms,
        destinations: tuple[e.Destination, ...],
        **details: Any,
    ) -> e.RequestOpened:
        call = {"run_id": self.run.run_id, "call_id": record.id, "tool": record.proposed.name, "args": args}
        opened = e.RequestOpened(
            terms=terms,
            destinations=destinations,
            started_by=self.run.started_by,
            chain=self.role.chain,
            **call | details,
        )
        has_card = any(each.follow_up == "card" for each in opened.possible_destinations)
        return opened.but(terms=terms.but(has_card=has_card))


def batched(requests: Sequence[e.RequestOpened]) -> list[e.RequestOpened]:
    """Approvals share their messages if those go to the same places at the same times."""
    groups = defaultdict(list)
    for each in requests:
        if each.terms.kind == "approval" and any(place.batches for place in each.destinations):
            later = each.terms.remind_at, each.terms.escalate_at, each.escalation
            groups[each.destinations, later].append(each.terms.id)
    batches = {member: tuple(group) for group in groups.values() if len(group) > 1 for member in group}
    return [each.but(batch=batches.get(each.terms.id, ())) for each in requests]
