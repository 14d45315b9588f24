"""The calculator's numbers: exact fractions where possible, and otherwise decimals with a known error.

Floats would not do. With them, sin(pi) is 1.2e-16 and floor(log(1000, 10)) is 2.
"""

import math
import operator
from collections.abc import Callable
from decimal import Context, Decimal, DivisionByZero, InvalidOperation, Overflow, Underflow, localcontext
from fractions import Fraction
from functools import partial
from itertools import count
from typing import Any, NamedTuple

MAX_DIGITS = 4_000  # of an exact number; Python refuses to print integers much longer

# 400 digits cover a float's whole range, so that 1e-300 is not lost beside 1.
_CONTEXT = Context(prec=410, traps=[DivisionByZero, InvalidOperation, Overflow, Underflow])
_ROUNDING_ERROR = Decimal("1e-400")
_MAX_ERROR = Decimal("1e-60")
_MAX_RELATIVE_ERROR = Decimal("1e-20")
_SHORT_PLACES = 50


class Approximation(NamedTuple):
    value: Decimal
    error: Decimal  # how far the true value may be from `value`


Number = Fraction | Approximation


def value_of(number: Number) -> Fraction | Decimal:
    return number if isinstance(number, Fraction) else number.value


def as_float(number: Number) -> float:
    """Raise for a number that would turn into zero, as `float` does for one that is too large."""
    value = value_of(number)
    if value and not float(value):
        raise OverflowError
    return float(value)


def _digits(number: Fraction) -> float:
    return math.log10(max(abs(number.numerator), number.denominator))


def _exactly(function: Callable[..., Any], *numbers: Number) -> Number:
    """Apply a function that takes fractions and decimals alike."""
    if all(isinstance(number, Fraction) for number in numbers):
        result = Fraction(function(*numbers))
        if _digits(result) <= MAX_DIGITS:
            return result
    return _approximately(function, *numbers)


def _approximately(function: Callable[..., Any], *numbers: Number) -> Approximation:
    """Apply a function of decimals. Moving each argument by its error shows the error of the result."""
    with localcontext(_CONTEXT):
        arguments = [_to_approximation(number) for number in numbers]
        values = [argument.value for argument in arguments]
        result = _evaluate(function, values)
        error = abs(result) * _ROUNDING_ERROR
        for at, argument in enumerate(arguments):
            if argument.error:
                moved = [*values[:at], argument.value + argument.error, *values[at + 1 :]]
                error += 2 * abs(_evaluate(function, moved) - result)
        if error > _MAX_ERROR or math.isinf(result):
            raise OverflowError
        short = round(result, _SHORT_PLACES)
        if abs(short - result) <= error:  # 1.999...9 stands for 2, and floor() must see that
            return Approximation(+short, Decimal(0))
        if error > abs(result) * _MAX_RELATIVE_ERROR:
            raise OverflowError
        return Approximation(result, error)


def _to_approximation(number: Number) -> Approximation:
    if isinstance(number, Approximation):
        return number
    if abs(number) < 1:
        as_float(number)  # raises if it is too close to zero
    value = Decimal(number.numerator) / number.denominator
    return Approximation(value, Decimal(0) if value == number else abs(value) * _ROUNDING_ERROR)


def _evaluate(function: Callable[..., Any], values: list[Decimal]) -> Decimal:
    """Raise `ValueError` outside the function's domain, as `math` does."""
    try:
        result = Decimal(function(*values))
    except InvalidOperation:
        raise ValueError from None
    if result.is_infinite():  # the logarithm of 0
        raise ValueError
    return result


# Operators

add = partial(_exactly, operator.add)
subtract = partial(_exactly, operator.sub)
multiply = partial(_exactly, operator.mul)
negate = partial(_exactly, operator.neg)
absolute = partial(_exactly, abs)


def divide(dividend: Number, divisor: Number) -> Number:
    if not value_of(divisor):
        raise ZeroDivisionError
    return _exactly(operator.truediv, dividend, divisor)


