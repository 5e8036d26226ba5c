"""Self time in compiled code, against LuaJIT's own profiler.

`python3 tests/e2e/test_luajit_inlining.py [SECONDS]` prints the figures of docs/luajit.md.
"""
import os
import signal
import subprocess
import sys
import time
from collections import Counter

import pytest

from support.lspy import record
from support.luajit_builds import BUILDS, SCRIPTS


def environment(build, program, seconds):
    return {**build.env, "PROGRAM": str(SCRIPTS / program), "SECONDS_EACH": str(seconds)}


def shares(counts):
    return Counter({place: count / sum(counts.values()) for place, count in counts.items()})


def by_lspy(build, program, seconds):
    profile = record("-r", "4999", "--", *build.running(SCRIPTS / "overlap.lua"),
                     env=environment(build, program, seconds))
    counts = Counter()
    for sample in profile.samples:
        for leaf in [frame for frame in sample.script if frame.file][-1:]:
            counts[f"{os.path.basename(leaf.file)}:{leaf.first_line}"] += sample.count
    return shares(counts)


def by_jit_p(build, program, seconds):
    """Its timer is bound to the kernel's tick, so more of its signals are sent by hand."""
    with subprocess.Popen(build.running(SCRIPTS / "overlap.lua"), stdout=subprocess.PIPE, text=True,
                          env={**environment(build, program, seconds), "JIT_P": "1"},
                          preexec_fn=lambda: signal.signal(signal.SIGPROF, signal.SIG_IGN)) as run:
        while run.poll() is None:
            run.send_signal(signal.SIGPROF)
            time.sleep(0.0003)
        lines = [line.split() for line in run.stdout]
    return shares({place: int(count) for count, place in lines})


def overlap(ours, theirs):
    return sum((ours & theirs).values())


def compare(name, program, seconds):
    build = BUILDS[name]()
    return by_lspy(build, program, seconds), by_jit_p(build, program, seconds)


@pytest.mark.parametrize("build, program, least", [
    ("system", "disassemble.lua", 0.9),
    ("system", "arithmetic.lua", 0.6),
])
def test_self_time_overlaps_with_jit_p(build, program, least):
    ours, theirs = compare(build, program, 2)

    assert overlap(ours, theirs) >= least, (ours, theirs)


if __name__ == "__main__":
    for program in "disassemble.lua", "rays.lua", "arithmetic.lua":
        ours, theirs = compare(os.environ.get("BUILD", "system"), program, *sys.argv[1:] or [10])
        print(f"{program}: {overlap(ours, theirs):.0%}")
        for place, share in (ours | theirs).most_common(8):
            print(f"  {place:20} lspy {ours[place]:4.0%}  jit.p {theirs[place]:4.0%}")
