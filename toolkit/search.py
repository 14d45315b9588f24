"""Large catalogs: an index of tools, and the two tools that put it in a model's hands."""

import heapq
import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated, Any
from weakref import finalize

from pydantic import Field

from toolkit.define.invoke import KeywordInvoker, is_async
from toolkit.errors import ToolError
from toolkit.locks import fork_safe_lock
from toolkit.messages import Arguments
from toolkit.schema.walk import subschemas
from toolkit.similarity import Embed, VectorTable, cache_of
from toolkit.tool import Tool, make_tool
from toolkit.validation.arguments import read_arguments
from toolkit.validation.parse import exact_json, parse_object
from toolkit.validation.validator import ArgumentError, ArgumentValidator

MAX_QUERY_CHARS = 4000
_MAX_EMBEDDED_CHARS = 1000  # of a tool's text; its start says what it does, and models limit their input
_WORDS_WEIGHT = 0.3  # BM25's share of a blended score
_BLENDED_MATCHES = 50  # a match by words that ranks lower adds too little to matter
_MIN_SPREAD = 0.1  # of similarities; a smaller one is not stretched, as it says little
_MIN_LONG_SHARE = 0.1  # of the tools; if fewer have several paragraphs, summaries are not ranked apart

_MATCHES = "SELECT rowid, -bm25(tools, 3, 1.5, 1) AS score FROM tools WHERE tools MATCH :match"
_BY_TEXT = f"{_MATCHES} ORDER BY score DESC, rowid LIMIT :limit"
# BM25 marks a long text down, and an API's main operations have the longest. So names and first paragraphs
# are also ranked by themselves, with more weight the more descriptions go on past theirs.
_WITH_SUMMARIES = f"""
    SELECT rowid, sum(score) AS total FROM (
        {_MATCHES} UNION ALL
        SELECT rowid, -bm25(summaries) * :weight FROM summaries WHERE summaries MATCH :match
    ) GROUP BY rowid ORDER BY total DESC, rowid LIMIT :limit
"""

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
    """Ranks tools by BM25 and, given an `embed`, by meaning. It is safe to share between threads."""

    def __init__(self) -> None:
        import sqlite3

        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        finalize(self, self._database.close)
        options = "tokenize='porter unicode61 remove_diacritics 2'"
        self._database.execute(
            f"CREATE VIRTUAL TABLE tools USING fts5(name, description, parameters, {options})"
        )
        self._database.execute(f"CREATE VIRTUAL TABLE summaries USING fts5(name, summary, {options})")
        self._summary_weight = 0.0
        self._catalog: Mapping[str, Tool] = {}
        self._rows: dict[int, Tool] = {}
        self._embedded: tuple[Mapping[str, Tool], VectorTable] | None = None  # at the latest search

    def search(self, catalog: Mapping[str, Tool], query: str, limit: int, embed: Embed | None) -> list[Tool]:
        """Rank the tools of a catalog that never changes. After a change, pass another mapping."""
        if len(query) > MAX_QUERY_CHARS:
            query = f"{query[: MAX_QUERY_CHARS // 2]} {query[-MAX_QUERY_CHARS // 2 :]}"
        if embed is not None and catalog and limit and query.strip():
            scores = self._blended_scores(catalog, query, limit, embed)
            found = heapq.nlargest(limit, scores, key=scores.__getitem__)
        else:
            found = list(self._word_scores(catalog, query, limit))
        named = catalog.get(query.strip())
        return [*dict.fromkeys([named, *found])][:limit] if named else found

    def _word_scores(self, catalog: Mapping[str, Tool], query: str, limit: int) -> dict[Tool, float]:
        """Return the best matches in order, with their scores, which are above zero."""
        words = dict.fromkeys(_words(query))
        terms = [word for word in words if word not in _STOP_WORDS] or words
        match = '"' + '" OR "'.join(terms) + '"'  # a word holds no quote, so each stays plain text
        with _lock:
            if catalog is not self._catalog:
                self._follow(catalog)
            values = {"match": match, "limit": min(limit, len(catalog)), "weight": self._summary_weight}
            rows = self._database.execute(_WITH_SUMMARIES if self._summary_weight else _BY_TEXT, values)
            return {self._rows[row]: score for row, score in rows}

    def _blended_scores(
        self, catalog: Mapping[str, Tool], query: str, limit: int, embed: Embed
    ) -> dict[Tool, float]:
        """Scale both kinds of score to a range of one, since each model has its own, and add them."""
        similarities = self._vectors(catalog, embed).similarities(embed, _encodable(query))
        scale = (1 - _WORDS_WEIGHT) / max(max(similarities) - min(similarities), _MIN_SPREAD)
        scores = {tool: scale * each for tool, each in zip(catalog.values(), similarities, strict=True)}
        matches = self._word_scores(catalog, query, max(limit, _BLENDED_MATCHES))
        best = max(matches.values(), default=1)
        for tool, score in matches.items():
            scores[tool] += _WORDS_WEIGHT * score / best
        return scores

    def _vectors(self, catalog: Mapping[str, Tool], embed: Embed) -> VectorTable:
        """This takes no lock of the index, so that a slow `embed` holds up no other search."""
        if self._embedded:
            embedded_catalog, table = self._embedded
            if embedded_catalog is catalog and table.cache is cache_of(embed):
                return table
        table = VectorTable(embed, [_text_to_embed(tool) for tool in catalog.values()])
        self._embedded = (catalog, table)
        return table

    def _follow(self, catalog: Mapping[str, Tool]) -> None:
        """Index only what has changed."""
        kept = {row: tool for row, tool in self._rows.items() if catalog.get(tool.name) is tool}
        known = set(kept.values())
        added = dict(enumerate((it for it in catalog.values() if it not in known), max(kept, default=0) + 1))
        with self._database as database:
            for table in ("tools", "summaries"):
                database.executemany(
                    f"DELETE FROM {table} WHERE rowid = ?", zip(self._rows.keys() - kept.keys())
                )
            database.executemany(
                "INSERT INTO tools (rowid, name, description, parameters) VALUES (?, ?, ?, ?)",
                ((row, *_columns(tool)) for row, tool in added.items()),
            )
            database.executemany(
                "INSERT INTO summaries (rowid, name, summary) VALUES (?, ?, ?)",
                ((row, *_summary_columns(tool)) for row, tool in added.items()),
            )
        self._catalog, self._rows = catalog, kept | added
        share = sum("\n\n" in tool.description for tool in catalog.values()) / max(len(catalog), 1)
        self._summary_weight = 2 * share if share >= _MIN_LONG_SHARE else 0


