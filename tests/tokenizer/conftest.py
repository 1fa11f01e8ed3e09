import json

import pytest

from tests.tokenizer.driver import Driver


@pytest.fixture(scope="session")
def ours():
    driver = Driver()
    yield driver
    driver.close()


@pytest.fixture
def load(ours, tmp_path):
    """Makes `ours` the tokenizer of a dictionary, and returns the file's path."""

    def from_settings(settings):
        path = tmp_path / "tokenizer.json"
        path.write_text(json.dumps(settings))
        ours.load(path)
        return str(path)

    return from_settings
