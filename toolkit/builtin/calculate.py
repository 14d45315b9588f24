"""A calculator that walks the syntax tree, and refuses an expression that has two likely meanings."""

import ast
import math
import re
from collections.abc import Callable
from decimal import Context, Decimal
from fractions import Fraction

from toolkit.base import ToolBase
from toolkit.builtin import arithmetic
from toolkit.builtin.arithmetic import MAX_DIGITS, Number, as_float, value_of
from toolkit.errors import ToolError

MAX_CHARS = 1_000
_LARGE = 10**12  # from here on, a float has too few digits left for the decimals

# Python's parser would drop a comment, and print a warning for some strings or for `1if`.
_STRAY = re.compile(r"[^\w .,()*/%^+-]|\b\d[\w.]*(?:if|else|in|is|or|and|not)", re.ASCII)

# What Python would read in another way than it was probably meant, and what to tell the model.
_AMBIGUOUS = {
    # 15% + 3, 15%-3, 15% 200 and 15%(200), but not 15 % 4, 15%4 or 15 % -4
    r"% ?([+*/^),]|- |$)|%-|\S% |\d%\(": (
        "'%' gives a remainder, as in 7 % 4. Write a percentage as a fraction, such as 15 / 100."
    ),
    # 3/4 / 1/2, 8 ^ 2/3 and 27^1/3
    r"(/|\^|\*\*) -?[\d.]+/[\w(]|(\^|\*\*)-?1/": (
        "Put a fraction in brackets where it is a divisor or an exponent, as in 8 ** (1/3)."
    ),
    r"(?i)\b0[box].*\^|\^.*\b0[box]": "There is no exclusive or. For a power, write '**'.",
    r"\b(19|20)\d\d([-/])[01]\d\2[0-3]\d\b|\b[0-3]?\d([-/])[0-3]?\d\3(19|20)\d\d\b": (
        "Dates are not supported. If this is no date, put spaces around its operators."
    ),
}
_COMMAS = "Write numbers with no commas, such as 12500.75, and put a space after a comma between arguments."
_THOUSANDS = re.compile(r"(?<![\d.])\d{1,3}(?=,\d{3}(?!\d))")  # the 12 of 12,500
_IN_RADIANS = re.compile(r"\b(pi|rad|radians|asin|acos|atan)\b")

_OPERATORS: dict[type, Callable[..., Number]] = {
    ast.Add: arithmetic.add,
    ast.Sub: arithmetic.subtract,
    ast.Mult: arithmetic.multiply,
    ast.Div: arithmetic.divide,
    ast.FloorDiv: arithmetic.floor_divide,
    ast.Mod: arithmetic.remainder,
    ast.Pow: arithmetic.power,
    ast.UAdd: lambda number: number,
    ast.USub: arithmetic.negate,
}
_FUNCTIONS: dict[str, Callable[..., Number]] = {
    "abs": arithmetic.absolute,
    "min": lambda first, second, *others: min(first, second, *others, key=value_of),
    "max": lambda first, second, *others: max(first, second, *others, key=value_of),
    "floor": arithmetic.floor,
    "ceil": arithmetic.ceil,
    "round": arithmetic.round_half_up,
    "factorial": arithmetic.factorial,
    "sqrt": arithmetic.sqrt,
    "exp": arithmetic.exp,
    "log": arithmetic.log,
    "log2": lambda number: arithmetic.log(number, Fraction(2)),
    "log10": lambda number: arithmetic.log(number, Fraction(10)),
    "sin": arithmetic.sin,
    "cos": arithmetic.cos,
    "tan": arithmetic.tan,
    "asin": arithmetic.asin,
    "acos": arithmetic.acos,
    "atan": arithmetic.atan,
    "radians": arithmetic.radians,
    "degrees": arithmetic.degrees,
}
_CONSTANTS = {"pi": arithmetic.PI, "e": arithmetic.E, "rad": Fraction(1)}


