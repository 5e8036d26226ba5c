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
GROWTH = 10
MEGABYTES = {"MiB": 1, "GiB": 1024}
ALLOCATING_SECONDS = 8


def heap_row(name: str, pid: int, goal: str) -> float:
    """Returns the seconds."""
    output = SCRATCH / "heap.txt"
    seconds, peak_mb = whole_run("heap", str(pid), output=output)
    total = re.split(r"[:\n]", output.read_text())[1].strip()
    size, unit = total.split()[:2]
    allowed_mb = 64 + float(size) * MEGABYTES[unit] / 4
    row(f"heap, {name}, {total}", f"{seconds:.2f} s, peak {peak_mb:.0f} MB",
        f"{goal}; at most {allowed_mb:.0f} MB")
    return seconds


def filled_heap_row(runtime: str, program: str, goal: str) -> float:
    with running([runtime, "-e", program]) as process:
        assert process.stdout and "ready\n" in process.stdout
        return heap_row(runtime, process.pid, goal)


def heap() -> None:
    for runtime, program, goal in [("luajit", LUA, "1 s"), ("lua5.4", LUA, "1 s"),
                                   ("ruby", RUBY, "under 10 s")]:
        seconds = filled_heap_row(runtime, program % 1, goal)
        filled_heap_row(runtime, program % GROWTH, f"in step: about {GROWTH * seconds:.0f} s")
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
