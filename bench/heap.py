"""The benchmark's rows for `lspy heap`, each at two sizes, and for `record --allocations`."""
import re

from harness import SCRATCH, row, running, whole_run
from support import redmine
from support.lspy import record
from support.targets import SOURCES, Targets

LUA = """cache = {}
for i = 1, %d * 1e6 do cache["user:" .. i] = { id = i, name = ("x"):rep(20) .. i } end
collectgarbage() print("ready") io.flush() io.read()"""
RUBY = """Item = Struct.new(:id, :name)
KEPT = Array.new(%d * 2_500_000) { |i| Item.new(i, i.to_s) }
GC.start; puts "ready"; $stdout.flush; sleep"""
SIZES = [1, 10]
ALLOCATING_SECONDS = 8


def heap_row(name: str, pid: int, goal: str) -> None:
    output = SCRATCH / "heap.txt"
    seconds, peak_mb = whole_run("heap", str(pid), output=output)
    total = re.split(r"[:\n]", output.read_text())[1].strip()
    row(f"heap, {name}, {total}", f"{seconds:.2f} s, peak {peak_mb:.0f} MB", goal)


def heap() -> None:
    for runtime, program, goal in [("luajit", LUA, "under 5 s for 200 MB"),
                                   ("lua5.4", LUA, "under 5 s for 200 MB"),
                                   ("ruby", RUBY, "under 10 s for 5 million objects")]:
        for size in SIZES:
            with running([runtime, "-e", program % size]) as process:
                assert process.stdout and "ready\n" in process.stdout
                heap_row(runtime, process.pid, goal)
    with redmine.serve() as server:
        server.check_pages()
        heap_row("Redmine", server.pid, "under 4 s")


def allocations() -> None:
    for runtime, suffix in ("luajit", "lua"), ("lua5.4", "lua"), ("ruby", "rb"):
        with Targets() as targets:
            process = targets.start(runtime, SOURCES / f"heap/allocates.{suffix}", ready="ready")
            profile = record("--allocations", "-d", ALLOCATING_SECONDS, "-p", process.pid)
        share = profile.time_share(lambda sample: "greedy" in str(sample.names))
        row(f"a true 80% of the allocations, {runtime}", f"{share:.1%}", "75 to 85%")
