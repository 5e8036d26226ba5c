"""A stand-in for Pyroscope's ingest API, on loopback, with that server's default limits."""

import gzip
import http.server
import re
import ssl
import threading
import time
import urllib.parse
from collections import defaultdict
from dataclasses import dataclass

from support.profile import Profile, _message

STALL, STORAGE_DOWN = "stall", "storage down"
BURST_BYTES, BYTES_PER_SECOND = 2 << 20, 4 << 20  # unpacked
MAX_SERIES, MAX_LABELS = 5000, 30
ADDED_LABELS = {"__name__", "__delta__", "pyroscope_spy", "service_name"}


@dataclass
class Upload:
    query: dict
    headers: dict
    body: bytes

    @property
    def milliseconds(self):
        """Its time, as exactly as queries see it.  The server takes it from the body."""
        return _message(gzip.decompress(self.body))[9][0] // 10**6

    def series(self):
        """Its samples by their labels."""
        found = defaultdict(list)
        for sample in Profile(self.body).samples:
            found[(self.query["name"], *sorted(sample.labels.items()))].append(sample)
        return found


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
        "stamp": time.time() - 3600 < upload.milliseconds / 1000 < time.time() + 600,
        "size": len(plain) <= 4 << 20,
        "samples": len(samples) <= 16000,
        "labels": all(len(sample.get(3, [])) <= 100 for sample in samples),
        "label names": all(len(ADDED_LABELS | set(sample.labels)) <= MAX_LABELS
                           for sample in Profile(upload.body).samples),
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
        elif status == STORAGE_DOWN:
            status, answer = 422, '{"message":"push failed: internal: service is unavailable"}'
        elif not self.server.is_within_rate(upload):
            status, answer = 429, "push rate limit exceeded"
        elif problem := complaint(upload):
            status, answer = 422, problem
        elif status == 200 and not self.server.store(upload):
            status, answer = 429, "maximum active series limit exceeded"
        self.send_response(status)
        self.send_header("Content-Length", len(answer))
        self.end_headers()
        self.wfile.write(answer.encode())

    def log_message(self, *_):
        pass


class Pyroscope(http.server.ThreadingHTTPServer):
    """`behave` turns the number of a request, from 1, into an HTTP status, STALL or STORAGE_DOWN.

    With `tls`, the paths of a certificate and its key, it speaks HTTPS.
    """

    def __init__(self, behave=lambda number: 200, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.behave = behave
        self.requests, self.accepted = [], []
        self.stored = {}  # samples, by series and millisecond
        self.allowance, self.allowed_at = BURST_BYTES, time.monotonic()
        self.closing = threading.Event()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def is_within_rate(self, upload):
        now, size = time.monotonic(), len(gzip.decompress(upload.body))
        self.allowance = min(self.allowance + (now - self.allowed_at) * BYTES_PER_SECOND,
                             BURST_BYTES)
        self.allowed_at = now
        if size > self.allowance:
            return False
        self.allowance -= size
        return True

    def store(self, upload):
        """A series keeps only the first profile of a millisecond, and the client is not told."""
        series, stamp = upload.series(), upload.milliseconds
        if len(self.series() | set(series)) > MAX_SERIES:
            return False
        for labels, samples in series.items():
            self.stored.setdefault((labels, stamp), samples)
        self.accepted.append(upload)
        return True

    def series(self):
        return {labels for labels, _ in self.stored}

    def count(self):
        """The number of samples that a query would find."""
        return sum(sample.count for samples in self.stored.values() for sample in samples)

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
