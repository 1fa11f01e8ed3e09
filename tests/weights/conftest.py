import pytest

from tests.weights.read_files import Files


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)
