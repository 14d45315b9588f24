"""Drives a ChatClient against the loopback server."""

import asyncio
import json

from tests.loopback import Call, Reply
from tests.tools import documented
from toolkit import ToolContext, ToolExecutor, ToolRegistry
from toolkit.chat import ChatClient

PROVIDERS = ["openai", "openai-responses", "anthropic"]


class Rig:
    """A ChatClient on a loopback server, driven the same way whether it is sync or async."""

    def __init__(self, server, provider, is_async, streams):
        self.server, self.provider, self.is_async, self.streams = server, provider, is_async, streams
        self.ran, self.heard = [], []

    def start(self, *replies, max_rounds=10, stop_at=(), tools=(), **options):
        def note(word: str, ctx: ToolContext) -> str:
            """Take a note.

            Args:
                word: What to note.
            """
            if word == "boom":
                raise OSError
            if word == "interrupt":
                raise KeyboardInterrupt
            self.ran.append(word)
            return f"noted {word}{ctx.data or ''}"

        registry = ToolRegistry(map(documented, tools))
        registry.register(note, requires_approval=lambda ctx: ctx.arguments["word"] == "pay")
        self.server.replies += replies
        self.client = ChatClient(
            "m",
            provider=self.provider,
            executor=ToolExecutor(registry, max_concurrency=1, **options),
            system="Be brief.",
            max_rounds=max_rounds,
            stop_at=stop_at,
            base_url=self.server.base_url(self.provider),
            on_text=self.heard.append if self.streams else None,
        )

    def chat(self, text="Hi", **request):
        return (
            asyncio.run(self.client.achat(text, **request))
            if self.is_async
            else self.client.chat(text, **request)
        )

    def resume(self, approvals=None, **options):
        return (
            asyncio.run(self.client.aresume(approvals, **options))
            if self.is_async
            else self.client.resume(approvals, **options)
        )

    def last_sent(self):
        return json.dumps(self.server.requests[-1])


def notes(*words, **fields):
    return Reply(calls=[Call("note", {"word": word}) for word in words], **fields)


def restored(rig):
    """Give the rig a new client, as another process would make, with the saved history."""
    saved, executor = json.dumps(rig.client.messages), rig.client.executor
    rig.start(stop_at=rig.client.stop_at & {"note"})
    rig.client.executor, rig.client.messages = executor, json.loads(saved)
