"""From a model's proposed calls to ones that may run: validate, preview, judge, ask."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from sayso.core import events as e
from sayso.core import limits, transitions
from sayso.core.binding import judge_through
from sayso.core.draft import Draft
from sayso.core.errors import InvalidInput, Refusal, TooLarge
from sayso.core.frozen import frozen
from sayso.core.grant import GrantUse
from sayso.core.preview import Preview
from sayso.core.record import Json
from sayso.core.rules import Judgement, Rules, Scope
from sayso.core.state import Call
from sayso.core.transcript import CallRecord, Transcript
from sayso.core.values import parse_json
from sayso.engine import shadow
from sayso.engine.asking import Asker, batched
from sayso.engine.previews import Previews, Wanted
from sayso.engine.purse import Ask, Purse
from sayso.engine.roles import Role
from sayso.engine.runtime import Runtime
from sayso.tools.builtin import normalise_question
from sayso.tools.delegation import Delegate

if TYPE_CHECKING:
    from sayso.tools.tool import AnyTool

_BUILT_IN = Judgement("ask", None, "Built-in tools skip the rules.")


@frozen
class _Case:
    call: Call
    record: CallRecord
    tool: "AnyTool | None"
    """None for a question."""
    args: Json
    preview: Preview | None
    judgement: Judgement


@dataclass
class Judge:
    """For one step of a worker: the draft and the transcript are as they stand then."""

    runtime: Runtime
    rules: Rules
    scope: Scope
    previews: Previews
    purse: Purse
    role: Role
    draft: Draft
    transcript: Transcript

    def __post_init__(self) -> None:
        self.run = self.transcript.run
        self.starter = self.rules.people.behind(self.run.queued.started_by)
        now = self.runtime.host.now()
        self.asker = Asker(self.runtime, self.role, self.scope.tenant, self.run.queued, self.starter, now)

    def previews_wanted(self, calls: list[Call]) -> Iterator[Wanted]:
        """Those to make before these calls are judged or started. An invalid call gets none."""
        for call in calls:
            record = self.transcript.calls[call.id]
            tool = self.role.tools.get(record.proposed.name)
            if tool and tool.previewer and self.previews.lacks(call.id):
                with suppress(InvalidInput):
                    args = self._validate(record) if call.phase == "proposed" else self._confirm(record)[1]
                    yield Wanted(call.id, tool.previewer, args)

    def judge_proposed(self, calls: list[Call]) -> None:
        """Refusals come first, so that one which ends the run does so before anybody is asked."""
        draft, passed = self.draft, []
        for call in calls:
            if (case := self._proposed(call)) and not self._refuses(case):
                passed.append(case)
            if (
                not draft.control.run
                or draft.run.id != self.run.queued.run_id
                or draft.run.ending
                or draft.is_full
            ):
                return
        requests: list[e.RequestOpened] = []
        for case in passed:
            if len(requests) < draft.room:
                requests += self._allow_or_ask(case)
        draft.add(*batched(requests))

    def may_start(self, call: Call) -> bool:
        """Check a cleared call against the code and the facts of now. If it fails, close it or ask."""
        draft, record = self.draft, self.transcript.calls[call.id]
        try:
            tool, normal = self._confirm(record)
            preview = self.previews.of(call.id)[1] if tool.previewer else None
        except InvalidInput as error:
            why = f"The tool would not take these arguments as they were shown: {error}"
            is_there = record.proposed.name in self.role.tools
            transitions.close_unrun(
                draft, call, "invalid", why if is_there else f"The tool is not there: {error}"
            )
            return False
        except Refusal as refusal:
            transitions.close_unrun(draft, call, "refused", str(refusal))
            return False
        judgement = self._by_rules(tool, normal, preview)
        case = _Case(call, record, tool, record.args, preview, judgement)
        if judgement.decision == "ask" and record.was_edited and judgement.rule != record.rule:
            why = f"A person's edit falls under another rule than they approved under. {judgement.reason}"
            transitions.close_unrun(draft, call, "denied", why)
        elif self._has_leave(case, tool) and not shadow.holds(draft.run, tool, judgement):
            return True
        elif call.attempt and judgement.decision != "deny":
            # Asking would invite an edit, and one idempotency key would cover two values.
            transitions.close_unrun(draft, call, "unknown", "It was not repeated: it now needs approval.")
        elif not self._refuses(case):
            draft.add(*self._allow_or_ask(case))
        return False

    def ask_what_happened(self, call: Call) -> None:
        if self.draft.run.shadow:
            transitions.close_unrun(self.draft, call, "unknown", shadow.NOBODY_IS_ASKED)
            return
        record = self.transcript.calls[call.id]
        tool = self.role.tools.get(record.proposed.name)
        judgement = self._by_rules(tool, record.args, record.preview) if tool else None
        self.draft.add(self.asker.recovery(record, judgement, timed_out=call.timed_out))

    def _proposed(self, call: Call) -> _Case | None:
        """None if it could not even be judged, in which case it has been closed."""
        record = self.transcript.calls[call.id]
        tool = self.role.tools.get(record.proposed.name)
        try:
            args, preview = self._validate(record), None
            if tool and tool.previewer:
                args, preview = self.previews.of(call.id)
        except InvalidInput as error:
            transitions.close_unrun(self.draft, call, "invalid", f"Invalid call: {error}")
        except Refusal as refusal:
            transitions.close_unrun(self.draft, call, "refused", str(refusal))
        else:
            judgement = (
                (self._as_a_repeat(tool, args) or self._by_rules(tool, args, preview)) if tool else _BUILT_IN
            )
            return _Case(call, record, tool, args, preview, judgement)
        return None

    def _validate(self, record: CallRecord) -> Json:
        name, text = record.proposed.name, record.proposed.arguments
        if (stop := record.stop) in ("max_tokens", "refusal"):
            raise InvalidInput(f"the reply was cut short ({stop}), so its calls may be incomplete")
        if len(text) > limits.ARGUMENT_CHARACTERS:
            raise TooLarge(f"arguments: longer than {limits.ARGUMENT_CHARACTERS:,} characters")
        if name in self.role.tools:
            normalise = self.role.tools[name].arguments.normalise
        elif name in self.role.built_in:
            normalise = normalise_question
        else:
            raise InvalidInput(self.role.why_no(name))
        return normalise(parse_json(text.strip() or "{}", "arguments"))

    def _confirm(self, record: CallRecord) -> tuple["AnyTool", Json]:
        tool = self.role.tools.get(record.proposed.name)
        if tool is None:
            raise InvalidInput(
                self.role.why_no(record.proposed.name) if self.role.unreachable else "it no longer exists"
            )
        return tool, tool.arguments.confirm(record.args, edited=record.was_edited)

    def _as_a_repeat(self, tool: "AnyTool", args: Json) -> Judgement | None:
        for earlier in self.run.not_to_repeat:
            if earlier.tool == tool.name and tool.arguments.equal(earlier.args, args):
                reason = f"Do not repeat it. The same call earlier in this run got: {earlier.got}"
                return Judgement("deny", None, reason)
        return None

    def _by_rules(self, tool: "AnyTool", args: Json, preview: Preview | None) -> Judgement:
        if tool.name in self.role.built_in:
            return replace(_BUILT_IN, decision="allow")
        return judge_through(
            rules_for(
                tool, self.role, self.rules, partial(self.runtime.catalog.rules_with, self.scope.agent)
            ),
            self.scope,
            self.role.chain,
            tool=tool.name,
            category=tool.category,
            effect=tool.effect,
            args=args,
            schema=tool.spec.schema,
            state=self.run.queued.state,
            facts=preview.facts if preview else None,
        )

    def _has_leave(self, case: _Case, tool: "AnyTool") -> bool:
        record, judgement = case.record, case.judgement
        if judgement.decision != "ask":
            return judgement.decision == "allow"
        if record.judged and record.judged.grant:
            return self.purse.still_covers(record.judged.grant.id, self._as_ask(case, tool))
        if record.approval is None:
            return False
        # New rules leave an approval good. New facts do not, if they raise the cost or change the rule.
        if record.preview is None or record.was_edited or record.preview == case.preview:
            return True
        if case.preview and case.preview.may_cost_more_than(record.preview):
            return False
        return self._by_rules(tool, case.args, record.preview).rule == judgement.rule

    def _refuses(self, case: _Case) -> bool:
        """Deny it if a rule or a remembered denial does, or if nobody could ever approve it."""
        judged = self._judged(case)
        if judged.decision == "ask" and (why := self.asker.hopeless(case.judgement)):
            judged = judged.but(decision="deny", reason=why)
        elif judged.decision == "ask" and (
            why := self.asker.unheard(case.judgement, is_question=not case.tool)
        ):
            judged = judged.but(decision="deny", reason=why, warns=True)
        if judged.decision == "deny":
            self.draft.add(judged)
            transitions.deny(self.draft, case.call, judged.reason, self.role.on_deny)
        return judged.decision == "deny"

    def _allow_or_ask(self, case: _Case) -> list[e.RequestOpened]:
        """Returns the request that is to be opened, if one is."""
        judged = self._judged(case)
        self.draft.add(judged)
        if shadow.holds(self.draft.run, case.tool, case.judgement):
            transitions.close_unrun(
                self.draft, case.call, "shadowed", shadow.result(case.tool, case.judgement)
            )
        elif case.tool is None:
            return [self.asker.question(case.record, case.args)]
        elif judged.decision == "ask":
            self.previews.forget(case.call.id)  # It will be stale by the time that somebody has decided.
            return [self.asker.approval(case.record, case.args, case.judgement, case.preview)]
        return []

    def _judged(self, case: _Case) -> e.ToolJudged:
        judgement, use = case.judgement, None
        if case.tool and judgement.decision == "ask" and not self.draft.run.shadow:
            ask = self._as_ask(case, case.tool)
            if grant := self.purse.find(ask, self.transcript.grants, self.draft.events):
                verb = "approved" if grant.decision == "allow" else "denied"
                reason = f"{judgement.reason} A person has {verb} such calls in advance."
                judgement, use = (
                    replace(judgement, decision=grant.decision, reason=reason),
                    GrantUse(id=grant.id, by=grant.by),
                )
        verdict = {"decision": judgement.decision, "rule": judgement.rule, "reason": judgement.reason}
        return e.ToolJudged.model_validate(
            verdict | {"call_id": case.call.id, "args": case.args, "preview": case.preview, "grant": use}
        )

    def _as_ask(self, case: _Case, tool: "AnyTool") -> Ask:
        return Ask(case.judgement, tool.name, tool.category, case.args, self.starter, tool.arguments.equal)


def rules_for(tool: "AnyTool", role: Role, rules: Rules, with_ability: Callable[[str], Rules]) -> Rules:
    if isinstance(tool, Delegate):  # Its calls are judged one by one, so only a rule stands in its way.
        return replace(rules, default="allow")
    text = role.ability_rules(tool.name)
    return with_ability(text) if text else rules
