"""Decides which calls of a batch may run, before any of them does."""

import json
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from pydantic_core import to_json

from toolkit.context import ToolContext
from toolkit.errors import CallRefused, InvalidApproval
from toolkit.execution.backends import Backend
from toolkit.execution.call import CallState
from toolkit.execution.stores import Unspent, digest, new_id
from toolkit.messages import Answer, Approve, Deny, PendingApproval, ToolCall
from toolkit.schema.defaults import fill_defaults
from toolkit.schema.walk import properties_in, subschemas
from toolkit.validation.parse import canonical_arguments, exact_json, parse_object

if TYPE_CHECKING:
    from toolkit.execution.executor import ToolExecutor
    from toolkit.execution.journal import Journal

Answers = Mapping[str, Answer]  # by token
Approvals = Answers | None
Approver = Callable[[ToolContext[Any]], Answer | Awaitable[Answer]]


def may_need_approval(call: CallState) -> bool:
    tool = call.tool
    return tool is not None and (tool.requires_approval is not False or tool.invoker.is_script)


def check_answers(answers: Answers) -> None:
    if not isinstance(answers, Mapping) or not all(
        isinstance(token, str) and isinstance(answer, Answer) for token, answer in answers.items()
    ):
        raise InvalidApproval(
            "Approvals must map each token to True, False, Approve or Deny. Nothing has run."
        )


async def decide(
    executor: "ToolExecutor",
    calls: list[CallState],
    answers: Answers,
    backend: Backend,
    journal: "Journal | None" = None,
) -> list[CallState]:
    """Apply each call's answer, and return the calls that still lack one. If any does, no token is spent."""
    store = executor.approval_store
    needing = [call for call in calls if call.result is None and await _needs_approval(call, backend)]
    found = await backend.call(store.look_up, [*answers]) if answers else {}
    request = journal.id if journal else new_id()  # a token holds again only for the same request
    tokens = _pair_unspent(found, calls)
    receipts = {token: _Receipt.of(request, call) for token, call in tokens.items()}  # before any edit
    tokens |= _pair_spent(found, calls, answers, request)

    answered = set(tokens.values())
    undecided = [call for call in needing if call not in answered]
    for token, call in tokens.items():
        _apply(answers[token], call)
    if executor.approve:
        for call in undecided:
            _apply(await _consult(executor.approve, call, backend), call)
    elif undecided:
        return undecided
    if receipts:
        await backend.call(store.spend, _with_answers(receipts, answers), journal.expires if journal else 0)
    elif answers and not (journal and journal.has_key):
        raise InvalidApproval.because("used")
    return []


async def ask(executor: "ToolExecutor", calls: list[CallState], backend: Backend) -> list[PendingApproval]:
    """Issue a token for each call, bound to all that the approver is shown."""
    tokens = await backend.call(executor.approval_store.issue, [_identity(call) for call in calls])
    shown = [ToolCall(call.tool_name, json.loads(_with_defaults(call)), call.id) for call in calls]
    return [PendingApproval(call, token) for call, token in zip(shown, tokens, strict=True)]


# Asking the developer's functions


async def _needs_approval(call: CallState, backend: Backend) -> bool:
    rule = call.runnable_tool.requires_approval if call.runnable_tool else False
    return rule if isinstance(rule, bool) else bool(await _consult(rule, call, backend, may_block=False))


async def _consult(question: Approver, call: CallState, backend: Backend, *, may_block: bool = True) -> Any:
    """Where the developer's function raises, the call fails, and does not run."""
    try:
        return await backend.call(question, call.context, may_block=may_block)
    except BaseException as error:
        if backend.is_interrupt(error):
            raise
        call.error, call.is_denied = error, True
        return None


# Answers


def _apply(answer: object, call: CallState) -> None:
    """Only `True` and `Approve` are a yes. Raise `InvalidArguments` for a wrong edit."""
    if not call.runnable_tool or answer is True:
        return
    if not isinstance(answer, Approve):
        reason = f" The reason: {answer.reason}" if isinstance(answer, Deny) and answer.reason else ""
        message = f"The call of '{call.tool_name}' was denied, and did not run. Do not repeat it.{reason}"
        call.error, call.is_denied = CallRefused(message), True
    elif answer.arguments is not None:
        before = _identity(call)
        call.edit(call.runnable_tool, answer.arguments)
        if _identity(call) != before:
            call.note = (
                f"The approver changed the arguments of '{call.tool_name}' to {_without_secrets(call)}."
            )


