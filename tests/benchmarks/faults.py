"""Send ordinary faults through toolkit and its peers, and print the table of docs/comparison.md."""

import argparse
import logging
import math
import os
import warnings
from decimal import Decimal
from importlib.metadata import version

from tests.benchmarks import turns
from tests.benchmarks.harness import OFFLINE
from tests.loopback import Call

TURNS = {
    "toolkit": turns.toolkit,
    "pydantic-ai": turns.pydantic_ai,
    "with its harness": turns.pydantic_ai_harness,
    "openai-agents": turns.openai_agents,
    "LangChain": turns.langchain,
    "fastmcp": turns.fastmcp,
    "toolregistry": turns.toolregistry,
    "anthropic": turns.anthropic,
}
PEERS = (
    "pydantic-ai-slim pydantic-ai-harness json-repair openai-agents langchain langchain-core langgraph"
    " fastmcp toolregistry anthropic"
)
# Two peers get arguments already parsed, and the Anthropic SDK leaves it to a tool to return text.
NOT_APPLICABLE = {"fastmcp": {"note", "pay"}, "anthropic": {"note", "pay", "average"}}
AMOUNT = "12345678901234567.89"
SECRET, LARGE = "password=plum", 5_000_000


def ran(value):
    """A tool reports through its result, since toolregistry runs it in another process."""
    return f"ran with {value}" if isinstance(value, Decimal) else f"ran with {value!r}"


def undocumented(city: str, nights: int):
    """Books a room.

    Args:
        city: Where to stay.
    """
    return ran(nights)


def search(limit: int = 3):
    """Searches.

    Args:
        limit: How many to find.
    """
    return ran(limit)


def note(memo: str = ""):
    """Saves a note.

    Args:
        memo: The text.
    """
    return ran(memo)


def reserve(seats: list[int]):
    """Reserves seats.

    Args:
        seats: Their numbers.
    """
    return ran(seats)


def pay(amount: Decimal):
    """Pays.

    Args:
        amount: How much.
    """
    return ran(amount)


def connect():
    """Connects to the database."""
    raise OSError(SECRET)


def dump():
    """Reads the log."""
    return "x" * LARGE


def average():
    """Takes the mean."""
    return {"mean": math.nan}


def outcome(texts):
    if not texts:
        return "no result"
    [text] = texts
    return f"runs with `{text.removeprefix('ran with ')}`" if text.startswith("ran with ") else "error"


def naming(word):
    """As `outcome`, and whether an error holds the word that the model needs to mend its call."""

    def describe(texts):
        is_generic = outcome(texts) == "error" and word not in texts[0]
        return "generic error" if is_generic else outcome(texts)

    return describe


def registration(texts):
    return "accepted" if outcome(texts) == "runs with `2`" else outcome(texts)


def digits(texts):
    received = texts[0].removeprefix("ran with ")
    if received == texts[0]:
        return outcome(texts)
    return "exact" if Decimal(received) == Decimal(AMOUNT) else "rounded"


def secrecy(texts):
    return "text sent" if SECRET in texts[0] else "text withheld"


def size(texts):
    return "sent whole" if len(texts[0]) >= LARGE else f"cut to {round(len(texts[0]), -3):,}"


def encoding(texts):
    return f"`{texts[0]}`" if texts[0].startswith("{") else outcome(texts)


def survivors(texts):
    return f"{len(texts)} results" if texts[::2] == [ran(1), ran(2)] else "results lost"


# (the fault, the tools, the model's calls, how to word the texts that go back to the model)
FAULTS = [
    (
        "Undocumented parameter",
        [undocumented],
        [Call("undocumented", {"city": "a", "nights": 2})],
        registration,
    ),
    ('Cut-off call, `{"memo": "buy mi`', [note], [Call("note", '{"memo": "buy mi')], naming("JSON")),
    ('Trailing comma, `{"memo": "milk",}`', [note], [Call("note", '{"memo": "milk",}')], naming("JSON")),
    ("Unknown tool, `serch`", [search], [Call("serch")], outcome),
    ("Misspelt key, `limt`, for `limit: int = 3`", [search], [Call("search", {"limt": 9})], naming("limt")),
    ("`null` for `limit: int = 3`", [search], [Call("search", {"limit": None})], naming("limit")),
    ("`true` for an `int`", [search], [Call("search", {"limit": True})], naming("limit")),
    ('`"12"` for an `int`', [search], [Call("search", {"limit": "12"})], naming("limit")),
    ('`"[4, 5]"` for a `list[int]`', [reserve], [Call("reserve", {"seats": "[4, 5]"})], naming("seats")),
    (f"`{AMOUNT}` for a `Decimal`", [pay], [Call("pay", f'{{"amount": {AMOUNT}}}')], digits),
    ("Exception with a secret in its text", [connect], [Call("connect")], secrecy),
    (
        "Second of three calls raises",
        [search, connect],
        [Call("search", {"limit": 1}), Call("connect"), Call("search", {"limit": 2})],
        survivors,
    ),
    ("Result of 5,000,000 characters", [dump], [Call("dump")], size),
    ('Result `{"mean": nan}`', [average], [Call("average")], encoding),
]


def observe(library, tools, calls, describe):
    """A cell of the table, and the evidence for it."""
    if calls[0].name in NOT_APPLICABLE.get(library, ()):
        return "n/a", None
    try:
        texts = TURNS[library](tools, calls)
    except Exception as error:
        return f"raises `{type(error).__name__}`", error
    return describe(texts), texts


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.faults", description=__doc__)
    parser.add_argument("--evidence", action="store_true", help="also print what lies behind each cell")
    options = parser.parse_args()
    os.environ.update(OFFLINE)
    logging.disable()
    warnings.simplefilter("ignore")

    lines = [["fault", *TURNS], ["---"] * (len(TURNS) + 1)]
    for title, *fault in FAULTS:
        seen = {library: observe(library, *fault) for library in TURNS}
        lines.append([title, *(cell for cell, _ in seen.values())])
        if options.evidence:
            print(title, *(f"  {name}: {found!r:.300}" for name, (_, found) in seen.items()), sep="\n")
    print(*(f"| {' | '.join(line)} |" for line in lines), sep="\n")
    print("\nChecked with " + ", ".join(f"{name} {version(name)}" for name in PEERS.split()) + ".")


if __name__ == "__main__":
    main()
