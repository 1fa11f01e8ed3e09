import pytest
from driver import Trainer
from servers import Mlflow


@pytest.fixture(scope="session")
def mlflow(tmp_path_factory):
    server = Mlflow(tmp_path_factory.mktemp("mlflow"))
    server.start()
    yield server
    server.stop()


@pytest.fixture
def experiment(request):
    return f"{request.node.name} & more"


@pytest.fixture
def start(mlflow, experiment):
    def trainer(url=mlflow.url, variables=None, **settings):
        where = {"MLFLOW_TRACKING_URI": url, "MLFLOW_EXPERIMENT_NAME": experiment}
        return Trainer({**where, **(variables or {})}, mlflow=True, **settings)

    return trainer
