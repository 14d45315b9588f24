import signal

import pytest

from toolkit import default_registry

# A shell starts a background job with Ctrl-C ignored, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def empty_default_registry():
    default_registry.clear()
    yield
    default_registry.clear()
