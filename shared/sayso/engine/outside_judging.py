"""Judging an outside call while its caller waits, by the code that judges a model's.

That code is tried on a draft of its own, because an outside call differs in two ways: it has a request even
when nobody is asked, and it is never asked about twice.
"""

from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import TypeVar

from sayso.core import events as e
from sayso.core import limits, transitions
from sayso.core.draft import Draft
from sayso.core.errors import InvalidInput
from sayso.core.preview import Preview
from sayso.core.rules import Scope
from sayso.core.transcript import Transcript
from sayso.core.values import parse_json
from sayso.engine.judging import Judge
from sayso.engine.overrides import in_force
from sayso.engine.previews import Previews
from sayso.engine.roles import cast
from sayso.engine.session import Session
from sayso.tools.context import ToolContext
from sayso.tools.delegation import Delegate
from sayso.tools.undeclared import Undeclared

E = TypeVar("E")


class OutsideJudge:
    def __init__(self, session: Session, draft: Draft, transcript: Transcript) -> None:
        self._runtime, self._ref, self._draft = session.runtime, session.head.ref, draft
        runtime, ref = in_force(self._runtime, self._ref.agent), self._ref
        self._call, self._run = draft.run.calls[0], transcript.run.queued
        self._record = transcript.calls[self._call.id]
        agent, name = runtime.catalog.agent(ref.agent), self._record.proposed.name
        role = cast(agent, (), ref.tenant, self._run)
        self._tool = role.tools.get(name) or Undeclared(name)
        is_taken = name in agent.built_in_tools or any(source.may_have(name) for source in agent.sources)
        is_hidden = name in agent.all_tools and name not in role.tools
        self._is_barred = is_taken or is_hidden or isinstance(self._tool, Delegate)
        scope, rules = Scope(ref.tenant, runtime.environment, ref.agent), runtime.catalog.rules(ref.agent)
        self._trial, role = Draft(draft.control), replace(role, tools={name: self._tool})
        self._judge = Judge(runtime, rules, scope, Previews(), session.purse, role, self._trial, transcript)

    def open_request(self, summary: str | None) -> str:
        """Returns its id. If a rule, a grant or the preview has decided, it is settled already."""
        draft, call, tool = self._draft, self._call, self._tool
        if self._is_barred:
            raise InvalidInput(f"tool: {tool.name} is not one that an outside agent can ask for")
        try:
            args = tool.arguments.normalise(parse_json(self._record.proposed.arguments, "args"))
        except InvalidInput as error:
            raise InvalidInput(f"args: {error}") from None
        self._preview()
        self._judge.judge_proposed([call])
        judged, closed, asked = (
            self._tried(e.ToolJudged),
            self._tried(e.ToolFinished),
            self._tried(e.RequestOpened),
        )
        opened = asked or e.RequestOpened(
            run_id=self._run.run_id,
            call_id=call.id,
            terms=e.Terms(id=self._runtime.new_id("req_"), kind="approval"),
            tool=tool.name,
            args=judged.args if judged else args,
            effect=tool.effect,
            category=tool.category,
            rule=judged and judged.rule,
            rule_reason=judged and judged.reason,
            preview=judged and judged.preview,
            started_by=self._run.started_by,
        )
        shown = {"preview": opened.preview or (Preview(summary) if summary else None), "summary": summary}
        terms = opened.terms.but(has_card=True, on_deny="continue")  # So that the request gets its outcome.
        draft.add(*filter(None, [judged]), opened.but(terms=terms, outside=True, **shown))
        if not asked:
            assert closed or (judged and judged.decision == "allow")  # Silence is not leave.
            why = closed and _why(closed)
            settled = e.RequestSettled(
                request_id=terms.id, call_id=call.id, status="denied" if closed else "approved", reason=why
            )
            draft.add(settled)
        if closed:
            transitions.close_unrun(draft, call, closed.outcome, _why(closed))
        return terms.id

    def may_start(self) -> bool:
        """As a worker checks a call just before it runs. If not, the call is closed."""
        record = self._record
        # As an undeclared tool, it would slip past the rules on its facts or its category.
        lost_its_code = isinstance(self._tool, Undeclared) and (
            record.preview or (record.asked and record.asked.category)
        )
        if self._is_barred or lost_its_code:
            transitions.close_unrun(self._draft, self._call, "invalid", "The tool is no longer there.")
            return False
        self._preview()
        if self._judge.may_start(self._call):
            return True
        closed = self._tried(e.ToolFinished)
        why = _why(closed) if closed else "The rules or the facts have changed since. Ask again."
        transitions.close_unrun(self._draft, self._call, closed.outcome if closed else "denied", why)
        return False

    def _preview(self) -> None:
        host, ref, run = self._runtime.host, self._ref, self._run
        setting = partial(self._runtime.settings.get, agent=ref.agent)
        for wanted in self._judge.previews_wanted([self._call]):
            context = ToolContext(
                ref.tenant,
                ref.id,
                run.run_id,
                wanted.call_id,
                deepcopy(run.state),
                setting=setting,
                started_by=run.started_by,
            )
            job = host.start(partial(wanted.previewer.make, wanted.args, context))
            host.wait([job], limits.OUTSIDE_PREVIEW_SECONDS)
            self._judge.previews.keep(wanted, job)

    def _tried(self, kind: type[E]) -> E | None:
        return next((event for event in self._trial.events if isinstance(event, kind)), None)


def _why(closed: e.ToolFinished) -> str:
    return closed.content.removeprefix("Not run. ")
