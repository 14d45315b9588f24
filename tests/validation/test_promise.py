"""What the schema promises is what the executor accepts: no less, and no more than the listed repairs."""

import json
import re
from ast import literal_eval
from dataclasses import make_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, Flag, IntEnum
from pathlib import Path
from typing import Annotated, Literal, TypedDict
from uuid import UUID

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from pydantic import BeforeValidator, Field, JsonValue, create_model

from tests.tools import executor_of
from toolkit import InvalidArguments, Tool, ToolExecutor, ToolRegistry

Color = Enum("Color", {"RED": "red", "BLUE": "blue"})
Level = IntEnum("Level", {"LOW": 0, "HIGH": 1})
Access = Flag("Access", "READ WRITE")
LEAVES = [
    *(Access, timedelta, dict[float, int], dict[bool, str], frozenset[str], Literal[0.5, 2]),
    *(str, int, float, bool, date, datetime, time, UUID, Decimal, Path, Color, Level, JsonValue),
    *(Literal["a", "b"], Literal[1, 2], Literal[True], Literal["a", 1, None], set[int], dict[int, str]),
    *(Annotated[int, Field(ge=1, le=5)], Annotated[str, Field(min_length=1, max_length=3)]),
    *(make_dataclass("Span", [("start", date), ("days", int, 1)]), TypedDict("Row", {"n": int}, total=False)),
]
hints = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: st.one_of(
        inner.map(lambda hint: list[hint]),
        inner.map(lambda hint: dict[str, hint]),
        inner.map(lambda hint: hint | None),
        inner.map(lambda hint: Annotated[hint, BeforeValidator(lambda value: value)]),
        st.tuples(inner, inner).map(lambda pair: pair[0] | pair[1]),
        st.tuples(inner, inner).map(lambda pair: tuple[pair]),
        inner.filter(lambda hint: "Row" not in repr(hint)).map(
            lambda hint: create_model("Model", needed=(hint, ...), spare=(hint, None))
        ),
    ),
    max_leaves=4,
)
FORMATS = {
    "date": st.dates().map(date.isoformat),
    "date-time": st.datetimes().map(lambda value: value.isoformat() + "Z"),
    "time": st.times().map(lambda value: value.isoformat() + "Z"),
    "duration": st.integers(0, 999).map("PT{}M".format),
    "uuid": st.uuids().map(str),
}
NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.integers()


def values(schema):
    """Draw from the schema alone, as a model does."""
    kind = schema.get("type")
    if "anyOf" in schema:
        return st.one_of(map(values, schema["anyOf"]))
    if "enum" in schema or "const" in schema:
        return st.sampled_from(schema.get("enum") or [schema["const"]])
    if kind == "integer":
        whole = st.integers(schema.get("minimum"), schema.get("maximum"))
        return whole | whole.map(float)
    if schema.get("format") in FORMATS:
        return FORMATS[schema["format"]]
    if "pattern" in schema:
        return st.from_regex(schema["pattern"], fullmatch=True)
    if kind == "string":
        return st.text(min_size=schema.get("minLength", 0), max_size=schema.get("maxLength", 8))
    if "prefixItems" in schema:
        return st.tuples(*map(values, schema["prefixItems"])).map(list)
    if kind == "array":
        return st.lists(values(schema["items"]), max_size=3, unique=schema.get("uniqueItems", False))
    if "properties" in schema:
        parts = {name: values(part) for name, part in schema["properties"].items()}
        return st.fixed_dictionaries(
            {name: parts.pop(name) for name in schema.get("required", ())}, optional=parts
        )
    if kind == "object":
        inner = schema["additionalProperties"]
        names = schema.get("propertyNames", {"type": "string"})
        # Two spellings of one number would be refused as a repeated key.
        keys = st.integers(-9, 9).map(str) if "pattern" in names else values(names)
        return st.dictionaries(keys, values({} if inner is True else inner), max_size=3)
    simple = {"number": NUMBERS, "boolean": st.booleans(), "null": st.none()}
    return simple[kind] if kind else st.one_of(*simple.values(), st.text(), st.lists(NUMBERS, max_size=2))


