"""Steers a headless Chromium through a pair of pipes, with the DevTools protocol."""

import json
import os
import select
import shutil
import subprocess

import pytest

BROWSERS = ["chromium", "chromium-browser", "google-chrome"]
OPTIONS = [
    "--headless",
    "--no-sandbox",  # It cannot start as root otherwise.
    "--no-proxy-server",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
]
PATIENCE = 300


class Browser:
    def __init__(self, profile):
        program = next(filter(None, map(shutil.which, BROWSERS)), None)
        if program is None:
            pytest.skip(f"this machine has no browser: {', '.join(BROWSERS)}")
        # The browser reads commands from descriptor 3, and answers on 4.
        shell = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
        self._process = subprocess.Popen(
            [*shell, program, *OPTIONS, f"--user-data-dir={profile}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._received, self._calls, self._session, self._events = b"", 0, {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ["Page", "Runtime", "Log"]:
            self.call(f"{domain}.enable")
        self.resize(1400, 1000)

    def close(self):
        self._process.stdin.close()
        try:
            self._process.wait(30)
        except subprocess.TimeoutExpired:
            self._process.kill()

    def _receive(self):
        while b"\0" not in self._received:
            assert select.select([self._process.stdout], [], [], PATIENCE)[0], "no answer"
            piece = os.read(self._process.stdout.fileno(), 1 << 20)
            assert piece, "the browser has ended"
            self._received += piece
        text, _, self._received = self._received.partition(b"\0")
        message = json.loads(text)
        self._events.append(message.get("method"))
        assert message.get("method") not in ["Runtime.exceptionThrown", "Log.entryAdded"], message
        return message

    def call(self, method, **parameters):
        self._calls += 1
        message = {"id": self._calls, "method": method, "params": parameters, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while (answer := self._receive()).get("id") != self._calls:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def _load(self, method, **parameters):
        self._events.clear()
        self.call(method, **parameters)
        while "Page.loadEventFired" not in self._events:
            self._receive()

    def open(self, page, settings=""):
        self._load("Page.navigate", url="about:blank")
        self._load("Page.navigate", url=f"{page.as_uri()}#{settings}")

    def reload(self):
        self._load("Page.reload")

    def resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def evaluate(self, script):
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def each(self, selector, value="node.textContent"):
        nodes = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{nodes}.map((node) => {value})")

    def texts(self):
        """Each piece of text that the page shows."""
        pieces = "[...node.childNodes].filter((n) => n.nodeType === 3).map((n) => n.data.trim())"
        return {text for texts in self.each("body *:not(script)", pieces) for text in texts}

    def click(self, selector, text=""):
        """Clicks with the mouse on the first such element whose text starts with `text`."""
        x, y = self.evaluate(f"""{{
            const node = [...document.querySelectorAll({json.dumps(selector)})]
                .find((node) => node.textContent.startsWith({json.dumps(text)}));
            node.scrollIntoView({{ block: "center", inline: "center" }});
            const box = node.getBoundingClientRect();
            [box.x + box.width / 2, box.y + box.height / 2];
        }}""")
        for kind in ["mousePressed", "mouseReleased"]:
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def type(self, selector, text):
        self.click(selector)
        self.evaluate("document.activeElement.select()")
        self.call("Input.insertText", text=text)
