"""The `when` of a rule. A condition is true, false or unknown; it never guesses and never raises."""

import dataclasses
import json
import operator
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime, time
from decimal import Decimal, InvalidOperation
from typing import Any

from sayso.core.frozen import frozen
from sayso.core.record import Json

STATE_PREFIX = "$state."
FACTS_PREFIX = "$facts."
ORDERINGS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
OPERATORS = ("eq", "ne", *ORDERINGS, "in", "contains")

Moment = date | time


@frozen
class Unknown:
    why: str
    """Names the field but never its value, since it reaches logs and the model."""


Truth = bool | Unknown


@frozen
class Value:
    """A value from a rule file, in each way that it can be read. The field's type picks the reading."""

    text: str | None = None
    number: Decimal | None = None
    flag: bool | None = None
    moment: Moment | None = None

    @property
    def kind(self) -> str:
        return next(_kind(x) for x in (self.number, self.moment, self.flag, self.text) if x is not None)

    def __str__(self) -> str:
        if self.text is not None:
            return json.dumps(self.text, ensure_ascii=False)
        return json.dumps(self.flag) if self.number is None else str(self.number)


@frozen
class Call:
    """What conditions can see of a tool call."""

    args: Json
    schema: Json
    state: Any
    facts: Json | None = None


@frozen
class All:
    parts: tuple["Condition", ...]

    def evaluate(self, call: Call) -> Truth:
        return _negate(_any(_negate(part.evaluate(call)) for part in self.parts))

    def __str__(self) -> str:
        return f"({' and '.join(map(str, self.parts))})" if self.parts else "always"


@frozen
class AnyOf:
    parts: tuple["Condition", ...]

    def evaluate(self, call: Call) -> Truth:
        return _any(part.evaluate(call) for part in self.parts)

    def __str__(self) -> str:
        return f"({' or '.join(map(str, self.parts))})"


@frozen
class Comparison:
    field: str
    op: str
    value: Value | tuple[Value, ...]
    """Only `in` takes several."""
    where: str = dataclasses.field(default="", compare=False)

    def evaluate(self, call: Call) -> Truth:
        place = _find(self.field, call)
        truth = place if isinstance(place, Unknown) else self._test(place)
        return Unknown(f"{self.field} {truth.why}") if isinstance(truth, Unknown) else truth

    def __str__(self) -> str:
        value = f"[{', '.join(map(str, self.value))}]" if isinstance(self.value, tuple) else self.value
        return f"{self.field} {self.op} {value}"

    def _test(self, place: "_Place") -> Truth:
        found, value = place.read(), self.value
        if isinstance(found, Unknown):
            return found
        if isinstance(value, tuple):
            return _any(_equal(found, option) for option in value)
        if self.op in ORDERINGS:
            return _order(ORDERINGS[self.op], found, value)
        if self.op in ("eq", "ne"):
            return _equal(found, value) if self.op == "eq" else _negate(_equal(found, value))
        if self.op == "contains" and isinstance(found, list):
            return _any(_holds(place.child(index).read(), value) for index in range(len(found)))
        if value.text is not None:
            if self.op == "contains" and isinstance(found, str | dict):
                return value.text in found
            if self.op == "in" and isinstance(found, str):
                return found in value.text
        return Unknown(f"is {_kind(found)}, so '{self.op}' cannot test it with {value.kind}")


Condition = All | AnyOf | Comparison
ALWAYS = All(())


