"""A conversation with a model that may call tools."""

from toolkit.chat.apis import Usage
from toolkit.chat.client import ChatClient

__all__ = ["ChatClient", "Usage"]
