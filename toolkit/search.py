"""Large catalogs: a full-text index of tools, and the two tools that put it in a model's hands."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated, Any
from weakref import finalize

from pydantic import Field

from toolkit.define.invoke import KeywordInvoker
from toolkit.errors import ToolError
from toolkit.forks import fork_safe_lock
from toolkit.messages import Arguments
from toolkit.schema.walk import subschemas
from toolkit.tool import Tool, make_tool
from toolkit.validation.arguments import read_arguments
from toolkit.validation.parse import exact_json, parse_object
from toolkit.validation.validator import ArgumentError, ArgumentValidator

MAX_QUERY_CHARS = 4000

_lock = fork_safe_lock()
_WORD = re.compile(r"[\w\u0900-\u0dff]+")  # `\w` alone would cut Indic words at each vowel sign
_CAMEL_CASE = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
# Thai to Khmer, Japanese, Chinese and Korean: no space marks the end of a word or of its stem.
_UNSPACED = re.compile(r"([\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af]+)")
_FILLERS = """a about also am an and any are as at be been but by can could did do does for from had has have
he her here him his how i if into is it its just let like m me my need of or our please s she should so some t
than that the their them then there these they this those to us want was we were what when where which while
who why will with would you your"""
_STOP_WORDS = frozenset(_FILLERS.split())
_PROSE_STOP_WORDS = _STOP_WORDS | {"in", "on"}  # in a name they do matter: `sign_in`, `turn_on`


class Index:
    """Ranks tools by BM25. It is safe to share between threads."""

    def __init__(self) -> None:
        import sqlite3

        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        finalize(self, self._database.close)
        self._database.execute(
            "CREATE VIRTUAL TABLE tools USING fts5"
            "(name, description, parameters, tokenize='porter unicode61 remove_diacritics 2')"
        )
        self._catalog: Mapping[str, Tool] = {}
        self._rows: dict[int, Tool] = {}

    def search(self, catalog: Mapping[str, Tool], query: str, limit: int) -> list[Tool]:
        """Rank the tools of a catalog that never changes. After a change, pass another mapping."""
        if len(query) > MAX_QUERY_CHARS:
            query = f"{query[: MAX_QUERY_CHARS // 2]} {query[-MAX_QUERY_CHARS // 2 :]}"
        words = dict.fromkeys(_words(query))
        terms = [word for word in words if word not in _STOP_WORDS] or words
        match = '"' + '" OR "'.join(terms) + '"'  # a word holds no quote, so each stays plain text
        with _lock:
            if catalog is not self._catalog:
                self._follow(catalog)
            rows = self._database.execute(
                "SELECT rowid FROM tools WHERE tools MATCH ? ORDER BY bm25(tools, 3, 1.5, 1), rowid LIMIT ?",
                (match, min(limit, len(catalog))),
            )
            found = [self._rows[row] for (row,) in rows]
        named = catalog.get(query.strip())
        return [*dict.fromkeys([named, *found])][:limit] if named else found

    def _follow(self, catalog: Mapping[str, Tool]) -> None:
        """Index only what has changed."""
        kept = {row: tool for row, tool in self._rows.items() if catalog.get(tool.name) is tool}
        known = set(kept.values())
        added = dict(enumerate((it for it in catalog.values() if it not in known), max(kept, default=0) + 1))
        with self._database as database:
            database.executemany("DELETE FROM tools WHERE rowid = ?", zip(self._rows.keys() - kept.keys()))
            database.executemany(
                "INSERT INTO tools (rowid, name, description, parameters) VALUES (?, ?, ?, ?)",
                ((row, *_columns(tool)) for row, tool in added.items()),
            )
        self._catalog, self._rows = catalog, kept | added


def _columns(tool: Tool) -> tuple[str, str, str]:
    texts: list[object] = []
    for node in subschemas(tool.validator.schema):
        texts += (node.get("description"), node.get("const"))
        for listed in (node.get("properties"), node.get("enum")):
            texts += listed if isinstance(listed, dict | list) else ()
    parameters = _words(" ".join(text for text in texts if isinstance(text, str)))
    return (
        " ".join(_words(tool.name)),
        " ".join(word for word in _words(tool.description) if word not in _PROSE_STOP_WORDS),
        # A number here is a sample value, which would match a request's own numbers by chance.
        " ".join(word for word in parameters if word not in _PROSE_STOP_WORDS and not word.isdigit()),
    )


def _words(text: str) -> list[str]:
    """Split text and names alike. `getPrice` also stays whole, so that `youtube` finds `YouTube`."""
    if not text.isascii():
        text = _UNSPACED.sub(_in_pairs, unicodedata.normalize("NFKC", text))
    words = []
    for word in _WORD.findall(text.replace("_", " ")):
        words.append(word)
        if not word[1:].islower() and len(parts := _CAMEL_CASE.split(word)) > 1:
            words += parts
    return [word.casefold() for word in words]


def _in_pairs(run: re.Match[str]) -> str:
    """Stand in for unknown words with each character, and each pair of neighbours."""
    return "".join(f" {letter} {run[0][at : at + 2]} " for at, letter in enumerate(run[0]))


def search_tool(search: Callable[[str, int], list[Tool]]) -> Tool:
    def search_tools(query: str, limit: Annotated[int, Field(ge=1, le=20)] = 5) -> object:
        found = [
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
            for tool in search(query, limit)
        ]
        return found or "No tool matches. Try other words."

    # Set here, since `python -OO` strips a docstring.
    search_tools.__doc__ = """Find more tools and their parameters, best match first. Run one with call_tool.

    Args:
        query: Keywords for what the tool should do, or its name.
        limit: The most tools to return.
    """
    return replace(
        make_tool(search_tools, {"read_only": True}), invoker=KeywordInvoker(search_tools, is_local=True)
    )


class _Envelope(ArgumentValidator):
    """Reads the outside of a `call_tool` call. The inside stays text, for the real tool to validate."""

    def __init__(self) -> None:
        self.schema = {
            "type": "object",
            "properties": {
                "name": {"type": "string", "description": "The tool's name."},
                "arguments": {
                    "type": "object",
                    "additionalProperties": True,
                    "description": "The arguments for that tool's parameters.",
                },
            },
            "required": ["name"],
            "additionalProperties": False,
        }

    def validate_as_sent(self, text: str, keys_may_repeat: bool) -> dict[str, Any] | None:
        call = parse_object(text)
        if not (isinstance(call.get("name"), str) and call.keys() <= {"name", "arguments"}):
            return None
        inside = call.get("arguments")
        return {"name": call["name"], "arguments": inside if isinstance(inside, str) else exact_json(inside)}

    def validate_repaired(self, text: str) -> list[ArgumentError]:
        return []  # the repair pass has named all that can be wrong


def open_call(arguments: Arguments) -> tuple[str, str]:
    """Return the name and the arguments within a `call_tool` call, or raise `InvalidArguments`."""
    call, _ = read_arguments(CALL_TOOL.name, CALL_TOOL.validator, arguments)
    return call["name"], call["arguments"]


def _outside_its_view(**call: object) -> None:
    raise ToolError("'call_tool' works only in the registry that searchable() returned.")


CALL_TOOL = Tool(
    "call_tool", "Run a tool that search_tools found.", _Envelope(), KeywordInvoker(_outside_its_view)
)
