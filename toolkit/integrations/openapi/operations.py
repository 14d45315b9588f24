"""One operation: what the model is offered, and the request that its arguments become."""

import re
from collections import Counter
from typing import Any
from urllib.parse import unquote

from toolkit.errors import ToolError
from toolkit.integrations.openapi.document import Document, get
from toolkit.integrations.openapi.styles import STYLES, Parameter
from toolkit.providers.anthropic import PARAMETER_NAME
from toolkit.schema.types import Schema
from toolkit.validation.parse import exact_json

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_FIT = re.compile(PARAMETER_NAME)  # Anthropic rejects a parameter named `$top` or `page[size]`
_JSON = re.compile(r"application/([\w.-]+\+)?json\s*(;.*)?", re.IGNORECASE)
# OpenAPI says to ignore the first three. The others choose the host, the method or the framing.
_RESERVED_HEADERS = {
    *("accept", "content-type", "authorization", "proxy-authorization", "cookie", "host", "connection"),
    *("content-length", "transfer-encoding", "x-http-method-override"),
}
_PLAIN_OBJECT = {"type", "properties", "required", "description", "examples", "additionalProperties"}


class Operation:
    """`read` raises `ValueError` for an operation that cannot be offered."""

    def __init__(self, document: Document, path: str, method: str) -> None:
        self._document = document
        self._item = document.resolve(document.paths[path])
        self._node = node = self._item[method]
        self.path, self.method = str(path), method.upper()
        self.label = f"{self.method} {path}"
        self.route = "_".join([method, *re.findall(r"[\w-]+", self.path)])
        self.id = str((isinstance(node, dict) and node.get("operationId")) or self.route)
        self.changes_things = self.method not in ("GET", "HEAD", "OPTIONS")

    def read(self, client: Any) -> Schema:
        """Return the schema of the tool's arguments."""
        self._fields = self._document.resolve(self._node)
        self._check_address(client)
        told = [self._fields.get(key) or self._item.get(key) for key in ("summary", "description")]
        told += ["Deprecated."] if self._fields.get("deprecated") is True else []
        self.description = "\n\n".join(dict.fromkeys(str(it).strip() for it in told if it)) or self.label
        self.tags = [str(tag) for tag in get(self._fields, "tags", list[Any]())]
        schemes = get(get(self._document.root, "components", {}), "securitySchemes", dict[str, Any]())
        self.credentials = {str(it.get("name")).lower() for it in schemes.values() if isinstance(it, dict)}

        self._properties: dict[str, Schema] = {}
        self._required: list[str] = []
        self._parameters: list[Parameter] = []
        self._read_parameters(client)
        self.offered = {each.name.lower() for each in self._parameters}
        self._media_type: str | None = None
        if self._fields.get("requestBody"):
            self._read_body(self._document.resolve(self._fields["requestBody"]))
        schema = {
            "type": "object",
            "properties": self._properties,
            "required": self._required,
            "additionalProperties": False,
        }
        definitions = self._document.definitions(schema)
        return schema | ({"$defs": definitions} if definitions else {})

    def _check_address(self, client: Any) -> None:
        if self.method == "TRACE":
            raise ValueError("TRACE would echo the client's credentials.")
        if not re.fullmatch(r"/(?!/)[^?#\\]*", self.path) or _climbs(self.path):
            raise ValueError("its path does not stay below the base URL, or holds a '?' or a '#'.")
        own = get(self._fields, "servers", list[Any]()) or get(self._item, "servers", [])
        usual = [*get(self._document.root, "servers", list[Any]()), {"url": client.base_url}]
        own_urls, usual_urls = (
            {str(self._document.resolve(server).get("url")).rstrip("/") for server in servers}
            for servers in (own, usual)
        )
        if own_urls and own_urls.isdisjoint(usual_urls):
            raise ValueError("it has a server of its own, which is not the client's base URL.")

    def _read_parameters(self, client: Any) -> None:
        declared = {}
        for node in get(self._item, "parameters", list[Any]()) + get(self._fields, "parameters", []):
            fields = self._document.resolve(node)
            name, location = get(fields, "name", ""), get(fields, "in", "")
            declared[name.lower() if location == "header" else name, location] = fields
        placeholders = _PLACEHOLDER.findall(self.path)
        for name in placeholders:  # documents often forget to declare one
            declared.setdefault((name, "path"), {"name": name, "schema": {"type": "string"}})

        offered = []
        for (name, location), fields in declared.items():
            if location == "cookie":
                if get(fields, "required", False) and not (
                    name in client.cookies or "cookie" in client.headers
                ):
                    raise ValueError(f"it needs the cookie {name!r}, which the client does not have.")
            elif not name or location not in STYLES:
                raise ValueError(f"the parameter {name!r} has no name, or is in {location!r}.")
            elif name in placeholders if location == "path" else not self._is_clients(client, name, location):
                offered.append((fields["name"], location, fields))
        uses = Counter(name for name, _, _ in offered)
        for name, location, fields in offered:
            key = name if _FIT.fullmatch(name) else "_".join(_FIT.findall(name))[:50]
            key = (key or location) if uses[name] == 1 or location == "path" else f"{key}_{location}"
            while key in self._properties or (key != name and key in uses):
                key += "_"
            self._read_parameter(key, name, location, fields)

    def _is_clients(self, client: Any, name: str, location: str) -> bool:
        """Say whether a header or a query parameter is the client's to set, and never the model's."""
        if location == "header" and name.lower() in _RESERVED_HEADERS:
            return True
        own = client.headers if location == "header" else client.params
        return name.lower() in self.credentials or name in own

    def _read_parameter(self, key: str, name: str, location: str, fields: dict[str, Any]) -> None:
        style = get(fields, "style", STYLES[location][0])
        if style not in STYLES[location]:
            raise ValueError(f"the {location} parameter {name!r} cannot have the style {style!r}.")
        media_type, schema = (
            self._content(fields) if "content" in fields else (None, fields.get("schema", {}))
        )
        explode = get(fields, "explode", style == "form")
        self._parameters.append(Parameter(key, name, location, style, explode, media_type is not None))
        self._offer(key, self._document.schema(schema), fields, location == "path")

    def _read_body(self, fields: dict[str, Any]) -> None:
        """A plain object's properties stand beside the parameters. Any other body is one argument."""
        self._media_type, node = self._content(fields)
        self._needs_body = get(fields, "required", False)
        schema = self._document.schema(node)
        properties, required = (
            get(schema, "properties", dict[str, Any]()),
            get(schema, "required", list[Any]()),
        )
        self._spreads_body = bool(
            properties
            and schema.keys() <= _PLAIN_OBJECT
            and schema.get("type", "object") == "object"
            and schema.get("additionalProperties", False) is False
            and properties.keys().isdisjoint(self._properties)
            and all(self._needs_body and str(name) in properties for name in required)
        )
        if self._spreads_body:
            self._body_keys = list(properties)
            self._properties |= properties
            self._required += required
        else:
            key = "body"
            while key in self._properties:
                key += "_"
            self._body_keys = [key]
            self._offer(key, schema, fields)

    def _content(self, fields: dict[str, Any]) -> tuple[str, Any]:
        content: dict[str, Any] = get(fields, "content", {})
        for media_type in sorted(content, key=lambda it: (it != "application/json", "*" in str(it))):
            if _JSON.fullmatch(str(media_type)) or media_type in (
                "*/*",
                "application/*",
                "application/*+json",
            ):
                schema = self._document.resolve(content[media_type] or {}).get("schema", {})
                return "application/json" if "*" in media_type else media_type, schema
        raise ValueError(
            f"it takes {', '.join(map(repr, content)) or 'no media type'}, and only JSON is sent."
        )

    def _offer(self, key: str, schema: Schema, fields: dict[str, Any], required: bool = False) -> None:
        description = fields.get("description")
        self._properties[key] = schema | ({"description": str(description)} if description else {})
        if required or get(fields, "required", False):
            self._required.append(key)

    def request(self, client: Any, arguments: dict[str, Any]) -> Any:
        """Build the request, or raise `ToolError` for a value that cannot be sent as it is."""
        path, query, headers = {}, [], {}
        for each in self._parameters:
            value = arguments.get(each.key)
            if each.location == "path":
                path[each.name] = "" if value is None else each.in_path(value)
                if not path[each.name] or _climbs(unquote(path[each.name])):
                    raise ToolError(f"'{each.key}' is part of a path, so it cannot be empty, '.' or '..'.")
            elif value is None or self._is_clients(client, each.name, each.location):
                continue
            elif each.location == "header":
                headers[each.name] = each.in_header(value)
            else:
                query += self._query(client, each, value)
        if (body := self._body(arguments)) is not None:
            headers["Content-Type"] = str(self._media_type)
        url = _PLACEHOLDER.sub(lambda found: path[found[1]], self.path)
        request = client.build_request(self.method, url, headers=headers, content=body)
        if query:  # httpx's own `params` would override the client's, and escape the delimiters
            own = [request.url.query.decode()] if request.url.query else []
            request.url = request.url.copy_with(query="&".join([*own, *map("=".join, query)]).encode())
        return request

    def _query(self, client: Any, parameter: Parameter, value: Any) -> list[tuple[str, str]]:
        """The keys of an exploded object become names, which must not be those of anything else."""
        pairs = parameter.in_query(value)
        others = {it.name for it in self._parameters if it.location == "query" and it != parameter}
        for name in {unquote(name) for name, _ in pairs}:
            if name in others or self._is_clients(client, name, "query"):
                raise ToolError(f"'{parameter.key}' cannot have the key {name!r}.")
        return pairs

    def _body(self, arguments: dict[str, Any]) -> bytes | None:
        if not self._media_type:
            return None
        given = {key: arguments[key] for key in self._body_keys if key in arguments}
        if not (given or self._needs_body):
            return None
        return exact_json(given if self._spreads_body else given[self._body_keys[0]]).encode()


def _climbs(path: str) -> bool:
    return not {".", ".."}.isdisjoint(unquote(path).split("/"))