seeded = settings(max_examples=300, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


@seeded
@given(hints, hints, st.data())
def test_a_value_that_the_schema_allows_is_accepted(first, second, data):
    def tool(a: first, b: second = None): ...

    executor = executor_of(tool)
    schema = executor.registry["tool"].parameters
    arguments = data.draw(values(schema))
    Draft202012Validator(schema).validate(arguments)
    for each in (executor, foreign_twin(executor)):
        result = each.execute("tool", json.dumps(arguments))
        assert result.ok or is_ambiguous(result, arguments), result.content


def is_ambiguous(result, arguments):
    """The one exception: pydantic would misread `true` for `Literal[1] | bool`, so that call is refused."""
    reasons = result.content.splitlines()[1:-1]
    has_lookalike = re.search(r"true|false|\b[01]\b", json.dumps(arguments))
    return has_lookalike and all(each.endswith("write it in another form") for each in reasons)


def foreign_twin(executor):
    """Make an executor whose tool has only the JSON Schema of this one's."""
    schema = executor.registry["tool"].parameters
    return ToolExecutor(ToolRegistry([Tool.from_schema("tool", None, schema, dict)]))


ODD = [
    *(None, True, False, 0, 1, 3, 7, -1, 1.0, 0.5, 2**63, 1e22, float("nan"), float("inf")),
    *("", "a", "A", "RED", "1", "1.0", "01", " 1", "yes", "true", "None", "null", "86400", "1e3", "4,5"),
    *("NaN", "2030-01-02", "2030-01-02T00:00:00Z", "[1]", "{}"),
    *([], {}, [1, 1], [[1]], {"item": [1]}, {"1": 1, "1.0": 2}, {"yes": "a"}),
]


def spoil(value, data):
    """Change one place in a value."""
    if isinstance(value, dict | list) and value and data.draw(st.integers(0, 3)):
        step = data.draw(st.sampled_from([*value] if isinstance(value, dict) else range(len(value))))
        copy = value.copy()
        copy[step] = spoil(value[step], data)
        return copy
    near = [json.dumps(value), repr(value), [value], {"item": value}]
    near += [value | {"other": 1}] if isinstance(value, dict) else []
    return data.draw(st.sampled_from(near) | st.sampled_from(ODD))


def is_listed_repair(sent, used):
    """Say whether `used` is `sent`, but for the repairs that the docs list."""
    if isinstance(sent, str) and isinstance(used, str):
        return sent.lower() == used.lower()
    if isinstance(sent, str):
        if sent in ("", "null", "None"):
            return used is None
        try:
            return is_listed_repair(json.loads(sent), used)
        except ValueError:
            return is_listed_repair(literal_eval(sent), used)
    if isinstance(sent, dict) and isinstance(used, list):
        return sent.keys() == {"item"} and is_listed_repair(sent["item"], used)
    if isinstance(sent, dict) and isinstance(used, dict):
        kept = all(is_listed_repair(value, used.get(key)) for key, value in sent.items())
        return kept and used.keys() <= sent.keys()
    if isinstance(sent, list) and isinstance(used, list):
        return len(sent) == len(used) and all(map(is_listed_repair, sent, used, strict=True))
    if type(sent) is float and type(used) in (int, str):  # an integer's digits, or a Decimal's
        return Decimal(repr(sent)) == Decimal(used)
    return sent == used and isinstance(sent, bool) == isinstance(used, bool)


def with_null_for_optionals(schema):
    """`X | None = None` is offered as plain X, and takes null all the same."""
    if not isinstance(schema, dict):
        return [*map(with_null_for_optionals, schema)] if isinstance(schema, list) else schema
    copy = {keyword: with_null_for_optionals(value) for keyword, value in schema.items()}
    for name in copy.get("properties", {}).keys() - copy.get("required", ()):
        copy["properties"][name] = {"anyOf": [copy["properties"][name], {"type": "null"}]}
    return copy


@settings(seeded, max_examples=250)
@given(hints, st.booleans(), st.data())
def test_what_is_accepted_is_allowed_or_a_listed_repair_on_either_route(hint, is_foreign, data):
    def tool(a: hint):
        return repr(a)

    def note(ctx):
        used.append(ctx.repaired_json)
        yield

    executor = executor_of(tool)
    executor = (foreign_twin(executor) if is_foreign else executor).using(middleware=[note])
    schema = executor.registry["tool"].parameters
    valid = data.draw(values(schema))
    for _ in range(4):
        used = []
        sent = {"a": spoil(valid["a"], data)}
        quick = executor.execute("tool", json.dumps(sent))
        careful = executor.execute(
            "tool", f"```{json.dumps(sent)}```"
        )  # no fenced call is valid as it stands
        assert quick.ok == careful.ok
        assert quick.content == careful.content or (quick.ok and is_foreign and quick.value == careful.value)
        if not quick.ok:
            assert isinstance(quick.error, InvalidArguments)
            continue
        for arguments in map(json.loads, used):
            assert is_listed_repair(sent, arguments)
            assert is_allowed(arguments, schema)


def is_allowed(arguments, schema):
    return Draft202012Validator(with_null_for_optionals(schema)).is_valid(arguments)
