"""Logs to a real `mlflow server`."""

import base64
import io
import json
import math
import ssl
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from driver import wait_until
from PIL import Image
from servers import Gateway, pairs

from tests.logging.readers import read_csv

TOKEN = "tok-3f9a1c"
PASSWORD = "p@ss/w:rd"
BASIC = base64.b64encode(f"ada:{PASSWORD}".encode()).decode()


def test_parameters_metrics_and_artifacts(mlflow, start, experiment, tmp_path):
    (tmp_path / "out/deep").mkdir(parents=True)
    files = {"out/deep/a b+é.bin": bytes(range(256)) * 4000, "out/empty": b""}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    odd_names = ["acc@1", "acc#1", "../up", "a//b/", "/root", "x" * 300, "損失", "🔥"]
    with start() as trainer:
        trainer.params({"lr": 0.1, "amp": False, "model": {"depth": 3}, "empty": ""})
        trainer.step({"loss": 0.1, "note": "héllo", "confusion": np.eye(2)})
        trainer.image("sample", np.ones((3, 2, 5)))
        trainer.step({"loss": math.nan, **{name: i for i, name in enumerate(odd_names, 10)}})
        trainer.artifact(tmp_path / "out")
        trainer.finish()
    assert trainer.warnings() == ""
    run = mlflow.only_run(experiment)
    assert (run["info"]["status"], run["info"]["run_name"]) == ("FINISHED", "driven")
    assert pairs(run, "params") == {"lr": "0.1", "amp": "false", "model/depth": "3", "empty": ""}
    assert pairs(run, "tags")["team"] == "blue"
    np.testing.assert_equal(mlflow.history(run, "loss"), [(1, 0.1), (2, math.nan)])
    others = [value for key, value in pairs(run, "metrics").items() if key != "loss"]
    assert sorted(others) == list(range(10, 10 + len(odd_names)))
    assert {name: mlflow.artifact(run, name) for name in files} == files
    assert mlflow.artifact(run, "logged/note/1.txt").decode() == "héllo"
    assert json.loads(mlflow.artifact(run, "logged/confusion/1.json"))["rows"] == [[1, 0], [0, 1]]
    assert Image.open(io.BytesIO(mlflow.artifact(run, "logged/sample/1.png"))).size == (5, 2)


def create_experiment(mlflow, **fields):
    _, body = mlflow.request("POST", "/api/2.0/mlflow/experiments/create", json.dumps(fields))
    return json.loads(body)["experiment_id"]


def test_the_variables_of_mlflows_own_client(mlflow, start, experiment):
    variables = {
        "MLFLOW_EXPERIMENT_NAME": "",
        "MLFLOW_EXPERIMENT_ID": create_experiment(mlflow, name=experiment),
        "MLFLOW_WORKSPACE": "team",
        "MLFLOW_TRACKING_USERNAME": "ada",
        "MLFLOW_TRACKING_TOKEN": TOKEN,
    }
    headers = set()

    def rule(request):
        headers.add((request.headers["Authorization"], request.headers["X-MLFLOW-WORKSPACE"]))

    with Gateway(mlflow, rule) as gateway, start(gateway.url, variables) as trainer:
        trainer.step({"loss": 1})
    assert headers == {(f"Bearer {TOKEN}", "team")}
    assert pairs(mlflow.only_run(experiment), "metrics") == {"loss": 1}


@pytest.mark.parametrize("elsewhere", [False, True])
def test_artifacts_go_to_no_server_but_the_one_named(mlflow, start, experiment, elsewhere):
    with Gateway(mlflow, lambda _: None) as gateway:
        owner = mlflow.url if elsewhere else gateway.url
        location = owner.replace("http", "mlflow-artifacts") + "/named"
        create_experiment(mlflow, name=experiment, artifact_location=location)
        with start(gateway.url) as trainer:
            trainer.step({"note": "text", "loss": 1})
    assert any("/artifacts/named/" in path for path, _ in gateway.seen) != elsewhere
    assert ("artifacts belong on 127.0.0.1" in trainer.warnings()) == elsewhere
    assert pairs(mlflow.only_run(experiment), "metrics") == {"loss": 1}


