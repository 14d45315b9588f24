"""Asks a client's user to approve calls, by elicitation.

One request may pause several times, and for several calls at once, as a script does. Older protocols ask
while the request is open. From 2026-07-28 on, each pause ends the request, and the client sends it again.
"""

import json
from collections.abc import Awaitable, Callable
from dataclasses import replace
from textwrap import indent
from typing import Any

from mcp import MCPError, types
from mcp.server import ServerRequestContext
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import BaseModel, ValidationError

from toolkit.errors import ApprovalRequired, InvalidApproval
from toolkit.execution.approvals import Approvals
from toolkit.execution.results import ALREADY_RAN
from toolkit.execution.truncate import clip
from toolkit.messages import Answer, Deny, ToolCall, ToolResult

Execute = Callable[[str, Approvals], Awaitable[ToolResult]]  # takes the call's id and the answers

_NO_FIELDS = {"type": "object", "properties": {}}
_FORMS = types.ClientCapabilities(
    elicitation=types.ElicitationCapability(form=types.FormElicitationCapability())
)
_CANNOT_ASK = "It needs approval, and this client could not ask its user (MCP elicitation)."
_NO_ANSWER = "It needs approval, and the user gave no answer."
_QUOTED_CHARS = 200  # of each result that a note quotes
_NOTE_CHARS = 5000


class _State(BaseModel):
    """The `requestState`. A client may alter it, so only its tokens are trusted, once the store agrees."""

    call_id: str  # of the first request, since a token holds only for that id
    asked: list[str] = []  # the tokens of the open questions
    ran: list[str] = []  # the names of the calls that ran before the pause


async def execute_with_approvals(
    execute: Execute, request: ServerRequestContext[Any], params: types.CallToolRequestParams
) -> ToolResult | types.InputRequiredResult:
    """Repeat the call until it ends, or until the client must come back with answers."""
    try:
        exchange = _Exchange(request, params)
    except ValidationError:
        return _refusal(params.name, InvalidApproval("The request's state is unknown. Nothing has run."))
    while True:
        try:
            result = await execute(exchange.state.call_id, exchange.answers)
        except ApprovalRequired as pause:
            if questions := await exchange.ask(pause):
                return questions
        except InvalidApproval as error:
            return _with_note(_refusal(params.name, error), _already_ran(exchange.state.ran))
        else:
            is_listed = not result.ok and ALREADY_RAN in result.content  # a failed script lists them itself
            return result if is_listed else _with_note(result, exchange.note)


class _Exchange:
    """The questions and answers of one call. A question that gets no answer counts as a no."""

    def __init__(self, request: ServerRequestContext[Any], params: types.CallToolRequestParams) -> None:
        self._request = request
        self.answers: dict[str, Answer] = {}  # to the latest questions; the store has the earlier ones
        self.note = ""  # on what had run, where a question got no answer
        if not params.request_state:
            self.state = _State(call_id=str(request.request_id))
            return
        self.state = _State.model_validate_json(params.request_state)
        replies = params.input_responses or {}
        for position, token in enumerate(self.state.asked):
            reply = replies.get(_key(position))
            if isinstance(reply, types.ElicitResult):
                self._record(token, reply, self.state.ran)
            elif self.state.ran:  # to ask again, the call would have to start again
                self._give_up(token, _NO_ANSWER, self.state.ran)

    async def ask(self, pause: ApprovalRequired) -> types.InputRequiredResult | None:
        """Record the answers, or return the result that makes the client come back with them."""
        self.answers = {}
        self.state.ran = [result.name for result in pause.ran]
        can_ask = self._request.session.check_client_capability(_FORMS)
        if can_ask and self._request.protocol_version in MODERN_PROTOCOL_VERSIONS:
            return self._input_required(pause)
        ran = [f"{result.name}: {clip(result.content, _QUOTED_CHARS)}" for result in pause.ran]
        for pending in pause.pending:
            if can_ask and (reply := await self._elicit(pending.call)):
                self._record(pending.token, reply, ran)
            else:
                self._give_up(pending.token, _CANNOT_ASK, ran)
        return None

    def _input_required(self, pause: ApprovalRequired) -> types.InputRequiredResult:
        self.state.asked = [pending.token for pending in pause.pending]
        requests: types.InputRequests = {}
        for position, pending in enumerate(pause.pending):
            form = types.ElicitRequestFormParams(message=_question(pending.call), requested_schema=_NO_FIELDS)
            requests[_key(position)] = types.ElicitRequest(params=form)
        return types.InputRequiredResult(input_requests=requests, request_state=self.state.model_dump_json())

    async def _elicit(self, call: ToolCall) -> types.ElicitResult | None:
        request = self._request
        try:
            return await request.session.elicit_form(_question(call), _NO_FIELDS, request.request_id)
        except MCPError, ValidationError:
            return None

    def _record(self, token: str, reply: types.ElicitResult, ran: list[str]) -> None:
        if reply.action == "cancel":
            self._give_up(token, _NO_ANSWER, ran)
            return
        # A client that draws its own check box may accept the form with the box left empty.
        self.answers[token] = reply.action == "accept" and False not in (reply.content or {}).values()

    def _give_up(self, token: str, reason: str, ran: list[str]) -> None:
        self.answers[token] = Deny(reason)
        self.note = _already_ran(ran)


def _key(position: int) -> str:
    return f"approval_{position + 1}" if position else "approval"


def _question(call: ToolCall) -> str:
    """Invisible characters are spelled out, and the indent makes a code block where Markdown is drawn."""
    text = json.dumps(call.arguments, indent=2, ensure_ascii=False)
    hidden = {ord(each): json.dumps(each)[1:-1] for each in set(text) - {"\n"} if not each.isprintable()}
    return f"Run the tool '{call.name}' with these arguments?\n\n{indent(text.translate(hidden), '    ')}"


def _already_ran(calls: list[str]) -> str:
    lines = ["These calls ran before the approval was asked for:", *(f"- {call}" for call in calls)]
    return clip("\n".join(lines), _NOTE_CHARS) if calls else ""


def _refusal(name: str, error: InvalidApproval) -> ToolResult:
    return ToolResult(None, name, f"Error: {error}", error=error)


def _with_note(result: ToolResult, note: str) -> ToolResult:
    return replace(result, content=f"{result.content}\n{note}") if note else result
