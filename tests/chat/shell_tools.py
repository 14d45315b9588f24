"""The TARGET of the shell's tests."""

import time
from decimal import Decimal
from pathlib import Path

from toolkit import File, ToolContext, ToolRegistry

tools = ToolRegistry()


def pay(amount: Decimal, memo: str, urgent: bool = True) -> str:
    """Send money.

    Args:
        amount: How much.
        memo: What for.
        urgent: Whether today.
    """
    with Path("paid").open("a") as file:
        file.write(f"{amount};")
    return "sent"


def wait(ctx: ToolContext) -> str:
    """Work until a file named 'go' appears."""
    ctx.progress("copying", 1, 4)
    while not (Path("go").exists() or ctx.cancelled):
        time.sleep(0.01)
    time.sleep(0.3 * ctx.cancelled)  # so that the prompt is back when its end is logged
    return "copied"


def echo(text: str, ctx: ToolContext) -> str:
    """Repeat a text in every way that a tool can.

    Args:
        text: The text.
    """
    print(text)
    ctx.progress(text)
    return text


def crash(text: str) -> str:
    """Fail.

    Args:
        text: The exception's text.
    """
    raise OSError(text)


def invoice() -> File:
    """Fetch the invoice."""
    return File(b"%PDF-1.7", "application/pdf", "invoice.pdf")


tools.register(pay, requires_approval=True)
for tool in (wait, echo, crash, invoice):
    tools.register(tool)
