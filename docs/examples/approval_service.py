"""A service that pauses a batch of calls for a person's approval, and resumes it in any worker process.

Run it with `uvicorn approval_service:app`. POST /calls answers 202 with the pending items. Send the same
calls again, with `approvals`, to resume.
"""

from typing import Annotated, Any

from fastapi import FastAPI, Header, HTTPException, Response
from pydantic import BaseModel, Field

from toolkit import (
    ApprovalRequired,
    ApprovalStore,
    InvalidApproval,
    ToolCall,
    ToolContext,
    ToolExecutor,
    ToolRegistry,
    register_tool,
)

registry = ToolRegistry()
refunds: list[tuple[str, str, int]] = []


@register_tool(registry=registry, requires_approval=True)
def refund(ctx: ToolContext[str], order: str, euros: int) -> str:
    """Refunds an order.

    Args:
        order: The order's id.
        euros: How much to give back.
    """
    refunds.append((ctx.data, order, euros))
    return f"Refunded {euros} euros."


class Batch(BaseModel):
    calls: list[ToolCall] = Field(max_length=100)
    approvals: dict[str, bool] = {}


app = FastAPI()


@app.post("/calls")
def run_calls(batch: Batch, response: Response, x_user: Annotated[str, Header()]) -> dict[str, Any]:
    # A real service takes the user from its own authentication, never from a header that a client can set.
    executor = ToolExecutor(registry, approval_store=ApprovalStore("approvals.db", scope=x_user))
    try:
        results = executor.execute_all(batch.calls, context=x_user, approvals=batch.approvals)
    except ApprovalRequired as pause:
        response.status_code = 202
        return {"pending": pause.pending}
    except InvalidApproval as error:
        raise HTTPException(409, str(error)) from None
    return {"results": [{"id": each.call_id, "ok": each.ok, "content": each.content} for each in results]}
