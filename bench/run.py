"""The benchmark.  docs/performance.md explains the method.

Usage: run.py [pause] [longest] [throughput] [cpu] [rails] [workers] [crowd] [start] [rate]
              [growth] [slices] [page] [edges] [tasks] [heap] [allocations]
"""
import contextlib
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Callable, Dict, List, Tuple

from edges import edges
from harness import (LIBUNWIND, LSPY, LSPY_UNLIMITED, REPEATS, Run, Target, compiled, cpu_share,
                     interleaved, label, memory_mb, nginx, own_cpu, parts_of_hold, profiled, ratios,
                     row, running, script, suspended, target)
from heap import allocations, heap
from page import page
from rails import rails, workers
from slices import slices
from tasks import tasks

RUNTIMES = os.environ.get("RUNTIMES", "luajit ruby lua5.4").split()
PEERS = os.environ.get("PEERS") != "0"  # whether to measure rbspy and libunwind too
TURN = 0.04  # seconds with or without a profiler
PAIRS = 40 * REPEATS


def peers(runtime: str) -> List[str]:
    names = [LIBUNWIND, "rbspy"] if runtime.startswith("ruby") else [LIBUNWIND]
    return names if PEERS else []


def median_pause(spinner: Target, name: str, runs: List[Run]) -> float:
    # rbspy's and libunwind's pauses are too long for 499 of them to fit into a second.
    rate = 99 if name in ("rbspy", LIBUNWIND) else 499
    with profiled(name, spinner.process.pid, rate) as run:
        spinner.tell(f"pause 1 {rate}")
        typical = spinner.answer()[0]
    if name.startswith("lspy"):
        run.check(rate)
    if name == LSPY_UNLIMITED:
        runs.append(run)
    return typical


def pause() -> None:
    goals = [(50, "at most 1.5x"), (500, "at most 2.5x")]
    # rbspy is much slower on Ruby 3.4: at 500 frames, too slow to keep up with 99 Hz.
    for runtime in RUNTIMES + ["ruby 3.4"] * ("ruby" in RUNTIMES):
        for frames, goal in goals[:1] if runtime == "ruby 3.4" else goals:
            names = ["bare stop", LSPY_UNLIMITED, *peers(runtime)]
            runs: List[Run] = []
            with target(*script(runtime, frames)) as spinner:
                us = interleaved(names, REPEATS, lambda name: median_pause(spinner, name, runs))
                spinner.tell("pause 3 499")
                parts = parts_of_hold(spinner.process.pid)
            for name in names:
                times = median(ratios(us[name], us["bare stop"]))
                row(f"median pause, {runtime}, {frames} frames: {label(name)}",
                    f"{median(us[name]):.0f} us, {times:.2f}x a bare stop",
                    goal if name == LSPY_UNLIMITED else "")
            row("  held walks", Run.held_walks(runs))
            row("  parts of a hold", parts)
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


def report_loss(workload: str, name: str, speed: Callable[[bool], float]) -> float:
    """A shared machine's speed drifts by far more than 1%, so take many short pairs."""
    speeds = interleaved(["off", "on"], PAIRS, lambda turn: speed(turn == "on"))
    losses = sorted(100 - 100 * ratio for ratio in ratios(speeds["on"], speeds["off"]))
    # These ranks enclose the true median with 95% confidence.
    middle, reach = len(losses) // 2, round(len(losses) ** 0.5)
    row(f"throughput lost at 99 Hz, {workload}: {label(name)}",
        f"{losses[middle]:.1f}% ({losses[middle - reach]:.1f} to {losses[middle + reach]:.1f})")
    return losses[middle]


def report_profiler(workload: str, name: str, pid: int, speed: Callable[[], float]) -> float:
    def speed_with(on: bool) -> float:
        with contextlib.nullcontext() if on else suspended(run.pid, pid):
            time.sleep(0.015)  # for the profiler to get going again
            return speed()

    with profiled(name, pid, 99, settle=1) as run:
        loss = report_loss(workload, name, speed_with)
    if name.startswith("lspy"):
        run.check(99 * PAIRS * TURN)
    if name == "lspy":
        row("  held walks", Run.held_walks([run]), "under 20%, where a copy is enough")
        row("  samples for which it is not", f"{Run.misses([run]):.1%}")
    return loss


def report_profilers(workload: str, others: List[str], pid: int,
                     speed: Callable[[], float]) -> None:
    losses = {name: report_profiler(workload, name, pid, speed)
              for name in ("lspy", "bare stop", *others)}
    row(f"  lspy beyond a bare stop, {workload}",
        f"{losses['lspy'] - losses['bare stop']:.1f} points", "at most 1")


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
        report_profilers("nginx", peers("luajit"), pid, lambda: nginx_speed(pid))
        with own_cpu(pid, wrk.pid):
            report_profilers("nginx on its own CPU", [], pid, lambda: nginx_speed(pid))
    with target(*script("ruby", 50)) as worker:
        report_profilers("ruby", peers("ruby"), worker.process.pid, lambda: script_speed(worker))
    with target(*script("luajit", 50)) as worker:
        report_profiler("luajit", "lspy", worker.process.pid, lambda: script_speed(worker))
        report_loss("luajit", "luajit -jp", lambda on: script_speed(worker, "jp" if on else ""))


def own_cost(what: str, name: str, pid: int, goal: str = "") -> None:
    run = cpu_share(name, pid)
    row(f"own CPU at 99 Hz, {what}: {label(name)}",
        f"{run.cpu:.2f}% of a core, peak {run.peak_mb:.0f} MB", goal)


def cpu_against_bare_calls(runtime: str, pid: int) -> None:
    runs: Dict[str, List[Run]] = {"bare calls": [], "lspy": []}

    def measure(name: str) -> float:
        runs[name].append(cpu_share(name, pid))
        return runs[name][-1].cpu

    shares = interleaved(list(runs), (REPEATS + 1) // 2, measure)
    times = median(ratios(shares["lspy"], shares["bare calls"]))
    peak_mb = max(run.peak_mb for run in runs["lspy"])
    row(f"own CPU at 99 Hz, {runtime}: bare calls",
        f"{median(shares['bare calls']):.2f}% of a core")
    row(f"own CPU at 99 Hz, {runtime}: lspy",
        f"{median(shares['lspy']):.2f}%, {times:.2f}x, peak {peak_mb:.0f} MB",
        "at most 2x, 32 MB")
    row("  held walks", Run.held_walks(runs["lspy"]))
    row("  parts of a hold", parts_of_hold(pid))


def cpu() -> None:
    for runtime in RUNTIMES:
        with target(*script(runtime, 50)) as worker:
            worker.tell("work 1000")
            cpu_against_bare_calls(runtime, worker.process.pid)
            for name in peers(runtime):
                own_cost(runtime, name, worker.process.pid)


def crowd() -> None:
    with target(compiled("crowd"), 1000, 0) as sleepers:
        for name in "lspy", "lspy --idle":
            own_cost("1,000 sleeping threads", name, sleepers.process.pid, "under 5%, 32 MB")
    with target(compiled("crowd"), 0, 64) as workers:
        own_cost("64 idle workers", "lspy -s", workers.process.pid, "under 5%, 32 MB")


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
    parts = {part.__name__: part
             for part in (pause, longest, throughput, cpu, rails, workers, crowd, start, rate,
                          growth, slices, page, edges, tasks, heap, allocations)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    for name in sys.argv[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    main()
