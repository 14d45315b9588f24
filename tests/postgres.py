"""A real PostgreSQL server on loopback, for the tests and the benchmarks."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

PASSWORD = "plum-pudding"
MISSING = "PostgreSQL is not installed: there is no initdb on PATH or in /usr/lib/postgresql."


def find_programs():
    """The folder of `initdb` and `pg_ctl`, or None. Debian keeps them off PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Server:
    def __init__(self, folder):
        self.port = free_port()
        self._folder = Path(folder)
        self._numbers = count()
        # PostgreSQL will not run as root.
        self._user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        (self._folder / "password").write_text(PASSWORD)
        (self._folder / "password").chmod(0o644)
        self._run("initdb", "-U", "toolkit", "--pwfile=password", "-A", "password", "-E", "UTF8", "--no-sync")
        with (self._folder / "data" / "postgresql.conf").open("a") as settings:
            print(f"listen_addresses = '127.0.0.1'\nport = {self.port}", file=settings)
            print("unix_socket_directories = ''", file=settings)

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log=log")

    def stop(self, mode="fast"):
        """The mode "immediate" is a crash."""
        self._run("pg_ctl", "stop", "--wait", "--mode", mode)

    @property
    def is_running(self):
        return (self._folder / "data" / "postmaster.pid").exists()

    @property
    def url(self):
        return f"postgresql://toolkit:{PASSWORD}@127.0.0.1:{self.port}/postgres"

    def sql(self, statement):
        import psycopg

        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_url(self):
        """The URL of an empty schema, which is much quicker to make than a database."""
        name = f"test_{next(self._numbers)}"
        self.sql(f"CREATE SCHEMA {name}")
        return f"{self.url}?options=-csearch_path%3D{name}"

    def disconnect_all(self):
        """Each URL has a pool, whose idle connections would add up to the server's limit."""
        others = "backend_type = 'client backend' AND pid <> pg_backend_pid()"
        self.sql(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")

    def _run(self, program, *arguments):
        command = [find_programs() / program, "-D", "data", *arguments]
        done = subprocess.run(command, cwd=self._folder, user=self._user, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def running_server():
    with tempfile.TemporaryDirectory(prefix="toolkit-postgres-") as folder:
        server = Server(folder)
        server.start()
        try:
            yield server
        finally:
            if server.is_running:
                server.stop("immediate")
