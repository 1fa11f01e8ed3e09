import pytest
import torch


@pytest.fixture(params=["cpu", "xla", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    return request.param


def pytest_configure(config):
    config.addinivalue_line("markers", "full: runs only under `./run test --full`")


def pytest_sessionfinish(session):
    """CTest reports a run in which all was skipped as skipped."""
    counts = session.config.pluginmanager.get_plugin("terminalreporter").stats
    if session.exitstatus == 0 and "passed" not in counts:
        session.exitstatus = 77
