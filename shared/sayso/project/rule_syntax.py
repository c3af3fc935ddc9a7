"""What each key of a rule file means. Whatever could be misread is refused, with its line."""

import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import TypeVar, get_args

from sayso.core.conditions import (
    ALWAYS,
    FACTS_PREFIX,
    OPERATORS,
    ORDERINGS,
    STATE_PREFIX,
    All,
    AnyOf,
    Comparison,
    Condition,
    Value,
    to_moment,
)
from sayso.core.durations import to_seconds
from sayso.core.people import People
from sayso.core.rules import DEFAULT_EXPIRY_SECONDS, Decision, OnExpiry, Rule, Rules
from sayso.project.asking_syntax import ASKING_KEYS, read_asking
from sayso.project.yaml_file import FLAGS, Node

_ASK_KEYS = ("expires_in", "on_expiry", *ASKING_KEYS)
_RULE_KEYS = ("name", "scope", "tool", "category", "when", "decision", "final", *_ASK_KEYS)
_COMPARISON_KEYS = ("field", "op", "value")
_GROUPS: dict[str, type[All | AnyOf]] = {"all": All, "any": AnyOf}
_DECISIONS: tuple[Decision, ...] = get_args(Decision)
_EXPIRY_ACTIONS: tuple[OnExpiry, ...] = get_args(OnExpiry)

_NUMBER = re.compile(r"[-+]?([0-9]+(_[0-9]+)*(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]{1,15})?", re.IGNORECASE)
_OCTAL_HEX_OR_BINARY = re.compile(r"[-+]?0([0-9_]+|x[0-9a-fA-F_]+|o[0-7_]+|b[01_]+)")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|nan)", re.IGNORECASE)

_Word = TypeVar("_Word", bound=str)


def read_rules(root: Node, people: People) -> Rules:
    if root.content is None:
        return Rules(people=people, where=root.where)
    file = root.entries("the file", ("default_decision", "rules"))
    default = _word(file, "default_decision", _DECISIONS) if "default_decision" in file else None
    nodes = file["rules"].items("'rules'") if "rules" in file and file["rules"].content is not None else []

    rules: list[Rule] = []
    named: dict[str, Node] = {}
    counts: Counter[str] = Counter()
    for node in nodes:
        rule = read_rule(node, counts, people)
        if rule.name in named:
            raise node.keys.get("name", node).error(
                f"the name {rule.name!r} is taken by the rule at {named[rule.name].where}"
            )
        named[rule.name] = node
        counts[rule.category or rule.tool] += 1
        rules.append(rule)
    return Rules(tuple(rules), default, people, file.get("default_decision", root).where)


def read_rule(node: Node, earlier_by_tool: Counter[str], people: People) -> Rule:
    kind = "category" if "category" in node.keys else "tool"
    rule = node.entries("a rule", _RULE_KEYS, required=(kind, "decision"))
    if "tool" in rule and kind == "category":
        raise node.keys["category"].error("a rule has 'tool' or 'category', not both")
    subject, decision = _text(rule, kind), _word(rule, "decision", _DECISIONS)
    for name in _ASK_KEYS:
        if name in rule and decision != "ask":
            raise node.keys[name].error(f"{name!r} applies only to 'ask', and this rule says {decision!r}")
    expiry = _expiry(rule["expires_in"]) if "expires_in" in rule else DEFAULT_EXPIRY_SECONDS
    return Rule(
        # Counted by tool, so that rules for other tools can come and go while a request names this one.
        name=_text(rule, "name") if "name" in rule else f"{subject} #{earlier_by_tool[subject] + 1}",
        tool=subject if kind == "tool" else "",
        category=subject if kind == "category" else None,
        decision=decision,
        where=rule[kind].where,
        scope=_scope(rule["scope"]) if "scope" in rule else (),
        when=_condition(rule["when"]) if "when" in rule else ALWAYS,
        final="final" in rule and rule["final"].flag("'final'"),
        expires_in_seconds=expiry,
        asking=read_asking(rule, people, expiry),
        on_expiry=_word(rule, "on_expiry", _EXPIRY_ACTIONS) if "on_expiry" in rule else "continue",
    )


