import pytest
import torch

from tests.exported.driver import Driver


@pytest.fixture(scope="session")
def running_driver(tmp_path_factory):
    driver = Driver(tmp_path_factory.mktemp("exported"))
    yield driver
    driver.close()


@pytest.fixture
def cpp(running_driver):
    torch.manual_seed(1)
    return running_driver
