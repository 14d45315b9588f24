from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.cli.samples import capped
from toolkit import ToolError
from toolkit.builtin import CurrentTime


def test_importing_registers_nothing():
    assert capped("-c", "import toolkit.builtin; print(len(toolkit.default_registry))").stdout == "0\n"


def test_the_reference_page_is_current():
    arguments = ["docs", "tests/builtin/reference.py", "--check", "docs/builtin-reference.md"]
    done = capped("-m", "toolkit", *arguments, cwd=Path(__file__).parents[2])
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.parametrize(("arguments", "hours"), [((), 0), (("Asia/Kolkata",), 5.5)])
def test_the_time_is_now_in_the_zone(arguments, hours):
    before = datetime.now(UTC).replace(microsecond=0)
    time = datetime.fromisoformat(CurrentTime().run(*arguments)["time"])
    assert before <= time <= datetime.now(UTC)
    assert time.utcoffset() == timedelta(hours=hours)


@pytest.mark.parametrize(
    "zone",
    ["Mars/Base", "", "Europe", "../x", "/x", "zone.tab", "a\0", "a" * 999, "a/" * 999 + "a"],
    ids=lambda zone: repr(zone[:12]),
)
def test_an_unknown_zone_is_explained(zone):
    with pytest.raises(ToolError, match="no such time zone"):
        CurrentTime().run(zone)


@pytest.mark.parametrize("zone", ["EST", "MST", "Etc/GMT+5", "Etc/GMT-10"])
def test_a_zone_whose_name_misleads_is_refused(zone):
    with pytest.raises(ToolError, match="zone of a place"):
        CurrentTime().run(zone)
