"""The comparison page says of toolkit what the script observes."""

from pathlib import Path

import pytest

from tests.benchmarks.faults import FAULTS, observe

PAGE = Path(__file__).parents[2] / "docs" / "comparison.md"


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault[0])
def test_the_page_shows_what_toolkit_does(fault):
    title, *case = fault
    cell, _ = observe("toolkit", *case)
    assert f"\n| {title} | {cell} |" in PAGE.read_text(encoding="utf-8")
