"""The stores' database on a PostgreSQL server, for a service on several hosts."""

import atexit
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any
from urllib.parse import unquote

from toolkit.errors import needs_extra
from toolkit.execution.database import Database, Execute
from toolkit.forks import after_fork

with needs_extra("postgres"):
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
    from psycopg_pool import ConnectionPool

_MAX_CONNECTIONS = 10  # of each process
_WAIT_SECONDS = 10
_DEFAULTS = {"connect_timeout": 5, "tcp_user_timeout": 30_000, "keepalives_idle": 30}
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
        self._lock = threading.Lock()
        self._inherited: list[object] = []
        atexit.register(self._close)
        after_fork(self._leave_to_parent)

    @contextmanager
    def transaction(self) -> Iterator[Execute]:
        try:
            with self._open().connection() as connection:
                yield partial(_execute, connection)
        except psycopg.Error as error:
            if isinstance(error, psycopg.OperationalError):
                self._close()  # the pool would reconnect slowly, and would not say why it cannot
            raise self.unusable(self._without_password(str(error))) from None

    def _open(self) -> ConnectionPool:
        if pool := self._pool:
            return pool
        # Unprepared statements and this isolation level work behind any pooler and any default.
        settings: Any = _DEFAULTS | conninfo_to_dict(self._url) | {"prepare_threshold": None}
        with psycopg.connect(**settings) as connection:
            if connection.execute("SELECT to_regclass('toolkit_records')").fetchone() == (None,):
                connection.execute(_TABLES)
        with self._lock:
            self._pool = self._pool or ConnectionPool(
                kwargs=settings,
                min_size=0,
                max_size=_MAX_CONNECTIONS,
                timeout=_WAIT_SECONDS,
                max_idle=60,
                num_workers=1,
                configure=lambda each: each.set_isolation_level(psycopg.IsolationLevel.READ_COMMITTED),
                check=self._check,
                open=True,
            )
            return self._pool

    def _check(self, connection: psycopg.Connection) -> None:
        try:
            ConnectionPool.check_connection(connection)
        except psycopg.Error:
            if pool := self._pool:
                pool.drain()  # the server has restarted, so the other connections are dead too
            raise

    def _close(self) -> None:
        with self._lock:
            pool, self._pool = self._pool, None
        if pool:
            pool.close(timeout=0.5)

    def _leave_to_parent(self) -> None:
        self._inherited.append(self._pool)  # closing it here would end the parent's connections
        self._pool, self._lock = None, threading.Lock()

    def _without_password(self, message: str) -> str:
        """Hide each part too, since libpq takes a password with @ or / in it for a host or a database."""
        texts = [text for password in self._passwords for text in (password, unquote(password))]
        parts = {*texts, *re.split("[@/:?&=,]", "@".join(texts))} - {""}
        for part in sorted(parts, key=len, reverse=True):
            message = re.sub(rf"(?<!\w){re.escape(part)}(?!\w)", "***", message)
        return " ".join(message.split())


open_postgres = cache(Postgres)


def _execute(connection: psycopg.Connection, statement: str, values: tuple[Any, ...] = ()) -> Any:
    return connection.execute(_translate(statement), values, binary=True)


@cache
def _translate(statement: str) -> bytes:
    return re.sub(r"\b(approvals|records)\b", r"toolkit_\1", statement).replace("?", "%s").encode()
