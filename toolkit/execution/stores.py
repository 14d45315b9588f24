"""What outlives a request: the tokens of approvals, and results. The same SQL serves every database."""

import json
import os
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from time import time
from typing import NamedTuple

from toolkit.errors import InvalidApproval
from toolkit.execution.database import MEMORY, Database, Execute, InMemory, shared_file

DAY = 24 * 60 * 60
MAX_KEPT_BYTES = 256 * 2**20  # of cut results, in a store in memory
_PURGE_SECONDS = 60

Name = tuple[str | int, ...]  # of a record: its kind, and what tells it from the others of that kind


class Records:
    """One transaction on the records of one scope. An expired record counts as missing."""

    def __init__(self, execute: Execute, scope: str) -> None:
        self.execute = execute
        self._scope = scope

    def get(self, name: Name) -> bytes | None:
        query = "SELECT value FROM records WHERE name = ? AND expires > ?"
        row = self.execute(query, (self._key(name), time())).fetchone()
        return row[0] if row else None

    def swap(self, name: Name, old: bytes | None, new: bytes, expires: float) -> bool:
        """Write a record only if it is missing or holds `old`. Of those who race to, one gets True."""
        statement = (
            "INSERT INTO records (name, expires, value) VALUES (?, ?, ?) ON CONFLICT (name) "
            "DO UPDATE SET expires = excluded.expires, value = excluded.value "
            "WHERE records.expires <= ? OR records.value = ?"
        )
        return bool(self.execute(statement, (self._key(name), expires, new, time(), old)).rowcount)

    def setdefault(self, name: Name, value: bytes, expires: float) -> bytes:
        """Write a record if it is missing, and return what it then holds."""
        while (held := self.get(name)) is None:
            if self.swap(name, None, value, expires):
                return value
        return held

    def delete(self, name: Name) -> None:
        self.execute("DELETE FROM records WHERE name = ?", (self._key(name),))

    def _key(self, name: Name) -> str:
        return digest(json.dumps([self._scope, *name]))


class Store:
    _is_private = False

    def __init__(self, path: str | os.PathLike[str] = MEMORY, scope: str = "", *, ttl: float = DAY) -> None:
        if not (isinstance(ttl, int | float) and ttl > 0):
            raise ValueError("'ttl' must be a positive number of seconds.")
        self.scope = scope if isinstance(scope, str) else str(scope)
        self.ttl = ttl
        self._database = _open_database(path, private=self._is_private)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._database.name!r}, scope={self.scope!r})"

    @property
    def is_in_memory(self) -> bool:
        return self._database.name == MEMORY

    def expiry(self) -> float:
        """When a record that is written now expires."""
        return time() + self.ttl

    @contextmanager
    def transaction(self) -> Iterator[Records]:
        database = self._database
        with database.transaction() as execute:
            yield Records(execute, self.scope)
        if (now := time()) > database.last_purge + min(self.ttl, _PURGE_SECONDS):
            database.last_purge = now
            with suppress(OSError), database.transaction() as execute:  # the caller's work has succeeded
                execute("DELETE FROM approvals WHERE expires <= ?", (now - DAY,))
                execute("DELETE FROM records WHERE expires <= ?", (now,))


class Unspent(NamedTuple):
    """A token that holds."""

    order: int  # of issue
    call: str  # the digest of the call that it was issued for


