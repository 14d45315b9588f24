import pytest

from toolkit import default_registry


@pytest.fixture(autouse=True)
def empty_default_registry():
    default_registry.clear()
    yield
    default_registry.clear()