def _text(entries: dict[str, Node], key: str) -> str:
    return entries[key].name(repr(key))


def _word(entries: dict[str, Node], key: str, choices: Sequence[_Word]) -> _Word:
    return entries[key].word(repr(key), choices)


def _scope(node: Node) -> tuple[str, ...]:
    globs = tuple(glob.strip() for glob in node.text("'scope'").split("/"))
    if len(globs) > 3 or not all(globs):
        raise node.error(
            f"{node.content!r} is not a scope; write tenant, tenant/environment or "
            "tenant/environment/agent, with * for any"
        )
    return globs


def _expiry(node: Node) -> float | None:
    text = node.text("'expires_in'")
    try:
        return None if text.strip().lower() == "never" else to_seconds(text)
    except ValueError as error:
        raise node.error(f"{error}, or write never") from None


def _condition(node: Node) -> Condition:
    entries = node.entries("a condition", (*_COMPARISON_KEYS, *_GROUPS))
    for key, group in _GROUPS.items():
        if key not in entries:
            continue
        if len(entries) > 1:
            raise node.error(f"{key!r} must be the only key of its condition; move the others into its list")
        if parts := entries[key].items(repr(key)):
            return group(tuple(map(_condition, parts)))
        raise entries[key].error(f"{key!r} needs at least one condition")
    node.entries("a condition", _COMPARISON_KEYS, required=_COMPARISON_KEYS)
    op = _word(entries, "op", OPERATORS)
    return Comparison(_field(entries["field"]), op, _operand(op, entries["value"]), entries["field"].where)


def _field(node: Node) -> str:
    field = node.text("'field'").strip()
    if field.startswith("$") and not field.startswith((STATE_PREFIX, FACTS_PREFIX)):
        raise node.error(
            f"{field!r} is not a field; a path in the session's state starts with '$state.', "
            "and one in the preview's facts with '$facts.'"
        )
    if not all(field.split(".")):
        raise node.error(f"{field!r} is not a field; write a name, or names joined by dots")
    return field


def _operand(op: str, node: Node) -> Value | tuple[Value, ...]:
    if isinstance(node.content, list):
        if op != "in":
            raise node.error(f"{op!r} takes a single value; for a list use 'in', or 'any' or 'all'")
        return tuple(map(_value, node.content))
    value = _value(node)
    if op == "in" and value.text is None:
        raise node.error(f"'in' takes a list or text; write [{node.content}]")
    if op in ORDERINGS and not _has_order(value):
        raise node.error(
            f"{op!r} cannot compare with {node.content!r}; write a number without separators or units "
            "(1000.50), a date (2025-01-31) or a time (09:30)"
        )
    return value


def _has_order(value: Value) -> bool:
    if value.number is not None or value.moment is not None:
        return True
    # Any other text with a digit, such as "1,000" or "$100", was not meant to go by the alphabet.
    return value.flag is None and not re.search(r"\d", value.text or "")


def _value(node: Node) -> Value:
    text = node.text("'value'")
    word = text.strip()
    number = Decimal(word) if _NUMBER.fullmatch(word) else None
    flag = FLAGS.get(word.lower())
    if not node.quoted:
        if _OCTAL_HEX_OR_BINARY.fullmatch(word):
            raise node.error(
                f'{word} is ambiguous; write a decimal number without leading zeros, or "{word}" for text'
            )
        if _NOT_FINITE.fullmatch(word):
            raise node.error(f"{word} is not a finite number")
        if number is not None or word.lower() in ("true", "false"):
            return Value(number=number, flag=flag)
    return Value(text, number, flag, to_moment(word))
