"""The Model Context Protocol, on the official SDK: serve an executor, or use a server's tools.

`server` builds on `approvals`, `notifications`, `slots` and `output_schemas`.
`client` builds on `sessions`, `transports`, `failures`, `listing`, `content` and `duplicates`.
"""

from toolkit.errors import needs_extra

with needs_extra("mcp"):
    from toolkit.integrations.mcp.client import connect
    from toolkit.integrations.mcp.server import create_server

__all__ = ["connect", "create_server"]
