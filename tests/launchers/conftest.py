import tempfile
from pathlib import Path

import pytest

from tests.distributed.jobs import watched_jobs
from tests.launchers.hosts import Hosts

jobs = pytest.fixture(watched_jobs, name="jobs")


@pytest.fixture(scope="session")
def hosts_or_reason():
    # Not under tmp_path, which can be too long for the path of a socket.
    with tempfile.TemporaryDirectory() as folder:
        made = Hosts(Path(folder))
        try:
            made.open()
        except OSError as error:
            made.close()
            yield f"this machine cannot make hosts of namespaces: {error}"
        else:
            yield made
            made.close()


@pytest.fixture(scope="session")
def hosts(hosts_or_reason):
    if isinstance(hosts_or_reason, str):
        pytest.skip(hosts_or_reason)
    return hosts_or_reason


@pytest.fixture(scope="session")
def here(hosts_or_reason):
    """The words that keep a command from this machine's ports, where that can be done."""
    return [] if isinstance(hosts_or_reason, str) else hosts_or_reason.in_network_of("host0")
