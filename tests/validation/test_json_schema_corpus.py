"""Real tool definitions, and the official JSON Schema cases, through `Tool.from_schema`."""

import json
from collections import Counter

from jsonschema import Draft202012Validator

from tests import corpus
from toolkit import Tool, ToolDefinitionError, ToolExecutor, ToolRegistry

ROWS = corpus.load_tools()


def executor_for(parameters, name="case", description=None):
    return ToolExecutor(ToolRegistry([Tool.from_schema(name, description, parameters, lambda it: it)]))


def with_defaults(value, schema):
    if isinstance(value, list):
        return [with_defaults(item, schema.get("items", {})) for item in value]
    if not isinstance(value, dict):
        return value
    properties = schema.get("properties", {})
    defaults = {
        key: member["default"]
        for key, member in properties.items()
        if "default" in member and Draft202012Validator(member).is_valid(member["default"])
    }
    return defaults | {key: with_defaults(member, properties.get(key, {})) for key, member in value.items()}


def exact(value):
    return json.dumps(value, sort_keys=True)


def test_each_corpus_tool_registers_and_its_calls_arrive_whole():
    for row in ROWS:
        executor = executor_for(row["parameters"], row["name"], row["description"])
        [tool] = executor.registry
        assert tool.parameters == row["parameters"]
        for call in row["calls"]:
            expected = exact(with_defaults(call, row["parameters"]))
            bent = {key: json.dumps(it) if is_text_safe(row, key) else it for key, it in call.items()}
            for arguments in (call, json.dumps(call), bent):
                assert exact(executor.execute(tool.name, arguments).unwrap()) == expected, row["name"]


def is_text_safe(row, key):
    kind = row["parameters"]["properties"].get(key, {}).get("type")
    return kind in ("integer", "number", "boolean", "array", "object")


def is_repair(sent, got):
    """Say whether the two differ only by JSON sent as text, or by a null or blank that meant "not given"."""
    if sent == "" and got is None:
        return True
    if isinstance(sent, str) and not isinstance(got, str):
        return is_repair(json.loads(sent), got)
    if isinstance(sent, dict) and isinstance(got, dict):
        kept = all(is_repair(it, got[key]) if key in got else it in (None, "") for key, it in sent.items())
        return kept and got.keys() <= sent.keys()
    if isinstance(sent, list) and isinstance(got, list):
        return len(sent) == len(got) and all(map(is_repair, sent, got, strict=True))
    return exact(sent) == exact(got)


def suite_outcomes():
    for path in sorted((corpus.corpus_path() / "json-schema-suite").glob("*.json")):
        for group in json.loads(path.read_bytes()):
            schema = group["schema"]
            if isinstance(schema, dict):  # an id keeps its "#" from meaning the tool's root
                schema = {"$id": "https://example.test/case", **schema}
            try:
                executor = executor_for({"properties": {"value": schema}, "required": ["value"]})
            except ToolDefinitionError as error:
                yield from [("not registered", group, str(error))] * len(group["tests"])
                continue
            for case in group["tests"]:
                yield (
                    outcome(executor.execute("case", json.dumps({"value": case["data"]})), case),
                    group,
                    case,
                )


def outcome(result, case):
    if not result.ok:
        return "refused" if not case["valid"] and "\n- value" in result.content else "wrongly refused"
    sent, got = case["data"], result.value["value"]
    if exact(sent) == exact(got):
        return "unchanged" if case["valid"] else "wrongly taken"
    if not case["valid"]:
        return "repaired" if is_repair(sent, got) else "wrongly changed"
    return (
        "defaults added" if isinstance(sent, dict) and exact(got | sent) == exact(got) else "wrongly changed"
    )


def test_the_official_cases_arrive_unchanged_or_are_refused_or_repaired():
    outcomes = list(suite_outcomes())
    print(Counter(kind for kind, _, _ in outcomes))
    assert len(outcomes) > 1000
    for kind, group, case in outcomes:
        assert not kind.startswith("wrongly"), (kind, group["description"], case)
        if kind == "not registered":
            assert "localhost:1234" in json.dumps(group["schema"]), case  # it needs another document
        if kind == "defaults added":
            assert '"default"' in json.dumps(group["schema"])
