"""The tenants and the tools of `support_service.py`. Nothing here knows of HTTP, tokens or keys."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Annotated

from pydantic import PositiveInt

from toolkit import Param, Provide, Tool, ToolContext, ToolError, ToolRegistry


@dataclass(frozen=True)
class Tenant:
    name: str
    teams: list[str]
    refund_limit: int | None  # above it a person decides; with None, the model cannot refund at all


# By API key. A real service keeps these in its own authentication.
TENANTS = {
    "acme-key": Tenant("acme", ["billing", "shipping"], refund_limit=50),
    "zenith-key": Tenant("zenith", ["helpdesk"], refund_limit=None),
}
TABLES = """
    CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, euros INTEGER, refunded INTEGER DEFAULT 0);
    CREATE TABLE IF NOT EXISTS tickets (team TEXT, summary TEXT);
"""


def transaction(ctx: ToolContext[Tenant]) -> Iterator[sqlite3.Connection]:
    """It commits when the tool returns, and rolls back when the tool raises."""
    with closing(sqlite3.connect(f"{ctx.data.name}.db", timeout=0.1)) as connection, connection:
        connection.executescript(TABLES)
        yield connection


Database = Annotated[sqlite3.Connection, Provide(transaction)]


def refund(ctx: ToolContext[Tenant], db: Database, order: str, euros: PositiveInt) -> str:
    """Refunds an order, or a part of it.

    Args:
        order: The order's id.
        euros: How much to give back.
    """
    ctx.progress(f"Refunding {order}")
    db.execute("UPDATE orders SET refunded = refunded + ? WHERE id = ?", (euros, order))
    found = db.execute("SELECT euros - refunded FROM orders WHERE id = ?", (order,)).fetchone()
    if found is None:
        raise ToolError("There is no such order.")
    if found[0] < 0:
        raise ToolError("That is more than is left of the order.")
    return f"Refunded {euros} euros."


def escalate(db: Database, team: str, summary: str) -> str:
    """Hands the case to a person.

    Args:
        team: Who should take it.
        summary: What the customer needs.
    """
    ticket = db.execute("INSERT INTO tickets VALUES (?, ?)", (team, summary)).lastrowid
    return f"Opened ticket {ticket}."


def is_large(ctx: ToolContext[Tenant]) -> bool:
    return bool(ctx.arguments["euros"] > ctx.data.refund_limit)


TOOLS = ToolRegistry([escalate])
TOOLS.register(refund, requires_approval=is_large)


def tools_for(tenant: Tenant) -> ToolRegistry:
    registry = ToolRegistry([Tool.adapt(TOOLS["escalate"], parameters={"team": Param(choices=tenant.teams)})])
    if tenant.refund_limit is not None:
        registry.register(TOOLS["refund"])
    return registry
