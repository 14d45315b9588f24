"""Asks a client's user for approval, by elicitation."""

import json
from dataclasses import replace
from textwrap import indent
from typing import Any

from mcp import MCPError, types
from mcp.server import ServerRequestContext
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from toolkit.messages import PendingApproval, ToolCall, ToolResult

_KEY = "approval"
_NO_FIELDS = {"type": "object", "properties": {}}
_FORMS = types.ClientCapabilities(
    elicitation=types.ElicitationCapability(form=types.FormElicitationCapability())
)


async def ask(
    request: ServerRequestContext[Any], pending: PendingApproval
) -> bool | types.InputRequiredResult | None:
    """Return the answer, the result that makes the client come back with it, or None if it cannot ask."""
    if not request.session.check_client_capability(_FORMS):
        return None
    question = _question(pending.call)
    if request.protocol_version in MODERN_PROTOCOL_VERSIONS:
        form = types.ElicitRequestFormParams(message=question, requested_schema=_NO_FIELDS)
        # The retry is a new request, and the token holds only for the id of this one.
        state = f"{pending.token}:{pending.call.id}"
        return types.InputRequiredResult(
            input_requests={_KEY: types.ElicitRequest(params=form)}, request_state=state
        )
    try:
        return _is_yes(await request.session.elicit_form(question, _NO_FIELDS, request.request_id))
    except (MCPError, ValidationError):
        return None


def read_retry(params: types.CallToolRequestParams) -> tuple[str, dict[str, bool]] | None:
    """Return the call's first id and its approvals, where the request answers an `InputRequiredResult`."""
    answer = (params.input_responses or {}).get(_KEY)
    if not (params.request_state and isinstance(answer, types.ElicitResult)):
        return None
    token, _, call_id = params.request_state.partition(":")
    return call_id, {token: _is_yes(answer)}


def unasked(denial: ToolResult) -> ToolResult:
    reason = "It needs approval, and this client could not ask its user (MCP elicitation)."
    return replace(denial, content=f"{denial.content} {reason}")


def _is_yes(answer: types.ElicitResult) -> bool:
    """A client that draws its own check box may accept the form with the box left empty."""
    return answer.action == "accept" and False not in (answer.content or {}).values()


def _question(call: ToolCall) -> str:
    """Invisible characters are spelled out, and the indent makes a code block where Markdown is drawn."""
    text = json.dumps(call.arguments, indent=2, ensure_ascii=False)
    hidden = {ord(each): json.dumps(each)[1:-1] for each in set(text) - {"\n"} if not each.isprintable()}
    return f"Run the tool '{call.name}' with these arguments?\n\n{indent(text.translate(hidden), '    ')}"
