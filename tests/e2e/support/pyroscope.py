"""A stand-in for Pyroscope's ingest API, on loopback, with that server's default limits."""

import gzip
import http.server
import re
import threading
import time
import urllib.parse
from dataclasses import dataclass

from support.profile import _message

STALL = "stall"


@dataclass
class Upload:
    query: dict
    headers: dict
    body: bytes


def complaint(upload):
    """Why Pyroscope would refuse the upload or cut it short, or None."""
    plain = gzip.decompress(upload.body)
    profile = _message(plain)
    samples = [_message(sample) for sample in profile.get(2, [])]
    strings = profile[6]
    rules = {
        "format": upload.query["format"] == "pprof",
        "name": re.fullmatch(r"[\w.-]+\{([\w.]+=[^,={}]+,?)*\}", upload.query["name"], re.ASCII),
        "time": time.time() - 3600 < int(upload.query["from"]) <= int(upload.query["until"])
        < time.time() + 600,
        "size": len(plain) <= 4 << 20,
        "samples": len(samples) <= 16000,
        "labels": all(len(sample.get(3, [])) <= 100 for sample in samples),
        "depth": all(sum(byte < 128 for byte in b"".join(sample.get(1, []))) <= 1000
                     for sample in samples),
        "utf-8": all(text.decode(errors="ignore").encode() == text for text in strings),
        "type": all(b"-" not in strings[_message(kind)[1][0]] for kind in profile[1]),
    }
    return next((name for name, holds in rules.items() if not holds), None)


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        url = urllib.parse.urlsplit(self.path)
        upload = Upload(dict(urllib.parse.parse_qsl(url.query)), dict(self.headers),
                        self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(upload)
        status, answer = self.server.behave(len(self.server.requests)), "as the test wishes"
        if status == STALL:
            self.server.closing.wait()
            return
        if url.path != "/ingest":
            status = 404
        elif problem := complaint(upload):
            status, answer = 422, problem
        if status == 200:
            self.server.accepted.append(upload)
        self.send_response(status)
        self.send_header("Content-Length", len(answer))
        self.end_headers()
        self.wfile.write(answer.encode())

    def log_message(self, *_):
        pass


class Pyroscope(http.server.ThreadingHTTPServer):
    """`behave` turns the number of a request, from 1, into an HTTP status or STALL."""

    def __init__(self, behave=lambda number: 200):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.behave = behave
        self.requests, self.accepted = [], []
        self.closing = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
