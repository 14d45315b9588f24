"""Loading a real API document that is already parsed, and listing the schemas of its tools."""

import asyncio
from functools import partial

from tests import corpus
from tests.benchmarks.harness import Job, memory, name_of, require, time_once

WARM_UP = {
    "openapi": "3.0.3",
    "info": {"title": "Pings", "version": "1"},
    "paths": {"/ping": {"get": {"operationId": "ping", "responses": {"204": {"description": "Alive."}}}}},
}


def with_toolkit(document, client):
    from toolkit.integrations.openapi import load

    registry = load(document, client)
    return registry, registry.schemas()


def with_fastmcp(document, client):
    from fastmcp import FastMCP

    server = FastMCP.from_openapi(document, client=client)
    return server, [tool.parameters for tool in asyncio.run(server.list_tools())]


LOADERS = {"toolkit": with_toolkit, "fastmcp": with_fastmcp}


def load_and_list(library, name, operations):
    import httpx2

    load = LOADERS[name_of(library)]
    client = httpx2.AsyncClient(base_url="http://127.0.0.1:1")  # No request is sent.
    load(WARM_UP, client)
    document = corpus.load_api(name)
    before = memory()
    seconds, (_tools, schemas) = time_once(lambda: load(document, client))
    require(len(schemas) >= 0.99 * operations, len(schemas))
    return {"s": seconds, "B": memory() - before}


def job(name, operations, libraries=tuple(LOADERS)):
    measure = partial(load_and_list, name=name, operations=operations)
    return Job(f"OpenAPI, {name}, {operations:,} operations", measure, libraries, fresh=True)


JOBS = [
    job("github", 1234),
    job("kubernetes", 245),
    job("stripe", 468),
    job("twilio", 197),
    job("slack", 174, libraries=("toolkit",)),  # FastMCP reads no Swagger 2.0.
]
