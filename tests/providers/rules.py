"""What the hosted APIs reject, stated apart from the code under test. Each check raises AssertionError."""

import re
from base64 import b64decode, urlsafe_b64decode
from graphlib import TopologicalSorter

import jsonschema_rs

NAME = "[A-Za-z0-9_-]{1,64}"
IMAGES = ("image/png", "image/jpeg", "image/webp", "image/gif")
FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
SHAPE = {"type", "description", "properties", "required", "additionalProperties", "items", "anyOf", "enum"}
KEYWORDS = {
    "anthropic": {*SHAPE, "format", "minItems"},
    "openai": {*SHAPE, "format", "pattern", "minLength", "maxLength", "minItems", "maxItems", "multipleOf"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"},
}


ODD_PATTERN = r"\(\?<?[=!]|\\[pP]\{"


def nodes(schema):
    """Yield a schema and those within it."""
    if isinstance(schema, list):
        for each in schema:
            yield from nodes(each)
    elif isinstance(schema, dict):
        yield schema
        for keyword, held in schema.items():
            if keyword in ("properties", "patternProperties", "dependentSchemas", "$defs"):
                yield from nodes(list(held.values()))
            elif keyword not in ("enum", "const", "default", "examples", "example"):
                yield from nodes(held)


def check_schema(schema, format):
    """What gets a whole request rejected, with or without strict mode."""
    assert jsonschema_rs.meta.is_valid(schema), "not draft 2020-12"
    assert schema["type"] == "object" and isinstance(schema["properties"], dict), "a root with no properties"
    assert schema.keys().isdisjoint({"anyOf", "oneOf", "allOf", "not", "enum", "const", "$ref"}), "the root"
    assert all(re.fullmatch("[A-Za-z0-9_.-]{1,64}", name) for name in schema["properties"]), "a name"
    definitions = {f"#/$defs/{name}": each for name, each in schema.get("$defs", {}).items()}
    for node in nodes(schema):
        assert node.keys().isdisjoint({"$schema", "$id", "definitions", "$dynamicRef"}), "a draft's keyword"
        assert "array" not in node.get("type", "") or isinstance(node.get("items"), dict), "no items"
        assert "type" in node or len({type(each) for each in node.get("enum", ())}) != 1, "an untyped enum"
        patterns = [node.get("pattern", ""), *node.get("patternProperties", ())]
        assert not re.search(ODD_PATTERN, " ".join(patterns)), "a pattern"
        assert "$ref" not in node or node["$ref"] in definitions, "a bad $ref"
        if format.startswith("gemini"):
            assert node.keys().isdisjoint({"const", "exclusiveMinimum", "exclusiveMaximum"}), "a keyword"
            assert "$ref" not in node or node.keys() <= {"$ref", "description", "default"}, "beside a $ref"
    if format.startswith("gemini"):
        TopologicalSorter({ref: set(_required_refs(each)) for ref, each in definitions.items()}).prepare()


def _required_refs(node):
    """Yield the `$ref`s that are behind no optional property, and in no array that may be empty."""
    if isinstance(node, list):
        for each in node:
            yield from _required_refs(each)
    elif isinstance(node, dict):
        for keyword, held in node.items():
            if keyword == "$ref":
                yield held
            elif keyword == "properties":
                yield from _required_refs([held.get(name) for name in node.get("required", ())])
            elif keyword != "items" or node.get("minItems") or node.get("type") != "array":
                yield from _required_refs(held)


def check_strict(schema, dialect):
    definitions = schema.get("$defs", {})
    seen = set()

    def check(node, within):
        assert isinstance(node, dict), "a boolean schema"
        if "$ref" in node:
            name = node["$ref"].removeprefix("#/$defs/")
            assert len(node) == 1 and name in definitions, f"a bad $ref: {node}"
            assert dialect == "openai" or name not in within, "recursion"
            if name not in seen:
                seen.add(name)
                check(definitions[name], {*within, name})
            return
        assert node.keys() <= KEYWORDS[dialect], f"unsupported keywords in {node}"
        assert ("type" in node) != bool(node.get("anyOf")), f"needs either type or anyOf: {node}"
        assert node.get("format", "date") in FORMATS | ({"uri"} if dialect == "anthropic" else set()), (
            "format"
        )
        assert not re.search(ODD_PATTERN, node.get("pattern", "")), "a pattern"
        literals = [each for each in node.get("enum", ()) if isinstance(each, str)]
        assert dialect != "openai" or not re.search('["\n]', "".join(literals)), "an odd choice"
        assert dialect == "openai" or node.get("minItems", 0) <= 1, "minItems"
        assert not any(isinstance(value, dict | list) for value in node.get("enum", ())), "a complex enum"
        inner = node.get("anyOf", [])
        if node.get("type") == "array":
            inner = [node.get("items")]
        if node.get("type") == "object":
            assert node.get("additionalProperties") is False, "an open object"
            required, names = set(node["required"]), set(node["properties"])
            assert required == names if dialect == "openai" else required <= names, "required"
            inner = node["properties"].values()
        for each in inner:
            check(each, within)

    assert schema.get("type") == "object", "the root is no object"
    check({key: value for key, value in schema.items() if key != "$defs"}, set())
    assert seen == definitions.keys(), "an unused definition"


def check_request(format, body):
    CHECKS[format](body)


def _check_tools(tools, key, dialect=None, not_at_root=()):
    assert len({tool["name"] for tool in tools}) == len(tools), "tool names must be unique"
    for tool in tools:
        assert re.fullmatch(NAME, tool["name"]), "a bad tool name"
        assert tool[key].get("type") == "object", "the root is no object"
        assert tool[key].keys().isdisjoint(not_at_root), "a combinator at the root"
        if tool.get("strict"):
            check_strict(tool[key], dialect)


def _check_openai_tools(body, tools):
    assert body.get("tools") != [], "tools is empty"
    assert tools or "tool_choice" not in body, "tool_choice without tools"
    _check_tools(tools, "parameters", "openai", ("anyOf", "oneOf", "allOf", "enum", "const", "not"))


def _chat(body):
    tools = [tool["function"] for tool in body.get("tools", ())]
    assert len(tools) <= 128, "too many tools"
    _check_openai_tools(body, tools)
    waiting = []
    for message in body["messages"]:
        if message["role"] == "tool":
            assert message["tool_call_id"] in waiting, "a result without a call"
            assert isinstance(message["content"], str), "a tool message holds only text"
            waiting.remove(message["tool_call_id"])
            continue
        assert not waiting, "a call without a result"
        assert message.get("tool_calls") != [], "tool_calls is empty"
        assert message.get("tool_calls") or message.get("content") is not None, "content is null"
        waiting = [call["id"] for call in message.get("tool_calls") or ()]
    assert not waiting, "a call without a result"


def _responses(body):
    _check_openai_tools(body, body.get("tools", ()))
    waiting = []
    for item, following in zip(body["input"], [*body["input"][1:], {}], strict=True):
        if item.get("type") == "reasoning":
            assert item.get("encrypted_content"), "reasoning without its content"
            assert following.get("id"), "reasoning without the item that followed it"
        elif item.get("type") == "function_call":
            waiting.append(item["call_id"])
        elif item.get("type") == "function_call_output":
            assert item["call_id"] in waiting, "a result without a call"
            assert len(item["output"]) <= 10_485_760, "output is too long"
            waiting.remove(item["call_id"])
    assert not waiting, "a call without a result"


def _anthropic(body):
    tools = [tool for tool in body.get("tools", ()) if tool.get("type", "custom") == "custom"]
    _check_tools(tools, "input_schema", "anthropic", ("anyOf", "oneOf", "allOf"))
    for tool in tools:
        for key in tool["input_schema"].get("properties", ()):
            assert re.fullmatch("[A-Za-z0-9_.-]{1,64}", key), "a bad property key"
    waiting, toolsets = [], {}
    for message in body["messages"]:
        assert message.keys() == {"role", "content"}, "an unknown field"
        blocks = _blocks(message["content"])
        assert blocks and blocks[-1]["type"] != "thinking", "an empty message"
        results = [block for block in blocks if block["type"] == "tool_result"]
        assert results == blocks[: len(results)], "results must come first"
        assert sorted(result["tool_use_id"] for result in results) == sorted(waiting), "unpaired calls"
        for result in results:
            assert result.get("toolset_name") == toolsets[result["tool_use_id"]], "another toolset"
            inner = _blocks(result.get("content", []))
            assert not result.get("is_error") or {b["type"] for b in inner} == {"text"}, "an error needs text"
            for block in inner:
                kinds = {"image": IMAGES, "document": ("application/pdf", "text/plain")}.get(block["type"])
                assert not kinds or block["source"]["media_type"] in kinds, "media type"
        assert all(b.get("signature") for b in blocks if b["type"] == "thinking"), "unsigned thinking"
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        toolsets.update({block.get("id"): block.get("toolset_name") for block in blocks})
    assert not waiting, "a call without a result"


def _blocks(content):
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    for block in blocks:
        if block["type"] == "text":
            assert block["text"].strip(), "a blank text block"
            assert block.keys() <= {"type", "text", "citations", "cache_control"}, "an unknown field"
    return blocks


def _gemini(body):
    body = _camel(body)
    _check_tools(
        [d for tool in body.get("tools", ()) for d in tool["functionDeclarations"]], "parametersJsonSchema"
    )
    waiting = []
    for content in body["contents"]:
        results = [part["functionResponse"] for part in content["parts"] if "functionResponse" in part]
        assert [(result.get("id"), result["name"]) for result in results] == waiting, "unpaired calls"
        for result in results:
            assert isinstance(result["response"], dict) and not _has_ref(result["response"]), "a bad response"
            for part in result.get("parts", ()):
                kind, data = part["inlineData"]["mimeType"], urlsafe_b64decode(part["inlineData"]["data"])
                assert kind in (*IMAGES[:3], "application/pdf", "text/plain"), "media type"
                assert kind != "image/png" or data.startswith(b"\x89PNG"), "not a PNG"
        calls = [part for part in content["parts"] if "functionCall" in part]
        assert not calls or calls[0].get("thoughtSignature"), "a call without its signature"
        waiting = [(call["functionCall"].get("id"), call["functionCall"]["name"]) for call in calls]
    assert not waiting, "a call without a result"


def _camel(value):
    """The API takes both spellings of a field, and the SDK sends a mix."""
    if isinstance(value, dict):
        return {re.sub("_(.)", lambda m: m[1].upper(), key): _camel(item) for key, item in value.items()}
    return list(map(_camel, value)) if isinstance(value, list) else value


def _has_ref(value):
    if isinstance(value, dict):
        return "$ref" in value or _has_ref(list(value.values()))
    return isinstance(value, list) and any(map(_has_ref, value))


def _bedrock(body):
    specs = [tool["toolSpec"] for tool in body.get("toolConfig", {}).get("tools", ())]
    assert specs or "toolConfig" not in body, "tools is empty"
    assert all(spec.get("description") != "" for spec in specs), "an empty description"
    _check_tools([spec | spec["inputSchema"] for spec in specs], "json", "anthropic")
    waiting, names = [], []
    for message in body["messages"]:
        results = [block["toolResult"] for block in message["content"] if "toolResult" in block]
        assert sorted(result["toolUseId"] for result in results) == sorted(waiting), "unpaired calls"
        assert not results or specs, "tool blocks without toolConfig"
        assert len(results) in (0, len(message["content"])), "other content beside results"
        for result in results:
            assert result["content"] or result.get("status") != "error", "an empty error"
            for block in result["content"]:
                assert block.get("text", "x").strip(), "blank text"
                assert isinstance(block.get("json", {}), dict), "json must be an object"
                assert "image" not in block or f"image/{block['image']['format']}" in IMAGES, "image type"
                names += [block["document"]["name"]] if "document" in block else []
        assert len(set(names)) == len(names) <= 5, "too many documents, or two of one name"
        assert all(re.fullmatch(r"([A-Za-z0-9()\[\]-] ?)+", name) for name in names), "a document's name"
        waiting = [block["toolUse"]["toolUseId"] for block in message["content"] if "toolUse" in block]
    assert not waiting, "a call without a result"


def _ollama(body):
    _check_tools([tool["function"] for tool in body.get("tools", ())], "parameters")
    waiting = []
    for message in body["messages"]:
        if message["role"] == "tool":
            assert waiting and waiting.pop(0) == message["tool_name"], "a result without a call"
            assert all(b64decode(each).startswith(b"\x89PNG") for each in message.get("images", ()))
            continue
        assert not waiting, "a call without a result"
        waiting = [call["function"]["name"] for call in message.get("tool_calls", ())]
    assert not waiting, "a call without a result"


def _interactions(body):
    _check_tools(body.get("tools", ()), "parameters")
    waiting = []
    for step in body["input"]:
        if step["type"] == "function_call":
            waiting.append((step["id"], step["name"]))
        elif step["type"] == "function_result":
            assert (step["call_id"], step["name"]) in waiting, "a result without a call"
            assert isinstance(step["result"], str | list), "the result is lost"
            waiting.remove((step["call_id"], step["name"]))
    assert not waiting, "a call without a result"


CHECKS = {
    "openai": _chat,
    "openai-responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "bedrock": _bedrock,
    "ollama": _ollama,
    "gemini-interactions": _interactions,
}