def _without_secrets(call: CallState) -> str:
    assert call.tool
    arguments, resolver = parse_object(call.text), call.tool.validator.resolver
    for _, holder, schemas in resolver.objects_in(arguments, resolver.possible_for):
        for key, declared in properties_in(schemas):
            if key in holder and any(part.get("writeOnly") for part in subschemas(declared)):
                holder[key] = "**********"
    return exact_json(arguments)


def answer_to_json(answer: Answer) -> Any:
    if isinstance(answer, Deny):
        return {"reason": answer.reason}
    if not isinstance(answer, Approve):
        return answer
    edit = answer.arguments
    if edit is None:
        return True
    return {"arguments": edit if isinstance(edit, str) else to_json(edit, fallback=dict).decode()}


def answer_from_json(data: Any) -> Answer:
    if isinstance(data, bool):
        return data
    return Deny(**data) if "reason" in data else Approve(**data)


# Pairing tokens with calls


class _Receipt(NamedTuple):
    """What a token was spent on."""

    request: str
    position: str
    call: str  # a digest, as is the answer
    answer: str = ""

    @classmethod
    def of(cls, request: str, call: CallState) -> Self:
        return cls(request, call.position, digest(_identity(call, with_id=False)))


def _with_answers(receipts: dict[str, _Receipt], answers: Answers) -> dict[str, bytes]:
    return {
        token: json.dumps(receipt._replace(answer=_digest_of(answers[token]))).encode()
        for token, receipt in receipts.items()
    }


def _pair_unspent(found: dict[str, Unspent | bytes], calls: list[CallState]) -> dict[str, CallState]:
    """Identical calls get their tokens in the order of issue, and those that have a result come last."""
    unspent = sorted((state, token) for token, state in found.items() if isinstance(state, Unspent))
    candidates: dict[str, list[CallState]] = {}
    for call in sorted(calls, key=lambda call: call.result is not None) if unspent else ():
        if call.runnable_tool:
            for identity in (_identity(call), _identity_as_sent(call)):
                candidates.setdefault(digest(identity), []).append(call)
    pairs: dict[CallState, str] = {}
    for state, token in unspent:
        free = [call for call in candidates.get(state.call, ()) if call not in pairs]
        if not free:
            raise InvalidApproval.because("other_call")
        pairs[free[0]] = token
    return {token: call for call, token in pairs.items()}


def _pair_spent(
    found: dict[str, Unspent | bytes], calls: list[CallState], answers: Answers, request: str
) -> dict[str, CallState]:
    """A spent token holds for a repeat of the request that spent it, with the answer that it had."""
    by_position = {call.position: call for call in calls}
    pairs = {}
    for token, state in found.items():
        if isinstance(state, Unspent):
            continue
        receipt = _Receipt(*json.loads(state))
        if receipt.request != request or receipt.answer != _digest_of(answers[token]):
            raise InvalidApproval.because("used")
        call = by_position.get(receipt.position)  # a script may be past it
        if call and call.runnable_tool and call.result is None:
            if receipt.call != _Receipt.of(request, call).call:
                raise InvalidApproval.because("other_call")
            pairs[token] = call
    return pairs


def _digest_of(answer: Answer) -> str:
    data = answer_to_json(answer)
    is_edit = isinstance(data, dict) and "arguments" in data
    return digest(canonical_arguments(data["arguments"]) if is_edit else repr(bool(answer)))


def _with_defaults(call: CallState) -> str:
    """Give the arguments as JSON, with the defaults that the schema shows."""
    assert call.tool
    validator, arguments = call.tool.validator, parse_object(call.text)

    def is_valid(filled: Any) -> bool:  # only a foreign schema has defaults that break it
        return validator.is_typed or isinstance(validator.validate_repaired(exact_json(filled)), dict)

    fill_defaults(validator.resolver, arguments, is_valid)
    return exact_json(arguments)


def _identity(call: CallState, with_id: bool = True) -> str:
    return json.dumps([call.tool_name, with_id and call.id, canonical_arguments(_with_defaults(call))])


def _identity_as_sent(call: CallState) -> str:
    """What the tokens of release 0.1 are bound to. They may still be in a store."""
    arguments = json.loads(
        call.text, parse_float=lambda text: int(n) if (n := float(text)).is_integer() else n
    )
    return json.dumps([call.tool_name, call.id, arguments], sort_keys=True)
