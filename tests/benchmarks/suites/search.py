"""Search, beside FastMCP's BM25, on the corpus's user requests. Run as a module, it prints their accuracy."""

from functools import partial
from itertools import cycle

from tests import corpus
from tests.benchmarks.harness import Job, name_of, require, time_calls, time_once

SEARCHERS = ("toolkit", "fastmcp")


def toolkit_search():
    registry, _ = corpus.corpus_registry()
    return lambda query: [tool.name for tool in registry.search(query)]


def fastmcp_search(*, index_alone=False):
    """Its search checks the catalog for changes each time, which its index alone does not."""
    from fastmcp.server.transforms.search import BM25SearchTransform
    from fastmcp.tools import Tool

    transform = BM25SearchTransform()
    tools = [
        Tool(name=name, description=row["description"], parameters=row["parameters"])
        for name, row in corpus.usable_tools().items()
    ]

    def search(query):
        try:
            transform._search(tools, query).send(None)  # It never suspends, so it is spared an event loop.
        except StopIteration as done:
            return [tool.name for tool in done.value]

    if not index_alone:
        return search
    search("")
    return lambda query: [tools[number].name for number in transform._index.query(query, 5)]


def searcher(library, **options):
    return toolkit_search() if name_of(library) == "toolkit" else fastmcp_search(**options)


def requests(rows=slice(None)):
    """(request, the name of the tool that answers it)"""
    return [(text, name) for name, row in [*corpus.usable_tools().items()][rows] for text in row["requests"]]


def found_within(top, search, cases):
    return sum(name in search(text)[:top] for text, name in cases) / len(cases)


def one_search(library, **options):
    search = searcher(library, **options)
    share = found_within(5, search, requests())
    require(share > 0.8, share)
    return time_calls(search, [(text,) for text, _ in requests()], lambda found, _: len(found) <= 5)


def first_search(library):
    seconds, found = time_once(partial(searcher(library), "weather forecast"))
    require("weather" in found[0].lower(), found)
    return {"s": seconds}


def thousand_tools():
    """MetaTool's tools among those of the leaderboard, some of which stand twice, and MetaTool's requests."""
    descriptions, cases = corpus.load_metatool()
    registry = corpus.described_registry(descriptions)
    others, _ = corpus.corpus_registry()
    for number, tool in zip(range(len(registry), 1000), cycle(others)):
        registry.register(tool, name=f"{tool.name[:59]}_{number}")
    return registry, cases


def search_by_meaning(library):
    from toolkit.integrations.embeddings import local

    registry, cases = thousand_tools()
    search = partial(registry.search, embed=local())
    share = found_within(5, lambda query: [tool.name for tool in search(query)], cases)
    require(share > 0.6, share)
    return time_calls(search, [(text,) for text, _ in cases], lambda found, _: len(found) == 5)


def first_search_by_meaning(library):
    from toolkit.integrations.embeddings import local

    registry, _ = thousand_tools()
    seconds, found = time_once(partial(registry.search, "will it rain?", embed=local()))
    require("rain" in found[0].name.lower(), found)
    return {"s": seconds}


def print_accuracy_by_meaning():
    from toolkit.integrations.embeddings import local

    descriptions, cases = corpus.load_metatool()
    corpora = {
        "MetaTool": (corpus.described_registry(descriptions), cases),
        "leaderboard": (corpus.corpus_registry()[0], requests()),
    }
    for title, (registry, cases) in corpora.items():
        for way, embed in {"words": None, "words and meaning": local()}.items():
            found = {text: [tool.name for tool in registry.search(text, embed=embed)] for text, _ in cases}
            first, five = (found_within(top, found.get, cases) for top in (1, 5))
            print(f"toolkit, {title}, by {way}: first {first:.3f}, top five {five:.3f}")


JOBS = [
    Job("search 630 tools", one_search, SEARCHERS, goal=5),
    Job("search, beside the peer's index alone", partial(one_search, index_alone=True), SEARCHERS),
    Job("first search, which builds the index", first_search, SEARCHERS),
    Job("search 1,000 tools by meaning", search_by_meaning, ("toolkit",)),
    Job("first search by meaning, which embeds them", first_search_by_meaning, ("toolkit",), fresh=True),
]

if __name__ == "__main__":
    parts = {
        "even rows (tuning)": slice(0, None, 2),
        "odd rows (held out)": slice(1, None, 2),
        "all": slice(None),
    }
    for library, search in zip(SEARCHERS, (toolkit_search(), fastmcp_search(index_alone=True)), strict=True):
        for part, rows in parts.items():
            cases = requests(rows)
            first, five = (found_within(top, search, cases) for top in (1, 5))
            print(f"{library}, {part}: {len(cases)} requests, first {first:.3f}, top five {five:.3f}")
    print_accuracy_by_meaning()
