"""Tools for scripts. A test's other processes use them too, so their effects go to a file."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from tests.tools import documented
from toolkit import ToolCall, ToolError, ToolExecutor, ToolRegistry
from toolkit.integrations.scripts import scriptable


class Line(BaseModel):
    sku: str
    count: int = Field(1, ge=1, description="How many.")


class Order(BaseModel):
    id: int
    total: float
    note: str | None = None
    status: Literal["open", "paid"] = "open"
    margin: int = Field(7, exclude=True)


class Shop:
    def __init__(self, folder):
        self._log = Path(folder, "paid")
        self._log.touch()

        def get_order(id: int) -> Order:
            if id == 13:
                raise OSError("pw=plum")
            if id < 0:
                raise ToolError("No such order.")
            return Order(id=id, total=id * 1.5)

        def pay(amount: int, lines: list[Line] | None = None, how: Literal["card", "cash"] = "card") -> str:
            with self._log.open("a") as file:
                file.write(f"{amount}\n")
            return str(amount)

        self.registry = ToolRegistry([documented(pay)])
        self.registry.register(documented(get_order), read_only=True)
        self.registry.register(pay, name="wire", requires_approval=True)

    @property
    def paid(self):
        return list(map(int, self._log.read_text().split()))

    def add(self, function, **options):
        self.registry.register(documented(function), **options)

    def executor(self, limits=None, **options):
        return ToolExecutor(scriptable(self.registry, **(limits or {})), **options)

    def run(self, code, limits=None, context=None, **options):
        return self.executor(limits, **options).execute("run_script", {"code": code}, context=context)


def script(code, id="s"):
    return ToolCall("run_script", {"code": code}, id)
