"""Turns the SDK's errors into ours. For a call, what matters most is whether the tool may have run."""

from http import HTTPStatus

import httpx2
from mcp import MCPError, types

from toolkit.errors import OutcomeUnknown, ToolDefinitionError, ToolError, service_error
from toolkit.integrations.mcp.transports import HttpTrace

_REFUSAL_CODES = {
    types.INVALID_REQUEST,
    types.METHOD_NOT_FOUND,
    types.INVALID_PARAMS,
    types.HEADER_MISMATCH,
    types.MISSING_REQUIRED_CLIENT_CAPABILITY,
    types.UNSUPPORTED_PROTOCOL_VERSION,
}
_REFUSAL_STATUSES = {401, 403, 404, 405, 413, 429}
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout)
# The SDK gives these the code of an invalid request, though the server may have acted on the request.
_UNREADABLE_REPLIES = ("server answered a request with 202", "Unexpected content type", "Redirect to")


def of_call(tool: str, error: BaseException, trace: HttpTrace) -> ToolError | OutcomeUnknown:
    """Return `ToolError` only where it is certain that the tool did not run."""
    why = _with_status(error.message if isinstance(error, MCPError) else type(error).__name__, trace)
    if isinstance(error, MCPError):
        if error.code == types.URL_ELICITATION_REQUIRED:
            return service_error(_pages_to_visit(error))
        if error.code in _REFUSAL_CODES and not error.message.startswith(_UNREADABLE_REPLIES):
            return ToolError(why)
    if trace.statuses and _REFUSAL_STATUSES.issuperset(trace.statuses):
        kind = ToolError if trace.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE else service_error
        return kind(f"The server refused the call, so it did not run: {why}")
    # After a reply has begun, the same errors come from the attempt to resume it.
    if not trace.statuses and isinstance(error.__cause__, _NEVER_SENT):
        return unreachable()
    return no_result(tool, why)


def no_result(tool: str, why: str) -> OutcomeUnknown:
    return OutcomeUnknown(f"The server gave no result for '{tool}' ({why}). It may have taken effect.")


def unreachable() -> ToolError:
    return service_error("The server cannot be reached, so the call did not run.")


def closed() -> ToolError:
    return service_error("The connection to the server has been closed, so the call did not run.")


def of_connection(error: BaseException, trace: HttpTrace, timeout: float | None) -> Exception:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ToolDefinitionError):  # a wrong option of `connect`
        return error
    if isinstance(error, TimeoutError):
        why = f"no list of tools came in {timeout} s"
    else:
        why = _with_status(str(error) or type(error).__name__, trace)
    failure = ConnectionError(f"Cannot use the MCP server: {why}")
    failure.__cause__ = error
    return failure


def _with_status(message: str, trace: HttpTrace) -> str:
    return f"{message} [HTTP {trace.status}]" if trace.status and trace.status >= 400 else message


def _pages_to_visit(error: MCPError) -> str:
    lines = [f"The call did not run: {error.message}"]
    requests = error.data.get("elicitations") if isinstance(error.data, dict) else None
    for request in requests if isinstance(requests, list) else ():
        if isinstance(request, dict) and "url" in request:
            lines.append(f"Ask the user to open {request['url']} first. {request.get('message', '')}".strip())
    return "\n".join(lines)
