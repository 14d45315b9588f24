"""A calculator that walks the syntax tree. It keeps fractions exact, so 0.1 + 0.2 is 0.3."""

import ast
import math
import operator
import re
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any

from toolkit.base import ToolBase
from toolkit.errors import ToolError

MAX_CHARS = 1_000
MAX_DIGITS = 4_000  # Python prints no integer of much more

# Python's parser would drop a comment, and print a warning for some strings or for `1if`.
_STRAY = re.compile(r"[^\w .,()*/%+-]|\b\d[\w.]*(?:if|else|in|is|or|and|not)", re.ASCII)
_PERCENTAGE = re.compile(r"\d%( [-+]| ?[*/)]|$)")  # Python reads `100 + 10% + 5` as 100 + (10 % +5)

Number = Fraction | float


def _digits(number: Fraction) -> float:
    return math.log10(max(abs(number.numerator), number.denominator))


def _power(base: Number, exponent: Number) -> Number:
    if isinstance(base, Fraction) and isinstance(exponent, Fraction) and exponent.denominator == 1:
        digits = _digits(base)
        if not digits or abs(exponent.numerator) <= MAX_DIGITS / digits:
            return base**exponent.numerator
    result = math.pow(_as_float(base), exponent)
    if base and not result:
        raise OverflowError
    return result


def _as_float(number: Number) -> float:
    """Refuse what would silently turn into zero, as `float` refuses what is too large."""
    if number and not float(number):
        raise OverflowError
    return float(number)


def _plain(number: Number) -> int | float:
    return int(number) if isinstance(number, Fraction) and number.denominator == 1 else _as_float(number)


def _from_math(name: str) -> Callable[..., Any]:
    return lambda *numbers: getattr(math, name)(*map(_plain, numbers))


def _count(number: Number) -> int:
    """Read an argument whose size decides how long the work takes."""
    if (count := int(number)) != number:
        raise ValueError
    if abs(count) > MAX_DIGITS:
        raise OverflowError
    return count


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}
_OF_FLOATS = "sqrt exp log log2 log10 sin cos tan asin acos atan radians degrees"
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "min": min,
    "max": max,
    "floor": math.floor,
    "ceil": math.ceil,
    "round": lambda number, places=0: round(number, _count(places)),
    "factorial": lambda number: math.factorial(_count(number)),
    **{name: _from_math(name) for name in _OF_FLOATS.split()},
}
_CONSTANTS = {"pi": math.pi, "e": math.e}


class Calculate(ToolBase):
    """Works out an arithmetic expression.

    It knows `+ - * / // % **`, `pi`, `e`, and the functions abs, min, max, floor, ceil, round, factorial,
    sqrt, exp, log, log2, log10, sin, cos, tan, asin, acos, atan, radians and degrees, as Python does.
    """

    def run(self, expression: str) -> int | float:
        """
        Args:
            expression: For example `sqrt(2) * (3 + 4.5) ** 2`.
        """
        if len(expression) > MAX_CHARS:
            raise ToolError(f"The expression is longer than {MAX_CHARS:,} characters.")
        text = " ".join(expression.replace("^", "**").split())  # nobody means exclusive or
        if stray := _STRAY.search(text):
            raise ToolError(f"{stray[0]!r} has no meaning in an expression.")
        if _PERCENTAGE.search(text):
            raise ToolError("'%' gives a remainder. Write a percentage as a fraction, such as 15 / 100.")
        try:
            return _plain(_evaluate(ast.parse(text, mode="eval").body, text))
        except SyntaxError as error:
            raise ToolError(f"The expression cannot be read: {error.msg}.") from None
        except (RecursionError, MemoryError):
            raise ToolError("The expression is nested too deeply.") from None
        except ZeroDivisionError:
            raise ToolError("The expression divides by zero.") from None
        except ArithmeticError:
            raise ToolError("A number is too large, or too close to zero, to work with.") from None
        except TypeError:
            raise ToolError("A function has the wrong number of arguments.") from None
        except ValueError:
            raise ToolError("A function or a power has no real value for its arguments.") from None


def _evaluate(node: ast.expr, text: str) -> Number:
    source = text[node.col_offset : node.end_col_offset]
    value: Any
    match node:
        case ast.Constant(value) if type(value) is int:
            pass
        case ast.Constant(float()):
            written = Decimal(source)  # the parser's float has lost digits
            if abs(written.adjusted()) > MAX_DIGITS:
                raise OverflowError
            value = Fraction(written)
        case ast.Name(name) if name in _CONSTANTS:
            value = _CONSTANTS[name]
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            value = _OPERATORS[type(sign)](_evaluate(operand, text))
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            pair = [_evaluate(left, text), _evaluate(right, text)]
            value = _OPERATORS[type(sign)](*(map(_as_float, pair) if float in map(type, pair) else pair))
        case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
            value = _FUNCTIONS[name](*[_evaluate(each, text) for each in arguments])
        case _:
            known = ", ".join([*_CONSTANTS, *_FUNCTIONS])
            raise ToolError(
                f"{source!r} is not supported. Use numbers with no commas, operators, and {known}."
            )
    if isinstance(value, float):
        if not math.isfinite(value):
            raise OverflowError
        return value
    exact = Fraction(value)
    return exact if _digits(exact) <= MAX_DIGITS else _as_float(exact)
