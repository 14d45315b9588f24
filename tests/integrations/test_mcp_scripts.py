"""A script over MCP: one call that pauses several times, for calls of other tools."""

import pytest
from mcp import Client, types
from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel

from tests.integrations.test_mcp_server import MODERN, YES, Bank, call, eras, over, talk, text
from toolkit import ToolExecutor
from toolkit.integrations.mcp import connect, create_server
from toolkit.integrations.scripts import scriptable

CODE = """
await book()
await pay(amount=1)
await pay(amount=2)
"finished"
"""


class Shop(Bank):
    def __init__(self, *answers):
        super().__init__()
        self.answers, self.booked = iter(answers), 0
        self.executor.registry.register(self.book)
        self.executor = ToolExecutor(scriptable(self.executor.registry))

    def book(self) -> str:
        """Books a seat."""
        self.booked += 1
        return "seat 12A"

    async def elicit(self, context, params):
        self.questions.append(params.message)
        return next(self.answers)

    def run(self, code=CODE, executor=None, **options):
        options.setdefault("elicitation_callback", self.elicit)
        return call(executor or self.executor, "run_script", {"code": code}, **options)


@eras
@pytest.mark.parametrize("per_request", [False, True])
def test_each_pause_asks_about_the_inner_call_and_nothing_runs_twice(mode, per_request):
    shop = Shop(YES, YES)
    executor = (lambda request: ToolExecutor(shop.executor.registry)) if per_request else None
    assert text(shop.run(executor=executor, mode=mode)) == "finished"
    assert (shop.booked, shop.paid) == (1, [1, 2])
    assert ["'pay'" in it and f'"amount": {n}' in it for n, it in enumerate(shop.questions, 1)] == [
        True,
        True,
    ]


@eras
def test_calls_that_wait_together_each_get_their_own_answer(mode):
    shop = Shop()

    async def only_two(context, params):
        return YES if '"amount": 2' in params.message else types.ElicitResult(action="decline")

    code = "import asyncio\nawait asyncio.gather(pay(amount=1), pay(amount=2))"
    assert shop.run(code, mode=mode, elicitation_callback=only_two).is_error
    assert shop.paid == [2]


@eras
def test_a_dismissed_question_tells_the_model_what_has_run(mode):
    shop = Shop(YES, types.ElicitResult(action="cancel"))
    told = text(shop.run(mode=mode))
    assert (shop.booked, shop.paid) == (1, [1])
    assert "gave no answer" in told
    ran = told.partition("Do not repeat them:\n")[2].splitlines()
    assert [line.partition(", which")[0] for line in ran] == ["book({})", 'pay({"amount":1})']


@eras
def test_a_client_that_cannot_ask_is_told_what_has_run(mode):
    shop = Shop()
    result = shop.run(mode=mode, elicitation_callback=None)
    assert (shop.booked, shop.paid, result.is_error) == (1, [], True)
    assert "could not ask its user" in text(result)
    assert text(result).endswith("book({}), which gave: seat 12A")
    assert text(result).count("seat 12A") == 1


def test_a_script_that_survives_an_unanswered_question_still_tells_what_has_run():
    code = "await book()\ntry:\n    await pay(amount=1)\nexcept RuntimeError:\n    pass\n'done'"
    assert text(Shop().run(code, elicitation_callback=None)).endswith("- book: seat 12A")


@pytest.mark.parametrize("fault", ["no answer", "another server"])
def test_a_retry_that_cannot_go_on_does_not_start_the_script_again(fault):
    shop = Shop()

    def send(executor, **retry):
        def conversation(client):
            return client.session.call_tool("run_script", {"code": CODE}, allow_input_required=True, **retry)

        return talk(executor, conversation, mode=MODERN, elicitation_callback=shop.elicit)

    state = send(shop.executor).request_state
    assert "12A" not in state
    if fault == "no answer":
        result = send(shop.executor, request_state=state)
    else:
        other = ToolExecutor(shop.executor.registry)
        result = send(other, request_state=state, input_responses={"approval": YES})
    assert (shop.booked, shop.paid, result.is_error) == (1, [], True)
    assert text(result).endswith("gave: seat 12A" if fault == "no answer" else "- book")


@eras
def test_a_script_gets_a_remote_tools_data_as_its_returns_says(mode):
    class Seat(BaseModel):
        row: int
        side: str

    def seat() -> Seat:
        """Finds a seat."""
        return Seat(row=12, side="A")

    server = create_server(over(seat), output_schemas=True)
    with connect(Client(server, mode=mode)) as registry:
        result = ToolExecutor(scriptable(registry)).execute(
            "run_script", {"code": "(await seat())['row'] + 1"}
        )
    assert result.content == "13"


@pytest.mark.parametrize("count", [0, 1, 2])
def test_a_script_gets_the_data_that_the_sdks_own_server_has_wrapped(count):
    class Seat(BaseModel):
        row: int

    server = MCPServer("seats")

    @server.tool()
    def seats(count: int) -> list[Seat]:
        return [Seat(row=row) for row in range(count)]

    class Count(BaseModel):  # it only looks like a wrapper
        result: int

    @server.tool()
    def free() -> int:
        return count

    @server.tool()
    def taken() -> Count:
        return Count(result=0)

    with connect(Client(server)) as registry:
        executor = ToolExecutor(scriptable(registry), approve=lambda ctx: True)
        assert '-> list[{"row": int}]' in executor.registry["run_script"].description
        code = "[seat['row'] for seat in await seats(await free() - await taken())]"
        assert executor.execute("run_script", {"code": code}).value == [*range(count)]
