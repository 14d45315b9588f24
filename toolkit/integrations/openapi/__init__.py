"""Makes a tool of each operation in an OpenAPI 3.0 or 3.1 document."""

import warnings
from collections import Counter
from collections.abc import Mapping
from os import PathLike
from typing import Any

from toolkit.errors import needs_extra
from toolkit.names import fit_names
from toolkit.registry import ToolRegistry
from toolkit.tool import Question, remote_tool

with needs_extra("openapi"):
    import jsonschema_rs  # noqa: F401  (a missing one should name this extra, and not fail each operation)

    from toolkit.integrations.openapi.calling import Caller
    from toolkit.integrations.openapi.document import Document
    from toolkit.integrations.openapi.operations import Operation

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
        requires_approval: Applies to the operations that change things: all but GET, HEAD and OPTIONS.
    """
    if not getattr(getattr(client, "base_url", None), "host", None):
        raise ValueError("'client' must be an httpx or httpx2 client whose base_url is the API's address.")
    document = Document(spec)
    operations = []
    for path in document.paths:
        try:
            operations += [Operation(document, path, method) for method in document.methods(path)]
        except ValueError as fault:
            warnings.warn(f"The path {path!r} is not offered: {fault}", SkippedOperation, stacklevel=2)

    uses = Counter(each.id for each in operations)
    names = [prefix + (each.id if uses[each.id] == 1 else f"{each.id}_{each.route}") for each in operations]
    registry = ToolRegistry()
    for name, operation in zip(fit_names(names), operations, strict=True):
        try:
            parameters = operation.read(client)
            tool = remote_tool(
                name,
                operation.description,
                parameters,
                Caller(client, operation).function,
                null_clears=operation.method == "PATCH",
                tags=operation.tags,
                requires_approval=operation.changes_things and requires_approval,
            )
        except (ValueError, RecursionError) as fault:
            reason = "its schemas are nested too deeply." if isinstance(fault, RecursionError) else fault
            message = f"Operation {operation.id!r} ({operation.label!r}) is not offered: {reason}"
            warnings.warn(message, SkippedOperation, stacklevel=2)
        else:
            registry.register(tool)
    return registry