def floor_divide(dividend: Number, divisor: Number) -> Number:
    return floor(divide(dividend, divisor))


def remainder(dividend: Number, divisor: Number) -> Number:
    return subtract(dividend, multiply(divisor, floor_divide(dividend, divisor)))


def power(base: Number, exponent: Number) -> Number:
    if not value_of(exponent):
        return Fraction(1)
    if not value_of(base) and value_of(exponent) < 0:
        raise ZeroDivisionError
    if isinstance(base, Fraction) and isinstance(exponent, Fraction) and exponent.denominator == 1:
        digits = _digits(base)
        if not digits or abs(exponent) <= MAX_DIGITS / digits:
            return base**exponent.numerator
    return _approximately(operator.pow, base, exponent)


# Whole numbers


def floor(number: Number) -> Fraction:
    return Fraction(math.floor(value_of(number)))


def ceil(number: Number) -> Fraction:
    return Fraction(math.ceil(value_of(number)))


def round_half_up(number: Number, places: Number = Fraction(0)) -> Number:
    """Round a half away from zero, as on an invoice. Python's `round` makes 2 of 2.5."""
    scale = Fraction(10) ** _small_integer(places)
    size = floor(add(multiply(absolute(number), scale), Fraction(1, 2)))
    return divide(-size if value_of(number) < 0 else size, scale)


def factorial(number: Number) -> Number:
    return _exactly(operator.pos, Fraction(math.factorial(_small_integer(number))))


def _small_integer(number: Number) -> int:
    """Read an argument whose size decides how long the work takes."""
    integer = int(value_of(number))
    if integer != value_of(number):
        raise ValueError
    if abs(integer) > MAX_DIGITS:
        raise OverflowError
    return integer


# Roots and logarithms


def sqrt(number: Number) -> Number:
    return _approximately(lambda x: x.sqrt(), number)


def exp(number: Number) -> Number:
    return _approximately(lambda x: x.exp(), number)


def log(number: Number, base: Number | None = None) -> Number:
    natural = _approximately(lambda x: x.ln(), number)
    return natural if base is None else divide(natural, log(base))


# Trigonometry, which `decimal` lacks


def _odd_series(x: Decimal, ratio: Callable[[int], Decimal]) -> Decimal:
    """Sum a Taylor series in x, x**3, x**5... `ratio(n)` leads from one coefficient to that of x**n."""
    total = term = x
    for n in count(3, 2):
        term *= x * x * ratio(n)
        if total + term == total:
            break
        total += term
    return total


def _sine(x: Decimal, pi: Decimal) -> Decimal:
    turns = (x / (2 * pi)).to_integral_value()
    if math.isinf(turns):
        raise OverflowError
    return _odd_series(x - turns * 2 * pi, lambda n: Decimal(-1) / (n * (n - 1)))


def _arctangent(x: Decimal) -> Decimal:
    halvings = 4  # of the angle, since the series converges quickly only near zero
    for _ in range(halvings):
        x /= 1 + (1 + x * x).sqrt()
    return _odd_series(x, lambda n: Decimal(2 - n) / n) * (1 << halvings)


atan = partial(_approximately, _arctangent)
asin = partial(_approximately, lambda x: 2 * _arctangent(x / (1 + (1 - x * x).sqrt())))

E = exp(Fraction(1))
PI = multiply(Fraction(4), atan(Fraction(1)))
_RIGHT_ANGLE = divide(PI, Fraction(2))
_DEGREE = divide(PI, Fraction(180))


def sin(angle: Number) -> Number:
    return _approximately(_sine, angle, PI)


def cos(angle: Number) -> Number:
    return sin(add(angle, _RIGHT_ANGLE))


def tan(angle: Number) -> Number:
    return divide(sin(angle), cos(angle))


def acos(number: Number) -> Number:
    return subtract(_RIGHT_ANGLE, asin(number))


def radians(angle: Number) -> Number:
    return multiply(angle, _DEGREE)


def degrees(angle: Number) -> Number:
    return divide(angle, _DEGREE)
