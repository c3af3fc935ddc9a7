"""The part that each rule played in a judgement."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from sayso.core.conditions import Call, Truth
from sayso.core.rules import Judgement, Rule, Rules, Scope

Part = Literal["decides", "out_of_scope", "does_not_hold", "overridden", "not_reached", "outweighed"]
"""An `outweighed` rule might have decided, but another possible outcome is at least as strict."""


class Step(NamedTuple):
    rule: Rule
    part: Part
    truth: Truth | None = None
    """None if it is out of scope."""
    by: Rule | None = None
    """The final rule that overrides it, or the earlier one that keeps it from being reached."""


def steps(
    rules: Rules, judgement: Judgement, tool: str, category: str | None, scope: Scope, call: Call
) -> Iterator[Step]:
    """In order of precedence."""
    matches = rules.matches(tool, category, scope, call)
    truths = {match.rule.name: match.truth for match in matches}
    possible = {outcome.rule.name for outcome in rules.outcomes(tool, category, scope, call) if outcome.rule}
    holding = [match.rule for match in matches if match.truth is True]
    final = min((rule for rule in holding if rule.final), key=lambda rule: rule.specificity, default=None)
    first = next((rule for rule in holding if not _overrides(final, rule)), None)

    for rule in rules.in_order(tool, category):
        truth = truths.get(rule.name, False)
        if not rule.covers(scope):
            yield Step(rule, "out_of_scope")
        elif truth is False:
            yield Step(rule, "does_not_hold", truth)
        elif rule.name in possible:
            decides = rule.name in (judgement.rule, *judgement.joined)
            yield Step(rule, "decides" if decides else "outweighed", truth)
        elif _overrides(final, rule):
            yield Step(rule, "overridden", truth, final)
        elif first is None or first.name not in possible:  # By a final rule of the deployed file.
            yield Step(rule, "overridden", truth, next((r for r in rules.rules if r.name in possible), None))
        else:
            yield Step(rule, "not_reached", truth, first)


def _overrides(final: Rule | None, rule: Rule) -> bool:
    return final is not None and final.specificity < rule.specificity
