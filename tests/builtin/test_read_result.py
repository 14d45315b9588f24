"""Nothing that is cut is lost."""

import json
import re
import time
from concurrent.futures import ProcessPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tools import both_ways, documented
from toolkit import ResultStore, Tool, ToolCall, ToolExecutor, ToolRegistry
from toolkit.builtin import ReadResult
from toolkit.execution import stores

MARKER = re.compile(r"(?:path=(\S*) )?handle=(\w+) offset=(\d+)")
ROWS = [{"id": n, "name": f"Łódź {n}", "price": n + 0.5} for n in range(3000)]


def giving(value, limit=2000, **options):
    @documented
    def give():
        return value() if callable(value) else value

    return ToolExecutor(ToolRegistry([give, ReadResult]), max_result_chars=limit, **options)


def handle_of(executor):
    return MARKER.search(executor.execute("give").content)[2]


def read(executor, **arguments):
    result = executor.execute("ReadResult", arguments)
    assert result.ok, result.content
    assert len(result.content) <= executor.max_result_chars
    return result.content


def all_items(executor, page, **arguments):
    items = []
    while isinstance(page[-1], str) and (marker := MARKER.search(page[-1])):
        items += page[:-1]
        path, handle, offset = marker.groups("")
        page = json.loads(read(executor, handle=handle, path=path, offset=offset, **arguments))
    return items + page


def all_text(executor, **arguments):
    text, offset = "", 0
    while True:
        page, _, marker = read(executor, offset=offset, **arguments).partition("\n[... cut: there are")
        text += page
        if not marker:
            return text
        offset = MARKER.search(marker)[3]


@both_ways
def test_the_markers_lead_through_a_whole_list(run):
    executor = giving({"total": 3000, "a/b": ROWS})
    first = json.loads(run(executor, [ToolCall("give")])[0].content)
    assert first["total"] == 3000
    assert all_items(executor, first["a/b"]) == ROWS


def test_text_goes_on_from_the_line_where_it_was_cut():
    lines = [f"line {n}\r\n" for n in range(2000)]
    executor = giving("".join(lines))
    content = executor.execute("give").content
    _, handle, offset = MARKER.search(content).groups()
    assert content.startswith("".join(lines[: int(offset)]))
    assert read(executor, handle=handle, offset=offset).startswith(lines[int(offset)])
    assert all_text(executor, handle=handle) == "".join(lines)
    assert read(executor, handle=handle, contains="line 1999") == lines[-1]


@pytest.mark.parametrize("contains", ["Łódź 2777", '"id":2777', '"id": 2777', '"price":2777.5'])
@pytest.mark.parametrize("wrap", [lambda rows: rows, lambda rows: {"data": {"rows": rows}}])
def test_one_row_costs_one_small_page(contains, wrap):
    executor = giving(wrap(ROWS))
    assert json.loads(read(executor, handle=handle_of(executor), contains=contains)) == wrap([ROWS[2777]])


def test_matches_have_pages_too():
    executor = giving(ROWS)
    first = json.loads(read(executor, handle=handle_of(executor), contains="Łódź 1"))
    assert all_items(executor, first, contains="Łódź 1") == [row for row in ROWS if "Łódź 1" in row["name"]]


def test_a_long_string_counts_as_several_lines():
    body = "hay " * 5000 + 'a "needle" ' + "straw" * 5000
    executor = giving([{"id": 1, "body": "short"}, {"id": 2, "body": body}])
    handle = handle_of(executor)
    assert all_text(executor, handle=handle, path="/1/body") == body
    around = read(executor, handle=handle, path="/1/body", contains='"needle"')
    assert 'hay a "needle" straw' in around and len(around) < 400
    [row] = json.loads(read(executor, handle=handle, contains='"needle"'))
    assert row == {"id": 2, "body": around}


def test_the_marker_in_a_match_has_the_path_of_the_whole_result():
    executor = giving([{"tag": "a"}, {"tag": "b", "body": "x" * 9000}])
    page = read(executor, handle=handle_of(executor), contains='"b"')
    assert MARKER.search(page)[1] == "/1/body"


def test_an_object_with_many_keys_has_pages():
    members = {f"key {n}": "v" * 30 for n in range(500)}
    executor = giving(members)
    page, seen = json.loads(executor.execute("give").content), {}
    while marker := MARKER.search(page.pop("[cut]", "")):
        seen |= page
        page = json.loads(read(executor, handle=marker[2], offset=marker[3]))
    assert seen | page == members


values = st.recursive(
    st.integers() | st.builds(str.__mul__, st.text('ab\n"é ', min_size=1, max_size=5), st.integers(1, 900)),
    lambda inner: (
        st.lists(inner, max_size=8) | st.dictionaries(st.text("k/~", min_size=1, max_size=3), inner)
    ),
    max_leaves=25,
)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(values)
def test_every_part_can_be_reached(value):
    executor = giving(whole := [value, "x" * 2000], limit=800)
    handle = handle_of(executor)

    def check(part, path):
        if isinstance(part, list | dict):
            json.loads(read(executor, handle=handle, path=path))
            for key, member in part.items() if isinstance(part, dict) else enumerate(part):
                check(member, f"{path}/{str(key).replace('~', '~0').replace('/', '~1')}")
        else:
            assert all_text(executor, handle=handle, path=path) == str(part)

    check(whole, "")


