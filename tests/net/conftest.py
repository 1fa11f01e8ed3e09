import pytest

from tests.net.hub import Hub, Program


@pytest.fixture
def hub():
    server = Hub()
    yield server
    server.close()


@pytest.fixture
def cache(tmp_path):
    return tmp_path / ".cache/huggingface/hub"


@pytest.fixture
def start(hub, tmp_path):
    programs = []

    def program(**variables):
        programs.append(Program({"HOME": tmp_path, "HF_ENDPOINT": hub.url} | variables))
        return programs[-1]

    yield program
    for started in programs:
        started.kill()
