"""A call with one meaning is read, and any other is refused."""

import json
import os
from ast import literal_eval
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from ipaddress import IPv4Network
from pathlib import Path
from random import Random
from typing import Annotated, Literal
from uuid import UUID
from warnings import catch_warnings

import pytest
from pydantic import UUID1, BaseModel, DirectoryPath, Field, JsonValue

from tests.tools import echo_of, executor_of, send
from toolkit import InvalidArguments, Tool, ToolExecutor, ToolRegistry, UnknownToolError

Color = Enum("Color", {"RED": "red"})


class Cat(BaseModel):
    kind: Literal["cat"]
    age: int | None = None


class Dog(BaseModel):
    kind: Literal["dog"]


def foreign(schema):
    return ToolExecutor(ToolRegistry([Tool.from_schema("echo", None, schema, dict)]))


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ('{"x": "a\r\nb\tc"}', "a\r\nb\tc"),
        ('{"x": {"a\nb": "\\\\\n"}}', {"a\nb": "\\\n"}),
        ('{"x": [1, [2,\n],],}', [1, [2]]),
        ('{"x": [",]", ",}"],}', [",]", ",}"]),
        ("{'x': [True, False, None, 'True, None']}", [True, False, None, "True, None"]),
        ("""{'x': ["Ann's", 'say "hi"', 'it\\'s']}""", ["Ann's", 'say "hi"', "it's"]),
        (r"{'x': 'C:\\new \xa0 \u00e9 \U0001f600'}", "C:\\new \xa0 é 😀"),
        ('{}{"x": 1}', 1),
        ('{} {}\n{"x": 1}', 1),
        ('{"x": 1}{"x": 1}', 1),
        ("{'x': 1}\n{\"x\":1,}", 1),
        ('{"x": 1, "x": 1}', 1),
        ("```json\n{'x': 1,}\n```", 1),
        (json.dumps("{'x': True}"), True),
    ],
)
def test_text_that_can_only_be_a_slip_for_json(text, meant):
    assert repr(echo_of(JsonValue).execute("echo", text).value) == repr([meant])
    assert repr(foreign({"properties": {"x": {}}}).execute("echo", text).value) == repr({"x": meant})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (r'{"x": "C:\data\new"}', "not valid JSON"),
        (r"{'x': 'C:\data\new'}", "not valid JSON"),
        (r"{'x': 'C:\users'}", "not valid JSON"),
        ('{"x": "ls \\\n -l"}', "not valid JSON"),
        ('{"x": "a\x00b"}', "not valid JSON"),
        ('{"x": [1,,]}', "not valid JSON"),
        ('{"x": [,]}', "not valid JSON"),
        ("{'x': 'it's'}", "not valid JSON"),
        ("{'x': 'a' 'b'}", "not valid JSON"),
        ("{'x': 1 + 1}", "not valid JSON"),
        ('{"x": 3,', "incomplete"),
        ("{'x': 'buy mi", "incomplete"),
        ('{"x": "one\ntw', "incomplete"),
        ('{}{"x": 1', "incomplete"),
        ('{"x": 1}{"x": 1', "incomplete"),
        ('{"x": 1}{}', "one JSON object"),
        ('{"x": 1}{"x": true}', "one JSON object"),
        ('{"x": 1.0}{"x": 1.00000000000000000001}', "one JSON object"),
        ("{'x': 1, \"x\": 2}", "'x' twice"),
        ('{"x": 1, "x": true}', "'x' twice"),
        ('{"x": [0], "x": [false]}', "'x' twice"),
        ('{"x": 1.00000000000000000001, "x": 1.0}', "'x' twice"),
    ],
)
def test_text_with_no_sure_meaning(text, cause):
    result = echo_of(JsonValue, None).execute("echo", text)
    assert isinstance(result.error, InvalidArguments)
    assert cause in result.content


@pytest.mark.parametrize("key", ["arguments", "parameters", "args", "input"])
def test_a_wrapper_is_opened(key):
    for inside in ({"x": "2"}, '{"x": 2}', {"arguments": {"x": 2}}):
        assert echo_of(int).execute("echo", {key: inside}).value == [2]
    assert echo_of(int, 3).execute("echo", {key: {}}).value == [3]
    assert not echo_of(int, 3).execute("echo", {key: {"x": 2}, "x": 1}).ok
    assert not echo_of(int, 3).execute("echo", {key: 2}).ok


def test_a_parameter_is_never_taken_for_a_wrapper():
    def tool(input: dict[str, int] | None = None, n: int = 0):
        return [input, n]

    assert executor_of(tool).execute("tool", {"input": {"n": "2"}}).value == [{"n": 2}, 0]


