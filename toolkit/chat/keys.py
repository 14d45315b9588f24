"""API keys come from the environment alone, and are never stored or shown."""

import os

from toolkit.chat.files import ShellError

_OPENAI = ("OPENAI_API_KEY",)
_ANTHROPIC = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")


def key_variable(provider: str) -> str:
    """Name the variable that holds the provider's key."""
    names = _ANTHROPIC if provider == "anthropic" else _OPENAI
    for name in names:
        if os.environ.get(name):
            return name
    raise ShellError(f"There is no API key. Set {names[0]}; for a server that needs none, any value will do.")


def without_keys(text: str) -> str:
    for name in (*_OPENAI, *_ANTHROPIC):
        key = os.environ.get(name, "").strip()
        if len(key) >= 12 or key.startswith("sk-"):  # a stand-in such as "none" is also an ordinary word
            text = text.replace(key, "[API key]")
    return text
