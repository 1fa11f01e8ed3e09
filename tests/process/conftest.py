import functools

import pytest

from tests.process.trainee import result_in, train


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """The result of a run with these words, in an ordinary process."""

    @functools.cache
    def result(*words):
        folder = tmp_path_factory.mktemp("undisturbed")
        train(folder, *words)
        return result_in(folder)

    return result
