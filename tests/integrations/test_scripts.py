"""A script keeps every guarantee of the executor."""

import ast
import asyncio
import json
import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import psutil
import pytest

from tests import corpus
from tests.integrations.script_tools import Order, Shop, script
from tests.tools import both_ways
from toolkit import Image, Tool, ToolContext, ToolDefinitionError, ToolExecutor, ToolRegistry, handlers
from toolkit.execution.concurrency import Work
from toolkit.integrations.scripts import scriptable


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


def workers():
    children = psutil.Process().children()
    return [child for child in children if "monty" in child.name() and child.status() != psutil.STATUS_ZOMBIE]


@both_ways
def test_the_result_is_what_it_printed_and_its_last_expression(run, shop):
    code = "orders = [await get_order(id=n) for n in range(3)]\nprint(len(orders))\norders[2]"
    [result] = run(shop.executor(), [script(code)])
    assert result.content == '3\n{"id":2,"total":3.0,"note":null,"status":"open"}'
    assert (result.ok, result.call_id, result.value["id"]) == (True, "s", 2)


@pytest.mark.parametrize(
    ("code", "content"),
    [
        ("[await pay(amount=7)]", '["7"]'),
        ("(await get_order(2))['total']", "3.0"),
        ("```python\n1 + 1\n```", "2"),
        ("    x = 1\r\n    x + 1", "2"),
        ("x = 1", "The script has ended, with no output."),
        ("class Point:\n    def __init__(self):\n        self.x = 1\nPoint()", '{"x":1}'),
        (
            "try:\n    await get_order(id=-1)\nexcept RuntimeError as e:\n    print(str(e)[:21])",
            "Error: No such order.",
        ),
        (
            "later = pay(amount=1)\n(await get_order(id=1))['id']",
            "1\nSome calls were never awaited, and did not run: pay.",
        ),
        (
            "import time\ntime.sleep(0.01)\nawait asyncio.gather(asyncio.sleep(0.01), pay(amount=7))",
            '[null,"7"]',
        ),
    ],
)
def test_python_as_models_write_it(shop, code, content):
    assert shop.run(code).content == content
    assert 1 not in shop.paid  # a call that is never awaited never runs


@both_ways
def test_gathered_calls_run_together(run, shop):
    barrier = threading.Barrier(3, timeout=20)
    shop.add(lambda: barrier.wait(), name="meet")
    assert run(shop.executor(), [script("sorted(await asyncio.gather(meet(), meet(), meet()))")])[
        0
    ].value == [0, 1, 2]


def test_an_async_tool_runs_on_the_callers_loop(shop):
    async def main():
        async def where():
            return asyncio.get_running_loop() is loop

        loop = asyncio.get_running_loop()
        shop.add(where)
        return await shop.executor().aexecute("run_script", {"code": "await where()"})

    assert asyncio.run(main()).value is True


def test_each_call_has_the_context_the_middleware_and_the_limits(shop):
    def whoami(ctx: ToolContext):
        return f"{ctx.data} plum"

    def redact(ctx):
        seen.append((ctx.tool_name, ctx.call_id))
        result = yield
        return result.content.replace("plum", "***") if ctx.tool_name == "whoami" else result

    seen = []
    shop.registry.register(Tool.adapt(whoami, description="Says who."))
    assert shop.run("await whoami()", context="ann", middleware=[redact]).content == "ann ***"
    assert seen == [("run_script", None), ("whoami", "script.1")]
    assert "limit of 3 tool calls" in shop.run("for n in range(5): await pay(amount=n)", max_calls=3).content
    assert shop.paid == [0, 1]


def test_the_executors_timeout_is_for_each_call(shop):
    def nap(seconds: float):
        time.sleep(seconds)

    shop.add(nap)
    assert shop.run("for _ in range(4): await nap(seconds=0.2)", {"timeout": 0.7}, timeout=0.7).ok
    assert "'nap' timed out" in shop.run("await nap(seconds=1)", timeout=0.05).content


