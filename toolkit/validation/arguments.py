"""The route of a call's arguments: validate them as sent or, failing that, parse, repair and validate."""

from typing import Any

from pydantic_core import to_json

from toolkit.errors import InvalidArguments
from toolkit.messages import Arguments
from toolkit.validation.messages import explain
from toolkit.validation.parse import MAX_CHARS, TOO_DEEP, TOO_LARGE, exact_json, parse_object
from toolkit.validation.repair import MAX_ERRORS, Repair
from toolkit.validation.validator import ArgumentError, ArgumentValidator

_SURELY_SMALL = MAX_CHARS // 4  # a character takes up to four bytes


def read_arguments(name: str, validator: ArgumentValidator, sent: Arguments) -> tuple[dict[str, Any], str]:
    """Return the validated arguments and the JSON text that they came from, or raise `InvalidArguments`."""
    text = sent if isinstance(sent, str) else _as_text(sent)
    if len(text) > _SURELY_SMALL and _size_in_bytes(text) > MAX_CHARS:
        raise InvalidArguments(TOO_LARGE)
    arguments = validator.validate_as_sent(text, keys_may_repeat=text is sent)
    if arguments is not None:
        return arguments, text
    return _repair_and_validate(name, validator, text, as_written=text is sent)


def _repair_and_validate(
    name: str, validator: ArgumentValidator, text: str, as_written: bool
) -> tuple[dict[str, Any], str]:
    repair = Repair(validator, as_written)
    try:
        repaired = repair.fit_arguments(parse_object(text))
        # A typed tool's Decimals are strings by now. Another tool's numbers must keep their digits.
        text = to_json(repaired).decode() if validator.is_typed else exact_json(repaired)
    except RecursionError:
        raise InvalidArguments(TOO_DEEP) from None
    errors = repair.errors
    if errors and not validator.has_more_rules:
        raise InvalidArguments(explain(name, errors))  # the repair pass has found them all
    is_convertible = errors and all(error.is_convertible for error in errors)
    if is_convertible and (converted := validator.validate_converted(text)) is not None:
        return converted, text  # as `validate_as_sent` would have, had nothing else needed a repair
    if len(errors) < MAX_ERRORS:
        # Even a call that is known to be wrong is validated, so that the model hears of every error at once.
        try:
            outcome = validator.validate_repaired(text)
        except Exception:
            if not errors:
                raise
            outcome = []  # one of the wrong values made a user's validator raise
        if isinstance(outcome, list):
            errors += _not_yet_named(outcome, errors)
        elif not errors:
            return outcome, text
    raise InvalidArguments(explain(name, errors))


def _not_yet_named(found: list[ArgumentError], known: list[ArgumentError]) -> list[ArgumentError]:
    """Keep one error for each place, and none above or below a place that is already named."""
    named = [error.path for error in known]
    fresh: list[ArgumentError] = []
    for error in sorted(found[:MAX_ERRORS], key=lambda each: -len(each.path)):
        path = error.path
        if not any(path[: len(other)] == other[: len(path)] for other in named):
            named.append(path)
            fresh.append(error)
    return fresh


def _size_in_bytes(text: str) -> int:
    return len(text if text.isascii() else text.encode(errors="replace"))


def _as_text(arguments: object) -> str:
    if arguments is None:
        return "{}"
    try:
        return to_json(arguments, fallback=_as_dict).decode()
    except ValueError:
        faults = "a value that is not JSON, text that is not valid Unicode, or over 200 levels of nesting"
        raise InvalidArguments(f"The arguments hold {faults}.") from None


def _as_dict(mapping: Any) -> dict[Any, Any]:
    return {**mapping}
