"""What a tool's schema says of the fields that rules test. The real conditions are tried on examples."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core.core_schema import DecimalSchema

from sayso.core.conditions import (
    FACTS_PREFIX,
    STATE_PREFIX,
    Call,
    Comparison,
    Condition,
    Truth,
    Unknown,
    Value,
)
from sayso.core.frozen import frozen
from sayso.core.record import Json
from sayso.core.rules import Rule, suggest
from sayso.tools.tool import AnyTool

_MOMENTS = {
    "date": ["2025-01-31"],
    "time": ["09:30:00", "09:30:00Z"],
    "date-time": ["2025-01-31T09:30:00", "2025-01-31T09:30:00Z"],
}
_TEXTS = ["text", *(each for examples in _MOMENTS.values() for each in examples)]
_EXAMPLES: dict[str, list[Any]] = {
    "number": [0],
    "integer": [0],
    "boolean": [True, False],
    "object": [{}],
    "null": [None],
    "string": _TEXTS,
}
_ANY_ITEM = [each for examples in _EXAMPLES.values() for each in examples]


class _AsRulesRead(GenerateJsonSchema):
    def decimal_schema(self, schema: DecimalSchema) -> Json:
        """In the model's schema it looks like `float | str`, which can also be a word."""
        return {"type": "number"}


@frozen
class Field:
    examples: list[Any]
    """One of each kind of value that it can have. None stands for a missing one too."""
    is_closed: bool = False
    """It can have no other values than these."""
    takes_numbers: bool = False
    lack: str | None = None
    """Why no call has it, if so."""

    def truths(self, comparison: Comparison) -> list[Truth]:
        probe = replace(comparison, field="it")
        schema = {"properties": {"it": {"type": "number"}}} if self.takes_numbers else {}
        return [probe.evaluate(Call({"it": example}, schema, None)) for example in self.examples]


_ANYTHING = Field([*_ANY_ITEM, *([each] for each in _ANY_ITEM)])


class Fields:
    def __init__(self, tool: AnyTool) -> None:
        self._tool = tool
        self._schema = tool.arguments._model.model_json_schema(schema_generator=_AsRulesRead)
        self.at = cache(self._find)

    def problems(self, rule: Rule) -> Iterator[tuple[str, str]]:
        """The place and the text of each comparison that could never be evaluated."""
        for comparison in comparisons(rule.when):
            field = self.at(comparison.field)
            if why := field.lack or self._mismatch(field, comparison):
                effect = "which gives calls the strictest outcome"
                yield (
                    comparison.where,
                    f"rule {rule.name!r} can never evaluate `{comparison}`, {effect}: {why}",
                )

    def paths(self, schemas: Iterable[Any] | None = None, levels: int = 3) -> Iterator[str]:
        """Those of the arguments that the schema names."""
        for schema in self._alternatives(schemas or [self._schema]) if levels else ():
            for name, inner in schema.get("properties", {}).items():
                yield name
                yield from (f"{name}.{path}" for path in self.paths([inner], levels - 1))

    def _mismatch(self, field: Field, comparison: Comparison) -> str | None:
        truths = field.truths(comparison)
        whys = [truth.why.removeprefix("it ") for truth in truths if isinstance(truth, Unknown)]
        if not whys or len(whys) < len(truths):
            return None
        needs_quotes = str in map(type, field.examples) and comparison.op in ("eq", "ne", "contains")
        is_bare = isinstance(comparison.value, Value) and comparison.value.text is None
        fix = "put the value in quotes" if needs_quotes and is_bare else "correct the operator or the value"
        return f"in {self._tool.name} the field {whys[0]}; {fix}"

    def _find(self, path: str) -> Field:
        if path.startswith(FACTS_PREFIX) and not self._tool.previewer:
            return Field(
                [None], lack=f"{self._tool.name} has no preview; give it one with @tool(preview=...)"
            )
        if path.startswith((STATE_PREFIX, FACTS_PREFIX)):
            return _ANYTHING
        schemas, may_be_missing = self._alternatives([self._schema]), False
        for depth, key in enumerate(path.split(".")):
            inner = [each for schema in schemas for each in _schemas_at(schema, key)]
            if not inner:
                names = sorted({name for schema in schemas for name in schema.get("properties", ())})
                hint = suggest(key, names) if names or not depth else "a path goes only through objects"
                return Field([None], lack=f"{self._tool.name} has no field {key!r} there; {hint}")
            # Validation fills in the defaults of parameters, but an edit need not give those further in.
            may_be_missing |= depth > 0 and any(key not in schema.get("required", ()) for schema in schemas)
            schemas = self._alternatives(inner)
        if not all(_choices(schema) or schema.get("type") in (*_EXAMPLES, "array") for schema in schemas):
            return _ANYTHING
        return Field(
            [each for schema in schemas for each in self._examples(schema)] + [None] * may_be_missing,
            is_closed=all(_choices(each) or each["type"] in ("boolean", "null") for each in schemas),
            takes_numbers=any(schema.get("type") in ("number", "integer") for schema in schemas),
        )

    def _examples(self, schema: Json, *, is_item: bool = False) -> list[Any]:
        kind = schema.get("type")
        if choices := _choices(schema):
            return choices
        if kind == "array" and not is_item:
            items = self._alternatives([*schema.get("prefixItems", ()), schema.get("items", {})])
            return [[each] for item in items for each in self._examples(item, is_item=True)]
        if kind == "string":
            return _MOMENTS.get(schema.get("format", ""), _TEXTS)
        return _EXAMPLES.get(str(kind), _ANY_ITEM)

    def _alternatives(self, schemas: Iterable[Any]) -> list[Json]:
        """With references and unions written out. One that is not understood stays, and admits anything."""
        definitions = self._schema.get("$defs", {})
        pending, seen = list(schemas), set()
        found: list[Json] = []
        for schema in pending:
            if not isinstance(schema, dict):
                found.append({})
            elif reference := schema.get("$ref"):
                pending += [] if reference in seen else [definitions.get(reference.removeprefix("#/$defs/"))]
                seen.add(reference)
            elif union := schema.get("anyOf") or schema.get("oneOf"):
                pending += union
            else:
                found.append(schema)
        return found


def comparisons(condition: Condition) -> Iterator[Comparison]:
    """With each `in` a list as so many `eq`."""
    if not isinstance(condition, Comparison):
        yield from (each for part in condition.parts for each in comparisons(part))
    elif isinstance(condition.value, tuple):
        yield from (replace(condition, op="eq", value=each) for each in condition.value)
    else:
        yield condition


def _choices(schema: Json) -> list[Any]:
    return [schema["const"]] if "const" in schema else list(schema.get("enum", ()))


def _schemas_at(schema: Json, key: str) -> list[Any]:
    if isinstance(schema.get("type"), str) and schema["type"] != "object":
        return []
    if key in schema.get("properties", ()):
        return [schema["properties"][key]]
    others = schema.get("additionalProperties", "properties" not in schema)
    return [] if others is False else [others]
