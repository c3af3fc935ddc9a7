"""Whether a tool call is allowed, denied or put to a person.

The narrowest scope wins, then file order. A condition that cannot be evaluated might have held or
not, so a call can have several possible outcomes, and it gets the strictest.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import field, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Literal, NamedTuple

from sayso.core.conditions import ALWAYS, Call, Condition, Truth, Unknown
from sayso.core.errors import DefinitionError
from sayso.core.frozen import frozen
from sayso.core.people import Panel, People, Person
from sayso.core.record import Json

Effect = Literal["read", "write", "external", "destructive"]
Decision = Literal["allow", "ask", "deny"]
OnExpiry = Literal["continue", "stop"]

DEFAULT_EXPIRY_SECONDS = 24 * 3600

_STRICTNESS = {"allow": 0, "ask": 1, "deny": 2}
_VERBS = {"allow": "allows this call", "ask": "requires approval", "deny": "denies this call"}


@frozen
class Scope:
    tenant: str
    environment: str
    agent: str


@frozen
class Asking:
    """Whom an `ask` rule asks, where, and what it does about silence."""

    approvers: tuple[Person, ...] | None = None
    quorum: int = 1
    allow_self: bool = True
    channels: tuple[str, ...] | None = None
    remind_after_seconds: float | None = None
    escalate_after_seconds: float | None = None
    escalate_to: tuple[Person, ...] = ()

    def panel(self, starter: Person) -> Panel:
        excluded = None if self.allow_self else starter
        return Panel(approvers=self.approvers, excluded=excluded, quorum=self.quorum)


@frozen
class Judgement:
    decision: Decision
    rule: str | None
    """None when the default decided."""
    reason: str
    """For an approver and for the model. It never quotes arguments or state."""
    expires_in_seconds: float | None = DEFAULT_EXPIRY_SECONDS
    """None means never."""
    on_expiry: OnExpiry = "continue"
    asking: Asking = Asking()
    rule_digest: str = "default"
    certain: bool = True
    """False if it hangs on a condition that could not be evaluated."""
    joined: tuple[str, ...] = ()
    """For a sub-agent's call, each rule that asks. `rule` is then all their names."""


@frozen
class Rule:
    name: str
    tool: str
    """Empty if it has a category instead."""
    decision: Decision
    where: str
    """The file and line that name the tool."""
    scope: tuple[str, ...] = ()
    """Globs for the tenant, the environment and the agent, as far as they are given."""
    when: Condition = ALWAYS
    final: bool = False
    expires_in_seconds: float | None = DEFAULT_EXPIRY_SECONDS
    on_expiry: OnExpiry = "continue"
    category: str | None = None
    is_fallback: bool = False
    """An ability's, which counts only where none of the agent's own does."""
    asking: Asking = Asking()

    @cached_property
    def digest(self) -> str:
        """Grants are stored under it, so that they lapse when their rule comes to match other calls."""
        matching = [self.name, self.tool, self.category, self.scope, str(self.when)]
        return hashlib.sha256(json.dumps(matching).encode()).hexdigest()[:16]

    @property
    def specificity(self) -> int:
        return sum(glob != "*" for glob in self.scope)

    def is_for(self, tool: str, category: str | None) -> bool:
        return self.category == category if self.category else self.tool == tool

    def covers(self, scope: Scope) -> bool:
        return all(map(fnmatchcase, (scope.tenant, scope.environment, scope.agent), self.scope))


class Match(NamedTuple):
    """A rule whose condition holds, or might."""

    rule: Rule
    truth: Truth


