import pytest

from tests.chat.rig import PROVIDERS, Rig
from tests.loopback import Loopback


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "none")
    with Loopback() as server:
        yield server


@pytest.fixture(
    params=[(p, a, s) for p in PROVIDERS for a in (False, True) for s in (False, True)],
    ids=lambda p: f"{p[0]}{'-async' * p[1]}{'-stream' * p[2]}",
)
def rig(request, server):
    return Rig(server, *request.param)
