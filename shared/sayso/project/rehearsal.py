"""What the engine would make of a call, with nothing stored, sent or run but the tool's preview."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any, cast

from sayso.agent import Agent
from sayso.core import events as e
from sayso.core import limits
from sayso.core.binding import judge_through
from sayso.core.conditions import Call
from sayso.core.conversation import ToolCall
from sayso.core.errors import InvalidInput
from sayso.core.explanation import Step, steps
from sayso.core.frozen import frozen
from sayso.core.preview import Preview
from sayso.core.record import Json
from sayso.core.rules import Judgement, Rules, Scope, suggest
from sayso.core.transcript import CallRecord
from sayso.engine.asking import Asker
from sayso.engine.judging import rules_for
from sayso.engine.ports import Host
from sayso.engine.previews import Previews, Wanted
from sayso.engine.roles import Role, line_of
from sayso.engine.runtime import Runtime
from sayso.project.rule_file import with_ability_rules
from sayso.tools.context import ToolContext
from sayso.tools.source import ToolSource
from sayso.tools.tool import AnyTool
from sayso.tools.undeclared import Undeclared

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

    def tool(self, name: str, listing: Callable[[ToolSource], Sequence[AnyTool]] | None = None) -> AnyTool:
        """One that the rules judge. Without a `listing`, no server is asked for its tools."""
        agent = self.role.agent
        if self.role.is_gone:
            raise InvalidInput(f"the agent has no sub-agent {'/'.join(self.chain)!r}")
        if name in agent.built_in_tools:
            raise InvalidInput(f"{name} is a built-in tool, and those skip the rules")
        tools = dict(agent.tools_by_name)
        for source in (each for each in agent.sources if each.may_have(name) and name not in tools):
            if listing is None:
                raise InvalidInput(f"{name} would be a remote server's tool, and this command asks no server")
            tools = {each.name: each for each in listing(source)} | tools
        if name in tools:
            return tools[name]
        if agent.model is None and not any(each.may_have(name) for each in agent.sources):
            return Undeclared(name)
        raise InvalidInput(f"the agent has no tool {name!r}; {suggest(name, sorted(tools))}")

    def preview(
        self, tool: AnyTool, state: Json, setting: Callable[[str], str | None], host: Host, args: Json
    ) -> Preview | None:
        """Runs the tool's, if it has one. Raises the `Refusal` that the model would be given."""
        if tool.previewer is None:
            return None
        who: Json = {"started_by": self.started_by, "chain": self.chain}
        context = ToolContext(self.scope.tenant, ID, ID, ID, deepcopy(state), setting=setting, **who)
        job = host.start(partial(tool.previewer.make, args, context))
        host.wait([job], limits.OUTSIDE_PREVIEW_SECONDS)
        previews = Previews()
        previews.keep(Wanted(ID, tool.previewer, args), job)
        return previews.of(ID)[1]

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
        asker = replace(self._asker, role=replace(self.role, tools={tool.name: tool}))
        return asker.approval(record, {}, judgement, None)

    @cached_property
    def _asker(self) -> Asker:
        run = e.RunQueued(run_id=ID, message="", state={}, started_by=self.started_by)
        starter = self.rules.people.behind(self.started_by)
        return Asker(_IDS_ONLY, self.role, self.scope.tenant, run, starter, now=0)
