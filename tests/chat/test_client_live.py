"""A real model, behind a server that speaks all three APIs, such as llama.cpp."""

import os

import anthropic
import openai
import pytest

from toolkit import ToolExecutor, ToolRegistry
from toolkit.chat import ChatClient

BASE_URL = os.environ.get("TOOLKIT_TEST_BASE_URL", "").rstrip("/").removesuffix("/v1")
MODEL = os.environ.get("TOOLKIT_TEST_MODEL", "local")

pytestmark = pytest.mark.skipif(not BASE_URL, reason="Set TOOLKIT_TEST_BASE_URL to a model server.")


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("provider", ["openai", "openai-responses", "anthropic"])
def test_a_question_that_needs_a_tool(provider, streams):
    asked, heard = [], []

    def get_weather(city: str) -> str:
        """Get the current weather in a city.

        Args:
            city: The name of the city.
        """
        asked.append(city)
        return f"It is 17 degrees and foggy in {city}."

    if provider == "anthropic":
        sdk = anthropic.Anthropic(base_url=BASE_URL, api_key="none")
    else:
        sdk = openai.OpenAI(base_url=f"{BASE_URL}/v1", api_key="none")
    with sdk:
        executor = ToolExecutor(ToolRegistry([get_weather]))
        on_text = heard.append if streams else None
        client = ChatClient(MODEL, provider=provider, executor=executor, client=sdk, on_text=on_text)
        limit = "max_output_tokens" if provider == "openai-responses" else "max_tokens"
        answer = client.chat("Get the current weather in Paris.", **{limit: 100})
    print(f"{provider}: asked {asked}, answered {answer!r} in {len(heard)} pieces")
    assert "Paris" in asked[0]
    assert "17" in answer
    assert "".join(heard).endswith(answer) == streams
    assert client.usage.input_tokens > client.usage.output_tokens > 0
