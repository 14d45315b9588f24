"""Decides which calls of a batch may run, before any of them does."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from toolkit.errors import ApprovalRequired, CallRefused, InvalidApproval
from toolkit.execution.backends import Backend
from toolkit.execution.call import CallState
from toolkit.messages import PendingApproval, ToolCall
from toolkit.tool import Question

if TYPE_CHECKING:
    from toolkit.execution.executor import ToolExecutor

Approvals = Mapping[str, bool] | None


def may_need_approval(call: CallState) -> bool:
    return call.tool is not None and call.tool.requires_approval is not False


async def approve(
    executor: "ToolExecutor", calls: list[CallState], answers: Mapping[str, bool], backend: Backend
) -> None:
    """Mark the calls that are denied, or raise where the batch must wait."""
    store, approve = executor.approval_store, executor.approve
    if not all(isinstance(token, str) and isinstance(answer, bool) for token, answer in answers.items()):
        raise InvalidApproval("Approvals must map each token to True or False. Nothing has run.")
    valid = [call for call in calls if call.runnable_tool]
    needing = {position for position, call in enumerate(valid) if await _needs_approval(call, backend)}

    tokens: dict[int, str] = {}
    if answers:

        def settles_batch(pairs: dict[int, str]) -> bool:
            return approve is not None or needing <= pairs.keys()

        identities = [_identity(call) for call in valid]
        tokens = await backend.call(store.redeem, [*answers], identities, settles_batch)
    undecided = [valid[position] for position in sorted(needing - tokens.keys())]

    if approve is not None:
        for call in undecided:
            if await _consult(approve, call, backend) is not True and call.runnable_tool:
                _deny(call)
    elif undecided:
        issued = await backend.call(store.issue, [_identity(call) for call in undecided])
        shown = [ToolCall(call.tool_name, json.loads(call.text), call.id) for call in undecided]
        raise ApprovalRequired([PendingApproval(*pair) for pair in zip(shown, issued, strict=True)])
    for position, token in tokens.items():
        if not answers[token]:
            _deny(valid[position])


async def _needs_approval(call: CallState, backend: Backend) -> bool:
    rule = call.tool.requires_approval if call.tool else False
    return rule if isinstance(rule, bool) else bool(await _consult(rule, call, backend, may_block=False))


async def _consult(question: Question, call: CallState, backend: Backend, *, may_block: bool = True) -> Any:
    """Where the developer's function raises, the call fails, and does not run."""
    try:
        return await backend.call(question, call.context, may_block=may_block)
    except BaseException as error:
        if backend.is_interrupt(error):
            raise
        call.error, call.is_denied = error, True
        return None


def _deny(call: CallState) -> None:
    call.is_denied = True
    call.error = CallRefused(f"The call of '{call.tool_name}' was denied, and did not run. Do not repeat it.")


def _identity(call: CallState) -> str:
    """The same for the same call, however its JSON is spaced or ordered, and whether it says 5 or 5.0."""
    arguments = json.loads(
        call.text, parse_float=lambda text: int(n) if (n := float(text)).is_integer() else n
    )
    return json.dumps([call.tool_name, call.id, arguments], sort_keys=True)
