"""Recognizes what another framework fills in. Offered to the model, it would let the model set the value."""

from collections.abc import Iterable

_MARKERS = {  # the names of the classes, by their packages
    "agents": ("RunContextWrapper",),
    "docket": ("Depends", "_Depends", "Dependency"),  # FastMCP borrows from this and from uncalled_for
    "fastapi": ("Depends",),
    "fastmcp": ("Context", "Depends", "_Depends"),
    "langchain_core": ("InjectedToolArg", "_DirectlyInjectedToolArg", "RunnableConfig"),
    "mcp": ("Context",),
    "pydantic_ai": ("RunContext",),
    "uncalled_for": ("Depends", "_Depends", "Dependency"),
}


def framework_marker(parts: Iterable[object]) -> str | None:
    """Name the first context class or marker, such as `Depends`, in a hint's parts or a default."""
    for part in parts:
        cls = part if isinstance(part, type) else type(part)
        for base in cls.__mro__[:-1]:
            if base.__name__ in _MARKERS.get(base.__module__.partition(".")[0], ()):
                return "Depends" if base.__name__.endswith("Depends") else cls.__name__.lstrip("_")
    return None
