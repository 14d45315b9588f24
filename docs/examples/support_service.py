"""Runs a support agent's calls for many tenants: `uvicorn support_service:app --workers 2`."""

import asyncio
import os
import sqlite3
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Header, HTTPException
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel
from support_tools import TENANTS, Tenant, tools_for

from toolkit import Answer, ApprovalRequired, ApprovalStore, CallNext, ResultStore, ToolCall, ToolExecutor

STORE = os.environ.get("SUPPORT_STORE", "toolkit.db")  # for several hosts, a postgresql:// URL
app = FastAPI()


class Batch(BaseModel):
    calls: list[ToolCall]
    approvals: dict[str, Answer] = {}


def authenticate(x_api_key: Annotated[str, Header()]) -> Tenant:
    if x_api_key not in TENANTS:
        raise HTTPException(401)
    return TENANTS[x_api_key]


async def retry(ctx: object, call_next: CallNext) -> None:
    for seconds in (0, 0.1, 0.5, 2, 5):
        await asyncio.sleep(seconds)
        if not isinstance((await call_next()).error, sqlite3.OperationalError):  # which has been rolled back
            break


@app.get("/tools")
def tools(tenant: Annotated[Tenant, Depends(authenticate)]) -> list[dict[str, Any]]:
    return tools_for(tenant).schemas()


@app.post("/calls", response_class=EventSourceResponse)
async def calls(
    batch: Batch, tenant: Annotated[Tenant, Depends(authenticate)], idempotency_key: Annotated[str, Header()]
) -> AsyncIterator[ServerSentEvent]:
    tokens, kept = ApprovalStore(STORE, scope=tenant.name), ResultStore(STORE, scope=tenant.name)
    executor = ToolExecutor(tools_for(tenant), middleware=[retry], approval_store=tokens, result_store=kept)
    try:
        async for event in executor.astream(
            batch.calls, context=tenant, approvals=batch.approvals, idempotency_key=idempotency_key
        ):
            text = event.result.content if event.result else event.message
            yield ServerSentEvent(event=event.kind, data={"id": event.call_id, "text": text})
    except ApprovalRequired as pause:
        yield ServerSentEvent(event="pending", data=pause.pending)
    except ValueError as error:  # a token that does not hold, a wrong edit, or the key of other calls
        yield ServerSentEvent(event="error", data=str(error))
