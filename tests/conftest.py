import os
import signal

import pytest

from toolkit import default_registry

# A shell starts a background job with Ctrl-C ignored, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ.update(
    PYDANTIC_AI_NO_VERSION_CHECK="1", OPENAI_AGENTS_DISABLE_TRACING="1", FASTMCP_CHECK_FOR_UPDATES="off"
)


@pytest.fixture(autouse=True)
def empty_default_registry():
    default_registry.clear()
    yield
    default_registry.clear()
