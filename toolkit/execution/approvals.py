"""Decides which calls of a batch may run, before any of them does."""

import json
from collections.abc import Mapping
from typing import Any

from toolkit.errors import ApprovalRequired, CallRefused, InvalidApproval
from toolkit.execution.job import Job
from toolkit.execution.running import ask
from toolkit.execution.store import ApprovalStore
from toolkit.execution.waiters import Waiter
from toolkit.messages import PendingApproval, ToolCall
from toolkit.tool import Question


async def admit(
    jobs: list[Job],
    answers: Mapping[str, bool],
    approve: Question | None,
    store: ApprovalStore,
    waiter: Waiter,
) -> None:
    """Mark the jobs that are denied, or raise where the batch must wait."""
    if not all(isinstance(token, str) and isinstance(answer, bool) for token, answer in answers.items()):
        raise InvalidApproval("Approvals must map each token to True or False. Nothing has run.")
    valid = [job for job in jobs if job.can_run]
    needing = {position for position, job in enumerate(valid) if await _needs_approval(job, waiter)}

    tokens: dict[int, str] = {}
    if answers:

        def settles_batch(pairs: dict[int, str]) -> bool:
            return approve is not None or needing <= pairs.keys()

        calls = [_identity(job) for job in valid]
        tokens = await ask(store.redeem, [*answers], calls, settles_batch, waiter=waiter)
    undecided = [valid[position] for position in sorted(needing - tokens.keys())]

    if approve is not None:
        for job in undecided:
            if await _consult(approve, job, waiter) is not True and job.can_run:
                _deny(job)
    elif undecided:
        issued = await ask(store.issue, [_identity(job) for job in undecided], waiter=waiter)
        shown = [ToolCall(job.tool_name, json.loads(job.text), job.call_id) for job in undecided]
        raise ApprovalRequired([PendingApproval(*pair) for pair in zip(shown, issued, strict=True)])
    for position, token in tokens.items():
        if not answers[token]:
            _deny(valid[position])


async def _needs_approval(job: Job, waiter: Waiter) -> bool:
    rule = job.tool.requires_approval
    return rule if isinstance(rule, bool) else bool(await _consult(rule, job, waiter, quick=True))


async def _consult(question: Question, job: Job, waiter: Waiter, *, quick: bool = False) -> Any:
    """Where the developer's function raises, the call fails, and does not run."""
    try:
        return await ask(question, job, waiter=waiter, quick=quick)
    except BaseException as error:
        if waiter.is_interrupt(error):
            raise
        job.obstacle = error
        return None


def _deny(job: Job) -> None:
    job.obstacle = CallRefused(
        f"The call of '{job.tool_name}' was denied, and did not run. Do not repeat it."
    )


def _identity(job: Job) -> str:
    """The same for the same call, however its JSON is spaced or ordered, and whether it says 5 or 5.0."""
    arguments = json.loads(
        job.text, parse_float=lambda text: int(n) if (n := float(text)).is_integer() else n
    )
    return json.dumps([job.tool_name, job.call_id, arguments], sort_keys=True)