class ApprovalStore(Store):
    """Keeps the tokens of calls that wait for approval. It holds only digests: no token and no argument.

    Args:
        path: A SQLite file, for the processes of one host, or a `postgresql://` URL, for several hosts.
        scope: A user or a tenant. A token holds only in the scope that issued it.
        ttl: The seconds for which a token holds.
    """

    def issue(self, calls: Sequence[str]) -> list[str]:
        """Make a token for each call, given as the text that identifies it."""
        tokens = [new_id() for _ in calls]
        statement = "INSERT INTO approvals (token, scope, call, expires) VALUES (?, ?, ?, ?)"
        with self.transaction() as records:
            for token, call in zip(tokens, calls, strict=True):
                records.execute(statement, (digest(token), self.scope, digest(call), self.expiry()))
        return tokens

    def look_up(self, tokens: Sequence[str]) -> dict[str, Unspent | bytes]:
        """Find each token. For one that is spent, give its receipt."""
        query = "SELECT rowid, call, expires FROM approvals WHERE token = ? AND scope = ? AND expires > ?"
        found: dict[str, Unspent | bytes] = {}
        with self.transaction() as records:
            for token in tokens:
                if row := records.execute(query, (digest(token), self.scope, time() - DAY)).fetchone():
                    order, call, expires = row
                    if expires <= time():
                        raise InvalidApproval.because("expired")
                    found[token] = Unspent(order, call)
                elif receipt := records.get(("spent", token)):
                    found[token] = receipt
                else:
                    raise InvalidApproval.because("unknown")
        return found

    def spend(self, receipts: Mapping[str, bytes], known_until: float = 0) -> None:
        """Spend all the tokens or none. One that was spent with the same receipt counts as spent now."""
        statement = "DELETE FROM approvals WHERE token = ?"
        with self.transaction() as records:
            for token, receipt in sorted(receipts.items()):  # one order for all, so that none deadlocks
                if records.execute(statement, (digest(token),)).rowcount:
                    records.swap(("spent", token), None, receipt, max(known_until, time() + DAY))
                elif records.get(("spent", token)) != receipt:
                    raise InvalidApproval.because("used")


class ResultStore(Store):
    """Keeps the results of calls with an idempotency key, results that were cut, and paused scripts.

    Args:
        path: A SQLite file, for the processes of one host, or a `postgresql://` URL, for several hosts.
        scope: A user or a tenant. A record holds only in the scope that wrote it.
        ttl: The seconds for which a record holds.
    """

    _is_private = True
    _kept: deque[tuple[str, int]] | None = None  # the handles and sizes of the texts in memory, oldest first
    _kept_bytes = 0

    def keep(self, text: str) -> str | None:
        """Keep the whole text of a result that is cut, and return its handle, unless it is too large."""
        handle, value = new_id(), text.encode()
        if self.is_in_memory and len(value) > MAX_KEPT_BYTES:
            return None
        with self.transaction() as records:
            if self.is_in_memory:
                self._make_room(records, handle, len(value))
            records.swap(("text", handle), None, value, self.expiry())
        return handle

    def read(self, handle: str) -> str | None:
        with self.transaction() as records:
            value = records.get(("text", handle))
        return None if value is None else value.decode()

    def _make_room(self, records: Records, handle: str, size: int) -> None:
        kept = self._kept = self._kept or deque()
        kept.append((handle, size))
        self._kept_bytes += size
        while self._kept_bytes > MAX_KEPT_BYTES:
            oldest, freed = kept.popleft()
            records.delete(("text", oldest))
            self._kept_bytes -= freed


def _open_database(path: str | os.PathLike[str], *, private: bool) -> Database:
    """Give the database at a path or URL. Only its owner can read a `private` file."""
    path = os.fspath(path)
    if path == MEMORY:
        return InMemory()
    if url := re.match(r"\s*(\w+)(\+\w+)?://", path):
        if url[1] not in ("postgresql", "postgres"):
            raise ValueError(f"A store takes a file's path or a postgresql:// URL, not a {url[1]}:// URL.")
        from toolkit.execution.postgres import open_postgres

        return open_postgres("postgresql://" + path[url.end() :].strip())
    if re.search(r"^postgres(ql)?:/|\b(dbname|password)=", path):  # or it would be shown, as a file's name
        raise ValueError("Give a PostgreSQL server as a postgresql:// URL, in a str.")
    file = shared_file(os.path.abspath(path), private)
    file.check()
    return file


def new_id() -> str:
    """Make an id that nobody can guess."""
    return os.urandom(16).hex()


def digest(text: str) -> str:
    from hashlib import sha256

    return sha256(text.encode(errors="surrogatepass")).hexdigest()
