"""The benchmark's rows for `lspy report` on large profiles."""
import random
import subprocess
from pathlib import Path
from statistics import median
from typing import Dict, Iterator, List, Tuple

from harness import LSPY, REPEATS, SCRATCH, interleaved, ratios, row, whole_run
from support.report import message

STACKS = 50_000
TRUNK, BRANCH = 60, 40  # frames that all stacks share, and frames below those
FUNCTIONS = 5000
RUNS = 3
PERIOD_NS = 10_000_000
SLICES = ["", "--all-frames", "--focus Class1", "--hide gem1", "--where vm_state=gc",
          "--app --by line", "--by file", "--by package", "--by thread_name", "--callers method7",
          "--sort total -j", "--from 100 --to 300", "--diff {}", "--diff {} --absolute",
          "-f flamegraph", "-f flamegraph --inverted", "-f html", "-f folded --app", "-f firefox"]


def branches(count: int, depth: int) -> Iterator[List[int]]:
    """Distinct stacks, root first.  Each leaves an earlier one part of the way, as real ones do."""
    dice = random.Random(1)
    stacks = [[dice.randrange(FUNCTIONS) for _ in range(depth)]]
    for number in range(count):
        shared = dice.choice(stacks)[:dice.randrange(depth // 2, depth - 2)]
        fresh = [dice.randrange(FUNCTIONS) for _ in range(depth - 2 - len(shared))]
        stacks.append([*shared, *fresh, *divmod(number, FUNCTIONS)])
        yield stacks[-1]


def rails_profile() -> Path:
    """A quarter of its frames are the runtime's, and the rest belong to gems or the application."""
    texts: Dict[str, int] = {"": 0}

    def text(value: str) -> int:
        return texts.setdefault(value, len(texts))

    fields: List[Tuple[int, object]] = [
        (1, message((1, text("samples")), (2, text("count")))),
        (1, message((1, text("cpu")), (2, text("nanoseconds")))), (12, PERIOD_NS),
        (3, message((1, 1), (5, text("/usr/lib/libruby.so.3.1")))),
        (3, message((1, 2), (5, text("[ruby]"))))]
    for number in range(1, FUNCTIONS + 1):
        is_native = number % 4 == 0
        folder = f"/gems/gem{number % 50}-1.0/lib" if number % 7 else "/srv/shop/app/models"
        name = f"rb_helper{number}" if is_native else f"Class{number % 400}#method{number}"
        file = "" if is_native else f"{folder}/file{number % 400}.rb"
        fields.append((5, message((1, number), (2, text(name)), (4, text(file)))))
        fields.append((4, message((1, number), (2, 1 if is_native else 2),
                                  (4, message((1, number), (2, number % 90 + 1))))))

    frames = [message((1, number + 1)) for number in range(FUNCTIONS)]
    trunk = b"".join(frames[:TRUNK])
    for number, stack in enumerate(branches(STACKS, BRANCH)):
        labels = {"vm_state": "interpreter" if number % 10 else "gc",
                  "thread_name": f"worker {number % 4}"}
        rest = message((2, 1), (2, PERIOD_NS), *((3, message((1, text(key)), (2, text(value))))
                                                 for key, value in labels.items()))
        fields.append((2, b"".join(frames[frame] for frame in reversed(stack)) + trunk + rest))

    # A step is a zigzag number, which doubles it.
    moments = (message((1, number + 1), (2, 2 * PERIOD_NS), (3, 1), (4, PERIOD_NS))
               for number in range(STACKS))
    plain, packed = SCRATCH / "rails.pb", SCRATCH / "rails.pb.gz"
    plain.write_bytes(message(*fields, *((6, value.encode()) for value in texts),
                              (1000, b"".join(moments))))
    subprocess.run([LSPY, "report", "-q", "-o", packed, plain], check=True)
    return packed


def cost(*arguments: object) -> Tuple[float, float]:
    """The seconds and peak megabytes of a report."""
    return whole_run("report", *arguments)


def growth_rows() -> None:
    small, large = sizes = "100,000", "1,000,000"
    megabytes: Dict[str, float] = {}

    def measure(size: str) -> float:
        seconds, megabytes[size] = cost("-f", "flamegraph", SCRATCH / size)
        return seconds

    for size in sizes:
        with (SCRATCH / size).open("w") as out:
            for stack in branches(int(size.replace(",", "")), 12):
                print(";".join(f"f{frame}" for frame in stack), 1, file=out)
    times = interleaved(sizes, REPEATS, measure)
    for size in sizes:
        row(f"flame graph of {size} stacks",
            f"{median(times[size]):.2f} s, {megabytes[size]:.0f} MB")
    row("  the larger against the smaller",
        f"{median(ratios(times[large], times[small])):.1f}x the time, "
        f"{megabytes[large] / megabytes[small]:.1f}x the memory", "at most 12x")


def slices() -> None:
    profile = rails_profile()
    for options in SLICES:
        runs = sorted(cost(*options.format(profile).split(), profile) for _ in range(RUNS))
        seconds, megabytes = runs[RUNS // 2]
        row(f"{STACKS:,} stacks: report {options.format('BASE')}",
            f"{seconds:.2f} s, {megabytes:.0f} MB", "under 2 s")
    growth_rows()
