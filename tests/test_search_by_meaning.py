import asyncio
import gc
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import pytest

from tests.corpus import described_registry
from toolkit import ToolExecutor, ToolRegistry

TOPICS = [("currency", "dollars"), ("forecast", "umbrella"), ("plane", "fly")]


def by_topic(texts):
    """A model that knows three pairs of related words."""
    return [[sum(word in text for word in topic) for topic in TOPICS] for text in texts]


@dataclass  # and so it cannot be hashed
class Provider:
    requests: list = field(default_factory=list)

    def embed(self, texts):
        self.requests.append(texts)
        return by_topic(texts)

    __call__ = embed

    @property
    def texts(self):
        return [text for request in self.requests for text in request]


@pytest.fixture(params=["numpy", "no numpy"])
def registry(request, monkeypatch):
    if request.param == "no numpy":
        monkeypatch.setitem(sys.modules, "numpy", None)
    return described_registry(
        {"weather": "Gives the forecast.", "convert": "Changes currency.", "bookSeat": "Reserves a plane."}
    )


def names(tools):
    return [tool.name for tool in tools]


def test_meaning_finds_what_words_do_not(registry):
    assert registry.search("dollars") == []
    assert names(registry.search("dollars", embed=by_topic)) == ["convert", "weather", "bookSeat"]
    assert names(registry.search("an umbrella?", 1, embed=by_topic)) == ["weather"]


def test_words_decide_where_meanings_are_close(registry):
    def vague(texts):
        return [[1, 0.1 * ("seat" in text.lower() and ":" in text)] for text in texts]

    assert names(registry.search("seat", 1, embed=vague)) == ["bookSeat"]
    assert names(registry.search("seat", 1, embed=lambda texts: [[0.0]] * len(texts))) == ["bookSeat"]


def test_a_name_still_comes_first(registry):
    def misleading(texts):
        return by_topic(["fly" if text == "convert" else text for text in texts])

    assert names(registry.search("convert", 2, embed=misleading)) == ["convert", "bookSeat"]


def test_the_length_of_a_vector_does_not_count(registry):
    def uneven(texts):
        return [[900, 900, 0] if "forecast" in text else by_topic([text])[0] for text in texts]

    assert names(registry.search("dollars", 1, embed=uneven)) == ["convert"]


@pytest.mark.parametrize("embed_of", [lambda provider: provider, lambda provider: provider.embed])
def test_a_tool_is_embedded_once(registry, embed_of):
    provider = Provider()
    registry.search("a", embed=embed_of(provider))
    registry.search("other model", embed=by_topic)
    registry.select(["convert"]).search("b", embed=embed_of(provider))
    ToolRegistry(registry).searchable(embed=embed_of(provider)).search("c")
    registry.register(registry["convert"], name="swap")
    registry.unregister("convert")
    assert names(registry.search("dollars", 1, embed=embed_of(provider))) == ["swap"]
    assert provider.requests == [
        ["weather: Gives the forecast.", "convert: Changes currency.", "book Seat: Reserves a plane."],
        ["a"],
        ["b"],
        ["c"],
        ["swap: Changes currency."],
        ["dollars"],
    ]


def test_threads_share_the_vectors_and_requests_stay_small():
    registry, provider = described_registry({f"t{n}": "Acts." * 2000 for n in range(200)}), Provider()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda query: registry.search(query, embed=provider), "abcd"))
    assert len(provider.texts) == 204
    assert max(map(len, provider.requests)) == 96
    assert max(map(len, provider.texts)) == 1000


def test_a_search_does_not_keep_the_function_alive(registry):
    provider = Provider()
    registry.search("fly", embed=provider.embed)
    reference = weakref.ref(provider)
    del provider
    gc.collect()
    assert reference() is None


def test_a_function_that_takes_no_weak_reference(registry):
    class Slotted:
        __slots__ = ()
        __call__ = staticmethod(by_topic)

    assert names(registry.search("fly", 1, embed=Slotted())) == ["bookSeat"]


def test_nothing_is_embedded_without_need(registry):
    provider = Provider()
    registry.searchable(embed=provider).schemas()
    assert registry.search(" ", embed=provider) == []
    assert registry.search("fly", 0, embed=provider) == []
    assert ToolRegistry().search("fly", embed=provider) == []
    assert provider.requests == []


def test_a_view_searches_by_meaning_after_select_too(registry):
    view = registry.searchable(embed=by_topic).select(["convert", "bookSeat", "search_tools", "call_tool"])
    found = ToolExecutor(view).execute("search_tools", {"query": "fly with an umbrella"}).value
    assert [each["name"] for each in found] == ["bookSeat", "convert"]


def test_a_slow_embed_blocks_neither_the_loop_nor_a_search_by_words(registry):
    started, may_answer = threading.Event(), threading.Event()

    def slow(texts):
        started.set()
        assert may_answer.wait(10)
        return by_topic(texts)

    async def main():
        executor = ToolExecutor(registry.searchable(embed=slow))
        search = asyncio.create_task(executor.aexecute("search_tools", {"query": "dollars"}))
        await asyncio.to_thread(started.wait, 10)
        assert names(registry.search("plane")) == ["bookSeat"]
        may_answer.set()
        return await search

    assert asyncio.run(main()).value[0]["name"] == "convert"


def test_a_failed_embed_is_tried_again(registry):
    failures = [OSError("down")]

    def flaky(texts):
        if failures:
            raise failures.pop()
        return by_topic(texts)

    with pytest.raises(OSError, match="down"):
        registry.search("fly", embed=flaky)
    assert names(registry.search("fly", 1, embed=flaky)) == ["bookSeat"]


async def awaited(texts):
    return by_topic(texts)


@pytest.mark.parametrize(
    ("embed", "told"),
    [
        ("a-model", "must be a sync function"),
        (awaited, "must be a sync function"),
        (lambda texts: None, "a list of numbers for each text"),
        (lambda texts: [0.5] * len(texts), "a list of numbers for each text"),
        (lambda texts: [[1.0]], "gave 1 for 3"),
        (lambda texts: [[1.0] * len(texts)] * len(texts), r"one length, but gave \[1, 3\]"),
        (lambda texts: [[float("nan")]] * len(texts), "NaN"),
        (lambda texts: [[]] * len(texts), "empty"),
    ],
)
def test_a_wrong_embed_is_explained(registry, embed, told):
    with pytest.raises((TypeError, ValueError), match=told):
        registry.search("fly", embed=embed)