def test_a_generator_is_read_past_the_limit_but_not_forever():
    executor = giving(lambda: iter(ROWS))
    assert all_items(executor, json.loads(executor.execute("give").content)) == ROWS
    executor = giving(lambda: iter(lambda: "x" * 9997, None))
    assert "reading stopped after 1001 items" in executor.execute("give").content


def test_what_is_kept_has_passed_the_middleware():
    def redact(ctx):
        return (yield).content.replace("plum", "***")

    executor = giving("a\n" * 5000 + "pw=plum\n" + "b\n" * 5000, middleware=[redact])
    assert read(executor.using(middleware=[]), handle=handle_of(executor), contains="pw=") == "pw=***\n"


def test_nothing_is_kept_without_the_tool():
    executor = giving(ROWS)
    executor.registry.unregister("ReadResult")
    assert "handle" not in executor.execute("give").content


def test_a_handle_holds_in_its_store_and_scope_until_it_expires(tmp_path, monkeypatch):
    def worker(scope):
        return giving(ROWS, result_store=ResultStore(tmp_path / "db", scope, ttl=60))

    arguments = {"handle": handle_of(worker("ann"))}
    assert worker("ann").execute("ReadResult", arguments).ok
    assert "No result has this handle" in worker("bob").execute("ReadResult", arguments).content
    monkeypatch.setattr(stores, "time", lambda: time.time() + 61)
    assert not worker("ann").execute("ReadResult", arguments).ok


def test_the_default_store_drops_the_oldest_text_but_no_key(monkeypatch):
    monkeypatch.setattr(stores, "MAX_KEPT_BYTES", 25_000)
    runs = []
    executor = giving(lambda: runs.append(1) or "x" * 10_000)
    first = executor.execute("give", idempotency_key="k").content
    handles = [MARKER.search(first)[2], handle_of(executor), handle_of(executor)]
    assert [executor.execute("ReadResult", {"handle": each}).ok for each in handles] == [False, True, True]
    assert (executor.execute("give", idempotency_key="k").content, len(runs)) == (first, 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"path": "/row"}, "the keys there are 'rows'"),
        ({"path": "/rows/3000"}, "has 3000 items"),
        ({"path": "rows", "offset": 3000}, "Nothing is left"),
        ({"contains": "nowhere"}, "Nothing there holds"),
    ],
)
def test_a_wrong_place_is_explained(arguments, message):
    executor = giving({"rows": ROWS})
    assert message in executor.execute("ReadResult", {"handle": handle_of(executor), **arguments}).content


def test_it_works_under_another_name_in_a_view_and_beside_a_pool():
    executor = giving(ROWS)
    executor.registry.unregister("ReadResult")
    executor.registry.register(Tool.adapt(ReadResult, name="more"))
    executor = executor.using(registry=executor.registry.searchable())
    content = executor.execute("give").content
    assert "call more with" in content
    with ProcessPoolExecutor(1) as pool:
        page = executor.using(pool=pool).execute(
            "more", {"handle": MARKER.search(content)[2], "offset": 2999}
        )
    assert json.loads(page.content) == ROWS[-1:]


@pytest.mark.parametrize("limit", [150, 200, 300])
@pytest.mark.parametrize(
    "value",
    [[{"a": "x" * 999}] * 3, {"k" * 999: 1, "b": 2}, dict.fromkeys("abcd", ROWS[:20]), "line\n" * 99],
    ids=["long items", "a long key", "many lists", "text"],
)
def test_the_last_marker_of_each_page_leads_to_an_end(value, limit):
    executor = giving(value, limit)
    page, seen = executor.execute("give").content, []
    while markers := MARKER.findall(page):
        assert markers[-1] not in seen
        seen.append(markers[-1])
        page = read(executor, **dict(zip(["path", "handle", "offset"], markers[-1], strict=True)))
    assert seen


def test_a_marker_skips_no_item_that_was_not_shown():
    executor = giving(dict.fromkeys("abcd", ROWS[:20]), 300)
    assert all_items(executor, json.loads(executor.execute("give").content)["d"]) == ROWS[:20]


def test_a_marker_asks_for_the_same_contains_only_where_that_has_filtered():
    executor = giving([{"tag": "b", "body": "x" * 9000}, *ROWS])
    assert "same contains" not in read(executor, handle=handle_of(executor), contains='"b"')
    assert "same contains" in read(executor, handle=handle_of(executor), contains="Łódź")


def test_numbers_keep_their_spelling():
    numbers = "1.10,1e-7,0.0000001,12345678901234567.89"
    executor = giving(f"[{'0,' * 2000}{numbers}]")
    handle = handle_of(executor)
    assert read(executor, handle=handle, offset=2000) == f"[{numbers}]"
    assert read(executor, handle=handle, contains="1e-7") == "[1e-7]"


def test_half_a_surrogate_pair_leaves_the_json_readable():
    executor = giving(json.dumps(["\ud83d", "😀", "\\ud83d"] * 500))
    first = json.loads(executor.execute("give").content)
    assert all_items(executor, first) == ["\ufffd", "😀", "\\ud83d"] * 500


def test_json_too_deep_to_write_is_reached_by_a_path():
    executor = giving("[" * 400 + "1," * 1500 + "2" + "]" * 400)
    handle = handle_of(executor)
    assert "Give a longer path" in executor.execute("ReadResult", {"handle": handle}).content
    assert read(executor, handle=handle, path="/0" * 399, offset=1500) == "[2]"
