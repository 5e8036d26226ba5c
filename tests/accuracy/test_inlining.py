"""Self time in compiled code, against LuaJIT's own profiler: see docs/internals/inlining.md."""
import signal
import subprocess
import time
from collections import Counter

import pytest

from support.lspy import FASTEST, record
from support.luajit_builds import BUILDS, SCRIPTS
from test_luajit_inlining import PROGRAMS, assert_seldom_false, environment, every_inliner, place


def shares(counts):
    return Counter({key: count / sum(counts.values()) for key, count in counts.items()})


def by_lspy(build, program, seconds):
    profile = record(*FASTEST, "--", *build.running(SCRIPTS / "overlap.lua"),
                     env=environment(build, program, seconds))
    counts = Counter()
    for sample in profile.samples:
        for leaf in [frame for frame in sample.script if frame.file][-1:]:
            counts[place(leaf, leaf.first_line)] += sample.nanoseconds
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
    return shares({key: int(count) for count, key in lines})


def overlap(ours, theirs):
    return sum((ours & theirs).values())


def compare(name, program, seconds):
    """In runs of a second, since no two processes compile the same traces."""
    build = BUILDS[name]()
    ours, theirs = Counter(), Counter()
    for _ in range(int(seconds)):
        ours += by_lspy(build, program, 1)
        theirs += by_jit_p(build, program, 1)
    return shares(ours), shares(theirs)


@pytest.mark.parametrize("program, least", [
    ("disassemble.lua", 0.9), ("rays.lua", 0.72), ("arithmetic.lua", 0.81)])
def test_self_time_overlaps_with_jit_p(program, least):
    ours, theirs = compare("system", program, 10)
    print(f"overlap {overlap(ours, theirs):.0%}")

    assert overlap(ours, theirs) >= least, (ours, theirs)


@every_inliner
@pytest.mark.parametrize("program", PROGRAMS)
def test_inlined_frames_seldom_name_a_line_that_never_runs(name, program):
    def lines(frames):
        return {f"{place(leaf, leaf.line)} runs" for leaf in frames[-1:]
                if leaf.line not in (0, leaf.first_line)}

    assert_seldom_false(name, program, lines, most=0.02, samples=5000)
