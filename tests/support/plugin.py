"""What every run of pytest gets: the fixture `device`, and skips in the form that CTest reads."""

import pytest

SKIPPED = 77


@pytest.fixture(params=["cpu", "xla", "cuda"])
def device(request):
    if request.param == "cuda":
        import torch

        if not torch.cuda.is_available():
            pytest.skip("this machine has no GPU, or this LibTorch has no CUDA")
    return request.param


def pytest_configure(config):
    config.addinivalue_line("markers", "full: runs only under `./run test --full`")


def pytest_terminal_summary(terminalreporter):
    for report in terminalreporter.stats.get("skipped", []):
        case = report.nodeid.partition("::")[2].partition("[")[0] or report.nodeid
        reason = report.longrepr[2].removeprefix("Skipped: ")
        terminalreporter.write_line(f"skipped {case}: {' '.join(reason.split())}")


def pytest_sessionfinish(session):
    counts = session.config.pluginmanager.get_plugin("terminalreporter").stats
    if session.exitstatus == pytest.ExitCode.OK and "skipped" in counts and "passed" not in counts:
        session.exitstatus = SKIPPED
