"""The stores as files and as servers: what they show, and what happens when they fail."""

import asyncio
import os
import socket
import sqlite3
import stat
import subprocess
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from tests.execution.stores import DAY, eventually, in_forks, needs_fork, stores_at, tokens_for
from tests.postgres import PASSWORD
from tests.tools import both_ways, documented, executor_of
from toolkit import ApprovalStore, CallRefused, InvalidApproval, ResultStore, ToolCall

PAY = ToolCall("pay", {"amount": 5}, "c1")
GUARDED = ToolCall("guarded", {"amount": 5}, "c2")

both_stores = pytest.mark.parametrize("kind", [ApprovalStore, ResultStore])


@pytest.fixture
def paid():
    return []


@pytest.fixture
def executor(paid):
    def pay(amount: float, note: str = "rent"):
        paid.append(amount)
        return len(paid)

    executor = executor_of(pay)
    executor.registry.register(pay, name="guarded", requires_approval=True)
    return executor


def pay(executor, key="k"):
    return executor.execute_all([PAY], idempotency_key=key)[0]


@contextmanager
def connect(path):
    if str(path).startswith("postgresql://"):
        import psycopg

        with psycopg.connect(path) as connection:
            yield connection
    else:
        with closing(sqlite3.connect(path)) as connection, connection:
            yield connection


def count_rows(path):
    prefix = "toolkit_" * path.startswith("postgresql://")
    with connect(path) as connection:
        queries = (f"SELECT count(*) FROM {prefix}{table}" for table in ("approvals", "records"))
        return [connection.execute(query).fetchone()[0] for query in queries]


@contextmanager
def locked(path):
    is_server = str(path).startswith("postgresql://")
    with connect(path) as connection:
        connection.execute("LOCK toolkit_approvals, toolkit_records" if is_server else "BEGIN EXCLUSIVE")
        yield


@both_stores
@pytest.mark.parametrize("ttl", [0, -1, float("nan"), None, "60"])
def test_a_ttl_is_a_positive_number(kind, ttl):
    with pytest.raises(ValueError, match="ttl"):
        kind(ttl=ttl)


def test_an_option_takes_its_own_kind_of_store(executor):
    for options in ({"result_store": "results.db"}, {"approval_store": ResultStore()}):
        with pytest.raises(TypeError, match="takes a store"):
            executor.using(**options)


def test_what_has_expired_is_deleted(executor, store_path, skip_time):
    stored = executor.using(**stores_at(store_path))
    pay(stored)
    tokens_for(stored, [GUARDED])
    assert count_rows(store_path) == [1, 2]
    skip_time(3 * DAY)
    tokens_for(stored, [GUARDED])
    assert count_rows(store_path) == [1, 0]


def test_many_threads_share_a_store(executor, store_path, paid):
    def request(number):
        return pay(executor.using(**stores_at(store_path)), str(number % 20))

    with ThreadPoolExecutor(30) as threads:
        list(threads.map(request, range(60)))
    assert all(request(number).ok for number in range(20))
    assert len(paid) == 20


def test_a_busy_store_blocks_no_event_loop(executor, store_path):
    [token] = tokens_for(executor.using(**stores_at(store_path)), [GUARDED])

    async def main():
        with locked(store_path):  # only this task can release it, so the loop must come back here
            stored = executor.using(**stores_at(store_path))
            keyed = asyncio.create_task(stored.aexecute_all([PAY], idempotency_key="k"))
            approved = asyncio.create_task(stored.aexecute_all([GUARDED], approvals={token: True}))
            assert not (await asyncio.wait([keyed, approved], timeout=0.2))[0]
        return await keyed + await approved

    assert [result.ok for result in asyncio.run(main())] == [True, True]


@needs_fork
def test_a_parent_and_its_children_share_a_store(executor, store_path):
    stored = executor.using(**stores_at(store_path))
    pay(stored)
    assert in_forks(2, lambda: (pay(stored).value, pay(stored, str(os.getpid())).value)) == [(1, 2)] * 2
    assert (pay(stored).value, pay(stored, "new").value) == (1, 2)


@needs_fork
def test_a_token_in_memory_does_not_hold_in_a_child(executor):
    [token] = tokens_for(executor, [GUARDED])
    [error] = in_forks(1, lambda: executor.execute_all([GUARDED], approvals={token: True}))
    assert isinstance(error, InvalidApproval)
    assert executor.execute_all([GUARDED], approvals={token: True})[0].ok


