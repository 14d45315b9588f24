"""What the stores need of a database, and SQLite's way to give it. `postgres` has the other."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from time import monotonic, sleep
from typing import TYPE_CHECKING, Any

from toolkit.locks import fork_safe_lock

if TYPE_CHECKING:
    from sqlite3 import Connection

Execute = Callable[..., Any]  # takes a statement with ? for each value, and the values; gives a cursor

MEMORY = ":memory:"
FORMAT_VERSION = 1
_APPLICATION_ID = 0x746B6170  # "tkap": tells this file from another program's database
_WAIT_SECONDS = 30
_LONGEST_PAUSE = 0.02  # between two tries at a busy file
_TABLES = (
    "CREATE TABLE IF NOT EXISTS approvals (token TEXT UNIQUE, scope TEXT, call TEXT, expires REAL)",
    "CREATE INDEX IF NOT EXISTS approvals_by_expiry ON approvals (expires)",
    "CREATE TABLE IF NOT EXISTS records (name TEXT PRIMARY KEY, expires REAL, value BLOB)",
    "CREATE INDEX IF NOT EXISTS records_by_expiry ON records (expires)",
)

# A fork waits for these. SQLite would hand the child a lock that no thread of the child can release.
_memory_lock = fork_safe_lock()
_file_lock = fork_safe_lock()


class WrongFile(OSError, ValueError):
    """The file is another program's database, or a later release's."""


class Database(ABC):
    """It has the tables `approvals` and `records`. Whatever goes wrong in it is an `OSError`."""

    name: str  # safe to show
    last_purge = 0.0

    @abstractmethod
    def transaction(self) -> AbstractContextManager[Execute]:
        """What the block has written is on disk when it ends, or is undone if it raises."""

    def unusable(self, cause: object) -> OSError:
        return OSError(f"The store '{self.name}' cannot be used: {str(cause).strip().rstrip('.')}.")


class InMemory(Database):
    """It is empty in a forked child, or one yes would run its call in every child."""

    name = MEMORY
    _connection: "Connection | None" = None
    _process = 0

    def __del__(self) -> None:
        if self._connection:
            self._connection.close()

    @contextmanager
    def transaction(self) -> Iterator[Execute]:
        import sqlite3

        with _memory_lock:
            try:
                if self._connection is None or self._process != os.getpid():
                    self.__del__()
                    self._connection = sqlite3.connect(MEMORY, check_same_thread=False)
                    self._connection.executescript(";".join(("PRAGMA auto_vacuum = FULL", *_TABLES)))
                    self._process = os.getpid()
                with self._connection:
                    yield self._connection.execute
            except sqlite3.Error as error:
                raise self.unusable(error) from error


class SqliteFile(Database):
    """It is opened for each transaction, so a store holds nothing that must be closed."""

    def __init__(self, path: str, private: bool) -> None:
        self.name = path
        self._private = private

    def check(self) -> None:
        """Make a wrong path fail now, and not in a conversation. A busy file is not waited for."""
        with suppress(TimeoutError), self.transaction(wait=0):
            pass

    @contextmanager
    def transaction(self, wait: float = _WAIT_SECONDS) -> Iterator[Execute]:
        """It waits for a busy file without `_file_lock`, which other files and a fork need."""
        deadline, pause = monotonic() + wait, 0.001
        while True:
            with ExitStack() as stack:
                try:
                    connection = stack.enter_context(self._begin(max(deadline - monotonic(), 0)))
                except TimeoutError:
                    if monotonic() >= deadline:
                        raise
                else:
                    yield connection.execute
                    return
            sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    @contextmanager
    def _begin(self, wait: float) -> Iterator["Connection"]:
        """Raise `TimeoutError` at once if another process is writing."""
        import sqlite3

        try:
            if not _file_lock.acquire(timeout=wait):
                raise TimeoutError(*self.unusable("it is locked").args)
            if self._private and not os.path.exists(self.name):
                with suppress(OSError):  # SQLite will say why
                    Path(self.name).touch(0o600)
            with closing(sqlite3.connect(self.name, timeout=0)) as connection, connection:
                connection.execute("PRAGMA synchronous = EXTRA")  # or a power cut could undo the last commit
                connection.execute("BEGIN IMMEDIATE")
                connection.execute(f"PRAGMA busy_timeout = {wait * 1000:.0f}")  # a commit waits for readers
                self._lay_out(connection)
                yield connection
        except sqlite3.Error as error:
            is_busy = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
            raise (TimeoutError if is_busy else OSError)(*self.unusable(error).args) from error
        finally:
            _file_lock.release_if_held()

    def _lay_out(self, connection: "Connection") -> None:
        [application] = connection.execute("PRAGMA application_id").fetchone()
        [version] = connection.execute("PRAGMA user_version").fetchone()
        [tables] = connection.execute("SELECT count(*) FROM sqlite_master").fetchone()
        if not (application or version or tables):
            connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        elif application != _APPLICATION_ID:
            raise WrongFile(f"'{self.name}' is another program's database. Give the store a file of its own.")
        elif version != FORMAT_VERSION:
            raise WrongFile(
                f"The store '{self.name}' has format version {version}, and this release of toolkit "
                f"reads version {FORMAT_VERSION}. Upgrade toolkit."
            )
        for statement in _TABLES:
            connection.execute(statement)
        if self._private and os.stat(self.name).st_mode & 0o077:  # an approval store may have made it
            os.chmod(self.name, 0o600)


shared_file = lru_cache(256)(SqliteFile)  # so that stores made for each request do not each purge
