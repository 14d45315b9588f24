"""The stores' database on a PostgreSQL server, for a service on several hosts."""

import atexit
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any
from urllib.parse import unquote

from toolkit.errors import needs_extra
from toolkit.execution.database import Database, Execute
from toolkit.locks import Lock, after_fork

with needs_extra("postgres"):
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
    from psycopg_pool import ConnectionPool

_MAX_CONNECTIONS = 10  # of each process
_WAIT_SECONDS = 5  # for a connection
_DEFAULTS = {"connect_timeout": 5, "tcp_user_timeout": 30_000, "keepalives_idle": 30}
# Nothing is set for the whole session, so this works behind any pooler and with any server's defaults.
_BEGIN = """
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL lock_timeout = '10s';
    SET LOCAL idle_in_transaction_session_timeout = '30s';  -- a frozen worker keeps no lock
    SELECT to_regclass('toolkit_approvals'), to_regclass('toolkit_records');
"""
_TABLES = """
    SELECT pg_advisory_xact_lock(1953194352);  -- workers that start together take turns
    CREATE TABLE IF NOT EXISTS toolkit_approvals
        (token text PRIMARY KEY, scope text, call text, expires float8, rowid bigserial);
    CREATE INDEX IF NOT EXISTS toolkit_approvals_by_expiry ON toolkit_approvals (expires);
    CREATE TABLE IF NOT EXISTS toolkit_records (name text PRIMARY KEY, expires float8, value bytea);
    CREATE INDEX IF NOT EXISTS toolkit_records_by_expiry ON toolkit_records (expires);
"""


class Postgres(Database):
    """It connects at its first use. Every store of this process with the same URL shares it."""

    def __init__(self, url: str) -> None:
        login, _, address = url.removeprefix("postgresql://").rpartition("@")
        in_query = re.findall("password=([^&]*)", url)
        self.name = "postgresql://" + ("" if "password=" in login else address.partition("?")[0])
        self._url = url
        self._passwords = [login.partition(":")[2], *in_query]
        self._pool: ConnectionPool | None = None
        self._lock = Lock()
        self._inherited: list[object] = []
        atexit.register(lambda: self._close(self._pool))
        after_fork(self._leave_to_parent)

    @contextmanager
    def transaction(self) -> Iterator[Execute]:
        try:
            with ExitStack() as stack:
                pool = self._open()
                try:
                    connection = stack.enter_context(_begin(pool))
                except psycopg.OperationalError:
                    # The server has restarted, or is down. The pool would be slow to find out which.
                    self._close(pool)
                    connection = stack.enter_context(_begin(self._open()))
                yield partial(_execute, connection)
        except psycopg.Error as error:
            raise self.unusable(self._without_password(str(error))) from None

    def _open(self) -> ConnectionPool:
        try:
            if not self._lock.acquire(timeout=_WAIT_SECONDS):
                raise self.unusable("the server does not answer")
            if self._pool is None:
                settings: Any = _DEFAULTS | conninfo_to_dict(self._url)
                psycopg.connect(**settings).close()  # a pool would not say why it cannot connect
                self._pool = ConnectionPool(
                    kwargs=settings | {"autocommit": True, "prepare_threshold": None},
                    min_size=0,
                    max_size=_MAX_CONNECTIONS,
                    timeout=_WAIT_SECONDS,
                    max_idle=60,
                    num_workers=1,
                    open=True,
                )
            return self._pool
        finally:
            self._lock.release_if_held()

    def _close(self, pool: ConnectionPool | None) -> None:
        """Another thread may have replaced the pool already, and the new one must stay."""
        if pool and not pool.closed:
            with self._lock:
                if self._pool is pool:
                    self._pool = None
            pool.close(timeout=0.5)

    def _leave_to_parent(self) -> None:
        self._inherited.append(self._pool)  # closing it here would end the parent's connections
        self._pool, self._lock = None, Lock()

    def _without_password(self, message: str) -> str:
        """Hide each part too, since libpq takes a password with @ or / in it for a host or a database."""
        texts = [text for password in self._passwords for text in (password, unquote(password))]
        parts = {*texts, *re.split("[@/:?&=,]", "@".join(texts))} - {""}
        for part in sorted(parts, key=len, reverse=True):
            message = re.sub(rf"(?<!\w){re.escape(part)}(?!\w)", "***", message)
        return " ".join(message.split())


open_postgres = cache(Postgres)


@contextmanager
def _begin(pool: ConnectionPool) -> Iterator[psycopg.Connection]:
    """One round trip begins, tests the connection and looks for the tables. The pool commits."""
    with pool.connection() as connection:
        tables = connection.execute(_BEGIN).set_result(-1).fetchall()[0]
        if None in tables:
            connection.execute(_TABLES)
        yield connection


def _execute(connection: psycopg.Connection, statement: str, values: tuple[Any, ...] = ()) -> Any:
    return connection.execute(_translate(statement), values, binary=True)


@cache
def _translate(statement: str) -> bytes:
    return re.sub(r"\b(approvals|records)\b", r"toolkit_\1", statement).replace("?", "%s").encode()
