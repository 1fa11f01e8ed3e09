"""A real MLflow server on loopback, and a gateway that checks credentials and misbehaves."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, urlencode

from driver import environment, wait_until


class Mlflow:
    def __init__(self, folder):
        self.folder = folder
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        options = {
            "host": "127.0.0.1",
            "port": self.port,
            "workers": 1,
            "backend-store-uri": f"sqlite:///{self.folder}/mlflow.db",
        }
        with open(self.folder / "server.log", "a") as log:
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    "-m",
                    "mlflow",
                    "server",
                    *(f"--{k}={v}" for k, v in options.items()),
                ],
                cwd=self.folder,
                env=environment(MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false"),
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            wait_until(self._answers, 300)
        except BaseException:
            self.stop()
            raise

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "server.log").read_text()
        try:
            return self.request("GET", "/health")[0] == 200
        except OSError:
            return False

    def stop(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def request(self, method, path, body=None, kind="application/json", host=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        connection.request(
            method, path, body, {"Content-Type": kind} | ({"Host": host} if host else {})
        )
        with connection.getresponse() as response:
            return response.status, response.read()

    def _get(self, endpoint, **query):
        status, body = self.request("GET", f"/api/2.0/mlflow/{endpoint}?{urlencode(query)}")
        assert status == 200, body
        return json.loads(body)

    def only_run(self, experiment, where=""):
        found = self._get("experiments/get-by-name", experiment_name=experiment)["experiment"]
        search = json.dumps({"experiment_ids": [found["experiment_id"]], "filter": where})
        (run,) = json.loads(self.request("POST", "/api/2.0/mlflow/runs/search", search)[1])["runs"]
        return run

    def history(self, run, key):
        query = {"run_id": run["info"]["run_id"], "metric_key": key, "max_results": 25000}
        metrics = self._get("metrics/get-history", **query)["metrics"]
        return sorted((metric["step"], float(metric["value"])) for metric in metrics)

    def artifact(self, run, path):
        query = f"run_id={run['info']['run_id']}&path={quote(path)}"
        status, body = self.request("GET", f"/get-artifact?{query}")
        assert status == 200, body
        return body


def pairs(run, section):
    return {item["key"]: item["value"] for item in run["data"].get(section, [])}


class Gateway(ThreadingHTTPServer):
    """`rule(request)` gives None to pass it on, "lose" to do so and drop the answer, "drop" to do
    neither, or what to answer: the status, a message or a body in bytes, and perhaps headers."""

    def __init__(self, mlflow, rule, tls=None):
        super().__init__(("127.0.0.1", 0), GatewayRequest)
        self.mlflow, self.rule, self.seen = mlflow, rule, []
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class GatewayRequest(BaseHTTPRequestHandler):
    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.path, self.body))
        verdict = self.server.rule(self)
        headers = {"Location": f"{self.server.url}/elsewhere"}
        if verdict == "drop":
            return
        if verdict in (None, "lose"):
            kind = self.headers["Content-Type"]
            status, body = self.server.mlflow.request(self.command, self.path, self.body, kind)
        else:
            status, body, *more = verdict
            body = body if isinstance(body, bytes) else json.dumps({"message": body}).encode()
            headers.update(*more)
        if verdict != "lose":
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass
