"""Headless Chromium, driven over its debugging pipe."""

import base64
import contextlib
import json
import os
import signal
import subprocess
import tempfile

from support import packages

FLAGS = [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
    "--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND", "--remote-debugging-pipe",
    "--disable-smooth-scrolling",
]
KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39,
             "ArrowDown": 40}

# What the flame graph has painted on its canvas, in the window's coordinates.
FRAMES = """lspy.flame.boxes.map(({ node, row, x, width, narrowFrames }, index) => {
    const { left, top } = lspy.flame.element.getBoundingClientRect();
    return { name: node.name, label: lspy.flame.labels[index], total: node.total, narrowFrames,
             trunk: node.trunk?.length ?? 0, row, x: left + x, y: top + 18 * row,
             width, height: 18 };
}).filter((frame) => !frame.narrowFrames)"""


def middle(box):
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


class Browser:
    def __init__(self, process):
        self.process = process
        self.calls = 0
        self.unread = b""
        self.loads = 0
        self.loaded = set()
        self.requests = []
        self.session = {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in "Page", "Runtime", "Network":
            self.call(f"{domain}.enable")
        self.call("Page.setLifecycleEventsEnabled", enabled=True)
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        self.reset()

    def receive(self):
        while b"\0" not in self.unread:
            data = self.process.stdout.read1()
            assert data, "Chromium has ended"
            self.unread += data
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        event, details = message.get("method"), message.get("params")
        assert event != "Runtime.exceptionThrown", message
        if event == "Page.lifecycleEvent" and details["name"] == "load":
            self.loaded.add(details["loaderId"])
        if event == "Network.requestWillBeSent" and details["request"]["url"] != "data:,":
            self.requests.append(details["request"]["url"])
        return message

    def call(self, method, **params):
        self.calls += 1
        request = {"id": self.calls, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while (reply := self.receive()).get("id") != self.calls:
            pass
        assert "result" in reply, reply
        return reply["result"]

    def reset(self, width=1280, height=800, scheme="light"):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia",
                  features=[{"name": "prefers-color-scheme", "value": scheme}])

    def open(self, path, fragment=""):
        """Each address is new, or a file that is open already would not be read again."""
        self.loads += 1
        self.requests.clear()
        started = self.call("Page.navigate", url=f"{path.as_uri()}?{self.loads}{fragment}")
        assert "errorText" not in started, started
        while started["loaderId"] not in self.loaded:
            self.receive()

    def back(self):
        self.evaluate("""new Promise((done) => {
            addEventListener("popstate", () => done(), { once: true });
            history.back();
        })""")

    def evaluate(self, script):
        result = self.call("Runtime.evaluate", expression=script, returnByValue=True,
                           awaitPromise=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def settle(self):
        """Waits until what has happened so far is on the screen."""
        self.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

    def each(self, selector, expression):
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map((it) => {expression})")

    def texts(self, selector):
        return self.each(selector, "it.textContent")

    def boxes(self, selector):
        return self.each(selector, "it.getBoundingClientRect().toJSON()")

    def table(self, selector):
        return self.each(f"{selector} tbody tr", "[...it.cells].map((cell) => cell.textContent)")

    def frames(self):
        return self.evaluate(FRAMES)

    def mouse(self, kind, x, y):
        self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def hover(self, x, y):
        self.call("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)

    def click(self, x, y):
        for kind in "mousePressed", "mouseReleased":
            self.mouse(kind, x, y)

    def click_on(self, selector, text=None):
        self.click(*middle(next(box for box, has in zip(self.boxes(selector), self.texts(selector))
                                if text in (None, has))))

    def press(self, *keys):
        for key in keys:
            text = {"text": "\r"} if key == "Enter" else {}
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key,
                      windowsVirtualKeyCode=KEY_CODES.get(key, 0), **text)

    def type(self, text):
        self.call("Input.insertText", text=text)

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))


@contextlib.contextmanager
def chromium():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        flags = [*FLAGS, f"--user-data-dir={folder}"] + ["--no-sandbox"] * (os.geteuid() == 0)
        # Chromium wants the pipe on descriptors 3 and 4.  It ends when that is closed.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh",
                   "timeout", "-s", "KILL", "600", packages.program("chromium"), *flags]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              start_new_session=True) as process:
            try:
                yield Browser(process)
            finally:
                os.killpg(process.pid, signal.SIGKILL)