def test_a_schema_that_takes_any_key_is_unwrapped_only_where_it_needs_another():
    schema = {"properties": {"n": {"type": "integer"}}, "additionalProperties": True}
    sent = '{"input": {"n": 2},}'
    assert foreign(schema).execute("echo", sent).value == {"input": {"n": 2}}
    assert foreign(schema | {"required": ["n"]}).execute("echo", sent).value == {"n": 2}


@pytest.mark.parametrize(
    ("hint", "text", "meant"),
    [
        (list[list[int]], '{"item": [{"item": ["1"]}]}', [[1]]),
        (tuple[int, int] | None, '{"item": [1, 2]}', (1, 2)),
        (list[int] | dict[str, list[int]], '{"item": ["1"]}', InvalidArguments),
        (list[int] | dict[str, list[int]], '{"item": [1]}', {"item": [1]}),
        (list[int], '{"item": [1], "more": [2]}', InvalidArguments),
        (list[str], "\"['a', 'b',]\"", ["a", "b"]),
        (set[int], '[1, "1"]', InvalidArguments),
        (Color, '"RED"', Color.RED),
        (list[Literal["ok", "OK", "no"]], '["OK", "ok", "No"]', ["OK", "ok", "no"]),
        (Literal["ok", "OK"], '"Ok"', InvalidArguments),
        (Literal["µs"], '"μs"', InvalidArguments),
        (Literal["auto"] | str, '"AUTO"', "AUTO"),
        (Annotated[Cat | Dog, Field(discriminator="kind")], '{"kind": "Dog"}', Dog(kind="dog")),
        (Cat, '{"kind": "cat", "age": "None"}', Cat(kind="cat")),
        (str, "4711", InvalidArguments),
        (list[int], '"4,5"', InvalidArguments),
        (list[int], '"[4, 5"', InvalidArguments),
    ],
)
def test_a_value_is_repaired_only_where_it_has_one_meaning(hint, text, meant):
    result = send(hint, text)
    assert isinstance(result.error, meant) if meant is InvalidArguments else result.value == [meant]


@pytest.mark.parametrize("text", ['""', '"null"', '"None"'])
def test_text_for_nothing(text):
    for hint in (int, bool, Decimal, UUID, UUID1, IPv4Network, Color, list[str], Cat):
        assert send(hint | None, text, default=None).value == [None], hint
        assert not send(hint, text).ok
    assert send(int, text, default=3).value == [3]
    for hint in (str, str | None, int | str, JsonValue):
        assert send(hint, text, default=None).value == [json.loads(text)]


def test_an_empty_string_is_refused_where_null_and_the_default_differ():
    assert send(int | None, '"null"', default=3).value == [None]
    assert "x: expected an integer or null" in send(int | None, '""', default=3).content


def test_an_empty_string_is_no_optional_path():
    for hint in (Path, Path | None, DirectoryPath | None):
        assert send(hint, '""', default=None).value == [None], hint
    assert send(Path, '""', default=Path("out")).value == [Path("out")]
    assert "x: expected a path or null" in send(Path | None, '""', default=Path("out")).content
    assert send(Path | None, '"None"', default=None).value == [Path("None")]
    assert send(Path | str, '""', default="out").value == ["out"]
    assert send(str | Path, '""', default="out").value == [""]


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object", "allOf": [{"maxLength": 3}]},
        {"allOf": [{"maxLength": 3}, {"type": "object"}]},
        {"allOf": [{"maxLength": 3}], "anyOf": [{"type": "object"}, {"type": "null"}]},
        {"type": "object", "$ref": "#/$defs/short"},
    ],
)
def test_json_in_a_string_is_not_held_to_the_rules_for_text(schema):
    executor = foreign({"properties": {"x": schema}, "$defs": {"short": {"maxLength": 3}}})
    assert executor.execute("echo", {"x": '{"a": 1}'}).value == {"x": {"a": 1}}
    assert not executor.execute("echo", {"x": "[1]"}).ok


def test_a_name_with_one_meaning():
    def get_tide():
        return "high"

    executor = executor_of(get_tide)
    for name in (" get_tide\n", "Get_Tide", "get_tide<|channel|>commentary", " functions.GET_TIDE <|end|>"):
        result = executor.execute(name)
        assert (result.value, result.name) == ("high", name)
    executor.registry.register(get_tide, name="GET_TIDE")
    for name in ("Get_Tide", "get tide", "<|channel|>get_tide"):
        assert isinstance(executor.execute(name).error, UnknownToolError)


