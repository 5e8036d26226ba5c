"""The benchmark.  docs/performance.md explains the method.

Usage: run.py [pause] [longest] [throughput] [cpu] [start] [rate] [growth]
"""
import contextlib
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Callable, Dict, List, Sequence, Tuple

from harness import (LSPY, Target, compiled, cpu_seconds, memory_mb, nginx, own_cpu, profiled,
                     running, script, suspended, target)

REPEATS = int(os.environ.get("REPEATS", 7))
RUNTIMES = os.environ.get("RUNTIMES", "luajit ruby lua5.4").split()
TURN = 0.04  # seconds with or without a profiler
PAIRS = 40 * REPEATS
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


def median_pause(spinner: Target, name: str) -> float:
    # rbspy's and libunwind's pauses are too long for 499 of them to fit into a second.
    rate = 99 if name in ("rbspy", LIBUNWIND) else 499
    with profiled(name, spinner.process.pid, rate) as run:
        spinner.tell(f"pause 1 {rate}")
        typical = spinner.answer()[0]
    if name.startswith("lspy"):
        run.check(rate)
    return typical


def pause() -> None:
    goals = [(50, "at most 2x"), (500, "at most 5x")]
    # rbspy is much slower on Ruby 3.4: at 500 frames, too slow to keep up with 99 Hz.
    for runtime in RUNTIMES + ["ruby 3.4"] * ("ruby" in RUNTIMES):
        for frames, goal in goals[:1] if runtime == "ruby 3.4" else goals:
            names = ["bare stop", LSPY_UNLIMITED, LIBUNWIND]
            names += ["rbspy"] if runtime.startswith("ruby") else []
            with target(*script(runtime, frames)) as spinner:
                us = interleaved(names, REPEATS, lambda name: median_pause(spinner, name))
            for name in names:
                times = median(ratios(us[name], us["bare stop"]))
                row(f"median pause, {runtime}, {frames} frames: {label(name)}",
                    f"{median(us[name]):.0f} us, {times:.2f}x a bare stop",
                    goal if name == LSPY_UNLIMITED else "")
            if "rbspy" in us:
                times = median(ratios(us["rbspy"], us[LSPY_UNLIMITED]))
                row(f"  lspy against rbspy, {runtime}, {frames} frames", f"{times:.1f}x shorter",
                    "at least 10x")


def longest_pause(spinner: Target, name: str) -> float:
    spinner.tell("pause 1.5 1")
    time.sleep(0.1)
    with profiled(name, spinner.process.pid, 99, settle=0):
        return spinner.answer()[1]


def longest() -> None:
    for runtime in RUNTIMES:
        with target(*script(runtime, 50)) as spinner:
            us = interleaved(["none", "lspy"], REPEATS, lambda name: longest_pause(spinner, name))
        row(f"longest pause, the first sample included, {runtime}",
            f"{median(us['lspy']):.0f} us ({median(us['none']):.0f} unprofiled)", "under 2000 us")


def report_loss(workload: str, name: str, speed: Callable[[bool], float]) -> None:
    """A shared machine's speed drifts by far more than 1%, so take many short pairs."""
    speeds = interleaved(["off", "on"], PAIRS, lambda turn: speed(turn == "on"))
    losses = sorted(100 - 100 * ratio for ratio in ratios(speeds["on"], speeds["off"]))
    # These ranks enclose the true median with 95% confidence.
    middle, reach = len(losses) // 2, round(len(losses) ** 0.5)
    row(f"throughput lost at 99 Hz, {workload}: {label(name)}",
        f"{losses[middle]:.1f}% ({losses[middle - reach]:.1f} to {losses[middle + reach]:.1f})",
        "under 1%" if name == "lspy" else "")


def report_profiler(workload: str, name: str, pid: int, speed: Callable[[], float]) -> None:
    def speed_with(on: bool) -> float:
        with contextlib.nullcontext() if on else suspended(run.pid, pid):
            time.sleep(0.015)  # for the profiler to get going again
            return speed()

    with profiled(name, pid, 99, settle=1) as run:
        report_loss(workload, name, speed_with)
    if name.startswith("lspy"):
        run.check(99 * PAIRS * TURN)


def script_speed(worker: Target, option: str = "") -> float:
    worker.tell(f"work {TURN} {option}")
    return worker.answer()[0]


def nginx_speed(pid: int) -> float:
    """It answers each request with one write."""
    def progress() -> Tuple[int, float]:
        counts = Path(f"/proc/{pid}/io").read_text()
        return int(re.findall(r"syscw: (\d+)", counts)[0]), time.monotonic()

    writes, begun = progress()
    time.sleep(TURN)
    later, ended = progress()
    return max(later - writes, 1) / (ended - begun)