def test_a_program_keeps_a_late_result_and_exits_quietly(store_path):
    program = '''if True:
        import logging, sys, time
        from toolkit import ResultStore, ToolExecutor, register_tool

        logging.getLogger("toolkit").disabled = True

        @register_tool(timeout=0.1)
        def slow() -> str:
            """Waits."""
            time.sleep(0.5)
            return "done"

        print(ToolExecutor(result_store=ResultStore(sys.argv[1])).execute("slow", idempotency_key="k").ok)
    '''
    command = [sys.executable, "-W", "error", "-c", program, store_path]
    runs = [subprocess.run(command, capture_output=True, text=True) for _ in range(2)]
    assert [(run.stdout, run.stderr) for run in runs] == [("False\n", ""), ("True\n", "")]


# A file


def test_a_file_of_the_first_release_opens_and_its_tokens_hold(executor, paid, tmp_path, skip_time):
    with connect(tmp_path / "old.db") as connection:
        connection.executescript(Path(__file__).with_name("approvals_v1.sql").read_text())
    skip_time(1_800_000_060 - time.time())
    calls = [ToolCall("pay", '{"amount": "5.0"}', "c1"), ToolCall("pay", {"note": "é", "amount": 6.5}, "c2")]
    answers = {
        "e0279414dfb8d2885475169e6b82f83fa99d9fca": True,
        "39dd3f707c521957b05a64d83846b9c77f3d15ae": False,
    }
    stored = executor.using(**stores_at(tmp_path / "old.db", "ann"))
    for _ in range(2):
        results = stored.execute_all(calls, approvals=answers, idempotency_key="k")
        assert ([result.ok for result in results], paid) == ([True, False], [5])
    with pytest.raises(InvalidApproval, match="used"):
        stored.execute_all(calls, approvals=answers)


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
@pytest.mark.parametrize("made_by", [ResultStore, ApprovalStore, Path.touch])
def test_only_its_owner_can_read_a_file_of_results(executor, tmp_path, made_by):
    path = tmp_path / "store.db"
    made_by(path)
    stored = executor.using(result_store=ResultStore(path))
    for _ in range(2):
        pay(stored)
        assert {file: stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()} == {path: 0o600}
        path.unlink()


def test_a_file_shows_no_key_and_no_argument(executor, tmp_path):
    stored = executor.using(**stores_at(tmp_path / "store.db"))
    stored.execute("pay", {"amount": 5, "note": "plum"}, idempotency_key="pear")
    assert not any(word in (tmp_path / "store.db").read_bytes() for word in (b"plum", b"pear"))


@both_stores
def test_a_file_that_cannot_be_used_fails_when_its_store_is_made(kind, tmp_path):
    with connect(tmp_path / "shop.db") as connection:
        connection.execute("CREATE TABLE orders (id)")
    for path in (tmp_path, tmp_path / "missing" / "store.db", tmp_path / "shop.db"):
        with pytest.raises(OSError, match=path.name):
            kind(path)


def test_a_busy_file_holds_up_no_other(executor, tmp_path):
    busy, free = (executor.using(**stores_at(tmp_path / name)) for name in ("busy.db", "free.db"))
    with ThreadPoolExecutor(1) as threads, locked(tmp_path / "busy.db"):
        waiting = threads.submit(pay, busy)
        assert all(pay(free, str(number)).ok for number in range(5))
        assert not waiting.done()
    assert waiting.result().ok


# A store that fails


@pytest.fixture(params=["garbage", "another program's", "stopped", "crashed"])
def outage(request, tmp_path):
    """A store's path, a function that breaks the store, and one that mends it."""
    if request.param in ("stopped", "crashed"):
        server = request.getfixturevalue("postgres_server")
        mode = "fast" if request.param == "stopped" else "immediate"
        return request.getfixturevalue("postgres_url"), lambda: server.stop(mode), server.start
    path, other = tmp_path / "store.db", tmp_path / "other"
    if request.param == "garbage":
        other.write_text("notes " * 100)
    else:
        with connect(other) as connection:
            connection.execute("CREATE TABLE orders (id)")

    def swap():
        (tmp_path / "aside").write_bytes(path.read_bytes())
        other.replace(path)
        (tmp_path / "aside").replace(other)

    return path, swap, swap