@pytest.mark.parametrize(
    "bend", ["{'x': %s}", '{"x": %s,}', '{}{"x": %s}', '{"args": {"x": %s}}', '{"x": "%s"}']
)
def test_digits_stay_exact(bend):
    for hint, digits in [(Decimal, "12345678901234567.89"), (int, "123456789012345678901234567890")]:
        assert echo_of(hint).execute("echo", bend % digits).value == [hint(digits)]
    assert not echo_of(float).execute("echo", bend % "1e999").ok


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{'x': " + "[" * 250 + "]" * 250 + "}", "200 levels"),
        ("{'x': " + "[" * 100_000, "200 levels"),
        ('{}{"x": ' + "[" * 100_000 + "]" * 100_000 + "}", "200 levels"),
        ('{"args": ' * 5000 + "{}" + "}" * 5000, "200 levels"),
        ('{"x": ' + "[" * 150 + json.dumps("[" * 150 + "]" * 150) + "]" * 150 + "}", "200 levels"),
        ("{'x': '" + "a" * 10_000_000 + "'}", "too large"),
        ("{}" * 4_000_000, "one JSON object"),
    ],
    ids=range(7),
)
def test_the_limits_hold_for_text_that_needs_repair(text, cause):
    schema = {"properties": {"x": {"type": "array", "items": {"$ref": "#/properties/x"}}}}
    assert cause in foreign(schema).execute("echo", text).content


def test_a_repair_cannot_take_a_call_past_the_size_limit():
    assert send(list[int], "[1e308]").value == [[10**308]]
    assert "too large" in send(list[int], f"[{'1e308,' * 40_000} 1]").content


# Set FUZZ_ROUNDS for a longer run.
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "1500"))
PIECES = [*"'\"\\\n\t,:[]{} aé😀`", "True", "None", "\\n", ",]", ",}", "\xa0", "\x7f"]


def any_value(random, depth=0):
    kind = random.randrange(7 if depth < 3 else 5)
    if kind == 5:
        return [any_value(random, depth + 1) for _ in range(random.randrange(3))]
    if kind == 6:
        return {any_text(random): any_value(random, depth + 1) for _ in range(random.randrange(3))}
    number = random.choice([random.getrandbits(90), -1, random.random(), 1e-7, 1e22])
    return [random.choice([None, True, False]), number, *[any_text(random)] * 3][kind]


def any_text(random):
    return "".join(random.choices(PIECES, k=random.randrange(5)))


def sloppy(value, random):
    """Write a value with a random mix of the slips that are repaired."""
    if isinstance(value, list | dict):
        if isinstance(value, dict):
            parts = [f"{sloppy(key, random)}: {sloppy(member, random)}" for key, member in value.items()]
        else:
            parts = [sloppy(item, random) for item in value]
        inside = ", ".join(parts) + (random.choice(["", ",", " ,\n"]) if parts else "")
        return f"[{inside}]" if isinstance(value, list) else f"{{{inside}}}"
    if isinstance(value, str) and random.random() < 0.3:
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    if random.random() < 0.5 and not repr(value).startswith('"'):
        return repr(value)
    return json.dumps(value, ensure_ascii=random.random() < 0.5)


def test_random_slips_are_read_exactly_and_are_refused_when_cut_off():
    executor, random = echo_of(JsonValue, None), Random(1)
    for _ in range(ROUNDS):
        value = any_value(random)
        text = sloppy({"x": value}, random)
        sent = random.choice([text, "{}" + text, text + text, json.dumps(text), f"```json\n{text}\n```"])
        assert repr(executor.execute("echo", sent).value) == repr([value]), sent
        cut = random.choice(["", "{}", text]) + text[: random.randrange(1, len(text))]
        assert isinstance(executor.execute("echo", cut).error, InvalidArguments), cut


def test_damaged_text_is_refused_or_read_as_json_or_python_would():
    executor, random = echo_of(JsonValue, None), Random(2)
    for _ in range(ROUNDS):
        text = random.choice([json.dumps, repr])({"x": any_value(random)})
        at = random.randrange(1, len(text))
        text = text[:at] + random.choice(["", *PIECES]) + text[at + random.randrange(2) :]
        result = executor.execute("echo", text)
        if not result.ok:
            assert isinstance(result.error, InvalidArguments), text
        elif readings := readings_of(text):
            assert json.dumps(result.value) in readings, text


def readings_of(text):
    readings = []
    for read in (lambda: json.loads(text, strict=False), lambda: literal_eval(text)):
        with suppress(ValueError, SyntaxError, TypeError), catch_warnings(action="ignore"):
            readings.append(json.dumps([read().get("x")]))
    return readings
