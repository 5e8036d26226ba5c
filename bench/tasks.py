"""The benchmark's rows for crowds of tasks, and for what endpoints add to a hold."""
import contextlib
import json
import os
import resource
import socket
import time
from statistics import median
from typing import Iterator, List, Tuple

from harness import (LSPY_UNLIMITED, REPEATS, SCRATCH, cpu_share, interleaved, median_hold, nginx,
                     ratios, row, running, whole_run)
from support import redmine
from support.targets import SOURCES

CROWD = 10_000
PROGRAMS = {"luajit": "coroutines.lua", "lua5.4": "coroutines.lua", "ruby": "ruby/suspended.rb"}


def dump_row(what: str, pid: int) -> None:
    output = SCRATCH / "dump.json"
    seconds, peak_mb = whole_run("dump", "--tasks", "--json", str(pid), output=output)
    found = len(json.loads(output.read_text())[0]["tasks"])
    row(f"dump --tasks, {found} tasks, {what}", f"{seconds:.2f} s, peak {peak_mb:.0f} MB",
        "under 1 s, 100 MB")


@contextlib.contextmanager
def crowded_nginx() -> Iterator[Tuple[int, str]]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with nginx() as (pid, url), contextlib.ExitStack() as clients:
        port = int(url.strip("/").rpartition(":")[2])
        for _ in range(CROWD):
            client = clients.enter_context(socket.create_connection(("127.0.0.1", port)))
            client.sendall(b"GET /wait HTTP/1.0\r\n\r\n")
        time.sleep(1)
        yield pid, url


def added_hold(what: str, pid: int, options: List[str], goal: str) -> None:
    """`options` are those without and with the feature."""
    names = [f"{LSPY_UNLIMITED} {option}" for option in options]
    us = interleaved(names, REPEATS, lambda name: median_hold(name, pid, []))
    added = 100 * median(ratios(us[names[1]], us[names[0]])) - 100
    row(f"hold added by {what}", f"{added:+.1f}% of {median(us[names[0]]):.0f} us", goal)


def tasks() -> None:
    for runtime, program in PROGRAMS.items():
        with running([runtime, SOURCES / program], {**os.environ, "COPIES": str(CROWD)}) as process:
            assert process.stdout and "ready\n" in process.stdout
            dump_row(runtime, process.pid)
    with crowded_nginx() as (pid, url):
        dump_row("nginx", pid)
        run = cpu_share("lspy --tasks", pid)
        row(f"own CPU of record --tasks, {CROWD} requests", f"{run.cpu:.2f}% of a core", "under 5%")
        with running(["wrk", "-t1", "-c16", "-d15m", url]):
            added_hold("--tasks, nginx", pid, ["--idle", "--tasks"], "none")
            added_hold("endpoints, nginx", pid, ["--no-endpoints", ""], "under 10%")
    with redmine.serve(threads=4) as server, redmine.load(server):
        added_hold("endpoints, Redmine", server.pid, ["--no-endpoints", ""], "under 10%")