def throughput() -> None:
    with nginx() as (pid, url), running(["wrk", "-t1", "-c16", "-d15m", url]) as wrk:
        for name in "lspy", "bare stop", LIBUNWIND:
            report_profiler("nginx", name, pid, lambda: nginx_speed(pid))
        with own_cpu(pid, wrk.pid):
            for name in "lspy", "bare stop":
                report_profiler("nginx on its own CPU", name, pid, lambda: nginx_speed(pid))
    with target(*script("ruby", 50)) as worker:
        for name in "lspy", "bare stop", LIBUNWIND, "rbspy":
            report_profiler("ruby", name, worker.process.pid, lambda: script_speed(worker))
    with target(*script("luajit", 50)) as worker:
        report_profiler("luajit", "lspy", worker.process.pid, lambda: script_speed(worker))
        report_loss("luajit", "luajit -jp", lambda on: script_speed(worker, "jp" if on else ""))


def own_cost(what: str, name: str, pid: int, goal: str) -> None:
    seconds = 5
    with profiled(name, pid, 99, settle=2) as run:
        before = cpu_seconds(run.pid)
        time.sleep(seconds)
        share = 100 * (cpu_seconds(run.pid) - before) / seconds
    if name.startswith("lspy"):
        run.check(99 * seconds)
    row(f"own CPU at 99 Hz, {what}: {label(name)}",
        f"{share:.2f}% of a core, peak {run.peak_mb:.0f} MB", goal)


def cpu() -> None:
    for runtime in RUNTIMES:
        with target(*script(runtime, 50)) as worker:
            worker.tell("work 1000")
            peers = ["rbspy"] if runtime == "ruby" else []
            for name in "lspy", "bare stop", "bare calls", LIBUNWIND, *peers:
                own_cost(runtime, name, worker.process.pid,
                         "under 2%, 32 MB" if name == "lspy" else "")
    with target(compiled("crowd"), 1000, 0) as crowd:
        for name in "lspy", "lspy --idle":
            own_cost("1,000 sleeping threads", name, crowd.process.pid, "under 5%, 32 MB")
    with target(compiled("crowd"), 0, 64) as crowd:
        own_cost("64 idle workers", "lspy -s", crowd.process.pid, "under 5%, 32 MB")


def time_to_first_sample(pid: int) -> float:
    """An upper bound: a whole run that samples for 5 ms."""
    begun = time.monotonic()
    stacks = subprocess.check_output([LSPY, "record", "-q", "--no-native", "-d", "5ms", "-f",
                                      "folded", "-o", "-", "-p", str(pid)], text=True)
    assert "descend" in stacks, stacks
    return 1000 * (time.monotonic() - begun)


def start() -> None:
    for runtime in RUNTIMES:
        with target(*script(runtime, 50)) as worker:
            worker.tell("work 1000")
            time.sleep(0.3)
            ms = median(time_to_first_sample(worker.process.pid) for _ in range(REPEATS))
        row(f"from start to the first sample, {runtime}", f"{ms:.0f} ms",
            f"under {200 if runtime == 'ruby' else 100} ms")


def rate() -> None:
    for runtime in RUNTIMES:
        with target(*script(runtime, 50)) as worker:
            worker.tell("work 1000")
            for name in "lspy", LSPY_UNLIMITED:
                with profiled(name, worker.process.pid, 2000, settle=5) as run:
                    pass
                row(f"rate achieved at -r 2000, {runtime}: {name}",
                    f"{run.rate / 20:.0f}%, {run.whole}% whole", "at least 95%")


def growth() -> None:
    with contextlib.ExitStack() as stack:
        pids = {}
        for runtime in RUNTIMES:
            worker = stack.enter_context(target(*script(runtime, 50)))
            worker.tell("work 1000")
            pids[runtime] = stack.enter_context(profiled("lspy", worker.process.pid, 99)).pid
        time.sleep(60)
        early = {runtime: memory_mb(pid, "VmHWM") for runtime, pid in pids.items()}
        time.sleep(540)
        for runtime, pid in pids.items():
            row(f"memory after 1 and 10 minutes, {runtime}",
                f"{early[runtime]:.1f} MB, {memory_mb(pid, 'VmHWM'):.1f} MB", "no growth")


def main() -> None:
    parts = {part.__name__: part for part in (pause, longest, throughput, cpu, start, rate, growth)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    for name in sys.argv[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    main()
