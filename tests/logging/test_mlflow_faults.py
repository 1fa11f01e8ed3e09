"""A real `mlflow server` behind a failing gateway: values arrive, or are counted as lost."""

import json
import threading
import time
from collections import Counter

import pytest
from driver import wait_until
from servers import Gateway, pairs

HTML = b"<html><body>Please log in</body></html>"
INVALID = json.dumps({"error_code": "INVALID_PARAMETER_VALUE", "message": "bad value"}).encode()
MISSING = json.dumps({"error_code": "RESOURCE_DOES_NOT_EXIST", "message": "no such"}).encode()
full = pytest.mark.full


def post(mlflow, endpoint, **fields):
    status, body = mlflow.request("POST", f"/api/2.0/mlflow/{endpoint}", json.dumps(fields))
    assert status == 200, body
    return json.loads(body)


def uploads(gateway, name):
    return sum(path.endswith(f"/artifacts/{name}") for path, _ in gateway.seen)


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param((404, HTML), id="404"),
        pytest.param((403, ""), id="403"),
        pytest.param((500, ""), id="500"),
        pytest.param((200, HTML), id="html"),
        pytest.param("lose", id="lost", marks=full),
        pytest.param((200, b"[" * 300_000), id="deep"),
        pytest.param((200, b'{"run":' * 300_000 + b"1" + b"}" * 300_000), id="whole", marks=full),
        pytest.param((200, b" " * (40 << 20)), id="huge", marks=full),
        pytest.param((200, b""), id="empty", marks=full),
        pytest.param((200, b'{"status": "maintenance"}'), id="json", marks=full),
        pytest.param((200, b'{"run": 1, "runs": [[]], "experiment": []}'), id="types", marks=full),
        pytest.param((400, INVALID), id="400", marks=full),
        pytest.param((404, MISSING), id="missing", marks=full),
        pytest.param((401, ""), id="401", marks=full),
        pytest.param((302, b""), id="302", marks=full),
        pytest.param("drop", id="dropped", marks=full),
    ],
)
def test_a_bad_first_answer_to_each_kind_of_request_loses_nothing(
    mlflow, start, experiment, tmp_path, fault
):
    asked, accepted = Counter(), []

    def rule(request):
        words = (b'"metrics":[{', b'"params":[{', b"blue", b"FINISHED")
        kind = (request.path, *(word in request.body for word in words))
        asked[kind] += 1
        verdict = fault if asked[kind] == 1 else None
        if verdict in (None, "lose") and words[0] in request.body:
            accepted.extend(metric["step"] for metric in json.loads(request.body)["metrics"])
        return verdict

    (tmp_path / "model").write_bytes(b"weights")
    with Gateway(mlflow, rule) as gateway, start(gateway.url) as trainer:
        trainer.params({"lr": 0.5})
        trainer.step({"loss": 1, "note": "text"})
        trainer.artifact(tmp_path / "model")
        trainer.step({"loss": 2})
        trainer.finish()
        assert trainer.flush(), trainer.warnings()
    assert "did not get" not in trainer.warnings()
    run = mlflow.only_run(experiment)
    assert (run["info"]["status"], pairs(run, "params")) == ("FINISHED", {"lr": "0.5"})
    assert pairs(run, "tags")["team"] == "blue"
    assert mlflow.history(run, "loss") == [(1, 1), (2, 2)]
    assert accepted == [1, 2]
    assert mlflow.artifact(run, "model") == b"weights"
    assert mlflow.artifact(run, "logged/note/1.txt") == b"text"


@full
@pytest.mark.parametrize("status", [403, 500])
def test_a_long_outage_uses_up_nobodys_tries(mlflow, start, experiment, status):
    is_down = threading.Event()
    with (
        Gateway(mlflow, lambda _: (status, "") if is_down.is_set() else None) as gateway,
        start(gateway.url, wait=1) as trainer,
    ):
        wait_until(trainer.flush)
        is_down.set()
        trainer.step({"loss": 1, "note": "text"})
        wait_until(lambda: not trainer.flush() and uploads(gateway, "logged/note/1.txt") > 12)
        is_down.clear()
        wait_until(trainer.flush)
    run = mlflow.only_run(experiment)
    assert mlflow.history(run, "loss") == [(1, 1)]
    assert mlflow.artifact(run, "logged/note/1.txt") == b"text"


@pytest.mark.parametrize("refusal", [(400, INVALID), pytest.param((500, ""), marks=full)])
def test_one_bad_value_does_not_sink_its_batch(mlflow, start, experiment, refusal):
    def rule(request):
        return refusal if b'"bad"' in request.body else None

    good = {f"m{i}": i for i in range(9)}
    with Gateway(mlflow, rule) as gateway, start(gateway.url) as trainer:
        trainer.params({"bad": 1, "lr": 2})
        trainer.step({"bad": 1, **good})
        assert not trainer.flush()
        assert "did not get 2 of" in trainer.warnings()
    assert f"'bad': runs/log-batch: HTTP {refusal[0]}" in trainer.warnings()
    run = mlflow.only_run(experiment)
    assert (pairs(run, "metrics"), pairs(run, "params")) == (good, {"lr": "2"})