def test_requests_stay_within_the_limits(mlflow, start, experiment):
    with Gateway(mlflow, lambda _: None) as gateway, start(gateway.url) as trainer:
        trainer.params({f"p{i}": '"' * 7000 for i in range(120)})
        trainer.step({f"m{i}": i for i in range(1100)})
    assert trainer.warnings() == ""
    run = mlflow.only_run(experiment)
    assert pairs(run, "params") == {f"p{i}": '"' * 6000 for i in range(120)}
    assert pairs(run, "metrics") == {f"m{i}": i for i in range(1100)}
    assert max(len(body) for _, body in gateway.seen) <= 1_000_000
    assert sum(b'"metrics"' in body for _, body in gateway.seen) == 2


def test_a_resume_continues_the_run_and_repeats_no_step(mlflow, start, experiment):
    with start() as trainer:
        run_id = trainer.id()
        trainer.params({"epochs": 2, "lr": 0.5})
        for step in range(1, 5):
            trainer.step({"acc@1": step})
        trainer.fail()
    assert mlflow.only_run(experiment)["info"]["status"] == "FAILED"
    with start(run=run_id, step=2) as trainer:
        trainer.params({"epochs": 4, "lr": 0.5})
        for step in range(3, 7):
            trainer.step({"acc@1": 10 * step})
        assert trainer.flush()
        assert mlflow.only_run(experiment)["info"]["status"] == "RUNNING"
    assert trainer.warnings() == ""
    run = mlflow.only_run(experiment)
    (key,) = pairs(run, "metrics")
    assert mlflow.history(run, key) == [(1, 1), (2, 2), (3, 3), (4, 4), (5, 50), (6, 60)]
    assert run["info"]["status"] == "KILLED"
    assert pairs(run, "params")["epochs"] == "2"
    assert {k: v for k, v in pairs(run, "tags").items() if "changed" in k} == {
        "changed.epochs": "4"
    }


def test_the_server_is_stopped_and_restarted_in_mid_run(mlflow, start, experiment, tmp_path):
    with start(folder=tmp_path) as trainer:
        for step in range(1, 301):
            trainer.step({"loss": 1 / step})
            if step == 100:
                assert trainer.flush()
                mlflow.stop()
            if step == 200:
                wait_until(lambda: "will try again" in trainer.warnings())
                mlflow.start()
        trainer.finish()
    assert "works again" in trainer.warnings()
    run = mlflow.only_run(experiment)
    expected = [(step, 1 / step) for step in range(1, 301)]
    assert mlflow.history(run, "loss") == read_csv(tmp_path)["loss"] == expected
    assert run["info"]["status"] == "FINISHED"


def test_a_resume_sends_what_an_outage_kept_from_the_server(mlflow, start, experiment, tmp_path):
    def rule(request):
        return (503, "") if b'"step":2' in request.body else None

    with Gateway(mlflow, rule) as gateway, start(gateway.url, folder=tmp_path, wait=0) as trainer:
        run_id = trainer.id()
        for step in range(1, 5):
            trainer.step({"loss": step})
        wait_until(lambda: "HTTP 503" in trainer.warnings())
        wait_until(lambda: '"step":4' in (tmp_path / "report.jsonl").read_text())
        trainer.kill()
    with start(folder=tmp_path, run=run_id, step=3) as trainer:
        trainer.step({"loss": 40})
    assert mlflow.history(mlflow.only_run(experiment), "loss") == [(1, 1), (2, 2), (3, 3), (4, 40)]


def test_lost_answers_and_overload_repeat_nothing(mlflow, start, experiment):
    faults = {b"start_time": ["lose"], b'"metrics"': [(429, ""), (503, ""), "lose"]}

    def rule(request):
        return next(
            (left.pop(0) for key, left in faults.items() if key in request.body and left), None
        )

    with Gateway(mlflow, rule) as gateway, start(gateway.url) as trainer:
        trainer.step({"loss": 1})
    assert not any(faults.values())
    assert sum(b'"metrics"' in body for _, body in gateway.seen) == 3
    assert mlflow.history(mlflow.only_run(experiment), "loss") == [(1, 1)]


def test_a_bad_artifact_does_not_block_the_metrics(mlflow, start, experiment):
    def rule(request):
        echo = f"no bucket for {request.headers['Authorization']}"
        return (413, echo) if request.command == "PUT" else None

    variables = {"MLFLOW_TRACKING_TOKEN": TOKEN}
    with Gateway(mlflow, rule) as gateway, start(gateway.url, variables) as trainer:
        trainer.step({"note": "text", "loss": 1})
        trainer.step({"loss": 2})
    assert "HTTP 413: no bucket for Bearer ***" in trainer.warnings()
    assert TOKEN not in trainer.warnings()
    assert mlflow.history(mlflow.only_run(experiment), "loss") == [(1, 1), (2, 2)]


