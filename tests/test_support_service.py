"""The example service, as two uvicorn processes that share their stores."""

import json
import os
import runpy
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from tests.execution.stores import eventually
from tests.postgres import free_port

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"
ACME, ZENITH = ({"X-API-Key": key} for key in ("acme-key", "zenith-key"))


@contextmanager
def worker(folder, store_path):
    port = free_port()
    command = [
        sys.executable,
        "-m",
        "uvicorn",
        "support_service:app",
        f"--app-dir={EXAMPLES}",
        f"--port={port}",
    ]
    environment = os.environ | {"SUPPORT_STORE": store_path}
    with subprocess.Popen(command, cwd=folder, env=environment) as process:
        try:
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client:
                yield client
        finally:
            process.kill()


def is_up(client):
    with suppress(httpx.ConnectError):
        return client.get("/tools", headers=ACME).is_success


@pytest.fixture
def workers(tmp_path, store_path):
    with ExitStack() as stack:
        clients = [stack.enter_context(worker(tmp_path, store_path)) for _ in range(2)]
        eventually(lambda: all(map(is_up, clients)))
        yield clients


@pytest.fixture
def shop(tmp_path):
    with closing(sqlite3.connect(tmp_path / "acme.db", isolation_level=None)) as connection:
        connection.executescript(runpy.run_path(EXAMPLES / "support_tools.py")["TABLES"])
        connection.execute("INSERT INTO orders (id, euros) VALUES ('A1', 100)")
        yield connection


def stream(client, tenant, key, name, arguments, **body):
    """Post one call, and yield each event's kind and data as it arrives."""
    body["calls"] = [{"name": name, "arguments": arguments, "id": "c1"}]
    with client.stream("POST", "/calls", json=body, headers=tenant | {"Idempotency-Key": key}) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        for line in response.iter_lines():
            field, _, value = line.partition(": ")
            if field == "event":
                kind = value
            elif field == "data":
                yield kind, json.loads(value)


def last_text(*request):
    *_, (_, data) = stream(*request)
    return data["text"]


def test_two_workers_serve_two_tenants(workers, shop):
    """One test, since the workers are slow to start."""
    first, second = workers

    def refunded():
        return shop.execute("SELECT refunded FROM orders").fetchone()[0]

    # Tools and choices by tenant
    offered = [first.get("/tools", headers=tenant).json() for tenant in (ACME, ZENITH)]
    assert [[tool["function"]["name"] for tool in tools] for tools in offered] == [
        ["escalate", "refund"],
        ["escalate"],
    ]
    assert offered[0][0]["function"]["parameters"]["properties"]["team"]["enum"] == ["billing", "shipping"]
    ticket = {"team": "billing", "summary": "Help."}
    assert last_text(first, ACME, "ticket", "escalate", ticket) == "Opened ticket 1."
    assert "helpdesk" in last_text(second, ZENITH, "ticket", "escalate", ticket)
    assert second.get("/tools", headers={"X-API-Key": "guess"}).status_code == 401

    # An approval that is edited, on the other worker
    large = ("refund", {"order": "A1", "euros": "90"})
    [(kind, [item])] = stream(first, ACME, "large", *large)
    assert (kind, item["call"]["arguments"], refunded()) == ("pending", {"order": "A1", "euros": 90}, 0)
    edit = {item["token"]: {"arguments": {"order": "A1", "euros": 60}}}
    wrong = {item["token"]: {"arguments": {"order": "A1", "euros": -1}}}
    assert [kind for kind, _ in stream(second, ZENITH, "large", *large, approvals=edit)] == ["error"]
    assert [kind for kind, _ in stream(second, ACME, "large", *large, approvals=wrong)] == ["error"]
    events = [*stream(second, ACME, "large", *large, approvals=edit)]
    assert [kind for kind, _ in events] == ["start", "progress", "result"]
    assert events[-1][1]["text"].endswith('"euros":60}.\nRefunded 60 euros.')

    # The request comes again
    assert [*stream(first, ACME, "large", *large, approvals=edit)] == events[-1:]
    assert [kind for kind, _ in stream(first, ACME, "other", *large, approvals=edit)] == ["error"]
    assert refunded() == 60

    # A failure is rolled back
    assert "more than is left" in last_text(first, ACME, "too much", "refund", {"order": "A1", "euros": 45})
    assert refunded() == 60

    # A locked database is tried again. The lock goes only when the second try has been heard of.
    shop.execute("BEGIN IMMEDIATE")
    events = stream(second, ACME, "small", "refund", {"order": "A1", "euros": 10})
    assert [next(events)[0] for _ in range(3)] == ["start", "progress", "progress"]
    shop.execute("ROLLBACK")
    assert ([*events][-1], refunded()) == (("result", {"id": "c1", "text": "Refunded 10 euros."}), 70)
