"""The frames that a LuaJIT trace has inlined, against what a hook sees the interpreter do."""
import os
import subprocess
from collections import Counter

import pytest

from support.lspy import FASTEST, GUEST, record_runs
from support.luajit_builds import BUILDS, EVERY_BUILD, SCRIPTS

PROGRAMS = "disassemble.lua", "rays.lua", "arithmetic.lua"

# One for each numbering of the IR, format of snapshots and size of references.
INLINERS = "system", "debian11", "conda-openresty", "no-gc64", "other"
every_inliner = pytest.mark.parametrize(
    "name", [build for build in EVERY_BUILD if build.values[0] in INLINERS])


def place(frame, line):
    return f"{os.path.basename(frame.file)}:{line}"


def environment(build, program, seconds):
    return {**build.env, "PROGRAM": str(SCRIPTS / program), "SECONDS_EACH": str(seconds)}


def true_calls_and_lines(build, program):
    """What a hook sees the interpreter do."""
    done = subprocess.run(build.running(SCRIPTS / "witness.lua"), capture_output=True, text=True,
                          env=environment(build, program, 0), check=True)
    return set(done.stdout.splitlines())


def working(sample):
    """The frames of the function that the program returns, and above."""
    frames = [frame for frame in sample.script if frame.file]
    while frames and (frames[0].file.endswith("overlap.lua")):
        frames.pop(0)
    return frames if frames and frames[0].first_line and sample.whole else []


def assert_seldom_false(name, program, claims, most, samples):
    """claims(frames) gives what a stack says, in the words of witness.lua."""
    build = BUILDS[name]()
    seen = true_calls_and_lines(build, program)
    profile = record_runs(lambda profile: profile.count(working) / samples, *FASTEST, "--",
                          *build.running(SCRIPTS / "overlap.lua"),
                          env=environment(build, program, 0.6))

    def false(sample):
        return claims(working(sample)) - seen

    found = Counter(fact for sample in profile.samples for fact in false(sample))
    assert profile.share(false, working) <= most, found


@every_inliner
@pytest.mark.parametrize("program", PROGRAMS)
def test_inlined_frames_hold_only_calls_that_happen(name, program):
    def calls(frames):
        return {f"{place(caller, caller.line)} calls {place(callee, callee.first_line)}"
                for caller, callee in zip(frames, frames[1:]) if caller.line}

    assert_seldom_false(name, program, calls, most=0.001, samples=500 if GUEST else 2000)
