import pytest
from servers import Mlflow


@pytest.fixture(scope="session")
def mlflow(tmp_path_factory):
    server = Mlflow(tmp_path_factory.mktemp("mlflow"))
    server.start()
    yield server
    server.stop()
