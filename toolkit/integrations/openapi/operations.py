"""Reads the operations of a document: what the model is offered, and where each argument goes."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from toolkit.integrations.openapi.bodies import Body, FormMedia, JsonMedia, Media, read_content
from toolkit.integrations.openapi.credentials import Credentials
from toolkit.integrations.openapi.document import Document, Fields, get, properties_of, required_in
from toolkit.integrations.openapi.media_types import JSON
from toolkit.integrations.openapi.requests import RequestTemplate
from toolkit.integrations.openapi.schemas import SchemaConverter
from toolkit.integrations.openapi.styles import STYLES, Parameter, segments
from toolkit.integrations.openapi.swagger import upgrade_request
from toolkit.names import is_parameter_name
from toolkit.schema.types import Schema, any_of

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")
_READ_ONLY_METHODS = ("GET", "HEAD", "OPTIONS", "QUERY")
_PLAIN_OBJECT = {"type", "properties", "required", "description", "examples", "additionalProperties"}


class Operation:
    """An operation as the document lists it. Its fields have not been checked yet."""

    def __init__(self, path: str, item: Fields, method: str, node: Any) -> None:
        self.path, self.item, self.node = path, item, node
        self.method = method.upper()
        self.label = f"{self.method} {path}"
        self.route = "_".join([method.lower(), *re.findall(r"[\w-]+", path)])
        fields = node if isinstance(node, dict) else {}
        self.id = str(fields.get("operationId") or self.route)
        self.servers = fields.get("servers") or item.get("servers")
        self.is_read_only = self.method in _READ_ONLY_METHODS
        self.is_idempotent = self.is_read_only or self.method in ("PUT", "DELETE")

    def describe(self, fields: Fields) -> str:
        texts = [fields.get(key) or self.item.get(key) for key in ("summary", "description")]
        if fields.get("deprecated") is True:
            texts.append("Deprecated.")
        return "\n\n".join(dict.fromkeys(str(text).strip() for text in texts if text)) or self.label


def operations_of(path: str, item: Fields) -> Iterator[Operation]:
    for method, node in item.items():
        if method in _METHODS:
            yield Operation(path, item, method, node)
    for method, node in get(item, "additionalOperations", dict[Any, Any]()).items():
        yield Operation(path, item, str(method), node)


class ArgumentReader:
    """Reads the parameters and the body of each operation, or raises `ValueError` with what is wrong."""

    def __init__(self, document: Document, converter: SchemaConverter, credentials: Credentials) -> None:
        self._document = document
        self._converter = converter
        self._credentials = credentials
        self._shared: dict[int, tuple[Fields, Schema]] = {}  # by id(); holding the fields keeps it unique

    def read(self, operation: Operation, fields: Fields) -> tuple[Schema, RequestTemplate]:
        """Give the schema of the tool's arguments, less its `$defs`, and the request that they become."""
        _check_address(operation)
        nodes = get(operation.item, "parameters", list[Any]()) + get(fields, "parameters", [])
        declared = [self._document.resolve(node) for node in nodes]
        declared = [each for each in declared if not self._credentials.repeats_login(each)]
        if self._document.is_swagger:
            declared, body = upgrade_request(self._document, fields, declared)
        else:
            body = self._document.resolve(fields.get("requestBody") or {})

        request = RequestTemplate(operation.method, operation.path)
        schema = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
        offered = list(self._offered(declared, request))
        for key, parameter in zip(_argument_names(offered), offered, strict=True):
            self._add_parameter(key, parameter, schema, request)
        if body.get("content"):
            self._add_body(body, schema, request)
        return schema, request

    def _offered(self, declared: list[Fields], request: RequestTemplate) -> Iterator[Fields]:
        by_place = {}  # an operation's own parameter overrides that of its path
        for fields in declared:
            name, location = get(fields, "name", ""), get(fields, "in", "")
            if name or fields.get("required") is True:  # Postman exports its blank rows
                by_place[location, name.lower() if location == "header" else name] = fields
        for name in request.placeholders:  # documents often forget to declare one
            by_place.setdefault(("path", name), {"name": name, "in": "path", "schema": {"type": "string"}})
        for name in request.query_placeholders:
            fields = by_place.pop(("path", name), {"name": name, "schema": {"type": "string"}})
            by_place.setdefault(("query", name), fields | {"in": "query", "style": None, "required": True})

        for (location, name), fields in by_place.items():
            if location == "cookie":
                if fields.get("required") is True and not self._credentials.has_cookie(name):
                    raise ValueError(f"it needs the cookie {name!r}, which the client does not have.")
            elif not name or location not in (*STYLES, "querystring"):
                raise ValueError(f"the parameter {name!r} has no name, or is in {location!r}.")
            elif location == "path":
                if name in request.placeholders:
                    yield fields
            elif location == "querystring" or not request.is_taken(location, name, self._credentials):
                yield fields

    def _add_parameter(self, key: str, fields: Fields, schema: Schema, request: RequestTemplate) -> None:
        name, location = fields["name"], fields["in"]
        media = None
        if "content" in fields or location == "querystring":
            media = read_content(self._document, get(fields, "content", {}))[0]
        if media and location == "querystring":
            request.query_string = (key, media)
        else:
            as_json = isinstance(media, JsonMedia)
            request.parameters.append(Parameter.read(key, name, location, fields, as_json=as_json))
        own = self._parameter_schema(fields, media)
        if key != name and re.search(r"[^\w.$\[\]-]", name):  # `Day<` and `Day>` mean more than their keys
            own = own | {"description": f"{own.get('description', '')} (Sent as {name})".lstrip()}
        schema["properties"][key] = own
        if location == "path" or fields.get("required") is True:
            schema["required"].append(key)

    def _parameter_schema(self, fields: Fields, media: Media | None) -> Schema:
        if id(fields) not in self._shared:
            converter = self._converter
            if media:
                schema = converter.describe(media.schema(converter), media.fields, fields)
            else:
                schema = converter.describe(converter.convert(fields.get("schema") or {}), fields)
            self._shared[id(fields)] = (fields, schema)
        return self._shared[id(fields)][1]

    def _add_body(self, fields: Fields, schema: Schema, request: RequestTemplate) -> None:
        """A plain object's properties stand beside the parameters. Any other body is one argument."""
        body = request.body = Body(self._document, self._converter, fields, request.method)
        best, *others = body.schemas
        needs_others = others and body.media.name != JSON
        names_clash = not properties_of(best).keys().isdisjoint(schema["properties"])
        if _can_flatten(best, body) and not needs_others and not names_clash:
            request.body_keys = list(properties_of(best))
            schema["properties"] |= properties_of(best)
            schema["required"] += required_in(best)
            return
        key = "body"
        while key in schema["properties"]:
            key += "_"
        request.body_key = key
        # A schema that lists its properties says more than an example of the whole body, in fewer tokens.
        holders = [fields] if "properties" in best or "anyOf" in best else [body.media.fields, fields]
        schema["properties"][key] = self._converter.describe(any_of([best, *others]), *holders)
        if body.is_required:
            schema["required"].append(key)


