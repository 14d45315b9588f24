"""How near in meaning a query is to some texts, by the vectors of the user's `embed` function."""

import math
from array import array
from collections.abc import Callable, Iterable
from typing import Any
from weakref import finalize

from toolkit.locks import Lock, after_fork

Embed = Callable[[list[str]], Iterable[Iterable[float]]]
"""Takes texts, and gives a vector for each."""

_BATCH_SIZE = 96  # the most that every large provider takes in one request
_MAX_CACHED = 20_000  # texts, for each function


class VectorCache:
    """The vectors that one function has given. They are kept by text, so every registry shares them."""

    def __init__(self) -> None:
        self.lock = Lock()  # held while `embed` runs, so that two threads do not pay for the same text
        self.owner: object = None  # see `cache_of`
        self._vectors: dict[str, array[float]] = {}

    def vectors(self, embed: Embed, texts: list[str]) -> "list[array[float]]":
        with self.lock:
            new = [text for text in dict.fromkeys(texts) if text not in self._vectors]
            for start in range(0, len(new), _BATCH_SIZE):
                batch = new[start : start + _BATCH_SIZE]
                self._vectors.update(zip(batch, _unit_vectors(embed, batch), strict=True))
            vectors = [self._vectors[text] for text in texts]
            if len(self._vectors) > _MAX_CACHED:
                self._vectors = dict(zip(texts, vectors, strict=True))
            return vectors


_caches: dict[tuple[int, object], VectorCache] = {}


def cache_of(embed: Embed) -> VectorCache:
    """Return a function's cache, which lasts as long as the function does."""
    owner = getattr(embed, "__self__", embed)  # `client.embed` is a new object each time that it is read
    key = (id(owner), getattr(embed, "__func__", None))
    new = VectorCache()
    cache = _caches.setdefault(key, new)
    if cache is new:
        try:
            finalize(owner, _caches.pop, key)
        except TypeError:  # it takes no weak reference, so keep it, or another object could get its id
            cache.owner = owner
    return cache


def _renew_locks() -> None:
    for cache in list(_caches.values()):
        cache.lock = Lock()


after_fork(_renew_locks)


class VectorTable:
    """The vectors of a fixed list of texts."""

    def __init__(self, embed: Embed, texts: list[str]) -> None:
        self.cache = cache_of(embed)
        self._vectors = self.cache.vectors(embed, texts)
        self._lengths = {len(vector) for vector in self._vectors}
        self._matrix = _as_matrix(self._vectors) if len(self._lengths) == 1 else None

    def similarities(self, embed: Embed, query: str) -> list[float]:
        """Return the cosine between the query and each text."""
        [asked] = _unit_vectors(embed, [query])
        if len(lengths := self._lengths | {len(asked)}) > 1:
            raise ValueError(f"'embed' must give vectors of one length, but gave {sorted(lengths)}.")
        if self._matrix is None:
            return [math.sumprod(vector, asked) for vector in self._vectors]
        return self._matrix.dot(asked).tolist()  # type: ignore[no-any-return]


def _as_matrix(vectors: "list[array[float]]") -> Any:
    """numpy is not needed, but compares a hundred times as fast."""
    try:
        import numpy
    except ImportError:
        return None
    return numpy.array(vectors)


def _unit_vectors(embed: Embed, texts: list[str]) -> "list[array[float]]":
    given = embed(list(texts))
    try:
        vectors = [array("d", vector) for vector in given]
    except TypeError as error:
        raise TypeError(f"'embed' must give a list of numbers for each text: {error}.") from error
    if len(vectors) != len(texts):
        raise ValueError(f"'embed' must give one vector a text, but gave {len(vectors)} for {len(texts)}.")
    return [_normalized(vector) for vector in vectors]


def _normalized(vector: "array[float]") -> "array[float]":
    norm = math.hypot(*vector) or 1.0
    if not vector or not math.isfinite(norm):
        raise ValueError("'embed' gave a vector that is empty, or that holds NaN or infinity.")
    return array("f", [number / norm for number in vector])
