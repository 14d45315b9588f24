"""Makes a tool of each operation in a Swagger 2.0 or OpenAPI 3.0 to 3.2 document.

At load time, `operations` turns each operation into a tool's schema and a request template (`requests`).
`schemas`, `discriminators` and `definitions` convert its schemas, and `swagger` upgrades version 2.0.
At call time, the template writes the parameters (`styles`) and the body (`bodies`), and `calling` sends it.
"""

import warnings
from collections import Counter
from collections.abc import Mapping
from functools import partial
from os import PathLike
from typing import Any

from toolkit.errors import needs_extra
from toolkit.names import fit_names
from toolkit.registry import ToolRegistry
from toolkit.tool import Question, Tool, remote_tool

with needs_extra("openapi"):
    from toolkit.integrations.openapi.calling import Caller
    from toolkit.integrations.openapi.credentials import Credentials
    from toolkit.integrations.openapi.definitions import Definitions
    from toolkit.integrations.openapi.document import Document, get
    from toolkit.integrations.openapi.operations import ArgumentReader, Operation, operations_of
    from toolkit.integrations.openapi.responses import Responses
    from toolkit.integrations.openapi.schemas import TOO_DEEP, SchemaConverter
    from toolkit.integrations.openapi.servers import Servers

__all__ = ["SkippedOperation", "load"]


class SkippedOperation(UserWarning):
    """An operation cannot be offered as a tool. The message has its name and the reason."""


def load(
    spec: Mapping[str, Any] | str | PathLike[str],
    client: Any,
    *,
    prefix: str = "",
    requires_approval: bool | Question = True,
) -> ToolRegistry:
    """Return a registry with a tool for each operation, and warn of each one that cannot be offered.

    Args:
        spec: The document, or the path of its JSON or YAML file.
        client: An httpx or httpx2 client, sync or async, with the API's base URL and your credentials.
        prefix: Goes before each tool's name.
        requires_approval: Applies to the operations that change things: all but GET, HEAD, OPTIONS and QUERY.
    """
    if not getattr(getattr(client, "base_url", None), "host", None):
        raise ValueError("'client' must be an httpx or httpx2 client whose base_url is the API's address.")
    document = Document(spec)
    operations = _list_operations(document)
    api = _Api(document, client, operations)
    registry = ToolRegistry()
    for name, operation in zip(_tool_names(operations, prefix), operations, strict=True):
        try:
            registry.register(api.make_tool(name, operation, requires_approval))
        except (ValueError, RecursionError) as fault:
            reason = TOO_DEEP if isinstance(fault, RecursionError) else fault
            message = f"Operation {operation.id!r} ({operation.label!r}) is not offered: {reason}"
            warnings.warn(message, SkippedOperation, stacklevel=2)
    return registry


def _list_operations(document: Document) -> list[Operation]:
    operations: list[Operation] = []
    for path, item in get(document.root, "paths", dict[Any, Any]()).items():
        if str(path).startswith("x-"):  # an extension
            continue
        try:
            operations += operations_of(str(path), document.resolve(item or {}))
        except ValueError as fault:
            warnings.warn(f"The path {path!r} is not offered: {fault}", SkippedOperation, stacklevel=3)
    return operations


def _tool_names(operations: list[Operation], prefix: str) -> list[str]:
    """Operations that share an id are told apart by their method and path."""
    uses = Counter(each.id for each in operations)
    names = [each.id if uses[each.id] == 1 else f"{each.id}_{each.route}" for each in operations]
    return fit_names([prefix + name for name in names])


class _Api:
    """Holds what the operations of a document share."""

    def __init__(self, document: Document, client: Any, operations: list[Operation]) -> None:
        converter = SchemaConverter(document, "readOnly")
        self._document = document
        self._client = client
        self._credentials = Credentials(document, client)
        self._servers = Servers(document, client.base_url, (each.servers for each in operations))
        self._arguments = ArgumentReader(document, converter, self._credentials)
        self._definitions = Definitions(converter)
        self._responses = Responses(document)

    def make_tool(self, name: str, operation: Operation, requires_approval: bool | Question) -> Tool:
        """Raise `ValueError` for an operation that cannot be offered."""
        fields = self._document.resolve(operation.node)
        self._servers.check(operation.servers)
        schema, request = self._arguments.read(operation, fields)
        accept = partial(self._responses.accept, fields)
        return remote_tool(
            name,
            operation.describe(fields),
            self._definitions.with_definitions(schema),
            Caller(self._client, self._credentials, request, accept, is_read_only=operation.is_read_only),
            null_clears=operation.method == "PATCH",
            returns=partial(self._responses.returns, fields),
            tags=[str(tag) for tag in get(fields, "tags", list[Any]())],
            requires_approval=not operation.is_read_only and requires_approval,
            read_only=operation.is_read_only,
            idempotent=operation.is_idempotent,
        )
