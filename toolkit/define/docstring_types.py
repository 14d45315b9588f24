"""Tells a type in a docstring, which the schema gives anyway, from other words in its place."""

import re
import sys
from annotationlib import Format, get_annotations
from typing import Any

# Brackets must balance, or the words of "a (int) the size (in cm): ..." would pass for a type.
ROUND_BRACKETS = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
SQUARE_BRACKETS = r"\[(?:[^][]|\[(?:[^][]|\[[^][]*\])*\])*\]"

_TYPE_WORD = re.compile(
    r"(?:str|string|unicode|int|integer|float|double|complex|number|numeric|scalar|bool|boolean|true|false"
    r"|bytes|list|tuple|set|frozenset|dict|dictionary|dictionaries|mapping|sequence|iterable|iterator|array"
    r"|ndarray|object|any|callable|function|enum|none|null|path|date|time|datetime|timedelta|decimal|uuid|json"
    r"|optional|required|default|or|of)s?(?:[-_]?like)?",
    re.IGNORECASE,
)
_TYPE_SYNTAX = re.compile(
    r"(?::\w+)?:\w+:`[^`]*`|\bL\{[^{}]*\}|\bC(?=\{)"  # the markup of Sphinx and Epydoc
    rf"|(?<![\w.])[\w.]+{SQUARE_BRACKETS}"  # list[int]
    r"|(?<![\w.])(?:(?:\w*\.)+[A-Z]|(?:np|numpy|datetime)\.)\w+"  # pd.Series
    r"|\b(?:[A-Z]++[a-z]++){2,}+\b"  # DataFrame
    r"|\b[Dd]efaults?(?: to| is)?[ :=`]*(?:'[^']*'|\"[^\"]*\"|-?\d[\d.e-]*|True|False|None|\[\]|\{\})"
)
_WORD = re.compile(r"'[^']*'|\"[^\"]*\"|[^][(){}\s,|/`~.?]+")


def is_type(text: str, name: str, owner: Any) -> bool:
    """Whether the words in a type's place say no more than the schema does, unlike "float, in metres"."""
    if _TYPE_WORD.fullmatch(text):
        return True
    words = _WORD.findall(_TYPE_SYNTAX.sub(" ", text))
    unknown = {word for word in words if not _TYPE_WORD.fullmatch(word)}
    if not unknown or not callable(owner):
        return not unknown
    # "Seat" and "Celsius" look alike, but only a class is named in the hint or the module.
    hint = get_annotations(owner, format=Format.STRING).get(name, "")
    module = sys.modules.get(getattr(owner, "__module__", ""))
    hinted = {word.strip("'\"") for word in _WORD.findall(hint)}
    classes = {word for word in unknown if word[0].isupper() and (word in hinted or hasattr(module, word))}
    # What remains may be the choices of a Literal.
    return all(word[0] in "'\"" and word[1:-1] in hinted for word in unknown - classes)


def with_type_words(words: str, description: str) -> str:
    return f"({words}) {description}" if description else words