@pytest.mark.parametrize("accepted", [True, False])
@pytest.mark.parametrize("way", ["token", "basic", "url"])
def test_credentials_reach_the_server_and_no_log(
    mlflow, start, experiment, tmp_path, way, accepted
):
    variables = {
        "token": {"MLFLOW_TRACKING_TOKEN": f"{TOKEN}\n"},
        "basic": {"MLFLOW_TRACKING_USERNAME": "ada", "MLFLOW_TRACKING_PASSWORD": PASSWORD},
    }.get(way)
    header = f"Bearer {TOKEN}" if way == "token" else f"Basic {BASIC}"

    def rule(request):
        return None if accepted and request.headers["Authorization"] == header else (401, header)

    with Gateway(mlflow, rule) as gateway:
        url = gateway.url.replace("//", "//ada:p%40ss%2Fw:rd@") if way == "url" else gateway.url
        with start(url, variables, folder=tmp_path, wait=120 if accepted else 1) as trainer:
            trainer.step({"loss": 1})
            wait_until(lambda: accepted or "HTTP 401" in trainer.warnings())
            wait_until(lambda: (tmp_path / "metrics.csv").exists())
    if accepted:
        assert pairs(mlflow.only_run(experiment), "metrics") == {"loss": 1}
    else:
        assert "HTTP 401: check the token" in trainer.warnings()
    assert read_csv(tmp_path) == {"loss": [(1, 1)]}
    written = [path.read_bytes() for path in tmp_path.iterdir()] + [
        body for _, body in gateway.seen
    ]
    everything = b"".join(written) + trainer.warnings().encode()
    assert not [word for word in (TOKEN, PASSWORD, BASIC, "p%40ss") if word.encode() in everything]


@pytest.mark.parametrize(
    ("status", "hint"), [(307, "redirect is not followed"), (200, "is this an MLflow server?")]
)
def test_another_kind_of_server_is_named_and_the_loss_counted(mlflow, start, status, hint):
    with Gateway(mlflow, lambda _: (status, "")) as gateway, start(gateway.url, wait=0) as trainer:
        trainer.step({"loss": 1, "accuracy": 0})
        wait_until(lambda: hint in trainer.warnings())
        assert not trainer.flush()
    assert "did not get 2 of" in trainer.warnings()
    assert not [path for path, _ in gateway.seen if "elsewhere" in path]


@pytest.mark.parametrize("named", ["another", "a database", "the same", "none"])
def test_the_variables_credentials_go_only_to_their_own_server(mlflow, start, named):
    headers = set()

    def rule(request):
        headers.add((request.headers["Authorization"], request.headers["X-MLFLOW-WORKSPACE"]))

    is_theirs = named in ("the same", "none")
    variables = {"MLFLOW_TRACKING_TOKEN": TOKEN, "MLFLOW_WORKSPACE": "team"}
    if named == "another":
        variables |= {"MLFLOW_TRACKING_USERNAME": "ada", "MLFLOW_TRACKING_PASSWORD": PASSWORD}
    with Gateway(mlflow, rule) as gateway:
        same = gateway.url.upper() + "/"
        theirs = {"another": mlflow.url, "a database": "sqlite:///runs.db", "the same": same}
        with start(theirs.get(named, ""), variables, uri=gateway.url) as trainer:
            trainer.step({"loss": 1, "note": "text"})
    assert headers == {(f"Bearer {TOKEN}", "team") if is_theirs else (None, None)}


def test_https_checks_the_certificate(mlflow, start, experiment, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    openssl = Path(sys.executable).with_name("openssl")
    subprocess.run([openssl, *request.split(), "-keyout", key, "-out", certificate], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Gateway(mlflow, lambda _: None, tls) as gateway:
        with start(gateway.url, wait=0) as trainer:
            wait_until(lambda: "certificate" in trainer.warnings())
        assert gateway.seen == []
        # The client certificate is missing, so any use of it is an error.
        variables = {
            "MLFLOW_TRACKING_SERVER_CERT_PATH": str(certificate),
            "MLFLOW_TRACKING_CLIENT_CERT_PATH": str(tmp_path / "absent.pem"),
        }
        with start(gateway.url, variables, wait=0) as trainer:
            wait_until(lambda: "client certificate" in trainer.warnings())
        with start(gateway.url.replace("https", "http"), variables, uri=gateway.url) as trainer:
            trainer.step({"loss": 1})
    assert pairs(mlflow.only_run(experiment), "metrics") == {"loss": 1}
