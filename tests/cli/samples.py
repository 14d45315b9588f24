"""Targets for the tests of the commands."""

import resource
import subprocess
import sys

SHOP = '''
from datetime import date
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from toolkit import ToolBase, ToolError, register_tool


class Seat(BaseModel):
    row: int = Field(ge=1, description="The row.")
    side: Literal["aisle", "window"] = "aisle"


@register_tool(tags=["travel", "write"])
class Book(ToolBase):
    """Books seats
    on a train.

    It cannot be undone.
    """

    def run(self, seats: list[Seat], bags: Annotated[int, Field(le=8)] = 0, day: date | None = None):
        """
        Args:
            seats: Where to sit.
            bags: How many bags.
            day: When to go.
        """
        print("booking")
        if bags == 7:
            raise ToolError("No room.")
        return {"seats": len(seats), "town": "Łódź"}


@register_tool(requires_approval=True)
def cancel():
    """Cancels everything."""
    return "cancelled"
'''


def foreign(schema):
    return f"""
from toolkit import Tool, ToolRegistry
tools = ToolRegistry([Tool.from_schema("t", "A tool.", {schema!r}, lambda arguments: None)])
"""


def capped(*arguments, **options):
    """Run Python with 1 GB of memory and 20 seconds of the processor."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    command = [sys.executable, *arguments]
    return subprocess.run(
        command, capture_output=True, encoding="utf-8", preexec_fn=cap, timeout=120, **options
    )
