"""Self time in compiled code, against LuaJIT's own profiler.

`/usr/bin/python3 tests/e2e/test_luajit_inlining.py [SECONDS]` prints the figures of docs/luajit.md.
"""
import os
import signal
import subprocess
import sys
import time
from collections import Counter

import pytest

from support.lspy import FASTEST, record
from support.luajit_builds import BUILDS, EVERY_BUILD, SCRIPTS

PROGRAMS = "disassemble.lua", "rays.lua", "arithmetic.lua"

# One for each numbering of the IR, format of snapshots and size of references.
INLINERS = "system", "debian11", "conda-openresty", "no-gc64", "other"


def place(frame, line):
    return f"{os.path.basename(frame.file)}:{line}"


def environment(build, program, seconds):
    return {**build.env, "PROGRAM": str(SCRIPTS / program), "SECONDS_EACH": str(seconds)}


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


def true_calls_and_lines(build, program):
    """What a hook sees the interpreter do."""
    done = subprocess.run(build.running(SCRIPTS / "witness.lua"), capture_output=True, text=True,
                          env=environment(build, program, 0), check=True)
    return set(done.stdout.splitlines())


@pytest.mark.parametrize("name", [build for build in EVERY_BUILD if build.values[0] in INLINERS])
@pytest.mark.parametrize("program", PROGRAMS)
def test_inlined_frames_hold_only_calls_that_happen(name, program):
    build = BUILDS[name]()
    seen = true_calls_and_lines(build, program)
    profile = record(*FASTEST, "--", *build.running(SCRIPTS / "overlap.lua"),
                     env=environment(build, program, 0.6))

    def working(sample):
        """The frames of the function that the program returns, and above."""
        frames = [frame for frame in sample.script if frame.file]
        while frames and (frames[0].file.endswith("overlap.lua")):
            frames.pop(0)
        return frames if frames and frames[0].first_line and sample.whole else []

    def false_calls(sample):
        frames = working(sample)
        return {f"{place(caller, caller.line)} calls {place(callee, callee.first_line)}"
                for caller, callee in zip(frames, frames[1:]) if caller.line} - seen

    def false_lines(sample):
        return {f"{place(leaf, leaf.line)} runs" for leaf in working(sample)[-1:]
                if leaf.line not in (0, leaf.first_line)} - seen

    for false, most in (false_calls, 0.001), (false_lines, 0.02):
        found = Counter(fact for sample in profile.samples for fact in false(sample))
        assert profile.share(false, working) <= most, found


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


@pytest.mark.parametrize("program, seconds, least", [
    pytest.param("disassemble.lua", 10, 0.9, marks=pytest.mark.full),
    pytest.param("rays.lua", 6, 0.72, marks=pytest.mark.full),
    ("arithmetic.lua", 3, 0.81),
])
def test_self_time_overlaps_with_jit_p(program, seconds, least):
    """No bound is more than 10 points below the figure in docs/luajit.md."""
    ours, theirs = compare("system", program, seconds)

    assert overlap(ours, theirs) >= least, (ours, theirs)


if __name__ == "__main__":
    for program in PROGRAMS:
        ours, theirs = compare(os.environ.get("BUILD", "system"), program, *sys.argv[1:] or [10])
        print(f"{program}: {overlap(ours, theirs):.0%}")
        for key, _ in (ours | theirs).most_common(8):
            print(f"  {key:20} lspy {ours[key]:4.0%}  jit.p {theirs[key]:4.0%}")