def test_a_call_is_not_cut_but_the_scripts_result_is(shop):
    shop.add(lambda: iter(range(50_000)), name="numbers")
    assert shop.run("sum(await numbers())", max_result_chars=200).value == sum(range(50_000))
    assert len(json.loads(shop.run("await numbers()", max_result_chars=200).content)) < 100


def test_attachments_reach_the_model(shop):
    shop.add(lambda: Image(b"png", "image/png"), name="look")
    assert shop.run("await look()").images == (Image(b"png", "image/png"),)


def test_a_failure_names_the_line_and_what_has_changed_but_no_secret(shop):
    result = shop.run("print('start')\nawait get_order(id=1)\nawait pay(amount=5)\nawait get_order(id=13)")
    assert not result.ok
    assert result.content.splitlines() == [
        "start",
        "Error: The script failed at line 4: await get_order(id=13)",
        "RuntimeError: Error: OSError",
        "It is safe to try again.",
        "These calls have already run. Do not repeat them:",
        'pay({"amount":5}), which gave: 5',
    ]


def test_a_rethrown_exception_leaves_the_script(shop):
    assert "line 1" in shop.run("1 / 0", on_error=handlers.rethrow).content
    with pytest.raises(OSError, match="plum"):
        shop.run("await get_order(id=13)", on_error=handlers.rethrow)


def test_a_retry_repeats_a_call_but_never_the_script(shop):
    def retry(ctx):
        for _ in range(2):
            tries.append(ctx.tool_name)
            if (yield).ok:
                break

    tries = []
    assert "line 2" in shop.run("await pay(amount=5)\nawait get_order(id=13)", middleware=[retry]).content
    assert (shop.paid, tries.count("get_order")) == ([5], 2)


@pytest.mark.parametrize(
    "mistake",
    [
        "await pay(amount='five')",
        "await pay(amont=5)",
        "await pay()",
        "await pay(amount=1, how='cheque')",
        "await pay(amount=1, lines=[{'count': 2}])",
        "pay(amount=1)",
        "await refund(amount=1)",
        "(await get_order(id=1))['margin']",
        "(await get_order(id=1)).total",
        "(await get_order(id=1))['total'] + 'a'",
        "get_order(id=1)['id']",
        "import numpy",
        "await pay(amount=None)",
        "await pay(amount=[1, 'a'])",
        "await pay(1, lines={'sku': 'a'})",
        "await pay(1, None, 'cash', 4)",
        "len(get_order(id=1))",
        "asyncio.Semaphore(2)",
        "(await find_order()).total",
        "(await list_orders())['id']",
        "if",
    ],
)
def test_a_mistake_is_found_before_anything_runs(shop, mistake):
    def find_order() -> Order | None: ...

    def list_orders() -> list[Order]: ...

    shop.add(find_order)
    shop.add(list_orders)
    result = shop.run(f"await pay(amount=5)\n{mistake}")
    assert (result.content.startswith("Error: The script did not run.\nline 2: "), shop.paid) == (True, [])


@pytest.mark.parametrize(
    "code",
    [
        "line = {'sku': 'a', 'count': 2}\nawait pay(amount=1, lines=[line])",
        "lines = [{'sku': s} for s in 'ab']\nawait pay(amount=1, lines=lines)",
        "how = 'CASH'.lower()\nawait pay(amount=1, how=how, lines=None)",
        "order = await get_order(id=1)\norder['rank'] = 1\norder['rank']",
        "order = await get_order(id=1)\norder['note'] = 'a'\nfor o in [order]: o['note'].upper()",
        "row = {'n': 1, 'name': 'a'}\nfor key in ['n']: await pay(amount=row[key] + 1)",
        "best = None\nfor n in range(2):\n    best = await get_order(id=n)\nbest['id']",
        "await pay(**{'amount': 1, 'how': 'cash'})",
        "total = 0\nfor n in range(2): total += (await get_order(id=n))['total']\nround(total, 2)",
        "list(map(str, filter(None, [0, 1]))), format(1.5, '.2f'), getattr(1, 'a', None)",
        "tasks = [asyncio.create_task(get_order(n)) for n in range(2)]\nawait asyncio.wait(tasks)",
        "order = await get_order(1)\nreturn order.id if hasattr(order, 'id') else order['id']",
        "def total(order: dict, n: int = None) -> str: return order['total']\ntotal(await get_order(1))",
        "order = await get_order(1)\norder.update(rank=1)\norder.pop('id')\norder['rank']",
        "order = await get_order(1)\norder.setdefault('tags', []).append(1)",
        "try: (await get_order(1))['rank']\nexcept KeyError: pass",
        "options = {'how': 'cash'}\nawait pay(1, **options)",
        "class Sum: pass\nsum = Sum()\nsum.cents = 1\nsum.cents",
    ],
)
def test_working_code_is_not_refused_for_its_types(shop, code):
    result = shop.run(code)
    assert result.ok, result.content


