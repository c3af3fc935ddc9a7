"""What the engine would make of a call, with nothing stored, sent or run but the tool's preview."""

from concurrent.futures import Future
from dataclasses import replace
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any, cast

from sayso.agent import Agent
from sayso.core import events as e
from sayso.core.binding import judge_through
from sayso.core.conditions import Call
from sayso.core.conversation import ToolCall
from sayso.core.explanation import Step, steps
from sayso.core.frozen import frozen
from sayso.core.preview import Preview
from sayso.core.record import Json
from sayso.core.rules import Judgement, Rules, Scope
from sayso.core.transcript import CallRecord
from sayso.engine.asking import Asker
from sayso.engine.judging import rules_for
from sayso.engine.previews import Previews, Wanted
from sayso.engine.roles import Role, line_of
from sayso.engine.runtime import Runtime
from sayso.project.rule_file import with_ability_rules
from sayso.tools.context import ToolContext
from sayso.tools.previewer import Previewer
from sayso.tools.tool import AnyTool

ID = "rehearsal"
"""Of the session, the run, the call and the request."""

_IDS_ONLY = cast(Runtime, SimpleNamespace(new_id=lambda prefix: ID))


@frozen
class Rehearsal:
    agent: Agent
    rules: Rules
    scope: Scope
    started_by: str
    chain: tuple[str, ...] = ()

    @cached_property
    def role(self) -> Role:
        line = line_of(self.agent, self.chain)
        return Role(self.chain, line, line[-1].all_tools, line[-1].built_in_tools)

    def judge(
        self, tool: AnyTool, args: Json, state: Any, facts: Json | None
    ) -> tuple[Judgement, list[Step]]:
        call, named = (
            Call(args, tool.spec.schema, state, facts),
            {"tool": tool.name, "category": tool.category},
        )
        rules = rules_for(tool, self.role, self.rules, partial(with_ability_rules, self.rules))
        judgement = judge_through(rules, self.scope, self.chain, effect=tool.effect, **named, **vars(call))
        # A sub-agent's call is judged in its own name and each parent's. The one that decided is shown.
        scopes = (replace(self.scope, agent=name) for name in (*reversed(self.chain), self.scope.agent))
        parts = [list(steps(rules, judgement, tool.name, tool.category, scope, call)) for scope in scopes]
        return judgement, next((each for each in parts if any(s.part == "decides" for s in each)), parts[0])

    def hopeless(self, judgement: Judgement) -> str | None:
        return self._asker.hopeless(judgement)

    def request(self, tool: AnyTool, judgement: Judgement) -> e.RequestOpened:
        """It opens at time zero, so its times are delays."""
        record = CallRecord(id=ID, proposed=ToolCall(name=tool.name, arguments="{}"))
        return self._asker.approval(record, {}, judgement, None)

    @cached_property
    def _asker(self) -> Asker:
        run = e.RunQueued(run_id=ID, message="", state={}, started_by=self.started_by)
        starter = self.rules.people.behind(self.started_by)
        return Asker(
            _IDS_ONLY,
            self.role,
            self.scope.tenant,
            run,
            starter,
            now=0,
        )


def make_preview(previewer: Previewer, args: Json, context: ToolContext) -> Preview:
    """Raises the `Refusal` that the model would be given."""
    job: Future[Preview] = Future()
    try:
        job.set_result(previewer.make(args, context))
    except Exception as error:
        job.set_exception(error)
    previews = Previews()
    previews.keep(Wanted(ID, previewer, args), job)
    return previews.of(ID)[1]
