"""Building, starting and watching the programs that the tests profile."""
import contextlib
import hashlib
import itertools
import os
import re
import select
import signal
import socket
import subprocess
import time
from collections import Counter
from pathlib import Path

from support.packages import cached, program

SOURCES = Path(__file__).resolve().parents[2] / "targets"
FIRST_PORT = 20000
PORTS_PER_WORKER = 500
PATIENCE = 60
ON_FIRST_CPU = ("taskset", "-c", str(min(os.sched_getaffinity(0))))
ON_LAST_CPU = ("taskset", "-c", str(max(os.sched_getaffinity(0))))


def wait_until(condition, what="the condition", timeout=PATIENCE):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.005)
    return result


def figures(text):
    """The numbers that a target has printed as name=value.  Those of several runs are added up."""
    sums = Counter()
    for name, value in re.findall(r"(\w+)=([\d.]+)", text):
        sums[name] += float(value)
    return dict(sums)


def _own_ports():
    """Each of pytest's workers has a range, below those that the kernel hands out."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[len("gw"):])
    for turn in itertools.count(os.getpid()):
        yield FIRST_PORT + worker * PORTS_PER_WORKER + turn % PORTS_PER_WORKER


_ports = _own_ports()


def free_port():
    """Asked for any port, the kernel may name one twice before a server has taken it."""
    for port in itertools.islice(_ports, PORTS_PER_WORKER):
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            return port
    raise AssertionError("no port is free")


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def build(source, *flags, compiler="cc"):
    """Compiles a file of tests/targets, once, and returns the program's path."""
    path = SOURCES / source
    words = [program(compiler), "-O2", "-pthread", str(path), *map(str, flags)]
    digest = hashlib.sha256(repr(words).encode() + path.read_bytes()).hexdigest()[:16]
    folder = cached(f"targets/{path.stem}-{digest}",
                    lambda into: subprocess.run([*words, "-o", into / path.stem], check=True))
    return folder / path.stem


def stat_fields(pid, tid=None):
    """The fields of /proc/PID/stat from the state on; empty if it is gone."""
    try:
        text = Path(f"/proc/{pid}/task/{tid or pid}/stat").read_bytes()
    except (FileNotFoundError, ProcessLookupError):
        return []
    return text.rpartition(b")")[2].decode().split()


def state(pid, tid=None):
    return (stat_fields(pid, tid) or ["gone"])[0]


def cpu_seconds(pid, tid=None):
    """The kernel's own figure, for one thread or for all that are alive."""
    files = Path(f"/proc/{pid}/task").glob(f"{tid or '*'}/schedstat")
    return sum(int(file.read_text().split()[0]) for file in files) / 1e9


def wait_for_cpu(pid, seconds, tid=None):
    """Until the process, or one thread of it, has used that much more CPU time."""
    goal = cpu_seconds(pid, tid) + seconds
    wait_until(lambda: cpu_seconds(pid, tid) > goal, f"process {pid} to use CPU time")


class Process(subprocess.Popen):
    def read_line(self, timeout=PATIENCE):
        line = b""
        while not line.endswith(b"\n"):
            assert select.select([self.stdout], [], [], timeout)[0], f"no line from {self.args}"
            byte = os.read(self.stdout.fileno(), 1)
            assert byte, f"{self.args} ended after {line!r}"
            line += byte
        return line[:-1].decode(errors="backslashreplace")

    def read_until(self, marker):
        """The lines before the one that equals `marker`."""
        return list(iter(self.read_line, marker))

    def send_line(self, text=""):
        self.stdin.write(text.encode() + b"\n")

    def wait_asleep(self):
        wait_until(lambda: state(self.pid) == "S", "the target to sleep")


class Targets(contextlib.ExitStack):
    def start(self, *command, ready=None, **options):
        """In a process group of its own, with pipes.  Waits for the line `ready`, if given."""
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0,
                   "process_group": 0, **options}
        process = self.enter_context(Process([str(word) for word in command], **options))
        self.callback(self._end, process)
        if ready is not None:
            process.preamble = process.read_until(ready)
        return process

    @staticmethod
    def _end(process):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
