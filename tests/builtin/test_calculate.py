import json
import math
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.cli.samples import capped
from toolkit import ToolError, ToolExecutor, ToolRegistry
from toolkit.builtin import Calculate

EXECUTOR = ToolExecutor(ToolRegistry([Calculate]))


def calculate(expression):
    return EXECUTOR.execute("Calculate", {"expression": expression})


@pytest.mark.parametrize(
    ("expression", "content"),
    [
        ("2 + 3 * 4", "14"),
        (" (2 +\n3) * -4 ", "-20"),
        ("0.1 + 0.2", "0.3"),
        ("7 / 2", "3.5"),
        ("-7 // 2 + 7 % 4", "-1"),
        ("1 + 2^10", "1025"),
        ("2 ** 100", str(2**100)),
        ("10 ** 3999", "1" + "0" * 3999),
        ("2 ** -2", "0.25"),
        ("(-1) ** (10**30 + 1)", "-1"),
        ("12345678901234567.89 - 12345678901234567", "0.89"),
        ("round(2.675, 2)", "2.68"),
        ("max(1, floor(2.5), abs(-1))", "2"),
        ("factorial(20)", str(math.factorial(20))),
        ("sqrt(2) * cos(pi)", str(-math.sqrt(2))),
        ("round(1.0001 ** 10000, 3)", "2.718"),
        ("log10(10 ** 400)", "400.0"),
    ],
    ids=lambda value: value[:30],
)
def test_results(expression, content):
    assert calculate(expression).content == content


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("1 / 0", "divides by zero"),
        ("0 ** -1", "divides by zero"),
        ("sqrt(-1)", "no real value"),
        ("(-8) ** 0.5", "no real value"),
        ("factorial(2.5)", "no real value"),
        ("sqrt(1, 2)", "wrong number of arguments"),
        ("1e-400", "too close to zero"),
        ("1e-400 * pi", "too close to zero"),
        ("sqrt(1e-400)", "too close to zero"),
        ("exp(700) * exp(700)", "too large"),
        ("", "cannot be read"),
        ("1,000 + 1", "cannot be read|not supported"),
        ("1 # + 2", "no meaning"),
        ("__import__('os')", "no meaning"),
        ("1if 1else 2", "no meaning"),
        ("0x1fif 1 else 2", "no meaning"),
        ("1 if 1.0jelse 2", "no meaning"),
        ("pi.real", "not supported"),
        ("exit()", "not supported"),
        ("True + 1", "not supported"),
        ("2j", "not supported"),
    ],
)
def test_refusals_name_the_cause(expression, cause):
    with pytest.raises(ToolError, match=cause):
        calculate(expression).unwrap()


def test_huge_work_is_refused_within_time_and_memory():
    expressions = ["9**9**9", "0.5**9**9", "1e999999999", "1e-999999999", "1e" + "9" * 99, "factorial(10**9)"]
    expressions += ["round(1, 10**9)", "10**3999*" * 99 + "1", "-" * 999 + "1", "(" * 400 + "1" + ")" * 400]
    expressions += ["1+" * 10**6 + "1"]
    program = """
import json, sys, toolkit.builtin
for expression in json.load(sys.stdin):
    try:
        toolkit.builtin.Calculate().run(expression)
    except toolkit.ToolError:
        print("refused")
"""
    assert capped("-c", program, input=json.dumps(expressions)).stdout == "refused\n" * len(expressions)


