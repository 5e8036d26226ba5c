"""The benchmark's rows for a real Rails application: Redmine under puma."""
import contextlib
import time
from pathlib import Path
from statistics import median
from typing import Callable, Dict, Iterator, List

from harness import (HERE, LSPY_UNLIMITED, PAUSE_RATE, REPEATS, SCRATCH, Run, children_of,
                     cpu_seconds, cpu_share, interleaved, median_hold, profiled, ratios, row)
from support import redmine

ORDER, ANSWER = SCRATCH / "order", SCRATCH / "answer"
WORKERS = 32
BUSY_SHARE = 0.25  # of a core
WARM_UP = 3  # seconds in which Rails fills its caches


@contextlib.contextmanager
def one_thread() -> Iterator[redmine.Server]:
    """The bare profilers know only one thread, so this server has one that does all the work."""
    hook = {"RUBYOPT": f"-r{HERE}/in_request", "PAUSE_ORDER": str(ORDER),
            "PAUSE_ANSWER": str(ANSWER)}
    with redmine.serve(threads=1, env=hook) as server:
        yield server


def busiest_thread(pid: int) -> int:
    def cpu_ns(task: Path) -> int:
        return int((task / "schedstat").read_text().split()[0])

    before = {task: cpu_ns(task) for task in Path(f"/proc/{pid}/task").iterdir()}
    time.sleep(WARM_UP)
    return int(max(before, key=lambda task: cpu_ns(task) - before[task]).name)


def pause_in_request(name: str, pid: int, runs: List[Run]) -> float:
    with profiled(name, pid, PAUSE_RATE, settle=1) as run:
        ANSWER.write_text("")
        ORDER.with_suffix(".new").write_text(f"1 {PAUSE_RATE}")
        ORDER.with_suffix(".new").rename(ORDER)
        time.sleep(1)
        while not ANSWER.read_text():
            time.sleep(0.05)
    runs.append(run)
    return float(ANSWER.read_text().split()[0])


def pause_rows(server: redmine.Server, worker: int) -> None:
    pids = {"bare stop": worker, LSPY_UNLIMITED: server.pid}
    rows = [("pause, Redmine, inside a request", pause_in_request, "at most 2x"),
            ("hold, Redmine under load", median_hold, "")]
    for what, measure, goal in rows:
        runs: Dict[str, List[Run]] = {name: [] for name in pids}
        us = interleaved(list(pids), REPEATS, lambda name: measure(name, pids[name], runs[name]))
        times = median(ratios(us[LSPY_UNLIMITED], us["bare stop"]))
        row(f"median {what}: bare stop", f"{median(us['bare stop']):.0f} us")
        row(f"median {what}: lspy",
            f"{median(us[LSPY_UNLIMITED]):.0f} us, {times:.2f}x a bare stop", goal)
        row("  held walks", Run.held_walks(runs[LSPY_UNLIMITED]))


def cpu_rows(single: redmine.Server, worker: int, pool: redmine.Server) -> None:
    goals = {"lspy": "at most 3.5x", "lspy --idle": "at most 4x, at 95% of the rate"}
    runs: Dict[str, List[Run]] = {name: [] for name in ("bare calls", *goals)}

    def measure(name: str) -> float:
        server, pid = (single, worker) if name == "bare calls" else (pool, pool.pid)
        with redmine.load(server):
            runs[name].append(cpu_share(name, pid))
        return runs[name][-1].cpu

    shares = interleaved(list(runs), (REPEATS + 1) // 2, measure)
    row("own CPU at 99 Hz, Redmine: bare calls", f"{median(shares['bare calls']):.2f}% of a core")
    for name, goal in goals.items():
        times = median(ratios(shares[name], shares["bare calls"]))
        tick_rate = median(run.tick_rate for run in runs[name])
        row(f"own CPU at 99 Hz, Redmine, 4 threads: {name}",
            f"{median(shares[name]):.2f}%, {times:.2f}x, at {tick_rate:.0f} Hz", goal)
        row("  held walks", Run.held_walks(runs[name]))


def request_rows(single: redmine.Server, pool: redmine.Server) -> None:
    """What following requests adds to wall time alone."""
    def compare(what: str, unit: str, goal: str, base: str,
                measure: Callable[[str], float]) -> None:
        names = [f"{base} --idle", f"{base} --requests"]
        figures = interleaved(names, (REPEATS + 1) // 2, measure)
        added = median(ratios(figures[names[1]], figures[names[0]])) - 1
        row(f"{what}, Redmine: --requests over --idle",
            f"{median(figures[names[1]]):.1f}{unit}, {added:+.0%}", goal)

    with redmine.load(single):
        compare("median hold", " us", "under +10%", LSPY_UNLIMITED,
                lambda name: median_hold(name, single.pid, []))
    with redmine.load(pool):
        compare("own CPU at 99 Hz", "%", "under +25%", "lspy",
                lambda name: cpu_share(name, pool.pid).cpu)


def busy_workers(master: int) -> List[int]:
    before = {worker: cpu_seconds(worker) for worker in children_of(master)}
    time.sleep(WARM_UP)
    return [worker for worker, seconds in before.items()
            if cpu_seconds(worker) - seconds > BUSY_SHARE * WARM_UP]


@contextlib.contextmanager
def two_busy_workers(server: redmine.Server) -> Iterator[List[int]]:
    """A connection stays with the worker that has accepted it, but one may accept both."""
    while True:
        with redmine.load(server, connections=2):
            busy = busy_workers(server.pid)
            if len(busy) == 2:
                yield busy
                return


def workers() -> None:
    with redmine.serve(workers=WORKERS) as server, two_busy_workers(server) as (first, second):
        # Without a CPU to spare, the budget would hold both to the same cost, at different rates.
        alone, among = f"{LSPY_UNLIMITED} -p {second}", f"{LSPY_UNLIMITED} -s"
        pids = {alone: first, among: server.pid}
        shares = interleaved(list(pids), (REPEATS + 1) // 2,
                             lambda name: cpu_share(name, pids[name]).cpu)
    times = median(ratios(shares[among], shares[alone]))
    row("own CPU at 99 Hz, two busy Redmine workers", f"{median(shares[alone]):.2f}% of a core")
    row(f"own CPU at 99 Hz, the same among {WORKERS}: lspy -s",
        f"{median(shares[among]):.2f}%, {times:.2f}x", "at most 1.5x")


def rails() -> None:
    with one_thread() as single, redmine.serve(threads=4) as pool:
        with redmine.load(pool):
            time.sleep(WARM_UP)
        with redmine.load(single):
            worker = busiest_thread(single.pid)
            pause_rows(single, worker)
        cpu_rows(single, worker, pool)
        request_rows(single, pool)
