"""The base class of tools."""


class ToolBase:
    """Subclass this, describe the tool in the class's docstring, and write `run`.

    `run` is `def` or `async def`, with a type hint and an `Args:` entry for each parameter. It is not
    declared here, so that a type checker accepts any signature.
    """