def test_an_argument_may_be_anything_that_is_sent_as_its_json(shop):
    def plan(day: date, price: Decimal, tags: set[str], names: dict[int, str]) -> str:
        return f"{day:%A} {price} {tags} {names}"

    shop.add(plan)
    imports = "from datetime import date\nfrom decimal import Decimal\n"
    result = shop.run(imports + "await plan(date(2024, 1, 1), Decimal('1.10'), {'a'}, {1: 'b'})")
    assert result.content == "Monday 1.10 {'a'} {1: 'b'}"


@pytest.mark.parametrize("code", ["paid = pay(5)", "task = asyncio.create_task(pay(5))"])
def test_the_model_hears_of_a_call_that_it_forgot_to_await(shop, code):
    content = shop.run(f"{code}\nprint('Paid.')").content
    assert (content, shop.paid) == ("Paid.\nSome calls were never awaited, and did not run: pay.", [])


def test_sleeping_and_computing_share_one_timeout(shop, monkeypatch):
    monkeypatch.setattr(Work, "wait", lambda *_: None)  # the hour passes at once
    result = shop.run("import time\ntime.sleep(3600)\nwhile True: pass", {"timeout": 3600.5})
    assert "timed out" in result.content
    assert shop.run("1 + 1").value == 2


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("while True: pass", "timed out"),
        ("import time\ntime.sleep(3600)", "timed out"),
        ("while True: await asyncio.sleep(0.2)", "timed out"),
        ("for n in range(9): await get_order(id=n)", "at most 5 calls"),
        ("while True:\n    try: await get_order(id=1)\n    except Exception: pass", "at most 5 calls"),
        ("await asyncio.gather(*[pay(amount=n) for n in range(9)])", "at most 5 calls"),
        ("'a' * 10**10", "MemoryError"),
        ("while True: print('a' * 10**6)", "printed too much"),
        ("x = [1] * 1000\ny = [x] * 1000\n[y] * 1000", "too large"),
        ("1\n" * 50_001, "at most 100000 characters"),
        ("open(__file__).read()", "Permission"),
        ("import os\nos.getenv('PATH')", "not supported"),
        ("import socket", "Cannot resolve"),
        ("len", "no form in JSON"),
    ],
    ids=lambda text: text[:30],
)
def test_a_limit_gives_a_clear_error_and_the_next_script_runs(shop, code, message):
    result = shop.run(code, {"max_calls": 5, "timeout": 0.5 if message == "timed out" else 30})
    assert (result.ok, message in result.content, shop.paid) == (False, True, [])
    assert shop.run("1 + 1").value == 2


def test_a_worker_that_crashes_gives_an_error(shop):
    def crash():
        for worker in workers():
            worker.kill()

    shop.add(crash)
    assert shop.run("await crash()\n1").content.splitlines()[0] == "Error: The sandbox crashed."
    assert shop.run("1 + 1").value == 2


@pytest.mark.parametrize("rest", ["while True: pass", "await asyncio.sleep(25)"])
def test_cancelling_stops_the_script(shop, rest):
    async def main():
        task = asyncio.create_task(
            shop.executor().aexecute_all([script(f"await pay(1)\n{rest}\nawait pay(2)")])
        )
        while not shop.paid:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.1)
        busy = workers()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        while all(worker.is_running() for worker in busy):
            await asyncio.sleep(0.01)

    asyncio.run(asyncio.wait_for(main(), 20))
    assert shop.paid == [1]


