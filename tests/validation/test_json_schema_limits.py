"""Schemas and calls that could run away. Each is tried in a process with a cap on its memory and time."""

import subprocess
import sys

import pytest

pytest.importorskip("resource")

PRELUDE = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
from toolkit import *

def nest(levels, value, wrap):
    for _ in range(levels):
        value = wrap(value)
    return value

def chain(levels, wrap):
    steps = {f"d{n}": wrap({"$ref": f"#/$defs/d{n + 1}"}) for n in range(levels)}
    return {"$id": "urn:v", "$ref": "#/$defs/d0", "$defs": steps | {f"d{levels}": {"type": "string"}}}

def deep(value, levels=60):
    return nest(levels, value, lambda it: {"a": it})

SELF = {"$ref": "#/properties/v"}

def attempt(schema, value):
    try:
        tool = Tool.from_schema("t", None, {"properties": {"v": schema}}, lambda it: "ran")
    except ValueError as error:
        return error
    return ToolExecutor(ToolRegistry([tool])).execute("t", {"v": value}).content
"""
TWICE = '[{"properties": {"a": SELF, "n": {"type": "integer", "multipleOf": 2}}} for _ in "ab"]'
CASES = {
    "allOf doubles": ('chain(40, lambda it: {"allOf": [it, it]}), 1', "multiply"),
    "anyOf doubles": ('chain(40, lambda it: {"anyOf": [it, it]}), 1', "multiply"),
    "properties double": (
        'chain(40, lambda it: {"properties": {"a": it, "b": it}}), deep(1, 40)',
        "a string",
    ),
    "a long chain": ("chain(20_000, lambda it: it), 1", "64 levels"),
    "a loop": ('{"anyOf": [SELF, SELF]}, 1', "loop"),
    "shared parts": ('nest(30, {}, lambda it: {"allOf": [it, it]}), 1', "1 MB"),
    "deep": ('nest(100_000, {}, lambda it: {"not": it}), 1', "64 levels"),
    "a recursive union": (f'{{"anyOf": {TWICE}}}, deep({{"n": 1}})', "- v: does not fit"),
    "a recursive allOf": (f'{{"allOf": {TWICE}}}, deep({{"n": "x"}})', "expected an integer"),
    "a recursive repair": (f'{{"allOf": {TWICE}}}, deep({{"n": "2"}}, 190)', "ran"),
    "many errors": ('{"items": {"allOf": [{"multipleOf": 2}] * 200}}, [1] * 5_000', "- v: does not fit"),
    "a large value in many errors": ('{"anyOf": [{"pattern": "b"}] * 999}, "a" * 5_000_000', "- v: does not"),
    "backtracking": ('{"pattern": "^(a+)+$"}, "a" * 1_000_000 + "b"', "matches"),
    "a backreference": (r'{"pattern": r"^(a+)+\1$"}, "a" * 99 + "b"', "matches"),
    "lookahead": ('{"pattern": "(?=a*b)c"}, "a" * 1_000_000', "at most 2000 characters"),
    "lookahead in a key": (
        '{"patternProperties": {"(?=a*b)c": {}}}, {"a" * 1_000_000: 1}',
        "no value is allowed",
    ),
    "a broken key pattern": (
        '{"patternProperties": {"a)(b": {}}}, 1',
        "#/properties/v/patternProperties/a)(b",
    ),
    "a huge pattern": ('{"pattern": "((a{1000}){1000}){1000}"}, 1', "#/properties/v/pattern"),
    "many large patterns": (
        r'{"allOf": [{"pattern": r"\p{L}{200}%d" % n} for n in range(2000)]}, 1',
        "pattern",
    ),
    "a huge exponent": ('{"type": "integer", "multipleOf": 3}, "1e999999999"', "expected an integer"),
}


@pytest.mark.parametrize("case", CASES)
def test_the_answer_comes_within_the_caps(case):
    arguments, words = CASES[case]
    program = f"{PRELUDE}\nprint(attempt({arguments}))"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert words in done.stdout, (done.returncode, done.stdout, done.stderr[-500:])
    assert len(done.stdout) < 2000
