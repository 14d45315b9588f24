"""One call in its other shapes: as a dict, repaired, refused, large, and through each wire format."""

import asyncio
import json
import logging
from functools import partial

from pydantic import BaseModel

from tests.benchmarks import dispatch
from tests.benchmarks.harness import LIBRARIES, Job, name_of, require, time_calls, time_once
from tests.benchmarks.workloads import define, read, shared_rows, time_corpus_calls

SIZES = {"100 B": 100, "10 kB": 10_000, "1 MB": 1_000_000, "5 MB": 5_000_000}
BOOKING = {"city": "Oslo", "nights": 2, "breakfast": True}
BOOKED = "2 nights in Oslo, breakfast True"


class Seat(BaseModel):
    row: int
    letter: str
    price: float


def book(city: str, nights: int, breakfast: bool = False):
    """Books a room.

    Args:
        city: Where to stay.
        nights: For how long.
        breakfast: Whether to add breakfast.
    """
    return f"{nights} nights in {city}, breakfast {breakfast}"


def count(text: str = "", seats: list[Seat] = []):  # noqa: B006
    """Counts characters and seats.

    Args:
        text: Any text.
        seats: Any seats.
    """
    return str(len(text) + len(seats))


def seats_of(size):
    return [{"row": 1 + number % 90, "letter": "A", "price": 19.5} for number in range(size // 40)]


def first_call(library):
    """Counts the work that a library puts off from registration to a tool's first call."""
    rows = {name: row for name, row in shared_rows().items() if row["calls"]}
    cases = [(name, json.dumps(row["calls"][0])) for name, row in rows.items()]
    tools = define(library, rows)
    library.register([book])
    library.call("book", BOOKING)
    seconds, texts = time_once(lambda: library.register(tools) and [library.call(*case) for case in cases])
    for text, row in zip(texts, rows.values(), strict=True):
        require(read(library, text).keys() == row["parameters"]["properties"].keys(), text)
    return {"s": seconds / len(rows)}


def booking(library, arguments):
    library.register([book])
    return time_calls(library.call, [("book", json.dumps(arguments))], lambda text, *_: text == BOOKED)


def refused(library):
    def call(name, arguments):
        try:
            return library.call(name, arguments)
        except Exception as error:  # The peers leave it to their runner to make a result of this.
            return f"Error: {error}"

    library.register([book])
    require(call("book", BOOKING) == BOOKED, "the valid call fails too")
    return time_calls(call, [("book", '{"city": "Oslo"}')], lambda text, *_: text.startswith("Error"))


async def book_later(city: str, nights: int, breakfast: bool = False):
    return book(city, nights, breakfast)


book_later.__doc__ = book.__doc__


def dispatched(library, arguments, expected):
    """Takes the route that answers a bad call itself. No log is written, which spares the peers that cost."""
    call = asyncio.run(getattr(dispatch, name_of(library))([book_later]))
    require(asyncio.run(call("book_later", json.dumps(BOOKING))) == BOOKED, "the valid call fails too")
    logging.disable()
    try:
        return time_calls(call, [("book_later", json.dumps(arguments))], lambda text, *_: expected(text))
    finally:
        logging.disable(logging.NOTSET)


def is_booked(text):
    return text == BOOKED


def is_refusal(text):
    return any(word in text.lower() for word in ("error", "missing"))


def large_argument(library, size, key):
    library.register([count])
    value = "x" * size if key == "text" else seats_of(size)
    cases = [("count", json.dumps({key: value}))]
    return time_calls(library.call, cases, lambda text, *_: text == str(len(value)))


def large_result(library, size, kind):
    """toolkit cuts a result to 50,000 characters. The peers send it whole."""
    seats = seats_of(size)
    value = {"text": "letter" * (size // 6), "dicts": seats, "models": [Seat(**seat) for seat in seats]}[kind]

    def fetch():
        """Returns the value."""
        return value

    def is_right(text, *_):
        return text.startswith(value[:50]) if kind == "text" else text[0] == "[" and "19.5" in text[-80:]

    library.register([fetch])
    return time_calls(library.call, [("fetch", "{}")], is_right)


def replies():
    """{format: (a reply with one call, that call)}"""
    text = json.dumps(BOOKING)
    chat = {"id": "c1", "type": "function", "function": {"name": "book", "arguments": text}}
    item = {"type": "function_call", "call_id": "c1", "name": "book", "arguments": text}
    block = {"type": "tool_use", "id": "c1", "name": "book", "input": BOOKING}
    part = {"functionCall": {"id": "c1", "name": "book", "args": BOOKING}}
    use = {"toolUse": {"toolUseId": "c1", "name": "book", "input": BOOKING}}
    request = {"name": "book", "arguments": BOOKING}
    return {
        "openai": ({"choices": [{"message": {"role": "assistant", "tool_calls": [chat]}}]}, chat),
        "openai-responses": ({"object": "response", "output": [item]}, item),
        "anthropic": ({"type": "message", "role": "assistant", "content": [block]}, block),
        "gemini": ({"candidates": [{"content": {"role": "model", "parts": [part]}}]}, part),
        "bedrock": ({"output": {"message": {"role": "assistant", "content": [use]}}}, use),
        "mcp": (request, request),
    }


def respond(library, format):
    library.register([book])
    reply, call = replies()[format]
    return time_calls(library.respond, [(reply, [call], format)], lambda sent, *_: BOOKED in str(sent))


def new_executor(library):
    from toolkit import ToolExecutor, ToolRegistry

    cases = [(ToolRegistry([book]),)]
    return time_calls(ToolExecutor, cases, lambda made, _: made.execute("book", BOOKING).content == BOOKED)


def without(*names):
    return tuple(name for name in LIBRARIES if name not in names)


# toolregistry would not check a model, and fastmcp, told to use no thread, would block the loop.
CHECK_MODELS, USE_A_THREAD = without("toolregistry"), without("anthropic", "fastmcp")
DISPATCHERS = tuple(name for name in LIBRARIES if hasattr(dispatch, name))

JOBS = [
    Job("register a tool and call it once", first_call, fresh=True),
    Job("dict arguments", partial(time_corpus_calls, encode=dict)),
    Job("sync tool from async code", partial(time_corpus_calls, entry="acall"), USE_A_THREAD),
    Job("valid call, text result", partial(booking, arguments=BOOKING)),
    Job("making an executor", new_executor, ("toolkit",)),
    Job("repaired call", partial(booking, arguments={**BOOKING, "nights": "2"})),
    Job("refused call", refused),
    *(
        Job(
            f"{kind} call, errors handled",
            partial(dispatched, arguments=sent, expected=check),
            DISPATCHERS,
            goal=1,
        )
        for kind, sent, check in [
            ("repaired", {**BOOKING, "nights": "2"}, is_booked),
            ("refused", {"city": "Oslo"}, is_refusal),
        ]
    ),
    *(
        Job(f"argument of {label}, {kind}", partial(large_argument, size=size, key=key), libraries)
        for kind, key, libraries in [("text", "text", LIBRARIES), ("models", "seats", CHECK_MODELS)]
        for label, size in SIZES.items()
    ),
    *(
        Job(f"result of {label}, {kind}", partial(large_result, size=size, kind=kind))
        for kind in ["text", "dicts", "models"]
        for label, size in SIZES.items()
    ),
    *(
        Job(
            f"respond, {format}",
            partial(respond, format=format),
            ("toolkit",) if format in ("bedrock", "mcp") else ("toolkit", "toolregistry"),
        )
        for format in replies()
    ),
]