NUMBERS = st.sampled_from(["0", "1", "2", "0.5", "9", "4000", "1e308", "1e-320", "1e3999", "pi", "1_0.0"])
EXPRESSIONS = st.recursive(
    NUMBERS,
    lambda inner: (
        st.builds(
            "({}{}{})".format, inner, st.sampled_from(["+", "-", "*", "/", "//", "%", "**", "**-"]), inner
        )
        | st.builds(
            "{}({})".format, st.sampled_from(["-", "log", "exp", "factorial", "floor", "acos"]), inner
        )
        | st.builds("{}({},{})".format, st.sampled_from(["round", "log", "max"]), inner, inner)
    ),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(EXPRESSIONS | st.text("019.e_xj+-*/(), pinfor\0é"))
def test_any_text_gives_a_number_or_a_refusal(expression):
    with warnings.catch_warnings(record=True, action="always") as warned:
        result = calculate(expression)
    assert type(json.loads(result.content)) in (int, float) if result.ok else type(result.error) is ToolError
    assert not warned


@pytest.mark.parametrize("expression", ["100 + 10% + 5", "200 * 15% - 3", "15% * 200", "80 * 15%"])
def test_a_percentage_is_not_taken_for_a_remainder(expression):
    assert "Write a percentage as a fraction" in calculate(expression).content


@pytest.mark.parametrize(
    ("advice", "expression"),
    [
        (advice, expression)
        for advice, expressions in {
            "as a fraction": ["200*15%+3", "200*15%-3", "100 + 10 % + 5", "200 * 15 % - 3", "(10+5)%+3"],
            "a percentage": ["15% 200", "15%(200)", "15% of 200", "max(5%, 3)"],
            "no commas": ["max(12,500, 9,800)", "max(12,500,9,800)", "round(1,234)", "log(1,500)", "1,5 * 2"],
            "after a comma": ["min(1,5, 2,5)", "round(2,5)", "round(10 * 2,5)", "round(1,234.5, 1)"],
            "every '*'": ["2(3 + 4)", "(1 + 2)(3)", "1/2pi", "2 pi", "1 000", "1 1/2"],
            "in brackets": ["3/4 / 1/2", "27^1/3", "8 ** 2/3"],
            "no exclusive or": ["0xF0 ^ 0x0F", "5 ^ 0b11"],
            "Dates": ["2024-12-25 - 2024-11-10", "12/25/2024"],
            "radians(30)": ["sin(30)", "cos(-22.5)", "tan(90 - 45)", "sin(degrees(1))", "sin(30°)"],
            "divides by zero": ["tan(pi / 2)", "tan(radians(270))", "1 / sin(pi)", "log(5, 1)"],
            "too close to zero": ["exp(-1000)", "sin(10**400 * rad)", "(pi * 10**500) % 1"],
            "no real value": ["log(0)", "log(sin(pi))", "asin(1 + 1e-30)", "(-8) ** (1/3)"],
        }.items()
        for expression in expressions
    ],
)
def test_what_would_give_a_wrong_answer_is_refused_with_advice(advice, expression):
    result = calculate(expression)
    assert not result.ok
    assert advice in result.content


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("7%4 + 7 % -3 + (2+5)%(2+2)", 4),
        ("max(1,2,3) + max(100,200) + min(12, 500, 9)", 212),
        ("round(10/3,2)", 3.33),
        ("max(log(8,2), 1)", 3),
        ("3/4/2 + (3/4) / (1/2) + 2^10/2", 513.875),
        ("2024 - 12 - 25 + 1000/10/10", 1997),
        ("0xF0 + 2 ** 2", 244),
        ("sin(30 * rad)", math.sin(30)),
        ("cos(10 * pi)", 1),
    ],
)
def test_what_only_looks_ambiguous_is_worked_out(expression, value):
    assert calculate(expression).unwrap() == value


@pytest.mark.parametrize(
    ("expression", "content"),
    [
        ("sin(pi)", "0.0"),
        ("-cos(pi / 2)", "0.0"),
        ("sin(radians(30))", "0.5"),
        ("degrees(acos(0.5))", "60.0"),
        ("asin(sin(pi / 2)) / pi", "0.5"),
        ("sqrt(2) ** 2", "2.0"),
        ("ceil(sqrt(2) ** 2)", "2"),
        ("floor(log(1000, 10))", "3"),
        ("floor(1000 ** (1/3))", "10"),
        ("sqrt(18) % sqrt(2)", "0.0"),
        ("floor(pi * 10**20)", "314159265358979323846"),
        ("1 - sqrt(1 - 1e-18)", "5e-19"),
        ("sqrt(10**40 + 1) - 10**20", "5e-21"),
        ("exp(1e-300) - 1", "1e-300"),
        ("1 / (1 + exp(-800))", "1.0"),
        ("(1 + 1e-200) ** 1e200", str(math.e)),
        ("round(2.5) + round(0.125, 2)", "3.13"),
        ("round(-2.5) + round(250, -2)", "297"),
        ("12345678901234567.89 + 1", "12345678901234568.89"),
        ("10**15 + 0.01", "1000000000000000.01"),
    ],
)
def test_no_digit_is_rounding_noise(expression, content):
    assert calculate(expression).content == content


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(
    st.sampled_from(["sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tan", "asin", "acos", "atan"]),
    st.integers(-(2**15), 2**15),
    st.sampled_from([2**6, 2**15]),
)
def test_functions_agree_with_math(name, numerator, denominator):
    result = calculate(f"{name}({numerator} / {denominator} * rad)")
    try:
        expected = getattr(math, name)(numerator / denominator)
    except ValueError:
        assert "no real value" in result.content
    else:
        assert result.unwrap() == pytest.approx(expected, rel=1e-15, abs=0)
