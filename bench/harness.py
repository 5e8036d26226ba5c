"""Starting the benchmark's targets and profilers, and checking what the profilers took."""
import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Dict, Iterator, List, Optional, Sequence, Tuple

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "tests/e2e"))
from support import packages  # noqa: E402

LSPY = os.environ.get("LSPY", str(HERE.parent / "lspy"))
_scratch = tempfile.TemporaryDirectory()
SCRATCH = Path(_scratch.name)


def compiled(name: str, *flags: str) -> str:
    if not (SCRATCH / name).exists():
        subprocess.run(["cc", "-O2", "-pthread", *flags, HERE / f"{name}.c", "-o", SCRATCH / name],
                       check=True)
    return str(SCRATCH / name)


@contextlib.contextmanager
def running(command: Sequence[object],
            env: Optional[Dict[str, str]] = None) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, bufsize=1, env=env,
                          start_new_session=True) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@dataclass
class Target:
    process: "subprocess.Popen[str]"

    def tell(self, command: str) -> None:
        print(command, file=self.process.stdin, flush=True)

    def answer(self) -> List[float]:
        assert self.process.stdout
        return [float(word) for word in self.process.stdout.readline().split()]


@contextlib.contextmanager
def target(*command: object) -> Iterator[Target]:
    with running(command) as process:
        assert process.stdout and process.stdout.readline() == "ready\n"
        yield Target(process)


def script(runtime: str, frames: int) -> List[object]:
    if runtime == "ruby 3.4":
        return [packages.conda("ruby=3.4.8") / "bin/ruby", HERE / "target.rb", frames]
    if runtime == "ruby":
        return [runtime, HERE / "target.rb", frames]
    return [runtime, HERE / "target.lua", frames, compiled("clock", "-shared", "-fPIC")]


@contextlib.contextmanager
def nginx() -> Iterator[Tuple[int, str]]:
    """Its pid and its URL."""
    tree = packages.debian("bookworm", "nginx", "libnginx-mod-http-lua", "lua-resty-core")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    (SCRATCH / "nginx.conf").write_text(
        (HERE / "nginx.conf").read_text().replace("@ROOT@", str(tree.root))
        .replace("@BENCH@", str(HERE)).replace("@PORT@", str(port)))
    command = [*tree.command("nginx"), "-p", SCRATCH, "-c", "nginx.conf", "-e", "stderr"]
    with running(command, tree.env()) as process:
        time.sleep(1)
        yield process.pid, f"http://127.0.0.1:{port}/"


def memory_mb(pid: int, field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def cpu_seconds(pid: int) -> float:
    """By the process's CPU clock, which also counts threads that have ended."""
    return time.clock_gettime(~pid << 3 | 2)


@dataclass
class Run:
    """A profiler's run.  The figures are filled in when it has ended."""
    name: str
    pid: int = 0
    peak_mb: float = 0
    samples: int = 0
    whole: float = 0
    rate: float = 0  # of samples, not of ticks

    def check(self, expected: float) -> None:
        """A profiler that skips or cuts samples must not look quick for it."""
        if self.samples < 0.9 * expected or self.whole < 99.5:
            print(f"  ! {self.name} took {self.samples} of {expected:.0f} samples, "
                  f"{self.whole}% whole")


def _command(name: str, pid: int, rate: int) -> List[object]:
    if name.startswith("bare"):
        return [compiled(name.replace(" ", "_")), pid, rate]
    if name == "rbspy":
        return [packages.conda("rbspy") / "bin/rbspy", "record", "--silent", "--pid", pid,
                "--rate", rate, "--file", SCRATCH / "rbspy.svg", "--raw-file", SCRATCH / "rbspy.gz"]
    return [LSPY, "record", *name.split()[1:], "-r", rate, "-p", pid, "-o", SCRATCH / "out.pb.gz"]


@contextlib.contextmanager
def profiled(name: str, pid: int, rate: int, settle: float = 0.3) -> Iterator[Run]:
    """`name` is "none", "bare stop", "bare calls", "rbspy", or "lspy" with any options."""
    run = Run(name)
    if name == "none":
        time.sleep(settle)
        yield run
        return
    with running(_command(name, pid, rate)) as profiler:
        run.pid = profiler.pid
        time.sleep(settle)
        assert profiler.poll() is None, profiler.communicate()[0]
        yield run
        profiler.send_signal(signal.SIGKILL if name.startswith("bare") else signal.SIGINT)
        while profiler.poll() is None:
            run.peak_mb = max(run.peak_mb, memory_mb(profiler.pid, "VmHWM"))
            time.sleep(0.001)
        said = re.search(r"(\d+) samples .* in ([\d.]+) s,.*\n.*?([\d.]+)% of stacks whole",
                         profiler.communicate()[0])
    if said:
        run.samples, run.whole = int(said[1]), float(said[3])
        run.rate = run.samples / float(said[2])


@contextlib.contextmanager
def suspended(profiler: int, pid: int) -> Iterator[None]:
    """Stops a profiler, at a moment when it does not hold its target."""
    def state(process: int) -> str:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0]

    while True:
        os.kill(profiler, signal.SIGSTOP)
        time.sleep(0.001)
        if state(profiler) == "T" and state(pid) != "t":
            break
        os.kill(profiler, signal.SIGCONT)
        time.sleep(0.001)
    try:
        yield
    finally:
        os.kill(profiler, signal.SIGCONT)


@contextlib.contextmanager
def own_cpu(pid: int, client: int) -> Iterator[None]:
    """Gives a server one CPU, and the rest to its client and to all that starts meanwhile."""
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(pid, {min(cpus)})
    for thread in "0", *os.listdir(f"/proc/{client}/task"):
        os.sched_setaffinity(int(thread), cpus - {min(cpus)} or cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, cpus)