def _check_address(operation: Operation) -> None:
    if operation.method == "TRACE":
        raise ValueError("TRACE would echo the client's credentials.")
    if operation.method == "CONNECT" or not re.fullmatch("[A-Z][A-Z_-]*", operation.method):
        raise ValueError("its method is not one that makes a request.")
    path = re.split("[?#]", operation.path)[0]
    if not re.fullmatch(r"/(?!/)[^\\]*", path) or not {".", ".."}.isdisjoint(segments(path)):
        raise ValueError("its path does not stay below the base URL.")


def _argument_names(parameters: list[Fields]) -> list[str]:
    """Give each parameter a name of its own that every provider takes, which `$top` is not."""
    uses = Counter(fields["name"] for fields in parameters)
    keys: dict[str, None] = {}
    for fields in parameters:
        name, location = fields["name"], fields["in"]
        key = name if is_parameter_name(name) else "_".join(re.findall("[A-Za-z0-9_.-]+", name))[:50]
        if uses[name] > 1 and location != "path":
            key = f"{key}_{location}"
        key = key or location
        while key in keys or (key != name and key in uses):
            key += "_"
        keys[key] = None
    return list(keys)


def _can_flatten(schema: Schema, body: Body) -> bool:
    """Say whether a body's properties can stand beside the parameters, with no rule lost."""
    properties = properties_of(schema)
    is_empty_form = isinstance(body.media, FormMedia) and "additionalProperties" in schema
    return (
        bool(properties or is_empty_form)
        and schema.keys() <= _PLAIN_OBJECT
        and schema.get("type", "object") == "object"
        and schema.get("additionalProperties", False) is False
        and all(body.is_required and name in properties for name in required_in(schema))
    )