class Calculate(ToolBase):
    """Works out an arithmetic expression.

    It knows `+ - * / // % **`, `pi`, `e`, and the functions abs, min, max, floor, ceil, round, factorial,
    sqrt, exp, log, log2, log10, sin, cos, tan, asin, acos, atan, radians and degrees.
    `%` is a remainder, `^` a power and log the natural logarithm. Angles are in radians. 2.5 rounds to 3.
    """

    def run(self, expression: str) -> int | float | str:
        """
        Args:
            expression: For example `sqrt(2) * (3 + 4.5) ** 2`.
        """
        if len(expression) > MAX_CHARS:
            raise ToolError(f"The expression is longer than {MAX_CHARS:,} characters.")
        text = " ".join(expression.split())
        _check_notation(text)
        text = text.replace("^", "**")
        try:
            return _result(_evaluate(ast.parse(text, mode="eval").body, text))
        except SyntaxError as error:
            hint = "Write every '*', and numbers with no spaces, commas or units."
            raise ToolError(f"The expression cannot be read: {error.msg}. {hint}") from None
        except RecursionError, MemoryError:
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
    source = _source(node, text)
    match node:
        case ast.Constant(value) if type(value) is int:
            return Fraction(value)
        case ast.Constant(float()):
            written = Decimal(source)  # the parser's float has lost digits
            if abs(written.adjusted()) > MAX_DIGITS:
                raise OverflowError
            return Fraction(written)
        case ast.Name(name) if name in _CONSTANTS:
            return _CONSTANTS[name]
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_evaluate(operand, text))
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_evaluate(left, text), _evaluate(right, text))
        case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
            _check_commas(name, arguments, text)
            numbers = [_evaluate(argument, text) for argument in arguments]
            if name in ("sin", "cos", "tan") and numbers:
                _check_angle(name, numbers[0], source)
            return _FUNCTIONS[name](*numbers)
    known = ", ".join([*_CONSTANTS, *_FUNCTIONS])
    raise ToolError(
        f"{source!r} is not supported. Use numbers with no commas, operators with every '*', and {known}."
    )


def _source(node: ast.expr, text: str) -> str:
    return text[node.col_offset : node.end_col_offset]


def _result(number: Number) -> int | float | str:
    """Give an int or a float or, where a float would lose the decimals of a large number, its digits."""
    if isinstance(number, Fraction) and number.denominator == 1:
        return number.numerator
    nearest = as_float(number)
    if isinstance(number, Fraction) and abs(number) >= _LARGE and Fraction(repr(nearest)) != number:
        return str(Context(prec=34).divide(number.numerator, number.denominator))
    return nearest


def _check_notation(text: str) -> None:
    if stray := _STRAY.search(text):
        hint = " For degrees, write radians(30)." if stray[0] == "°" else ""
        raise ToolError(f"{stray[0]!r} has no meaning in an expression.{hint}")
    for pattern, advice in _AMBIGUOUS.items():
        if re.search(pattern, text):
            raise ToolError(advice)


def _check_commas(name: str, arguments: list[ast.expr], text: str) -> None:
    """Refuse a comma between digits that may be a thousands separator or a decimal comma."""
    commas = [text.index(",", argument.end_col_offset) for argument in arguments[:-1]]
    between_digits = {at for at in commas if text[at - 1].isdigit() and text[at + 1].isdigit()}
    if not between_digits:
        return
    if name in ("min", "max") and len(arguments) == 2:  # they need both arguments
        return
    is_mixed = any(text[at + 1] == " " for at in commas)  # max(1,5, 2,5)
    has_thousands = any(match.end() in between_digits for match in _THOUSANDS.finditer(text))  # log(1,500)
    rounds_integer = name == "round" and re.fullmatch(r"[\d *+-]+", _source(arguments[0], text))  # round(2,5)
    if is_mixed or has_thousands or rounds_integer:
        raise ToolError(_COMMAS)


def _check_angle(name: str, angle: Number, source: str) -> None:
    """More than a full turn, with nothing to show that it is in radians, is probably in degrees."""
    if not -math.tau <= value_of(angle) <= math.tau and not _IN_RADIANS.search(source):
        raise ToolError(
            f"The angle in {source} needs a unit: {name}(radians(30)) is of 30 degrees,"
            f" and {name}(30 * rad) of 30 radians."
        )