def test_scripts_run_side_by_side_and_leave_few_workers(shop):
    barrier = threading.Barrier(6, timeout=30)
    shop.add(lambda: barrier.wait(), name="meet")
    with ThreadPoolExecutor(6) as pool:
        assert sorted(result.value for result in pool.map(shop.run, ["await meet()"] * 6)) == [*range(6)]
    assert len(workers()) <= 4  # two for scripts, and their checkers


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_an_error_and_does_not_hang(shop):
    def child():
        raise SystemExit(3 if "was forked" in shop.run("1").content else 4)

    assert shop.run("1").ok
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(30)
    assert (process.exitcode, shop.run("1").ok) == (3, True)


# What the model is offered


def test_a_few_signatures_stand_in_the_description(shop):
    offered = scriptable(shop.registry, always=["pay"])
    assert [tool.name for tool in offered] == ["pay", "run_script"]
    assert offered["run_script"].description.split("\n\n")[1].splitlines()[:8] == [
        'async def pay(amount: int, lines: list[{"sku": str, "count": NotRequired[int]}] = ..., '
        """how: Literal["card", "cash"] = 'card') -> str:""",
        '    """Does it.',
        "    amount: It.",
        "    lines: It.",
        "    lines[].count: How many. (minimum 1)",
        '    how: It."""',
        'async def get_order(id: int) -> {"id": int, "total": float, "note": str | None, '
        '"status": Literal["open", "paid"]}:',
        '    """Does it.',
    ]


def test_the_view_follows_its_catalog_and_searches_when_that_is_large(shop):
    executor = shop.executor()
    for number in range(100):
        shop.registry.register(shop.registry["get_order"], name=f"get-order-{number}")
    assert [tool.name for tool in executor.registry] == ["run_script", "search_tools"]
    found = executor.execute("search_tools", {"query": "get-order-77", "limit": 1}).content
    assert found.startswith('async def get_order_77(id: int) -> {"id": int, ')
    assert executor.execute("run_script", {"code": "(await get_order_77(id=2))['id']"}).value == 2


def test_select_takes_a_tool_from_scripts_too(shop):
    executor = ToolExecutor(scriptable(shop.registry).select(["run_script", "get_order"]))
    for code in ("await pay(amount=1)", "await eval('_call')('pay', (1,), {})"):
        assert not executor.execute("run_script", {"code": code}).ok
    assert (executor.execute("run_script", {"code": "await get_order(id=1)"}).ok, shop.paid) == (True, [])


def test_names_are_made_to_fit():
    schema = {"properties": {key: {"type": "integer"} for key in ("from", "filter[id]", "2fa", "filter_id")}}
    registry = ToolRegistry(
        Tool.from_schema(name, "", schema, lambda it, name=name: [name, it])
        for name in ("a-b", "a_b", "import", "list")
    )
    code = "[await a_b_(from_=1, filter_id_=2, _2fa=3, filter_id=4), "
    code += "await a_b(), await import_(), await list_()]"
    assert ToolExecutor(scriptable(registry)).execute("run_script", {"code": code}).value == [
        ["a-b", {"from": 1, "filter[id]": 2, "2fa": 3, "filter_id": 4}],
        *([name, {}] for name in ("a_b", "import", "list")),
    ]


def test_a_name_that_it_needs_is_refused(shop):
    shop.add(lambda: 1, name="run_script")
    with pytest.raises(ToolDefinitionError, match="scriptable"):
        scriptable(shop.registry)


def test_every_real_tool_has_a_signature_and_a_stub():
    rows = corpus.load_tools("mcp_tools.jsonl")
    registry = ToolRegistry(
        Tool.from_schema(f"tool{number}", row.get("description"), row["inputSchema"], len)
        for number, row in enumerate(rows)
    )
    executor = ToolExecutor(scriptable(registry))
    for tool in registry:
        ast.parse(executor.execute("search_tools", {"query": tool.name, "limit": 1}).content)
    names = ", ".join(tool.name for tool in registry)
    assert executor.execute("run_script", {"code": f"len([{names}])"}).value == len(registry)
