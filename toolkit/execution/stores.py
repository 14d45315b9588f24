"""Keeps the tokens of calls that wait for approval."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from threading import Lock
from time import time
from typing import TYPE_CHECKING

from toolkit.errors import InvalidApproval

if TYPE_CHECKING:
    from sqlite3 import Connection

FORMAT_VERSION = 1
LIFETIME_SECONDS = 24 * 60 * 60
_APPLICATION_ID = 0x746B6170  # "tkap": tells this file from another program's database
_LAYOUT = (
    "CREATE TABLE approvals (token TEXT UNIQUE, scope TEXT, call TEXT, expires REAL)",
    "CREATE INDEX approvals_by_expiry ON approvals (expires)",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class ApprovalStore:
    """Tokens in SQLite. A file serves several processes, and a token holds only in the scope that issued it.

    Only digests of the tokens and calls are stored, so the file gives away no token and no argument.
    """

    def __init__(self, path: str | os.PathLike[str] = ":memory:", scope: str = "") -> None:
        self.path = os.fspath(path) if path == ":memory:" else os.path.abspath(path)
        self.scope = scope
        self._lock = Lock()
        self._memory: Connection | None = None
        if self.path != ":memory:":
            with self._transaction():  # a wrong path should fail now, and not in a conversation
                pass

    def __del__(self) -> None:
        if memory := getattr(self, "_memory", None):
            memory.close()

    def issue(self, calls: Sequence[str]) -> list[str]:
        """Make a token for each call, given as the text that identifies it."""
        from secrets import token_hex

        tokens = [token_hex(20) for _ in calls]
        scope, expires = self.scope, time() + LIFETIME_SECONDS
        rows = [
            (_digest(token), scope, _digest(call), expires) for token, call in zip(tokens, calls, strict=True)
        ]
        with self._transaction() as database:
            database.execute("DELETE FROM approvals WHERE expires <= ?", (time(),))
            database.executemany("INSERT INTO approvals VALUES (?, ?, ?, ?)", rows)
        return tokens

    def redeem(
        self, tokens: Sequence[str], calls: Sequence[str], spend: Callable[[dict[int, str]], bool]
    ) -> dict[int, str]:
        """Pair each token with its call's position. Spend all if `spend` accepts the pairs, or else none."""
        positions: dict[str, list[int]] = {}
        for position, call in enumerate(calls):
            positions.setdefault(_digest(call), []).append(position)
        query = "SELECT rowid, call FROM approvals WHERE token = ? AND scope = ? AND expires > ?"
        with self._transaction() as database:
            found = []
            for token in tokens:
                if not (row := database.execute(query, (_digest(token), self.scope, time())).fetchone()):
                    raise InvalidApproval("An approval token is used, expired or unknown. Nothing has run.")
                found.append((*row, token))
            pairs = {}
            for _, call, token in sorted(found):  # identical calls get their tokens in the order of issue
                if not positions.get(call):
                    raise InvalidApproval("An approval token was issued for another call. Nothing has run.")
                pairs[positions[call].pop(0)] = token
            if spend(pairs):
                database.executemany("DELETE FROM approvals WHERE rowid = ?", [row[:1] for row in found])
        return pairs

    @contextmanager
    def _transaction(self) -> Iterator["Connection"]:
        """Hold the write lock throughout. A file is opened each time, so a store survives a fork."""
        import sqlite3

        with self._lock:
            try:
                database = self._memory or sqlite3.connect(self.path, timeout=30, check_same_thread=False)
                if self.path == ":memory:":
                    self._memory = database
                with nullcontext() if self._memory else closing(database), database:
                    database.execute("BEGIN IMMEDIATE")
                    self._lay_out(database)
                    yield database
            except sqlite3.Error as error:
                raise OSError(f"The approval store '{self.path}' cannot be used: {error}.") from error

    def _lay_out(self, database: "Connection") -> None:
        query = (
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        )
        application, version, tables = database.execute(query).fetchone()
        if not (application or version or tables):
            for statement in _LAYOUT:
                database.execute(statement)
        elif application != _APPLICATION_ID:
            raise ValueError(
                f"'{self.path}' is another program's database. Give the approvals a file of their own."
            )
        elif version != FORMAT_VERSION:
            raise ValueError(
                f"The approval store '{self.path}' has format version {version}, and this release of toolkit "
                f"reads version {FORMAT_VERSION}. Upgrade toolkit."
            )


def _digest(text: str) -> str:
    from hashlib import sha256

    return sha256(text.encode(errors="surrogatepass")).hexdigest()