@frozen
class Rules:
    rules: tuple[Rule, ...] = ()
    default: Decision | None = None
    """None allows reads and asks about the rest."""
    people: People = field(default_factory=People)
    where: str | None = field(default=None, compare=False)
    """The file and line that give the default, or would. None if there is no file."""
    source: str | bytes = field(default="", compare=False, repr=False)
    deployed: "Rules | None" = None
    """The file's, if these have overrides. A call that one of its final rules decides stays so decided."""

    def judge(
        self,
        *,
        tool: str,
        effect: Effect,
        args: Json,
        schema: Json,
        state: Any,
        scope: Scope,
        category: str | None = None,
        facts: Json | None = None,
    ) -> Judgement:
        possible = self.outcomes(tool, category, scope, Call(args, schema, state, facts))
        default = self.default_for(effect)

        # Among equals `max` keeps the first, which is the rule that would have taken precedence.
        winner, doubt = max(possible, key=lambda outcome: _strictness(outcome.rule, default))
        if winner is None:
            reason = _reason(self._name_default(effect), default, doubt)
            return Judgement(default, None, reason, certain=doubt is None)
        return Judgement(
            winner.decision,
            winner.name,
            _reason(f"Rule '{winner.name}'", winner.decision, doubt, winner),
            winner.expires_in_seconds,
            winner.on_expiry,
            winner.asking,
            winner.digest,
            certain=doubt is None,
        )

    def in_order(self, tool: str, category: str | None) -> list[Rule]:
        """Those for a tool, in order of precedence."""
        return sorted(self.for_tool(tool, category), key=lambda rule: (rule.is_fallback, -rule.specificity))

    def for_tool(self, tool: str, category: str | None) -> list[Rule]:
        """In the order of the file."""
        places = [*self._places.get((tool, None), ()), *self._places.get(("", category), ())]
        return [self.rules[place] for place in sorted(places)]

    @cached_property
    def _places(self) -> dict[tuple[str, str | None], list[int]]:
        """By tool and category, so that judging a tool costs only as much as its own rules."""
        places: dict[tuple[str, str | None], list[int]] = defaultdict(list)
        for place, rule in enumerate(self.rules):
            places[("", rule.category) if rule.category else (rule.tool, None)].append(place)
        return places

    def matches(self, tool: str, category: str | None, scope: Scope, call: Call) -> list[Match]:
        candidates = (rule for rule in self.in_order(tool, category) if rule.covers(scope))
        evaluated = (Match(rule, rule.when.evaluate(call)) for rule in candidates)
        return [match for match in evaluated if match.truth is not False]

    def outcomes(self, tool: str, category: str | None, scope: Scope, call: Call) -> "list[_Outcome]":
        own = list(outcomes(self.matches(tool, category, scope, call)))
        in_file = self.deployed.outcomes(tool, category, scope, call) if self.deployed else []
        fixed = [outcome for outcome in in_file if outcome.rule and outcome.rule.final]
        if not fixed or own == in_file:
            return own
        if len(fixed) == len(in_file):
            return fixed
        if any(rule and rule.decision == "ask" for rule, _ in fixed):
            # Or leaving a field out would take the request to an override's approvers, given a larger quorum.
            filed = {id(rule) for rule, _ in in_file}
            own = [o for o in own if not o.rule or o.rule.decision != "ask" or id(o.rule) in filed]
        return fixed + own

    def then(self, fallback: "Rules") -> "Rules":
        more = (
            replace(rule, name=f"{rule.name} (ability)", is_fallback=True, final=False)
            for rule in fallback.rules
        )
        return replace(self, rules=(*self.rules, *more))

    def default_for(self, effect: Effect) -> Decision:
        return self.default or ("allow" if effect == "read" else "ask")

    def check_tools(self, names: Collection[str], built_in: Collection[str]) -> None:
        """`names` are the agent's own tools, any of which replaces the built-in tool of that name."""
        for rule in self.rules:
            if rule.category or rule.tool in names:
                continue
            if rule.tool in built_in:
                raise DefinitionError(
                    f"{rule.where}: {rule.tool!r} is a built-in tool, and those skip the rules; "
                    "remove the rule, or give the agent its own tool of that name"
                )
            raise DefinitionError(
                f"{rule.where}: the agent has no tool {rule.tool!r}; {suggest(rule.tool, sorted(names))}"
            )

    def _name_default(self, effect: Effect) -> str:
        return "The default decision" if self.default else f"The default for {effect} tools"


def suggest(word: str, choices: Sequence[str]) -> str:
    """The end of a message about a `word` that is not among `choices`."""
    if close := get_close_matches(word.lower(), choices, n=1):
        return f"did you mean {close[0]!r}?"
    return f"use one of: {', '.join(choices)}" if choices else "there are none"


def _strictness(rule: Rule | None, default: Decision) -> tuple[int, ...]:
    decision, asking = (rule.decision, rule.asking) if rule else (default, Asking())
    return _STRICTNESS[decision], asking.quorum, asking.approvers is not None, not asking.allow_self


class _Outcome(NamedTuple):
    rule: Rule | None
    """None stands for the default."""
    doubt: Match | None
    """The unknown condition that this outcome hangs on."""


def outcomes(matches: list[Match]) -> Iterator[_Outcome]:
    """Every way that the unknowns could have fallen out, given matches in order of precedence."""
    for position, match in sorted(enumerate(matches), key=lambda pair: pair[1].rule.specificity):
        if not match.rule.final:
            continue
        # If this rule holds, narrower ones are ignored and nothing after it is reached.
        peers = [peer for peer in matches[:position] if peer.rule.specificity == match.rule.specificity]
        yield from _first_to_hold(peers, otherwise=match)
        if match.truth is True:
            return
    yield from _first_to_hold(matches, otherwise=None)


def _first_to_hold(matches: list[Match], otherwise: Match | None) -> Iterator[_Outcome]:
    doubt = otherwise if otherwise and otherwise.truth is not True else None
    for match in matches:
        if match.truth is True:
            yield _Outcome(match.rule, doubt)
            return
        yield _Outcome(match.rule, match)
        doubt = doubt or match
    yield _Outcome(otherwise.rule if otherwise else None, doubt)


def _reason(subject: str, decision: Decision, doubt: Match | None, winner: Rule | None = None) -> str:
    verdict = f"{subject} {_VERBS[decision]}"
    if doubt is None or not isinstance(doubt.truth, Unknown):
        return f"{verdict}."
    condition = "its condition" if doubt.rule is winner else f"the condition of rule '{doubt.rule.name}'"
    return f"{verdict}; {condition} could not be evaluated because {doubt.truth.why}."