def to_moment(text: str) -> Moment | None:
    """Only the extended ISO 8601 forms, so that `20250131` stays a number."""
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            return date.fromisoformat(text)
        if re.match(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d", text):
            return datetime.fromisoformat(text)
        return time.fromisoformat(text) if re.match(r"\d\d:\d\d", text) else None
    except ValueError:
        return None


def _any(truths: Iterable[Truth]) -> Truth:
    result: Truth = False
    for truth in truths:
        if truth is True:
            return True
        if result is False:
            result = truth
    return result


def _negate(truth: Truth) -> Truth:
    return truth if isinstance(truth, Unknown) else not truth


def _equal(found: object, value: Value) -> Truth:
    if isinstance(found, bool) and value.flag is not None:
        return found == value.flag
    if isinstance(found, str) and value.text is not None and value.moment is None:
        return found == value.text
    return _order(operator.eq, found, value)


def _order(holds: Callable[[Any, Any], Any], found: object, value: Value) -> Truth:
    if isinstance(found, str) and value.moment is not None:
        found = to_moment(found) or found
    # Text comes last: by the alphabet, "99" is more than "100".
    wanted = next((x for x in (value.number, value.moment) if x is not None), value.text)
    if _kind(found) == _kind(wanted):
        return bool(holds(found, wanted))
    return Unknown(f"is {_kind(found)}, not {value.kind}")


def _holds(item: object, value: Value) -> Truth:
    truth = item if isinstance(item, Unknown) else _equal(item, value)
    return Unknown(f"has an item that {truth.why}") if isinstance(truth, Unknown) else truth


def _kind(thing: object) -> str:
    """Two things can be compared when they are of one kind."""
    match thing:
        case bool():
            return "a boolean"
        case Decimal():
            return "a number"
        case str():
            return "text"
        case datetime() | time():
            name = "a date and time" if isinstance(thing, datetime) else "a time"
            return f"{name} {'with' if thing.tzinfo else 'without'} a zone"
        case date():
            return "a date"
        case list():
            return "a list"
        case None:
            return "null"
        case _:
            return "an object"


@frozen
class _Place:
    """A part of the arguments or the state, with the schemas that may describe it."""

    content: Any
    schemas: tuple[Any, ...]
    definitions: Json

    def child(self, key: str | int) -> "_Place":
        schemas = tuple(inner for schema in self._alternatives() for inner in _schemas_at(schema, key))
        return _Place(self.content[key], schemas, self.definitions)

    def read(self) -> object:
        """The content with every kind of number as a Decimal, or why it cannot be compared."""
        content = self.content
        if content is None:
            return Unknown("is null")
        if isinstance(content, float):
            content = Decimal(repr(content))  # 0.1 as it was written, not its binary neighbour
        elif type(content) is int or (isinstance(content, str) and self._admits_number()):
            try:
                content = Decimal(content)
            except InvalidOperation:
                return content
        if isinstance(content, Decimal) and not content.is_finite():
            return Unknown("is not a finite number")
        return content

    def _admits_number(self) -> bool:
        types = (schema.get("type") for schema in self._alternatives())
        return any(name in ("number", "integer") for t in types for name in (t if type(t) is list else [t]))

    def _alternatives(self) -> Iterator[Json]:
        pending, seen = list(self.schemas), set()
        while pending:
            schema = pending.pop()
            if isinstance(schema, dict) and id(schema) not in seen:
                seen.add(id(schema))
                yield schema
                pending.append(self.definitions.get(schema.get("$ref", "").removeprefix("#/$defs/")))
                pending.extend(inner for key in ("anyOf", "oneOf", "allOf") for inner in schema.get(key, ()))


def _schemas_at(schema: Json, key: str | int) -> list[Any]:
    if isinstance(key, int):
        prefix = schema.get("prefixItems", ())
        return [prefix[key] if key < len(prefix) else schema.get("items")]
    if key in schema.get("properties", ()):
        return [schema["properties"][key]]
    # A dict with constrained keys has one pattern, and validation has already held the key to it.
    return [schema.get("additionalProperties"), *schema.get("patternProperties", {}).values()]


def _find(field: str, call: Call) -> _Place | Unknown:
    keys = field.split(".")
    if field.startswith((STATE_PREFIX, FACTS_PREFIX)):
        place, keys = _Place(call.state if field.startswith(STATE_PREFIX) else call.facts, (), {}), keys[1:]
    else:
        place = _Place(call.args, (call.schema,), call.schema.get("$defs", {}))
    for key in keys:
        if not isinstance(place.content, dict) or key not in place.content:
            return Unknown("is missing")
        place = place.child(key)
    return place