def check_embed(embed: Embed | None) -> None:
    if embed is not None and (not callable(embed) or is_async(embed)):
        raise TypeError("'embed' must be a sync function that takes a list of texts and gives their vectors.")


def _text_to_embed(tool: Tool) -> str:
    name = _CAMEL_CASE.sub(" ", tool.name).replace("_", " ")
    return _encodable(f"{name}: {tool.description}"[:_MAX_EMBEDDED_CHARS])


def _encodable(text: str) -> str:
    """JSON can carry half of a surrogate pair, which a tokenizer or an HTTP client refuses."""
    return text.encode(errors="replace").decode()


def _summary_columns(tool: Tool) -> tuple[str, str]:
    summary = _words(tool.description.partition("\n\n")[0])
    return " ".join(_words(tool.name)), " ".join(word for word in summary if word not in _PROSE_STOP_WORDS)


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


def _as_schemas(tools: list[Tool]) -> object:
    return [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters} for tool in tools
    ]


def search_tool(
    search: Callable[[str, int], list[Tool]],
    show: Callable[[list[Tool]], object] = _as_schemas,
    description: str = "Find more tools and their parameters, best match first. Run one with call_tool.",
) -> Tool:
    def search_tools(query: str, limit: Annotated[int, Field(ge=1, le=20)] = 5) -> object:
        found = search(query, limit)
        return show(found) if found else "No tool matches. Try other words."

    # Set here, since `python -OO` strips a docstring.
    search_tools.__doc__ = f"""{description}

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
