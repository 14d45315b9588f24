"""The benchmark's arithmetic and guards. No timing is run here."""

import json
from xml.etree import ElementTree

import pytest

from tests.benchmarks import report
from tests.benchmarks.harness import Row, time_calls

ROWS = [
    Row("call <1>", "s", 2, {"toolkit": 2e-6, "pydantic_ai": 5e-6, "anthropic": 0.0123}),
    Row("memory", "B", None, {"toolkit": 1500}),
]


def test_the_table_compares_with_the_best_peer():
    assert report.table(ROWS).splitlines() == [
        "| job      | toolkit | pydantic-ai | anthropic | ratio | goal |",
        "| -------- | ------: | ----------: | --------: | ----: | ---: |",
        "| call <1> |    2 µs |        5 µs |   12.3 ms | 2.50x |   2x |",
        "| memory   |  1.5 kB |             |           |       |      |",
    ]


def test_the_json_names_the_best_peer():
    rows = json.loads(report.as_json(ROWS))["rows"]
    assert [(row["best_peer"], row["ratio"]) for row in rows] == [
        ("pydantic_ai", pytest.approx(2.5)),
        (None, None),
    ]


def test_the_chart_draws_the_rows_with_a_goal():
    near_miss = Row("start", "s", 5, {"toolkit": 1, "fastmcp": 4.99})
    _, _, *texts = ElementTree.fromstring(report.chart([*ROWS, near_miss])).findall("{*}text")
    assert [text.text for text in texts] == [
        *("call <1>", "2.50x", "meets 2x", "pydantic-ai"),
        *("start", "4.99x", "misses 5x", "fastmcp"),
    ]


def test_a_wrong_result_is_never_timed():
    with pytest.raises(ValueError, match="Wrong result: B"):
        time_calls(str.upper, [("a",), ("b",)], lambda result, _: result == "A")
