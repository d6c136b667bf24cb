"""Drives headless Chromium through the DevTools protocol, over a pair of pipes."""

import base64
import json
import select
import subprocess
from pathlib import Path

REPLY_TIMEOUT_SECONDS = 60
KEY_CODES = {"Tab": 9, "Enter": 13, "PageDown": 34, "End": 35, "Home": 36, "ArrowRight": 39, "ArrowDown": 40}
FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # Chromium's sandbox refuses to run as root, as CI does.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


class Browser:
    """One tab. Its profile and Chromium's own output go into `directory`."""

    def __init__(self, directory: Path):
        self._log = directory / "chromium.log"
        # Chromium reads commands from descriptor 3 and replies on 4, which Popen cannot arrange.
        shell = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >&2', "sh"]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [*shell, *FLAGS, f"--user-data-dir={directory / 'profile'}", "about:blank"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        self._unread = b""
        self._last_id = 0
        self._events = []
        self._session = {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def close(self):
        self._session = {}
        self._send("Browser.close", {})
        self._process.communicate(timeout=REPLY_TIMEOUT_SECONDS)

    def call(self, method, **params):
        self._send(method, params)
        while (message := self._receive()).get("id") != self._last_id:
            pass
        if "error" in message:
            raise RuntimeError(f"{method}: {message['error']}")
        return message["result"]

    def open(self, path: Path, width=1280, height=1000, scheme="light"):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self._events.clear()
        self.call("Page.navigate", url=path.resolve().as_uri())
        while not self._received("Page.loadEventFired"):
            self._receive()
        self.settle()

    def evaluate(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        if "exceptionDetails" in reply:
            raise RuntimeError(f"{expression}: {reply['result'].get('description')}")
        return reply["result"].get("value")

    def settle(self):
        """Waits until scroll and resize handlers have run and the result is drawn."""
        self.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")

    def each(self, selector, expression):
        """The value of `expression` for each `node` that matches."""
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(node => {expression})")

    def texts(self, selector):
        return self.each(selector, "node.textContent")

    def text(self, selector):
        (text,) = self.texts(selector)
        return text

    def centre(self, selector):
        (box,) = self.each(selector, "(node.scrollIntoView({block: 'nearest'}), node.getBoundingClientRect().toJSON())")
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def click_at(self, x, y):
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)
        self.settle()

    def click(self, selector):
        self.click_at(*self.centre(selector))

    def press(self, key):
        for kind in ("keyDown", "keyUp"):
            self.call("Input.dispatchKeyEvent", type=kind, key=key, windowsVirtualKeyCode=KEY_CODES[key])
        self.settle()

    def fill(self, selector, value):
        """Sets a text field or a list of choices."""
        self.each(selector, f"(node.value = {json.dumps(value)}, node.dispatchEvent(new Event('input')))")
        self.settle()

    def screenshot(self, path: Path):
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

    def requests(self):
        """The addresses asked for since `open`, the page's own among them."""
        urls = [event["request"]["url"] for event in self._received("Network.requestWillBeSent")]
        return [url for url in urls if not url.startswith("data:")]

    def console(self):
        """Exceptions, console output and the browser's complaints since `open`."""
        return self._received("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded")

    def _received(self, *methods):
        return [event["params"] for event in self._events if event["method"] in methods]

    def _send(self, method, params):
        self._last_id += 1
        message = {"id": self._last_id, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()

    def _receive(self):
        while b"\0" not in self._unread:
            ready, _, _ = select.select([self._process.stdout], [], [], REPLY_TIMEOUT_SECONDS)
            chunk = self._process.stdout.read1() if ready else b""
            if not chunk:
                raise RuntimeError(f"Chromium did not answer. It wrote:\n{self._log.read_text()}")
            self._unread += chunk
        text, self._unread = self._unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self._events.append(message)
        return message
