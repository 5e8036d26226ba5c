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
from statistics import median
from typing import Callable, Dict, Iterator, List, Optional, Sequence, Tuple

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "tests/e2e"))
from support import packages  # noqa: E402

LSPY = os.environ.get("LSPY", str(HERE.parent / "lspy"))
_scratch = tempfile.TemporaryDirectory()
SCRATCH = Path(_scratch.name)
REPEATS = int(os.environ.get("REPEATS", 7))
PAUSE_RATE = 499
LSPY_UNLIMITED = "lspy --max-overhead 100"
LIBUNWIND = "lspy --max-overhead 100 --unwinder libunwind"


def label(name: str) -> str:
    return name.replace(" --max-overhead 100", "")


def row(what: str, figure: str, goal: str = "") -> None:
    print(f"{what:<58} {figure:<34} {goal}".rstrip(), flush=True)


def interleaved(names: Sequence[str], repeats: int,
                measure: Callable[[str], float]) -> Dict[str, List[float]]:
    """Each round measures all of them, and every other round in reverse, to cancel drift."""
    figures: Dict[str, List[float]] = {name: [] for name in names}
    for number in range(repeats):
        for name in reversed(names) if number % 2 else names:
            figures[name].append(measure(name))
    return figures


def ratios(these: Sequence[float], those: Sequence[float]) -> List[float]:
    return [this / that for this, that in zip(these, those)]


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


def children_of(pid: int) -> List[int]:
    return [int(child) for task in Path(f"/proc/{pid}/task").iterdir()
            for child in (task / "children").read_text().split()]


@dataclass
class Run:
    """A profiler's run.  The figures are filled in when it has ended."""
    name: str
    pid: int = 0
    peak_mb: float = 0
    samples: int = 0
    whole: float = 0
    rate: float = 0  # of samples, not of ticks
    tick_rate: float = 0
    cpu: float = 0  # in percent of a core, if cpu_share() made the run
    copied: int = 0
    held: int = 0
    missed: int = 0
    unforeseen: int = 0

    @staticmethod
    def held_walks(runs: Sequence["Run"]) -> str:
        walks = max(sum(run.copied + run.held for run in runs), 1)
        held, missed = sum(run.held for run in runs), sum(run.missed for run in runs)
        return f"{100 * held / walks:.1f}%; {100 * missed / walks:.2f}% after a miss"

    @staticmethod
    def misses(runs: Sequence["Run"]) -> float:
        """The share of the samples for which a copy was not enough, or would not have been."""
        return sum(run.unforeseen for run in runs) / sum(run.copied + run.held for run in runs)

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
def profiled(name: str, pid: int, rate: int, settle: float = 0.3,
             env: Optional[Dict[str, str]] = None) -> Iterator[Run]:
    """`name` is "none", "bare stop", "bare calls", "rbspy", or "lspy" with any options."""
    run = Run(name)
    if name == "none":
        time.sleep(settle)
        yield run
        return
    env = {**os.environ, "LSPY_COUNT_WALKS": "1", **(env or {})}
    with running(_command(name, pid, rate), env) as profiler:
        run.pid = profiler.pid
        time.sleep(settle)
        assert profiler.poll() is None, profiler.communicate()[0]
        yield run
        profiler.send_signal(signal.SIGKILL if name.startswith("bare") else signal.SIGINT)
        while profiler.poll() is None:
            run.peak_mb = max(run.peak_mb, memory_mb(profiler.pid, "VmHWM"))
            time.sleep(0.001)
        output = profiler.communicate()[0]
    said = re.search(r"(\d+) samples .* in ([\d.]+) s, at (\d+) Hz.*\n.*?([\d.]+)% of stacks whole",
                     output)
    walks = re.search(r"walks: (\d+) of a copy, (\d+) held, (\d+) of those .*?; (\d+)", output)
    if said:
        run.samples, run.tick_rate, run.whole = int(said[1]), float(said[3]), float(said[4])
        run.rate = run.samples / float(said[2])
    if walks:
        run.copied, run.held, run.missed, run.unforeseen = map(int, walks.groups())


def cpu_share(name: str, pid: int) -> Run:
    """A run at 99 Hz, with the CPU time that it and its children take once it has settled."""
    seconds = 5
    with profiled(name, pid, 99, settle=2) as run:
        family = [run.pid, *children_of(run.pid)]
        before = sum(map(cpu_seconds, family))
        time.sleep(seconds)
        run.cpu = 100 * (sum(map(cpu_seconds, family)) - before) / seconds
    if name.startswith("lspy"):
        run.check(99 * seconds)
    return run


def whole_run(command: str, *arguments: object,
              output: Path = Path(os.devnull)) -> Tuple[float, float]:
    """The seconds and peak megabytes that one of lspy's commands takes."""
    begun = time.monotonic()
    # A child inherits this script's peak memory, so GNU time's own child is measured.
    with output.open("w") as out:
        done = subprocess.run(["time", "-f", "%M", LSPY, command, "-q", *map(str, arguments)],
                              stdout=out, stderr=subprocess.PIPE, check=True)
    return time.monotonic() - begun, int(done.stderr) / 1024


def timed_holds(name: str, pid: int, runs: List[Run]) -> List[List[int]]:
    """The lines of hold_clock.c."""
    holds = SCRATCH / "holds"
    clock = {"LD_PRELOAD": compiled("hold_clock", "-shared", "-fPIC"), "HOLD_CLOCK": str(holds)}
    holds.write_text("")
    with profiled(name, pid, PAUSE_RATE, settle=2, env=clock) as run:
        pass
    runs.append(run)
    return [[int(number) for number in line.split()] for line in holds.read_text().splitlines()]


def median_hold(name: str, pid: int, runs: List[Run]) -> float:
    """In microseconds, by a clock in the profiler, for a target that cannot watch its own."""
    return median(hold[0] for hold in timed_holds(name, pid, runs)) / 1000


def parts_of_hold(pid: int) -> str:
    """The median of each part."""
    holds = timed_holds(LSPY_UNLIMITED, pid, [])
    stopping, ptrace, reading, size = (median(hold[i] for hold in holds) for i in range(1, 5))
    own = median(hold[0] - sum(hold[1:4]) for hold in holds)
    return (f"stop {stopping / 1000:.1f} us, ptrace {ptrace / 1000:.1f}, "
            f"copy of {size / 1024:.0f} KiB {reading / 1000:.1f}, lspy's code {own / 1000:.1f}")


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
