import pytest

from tests.exported.conftest import cpp, running_driver  # noqa: F401
from tests.exporter.support import Exporter


@pytest.fixture
def exporter(cpp):  # noqa: F811
    return Exporter(cpp)