def test_a_store_that_has_failed_stops_a_request_before_any_tool_runs(executor, paid, outage):
    path, fail, mend = outage
    stored = executor.using(**stores_at(path))
    [token] = tokens_for(stored, [GUARDED])
    fail()
    for options in ({"idempotency_key": "k"}, {"approvals": {token: True}}, {}):
        with pytest.raises(OSError, match=r"Connection refused|not a database|another program"):
            stored.execute_all([PAY, GUARDED], **options)
    assert paid == []
    assert pay(stored, None).ok
    mend()
    assert stored.execute_all([GUARDED], approvals={token: True})[0].ok


@both_ways
def test_a_store_that_fails_while_a_tool_runs_loses_no_result(run, executor, paid, outage, caplog):
    path, fail, mend = outage
    executor.registry.register(documented(lambda: fail() or "done"), name="last")
    stored, calls = executor.using(max_concurrency=1, **stores_at(path)), [ToolCall("last"), PAY]
    last, after = run(stored, calls, idempotency_key="k")
    assert (last.content, type(after.error), paid) == ("done", CallRefused, [])
    assert "could not be recorded" in caplog.text
    mend()
    results = eventually(lambda: run(stored, calls, idempotency_key="k"), lambda results: results[0].ok)
    assert ([result.content for result in results], paid) == (["done", "1"], [5])


# A server


def test_a_restart_between_two_requests_is_not_noticed(executor, postgres_server, postgres_url):
    stored = executor.using(**stores_at(postgres_url))
    stored.execute_all([PAY] * 8, idempotency_key="many connections")
    first = pay(stored)
    postgres_server.stop("immediate")
    postgres_server.start()
    assert pay(stored).content == first.content


def test_tables_that_were_dropped_are_made_again(executor, postgres_url):
    stored = executor.using(**stores_at(postgres_url))
    pay(stored)
    with connect(postgres_url) as connection:
        connection.execute("DROP TABLE toolkit_records")
    assert [pay(stored).value for _ in range(2)] == [2, 2]


def test_stores_made_for_each_request_share_their_connections(executor, postgres_server, postgres_url):
    executors = [executor.using(**stores_at(postgres_url, str(user))) for user in range(30)]
    assert all(pay(each).ok for each in executors)
    query = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"
    assert postgres_server.sql(query)[0][0] < 5


def assert_hides(secret, executor, url):
    store = ResultStore(url)
    with pytest.raises(OSError, match="cannot be used") as caught:
        pay(executor.using(result_store=store))
    shown = "".join(traceback.format_exception(caught.value))
    assert secret not in f"{store!r} {ApprovalStore(url)} {shown}"


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:quince@{}/db",
        "postgres://ann:quince@{}/db",
        "postgresql+psycopg://ann:quince@{}/db",
        "postgresql://{}/db?password=quince",
        "postgresql://{}/db?sslpassword=quince",
        "postgresql://ann:quince%zz@{}/db",
        "postgresql://ann:quince quince@{}/db",
        "postgresql://ann:quince@{}/db?no_such_option=1",
        "postgresql://ann:quince@[{}/db",
        # libpq takes a part of these passwords for a host or a port. With hostaddr, it looks no name up.
        "postgresql://ann:quince@quince@{}/db?hostaddr=127.0.0.1",
        "postgresql://ann:quince/quince@{}/db?hostaddr=127.0.0.1",
    ],
)
def test_a_server_that_cannot_be_reached_is_named_without_its_password(executor, paid, url, caplog):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # it does not listen
        assert_hides("quince", executor, url.format(f"127.0.0.1:{closed.getsockname()[1]}"))
    assert (paid, "quince" in caplog.text) == ([], False)


def test_a_wrong_password_is_not_shown(executor, postgres_url):
    assert_hides("quince", executor, postgres_url.replace(PASSWORD, "quince"))


@both_stores
@pytest.mark.parametrize(
    "path",
    [
        "mysql://ann:quince@127.0.0.1/db",
        "dbname=db password=quince",
        Path("postgresql://ann:quince@127.0.0.1/db"),
    ],
)
def test_another_kind_of_address_is_refused_and_not_shown(kind, path):
    with pytest.raises(ValueError, match="postgresql://") as caught:
        kind(path)
    assert "quince" not in str(caught.value)
