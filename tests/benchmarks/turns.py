"""One turn of a scripted model through each library, with its default settings.

A function here takes the tools and the model's calls, and returns the texts that go back to the model.
"""

import asyncio
from tempfile import TemporaryDirectory

from tests.loopback import Loopback, Reply, whole


def script(calls):
    return Loopback(Reply(calls=calls), Reply("Done."))


def chat_message(calls):
    return whole("openai", Reply(calls=calls))["choices"][0]["message"]


def tool_texts(messages):
    return [message["content"] for message in messages if message["role"] == "tool"]


def toolkit(tools, calls):
    from toolkit import ToolExecutor, ToolRegistry

    return tool_texts(ToolExecutor(ToolRegistry(tools)).respond(chat_message(calls)))


def pydantic_ai(tools, calls, capabilities=()):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    async def run(server):
        async with server.client("openai", is_async=True) as client:
            model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))
            await Agent(model, tools=tools, capabilities=capabilities).run("Go.")

    with script(calls) as server:
        asyncio.run(run(server))
    return tool_texts(server.requests[-1]["messages"])


def pydantic_ai_harness(tools, calls):
    """The harness does nothing unasked, so this adds its three capabilities that bear on a call."""
    from pydantic_ai.capabilities import LocalWorkspace
    from pydantic_ai_harness import RepairToolArguments, ReportToolErrors, ToolOutputLimits

    capabilities = [RepairToolArguments(), ReportToolErrors(), ToolOutputLimits()]
    with TemporaryDirectory() as folder:  # where it keeps a long result
        return pydantic_ai(tools, calls, [LocalWorkspace(folder), *capabilities])


def openai_agents(tools, calls):
    from agents import Agent, Runner, function_tool
    from agents.testing import ScriptedModel, assistant_message, function_call

    reply = [function_call(call.name, call.text, call_id=call.id) for call in calls]
    model = ScriptedModel([reply, [assistant_message("Done.")]])
    asyncio.run(Runner.run(Agent("agent", model=model, tools=list(map(function_tool, tools))), "Go."))
    return [item["output"] for item in model.calls[-1].input if "output" in item]


def langchain(tools, calls):
    from langchain.agents import create_agent
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import convert_to_openai_messages
    from langchain_core.messages.ai import AIMessage

    class Scripted(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    # Given in this form, the calls are parsed by LangChain itself.
    reply = AIMessage("", additional_kwargs={"tool_calls": chat_message(calls)["tool_calls"]})
    agent = create_agent(Scripted(messages=iter([reply, "Done."])), tools)
    return tool_texts(convert_to_openai_messages(agent.invoke({"messages": "Go."})["messages"]))


def fastmcp(tools, calls):
    from fastmcp import Client, FastMCP

    async def run():
        async with Client(FastMCP(tools=tools)) as client:
            sent = (client.call_tool_mcp(call.name, call.arguments) for call in calls)
            return [result.content[0].text for result in await asyncio.gather(*sent)]

    return asyncio.run(run())


def toolregistry(tools, calls):
    from toolregistry import ToolRegistry

    with ToolRegistry() as registry:
        for function in tools:
            registry.register(function)
        sent = chat_message(calls)["tool_calls"]
        return tool_texts(registry.build_tool_call_messages(sent, registry.execute_tool_calls(sent)))


def anthropic(tools, calls):
    from anthropic import beta_tool

    with script(calls) as server, server.client("anthropic") as client:
        messages = [{"role": "user", "content": "Go."}]
        runner = client.beta.messages.tool_runner(
            model="m", max_tokens=100, messages=messages, tools=list(map(beta_tool, tools))
        )
        next(runner)
        return [block["content"] for block in runner.generate_tool_call_response()["content"]]