@full
def test_a_file_that_is_never_taken_is_given_up_and_holds_up_no_other(
    mlflow, start, experiment, tmp_path
):
    disabled = b"Endpoint: disabled due to the mlflow server running with `--no-serve-artifacts`."
    for name in ("bad", "good"):
        (tmp_path / name).write_text(name)

    def rule(request):
        return (503, disabled) if request.path.endswith("/bad") else None

    with Gateway(mlflow, rule) as gateway, start(gateway.url) as trainer:
        trainer.artifact(tmp_path / "bad")
        trainer.artifact(tmp_path / "good")
        assert not trainer.flush()
    assert uploads(gateway, "bad") == 10
    assert "runs with --no-serve-artifacts" in trainer.warnings()
    assert "did not get 1 of" in trainer.warnings()
    assert mlflow.artifact(mlflow.only_run(experiment), "good") == b"good"


def test_metrics_pass_an_upload_and_a_pruned_checkpoint_still_arrives(
    mlflow, start, experiment, tmp_path
):
    uploading, go_on = threading.Event(), threading.Event()

    def rule(request):
        if request.command == "PUT":
            uploading.set()
            go_on.wait(300)

    (tmp_path / "folder").mkdir()
    names = ["first", "second", "folder/third"]
    for name in names:
        (tmp_path / name).write_text(name)
    with Gateway(mlflow, rule) as gateway, start(gateway.url, timeout=300) as trainer:
        trainer.artifact(tmp_path / "first")
        assert uploading.wait(120)
        trainer.artifact(tmp_path / "second")
        trainer.artifact(tmp_path / "folder")
        for name in names:
            (tmp_path / name).unlink()
        trainer.step({"loss": 1})
        wait_until(lambda: pairs(mlflow.only_run(experiment), "metrics") == {"loss": 1})
        go_on.set()
    assert trainer.warnings() == ""
    assert [mlflow.artifact(mlflow.only_run(experiment), name).decode() for name in names] == names


@full
def test_the_waits_for_an_upload_fit_its_size(mlflow, start, experiment, tmp_path):
    def rule(request):
        if request.command == "PUT":
            time.sleep(12)

    content = bytes(60 << 20)
    (tmp_path / "model").write_bytes(content)
    with Gateway(mlflow, rule) as gateway, start(gateway.url, timeout=2, wait=2) as trainer:
        wait_until(trainer.flush)
        trainer.artifact(tmp_path / "model")
    assert uploads(gateway, "model") == 1
    assert mlflow.artifact(mlflow.only_run(experiment), "model") == content


def test_retry_after_is_obeyed_even_at_exit(mlflow, start, experiment):
    times = []

    def rule(request):
        if times or b'"metrics"' in request.body:
            times.append(time.monotonic())
        return (429, "", {"Retry-After": "2"}) if len(times) == 1 else None

    with Gateway(mlflow, rule) as gateway, start(gateway.url) as trainer:
        trainer.step({"loss": 1})
        trainer.exit()
    assert times[1] - times[0] >= 2
    assert mlflow.history(mlflow.only_run(experiment), "loss") == [(1, 1)]


def test_a_host_that_is_not_allowed_is_named_as_the_cause(mlflow, start):
    def rule(request):
        return mlflow.request(request.command, request.path, request.body, host="tracker.invalid")

    with Gateway(mlflow, rule) as gateway, start(gateway.url, wait=0) as trainer:
        wait_until(lambda: "HTTP 403" in trainer.warnings())
    assert "--allowed-hosts" in trainer.warnings()
    assert "token" not in trainer.warnings()


@pytest.mark.parametrize("by_id", [False, True])
def test_what_was_deleted_is_named_and_gets_all_once_restored(mlflow, start, experiment, by_id):
    it = post(mlflow, "experiments/create", name=experiment)
    post(mlflow, "experiments/delete", **it)
    by = {"MLFLOW_EXPERIMENT_NAME": "", "MLFLOW_EXPERIMENT_ID": it["experiment_id"]}
    with start(variables=by if by_id else {}) as trainer:
        trainer.step({"loss": 1})
        wait_until(lambda: "was deleted; restore it" in trainer.warnings())
        post(mlflow, "experiments/restore", **it)
        assert trainer.flush()
        run = mlflow.only_run(experiment)
        post(mlflow, "runs/delete", run_id=run["info"]["run_id"])
        trainer.step({"loss": 2})
        wait_until(lambda: trainer.warnings().count("was deleted; restore it") == 2)
        post(mlflow, "runs/restore", run_id=run["info"]["run_id"])
        assert trainer.flush()
    assert mlflow.history(run, "loss") == [(1, 1), (2, 2)]


def test_a_run_that_the_server_has_lost_goes_on_in_a_new_one(mlflow, start, experiment):
    lost = []

    def rule(request):
        text = request.path + request.body.decode()
        return (404, MISSING) if any(run_id in text for run_id in lost) else None

    with Gateway(mlflow, rule) as gateway, start(gateway.url) as trainer:
        trainer.params({"lr": 2})
        assert trainer.flush()
        lost.append(mlflow.only_run(experiment)["info"]["run_id"])
        post(mlflow, "runs/delete", run_id=lost[0])
        trainer.step({"loss": 1})
    assert "no longer has the run" in trainer.warnings()
    run = mlflow.only_run(experiment)
    assert (pairs(run, "metrics"), pairs(run, "params")) == ({"loss": 1}, {"lr": "2"})
