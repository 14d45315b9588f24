"""A misspelt key never runs a JSON Schema tool on its defaults."""

import pytest

from toolkit import InvalidArguments, Tool, ToolExecutor, ToolRegistry

EDIT = {"type": "object", "properties": {"path": {"type": "string"}, "dryRun": {"type": "boolean"}}}


def call(schema, arguments):
    return ToolExecutor(ToolRegistry([Tool.from_schema("edit", None, schema, dict)])).execute(
        "edit", arguments
    )


def holding(schema, **more):
    return {"properties": {"v": schema}, **more}


@pytest.mark.parametrize("key", ["dry_run", "colour"])
@pytest.mark.parametrize(
    "schema",
    [
        EDIT,
        {"$ref": "#/$defs/edit", "$defs": {"edit": EDIT}},
        {"allOf": [{"properties": {"path": {}}}, {"properties": {"dryRun": {}}}]},
        {"anyOf": [{"properties": {"path": {}}}, {"properties": {"dryRun": {}}}]},
    ],
)
def test_at_the_top_any_unlisted_key_is_refused(schema, key):
    assert call(schema, {"path": "a", "dryRun": True}).ok
    result = call(schema, {"path": "a", key: True})
    assert isinstance(result.error, InvalidArguments)
    assert f"- {key}: unknown name; the valid names are path, dryRun" in result.content


@pytest.mark.parametrize("key", ["dry_run", "dryrun", "DRY-RUN", "dryRuns", "dryRn"])
@pytest.mark.parametrize(
    ("schema", "around"),
    [
        (holding(EDIT), lambda edit: edit),
        (holding({"items": EDIT}), lambda edit: [{}, edit]),
        (holding({"prefixItems": [EDIT]}), lambda edit: [edit]),
        (holding({"additionalProperties": EDIT}), lambda edit: {"a": edit}),
        (holding({"patternProperties": {"^a": EDIT}}), lambda edit: {"a": edit}),
        (holding({"anyOf": [{"type": "null"}, EDIT]}), lambda edit: edit),
        (holding({"$ref": "#/$defs/edit"}, **{"$defs": {"edit": EDIT}}), lambda edit: edit),
        ({"properties": {"v": {"$ref": "#"}, **EDIT["properties"]}}, lambda edit: {"v": edit}),
        (holding(EDIT | {"additionalProperties": False}), lambda edit: edit),
    ],
)
def test_deeper_a_near_miss_is_refused(schema, around, key):
    assert call(schema, {"v": around({"dryRun": True})}).ok
    result = call(schema, {"v": around({key: True})})
    assert key in result.content
    assert "unknown name" in result.content
    assert "dryRun" in result.content.partition("valid names")[2]


@pytest.mark.parametrize("inner", [{"colour": "red"}, {"dryRun": True, "dry_run": True}])
def test_deeper_any_other_key_arrives(inner):
    assert call(holding(EDIT), {"v": inner}).value == {"v": inner}


@pytest.mark.parametrize(
    "schema",
    [
        EDIT | {"additionalProperties": True},
        EDIT | {"additionalProperties": {"type": "boolean"}},
        EDIT | {"patternProperties": {"^x-": {}}},
        EDIT | {"required": ["dry_run"]},
        EDIT | {"if": {"required": ["path"]}, "else": {"properties": {"dry_run": {}}}},
        {"type": "object"},
        {"type": "object", "properties": {}},
    ],
)
def test_a_schema_that_speaks_of_other_keys_or_lists_none_decides(schema):
    assert call(schema, {"dry_run": True}).value == {"dry_run": True}
    assert call(holding(schema), {"v": {"dry_run": True}}).value == {"v": {"dry_run": True}}


def test_it_is_named_beside_other_mistakes_and_behind_a_repair():
    content = call(EDIT, "{'path': 1, 'dry_run': True}").content
    assert "- path: expected a string" in content
    assert "- dry_run: unknown name" in content
    assert "v.dry_run" in call(holding(EDIT), {"v": '{"dry_run": true}'}).content
