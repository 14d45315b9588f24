import os
import signal

import pytest

from tests.postgres import MISSING, find_programs, running_server
from toolkit import default_registry
from toolkit.execution import stores

# A shell starts a background job with Ctrl-C ignored, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ.update(
    PYDANTIC_AI_NO_VERSION_CHECK="1", OPENAI_AGENTS_DISABLE_TRACING="1", FASTMCP_CHECK_FOR_UPDATES="off"
)


@pytest.fixture(autouse=True)
def empty_default_registry():
    default_registry.clear()
    yield
    default_registry.clear()


@pytest.fixture(scope="session")
def postgres_server():
    if not find_programs():
        pytest.skip(MISSING)
    with running_server() as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    """An empty place on the server. A test may stop the server."""
    yield postgres_server.new_url()
    if not postgres_server.is_running:
        postgres_server.start()
    postgres_server.disconnect_all()


@pytest.fixture(params=["sqlite", "postgres"])
def store_path(request, tmp_path):
    """A store's `path`, for each kind of database that processes can share."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return {"sqlite": str(tmp_path / "store.db"), "memory": ":memory:"}[request.param]


@pytest.fixture
def skip_time(monkeypatch):
    """Call it to move the stores' clock on by some seconds."""

    def skip(seconds):
        clock = stores.time
        monkeypatch.setattr(stores, "time", lambda: clock() + seconds)

    return skip
