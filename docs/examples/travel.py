"""Two tools to try with no API key. Run this file, or give it to `toolkit schema` or `toolkit call`."""

import json
from datetime import date, timedelta
from typing import Annotated, Literal

from pydantic import Field

from toolkit import ToolBase, ToolError, ToolExecutor, default_registry, register_tool

NIGHTLY_RATES = {"Lisbon": 90, "Kraków": 60}


@register_tool
class QuoteStay(ToolBase):
    """Quotes a hotel stay."""

    def run(
        self, city: str, arrival: date, nights: Annotated[int, Field(ge=1, le=30)] = 1
    ) -> dict[str, object]:
        """Books nothing.

        Args:
            city: The city's name.
            arrival: The day of check-in.
            nights: How long the guest stays.
        """
        if city not in NIGHTLY_RATES:
            raise ToolError(f"We have hotels only in {' and '.join(NIGHTLY_RATES)}.")
        return {"check_out": arrival + timedelta(nights), "euros": NIGHTLY_RATES[city] * nights}


@register_tool
def convert_distance(value: float, to: Literal["km", "miles"]) -> float:
    """Converts a distance between miles and kilometres.

    Args:
        value: The distance, in the other unit.
        to: The unit of the result.
    """
    return round(value * 1.609344 if to == "km" else value / 1.609344, 2)


if __name__ == "__main__":
    print("The model is offered:", json.dumps(default_registry.schemas(), indent=2))
    executor = ToolExecutor()
    for arguments in (
        '{"city": "Lisbon", "arrival": "2030-05-01", "nights": 3}',
        '{"city": "Lisbon", "arrival": "2030-05-01", "nights": "3"}',
        '{"city": "Lisbon", "arival": "2030-05-01", "nights": 99}',
    ):
        print("\nIt calls QuoteStay with", arguments)
        print(executor.execute("QuoteStay", arguments).content)
