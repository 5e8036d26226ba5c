"""The capture, from saved registers and pages to a stack.  tests/replay/replay.c reads the scripts.

No process runs while these tests do, so they choose what the target does between two reads.
"""
import json
import os
import random
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.cores import gcore
from support.lspy import LSPY
from support.packages import program
from support.targets import SOURCES, Targets

REPLAY = Path(LSPY).parent / "tests/replay/replay"
COMMANDS = {"luajit": ["luajit", "moments.lua"], "lua5.4": ["lua5.4", "moments.lua"],
            "ruby": ["ruby", "--disable-gems", "moments.rb"]}
MOMENTS = FIRST, SIBLING, DEEP, DOOMED, HEIR, FIRST_AGAIN = range(6)
SETTLED = 40  # captures, after which a thread's pages and code are known


@dataclass
class Saved:
    runtime: str
    cores: list
    places: list  # for each moment, the callers of stop() as the VM itself lists them

    def replay(self, *script):
        text = subprocess.run([REPLAY, *self.cores], input="".join(f"{line}\n" for line in script),
                              stdout=subprocess.PIPE, text=True, check=True).stdout
        return [json.loads(line) for line in text.splitlines()]

    def after_settling(self, moment, *script):
        return self.replay(*[moment] * SETTLED, *script)[SETTLED:]

    def check(self, capture):
        """The stack is whole, and is that of the moment which was taken last."""
        frames = capture["frames"]
        places = [f"{os.path.basename(frame['file'])}:{frame['line']}" for frame in frames
                  if frame["file"] and frame["line"] and not frame["address"]]
        assert places[1:] == self.places[capture["takes"][-1]["moment"]], capture
        assert frames[-1]["name"] == "_start"


def walks(capture):
    return [take["walk"] for take in capture["takes"]]


def positions(capture):
    return [(frame["address"], frame["file"], frame["line"]) for frame in capture["frames"]]


@pytest.fixture(scope="module", params=COMMANDS)
def saved(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("moments")
    saved = Saved(request.param, [folder / str(moment) for moment in MOMENTS], [])
    with Targets() as targets:
        name, *arguments = COMMANDS[request.param]
        process = targets.start(program(name), *arguments, cwd=SOURCES)
        for core in saved.cores:
            saved.places.append(process.read_line().split()[1:])
            process.wait_asleep()
            gcore(process, folder, core.name)
            process.send_line()
    yield saved
    for core in saved.cores:
        core.unlink()


def test_a_steady_thread_is_copied_in_one_read(saved):
    (capture,) = saved.after_settling(FIRST, FIRST)

    assert capture["takes"] == [{"walk": "copy", "moment": FIRST, "reads": 1}]
    saved.check(capture)


@pytest.mark.parametrize("later", [SIBLING, DEEP, HEIR])
def test_what_the_thread_does_after_the_release_does_not_show(saved, later):
    (capture,) = saved.after_settling(FIRST, f"{FIRST}>{later} {later}")

    assert walks(capture) == ["copy"]
    saved.check(capture)


def test_script_frames_stand_between_the_native_frames_that_run_them(saved):
    (capture,) = saved.replay(DEEP)
    kinds = "".join("n" if frame["address"] else "s" for frame in capture["frames"])

    assert kinds.count("ns") > 70


def test_depth_alone_is_no_miss_in_ruby_and_a_miss_is_walked_held(saved):
    (capture,) = saved.after_settling(FIRST, f"{DEEP}>{DOOMED} {DOOMED}")

    # A Lua stack that grows is moved to new memory.
    assert walks(capture) == (["copy"] if saved.runtime == "ruby" else ["copy", "held"])
    saved.check(capture)


def test_code_that_is_freed_after_the_release_never_gets_its_heirs_name(saved):
    (new,), (known,) = (saved.after_settling(moment, f"{DOOMED}>{HEIR} {HEIR}")
                        for moment in (FIRST, DOOMED))

    saved.check(new)
    saved.check(known)
    assert new["takes"][-1]["moment"] == HEIR


def test_a_thread_that_moves_is_tried_a_few_times(saved):
    late, never = saved.after_settling(FIRST, f"moved moved {FIRST}", "moved")

    assert walks(late) == ["none", "none", "copy"]
    saved.check(late)
    assert (walks(never), never["frames"]) == (["none"] * 4, None)


def test_an_address_that_is_no_code_is_tried_again_and_then_marked(saved):
    passing, lasting = saved.after_settling(FIRST, f"{FIRST}! {FIRST}", f"{FIRST}!")

    assert len(passing["takes"]) == 2
    saved.check(passing)
    assert 1 < len(lasting["takes"]) <= 16
    assert lasting["frames"][-1]["name"].startswith("[truncated")


@pytest.mark.parametrize("seed", range(8))
def test_any_history_gives_the_stacks_of_a_first_look(saved, seed):
    dice = random.Random(seed)
    script = []
    now = FIRST
    while now < FIRST_AGAIN:
        later = dice.randint(now + 1, min(now + 2, FIRST_AGAIN))
        script += [now] * dice.choice([0, 1, 3, SETTLED]) + [f"{now}>{later} {later}"]
        now = later
    alone = [positions(saved.replay(moment)[0]) for moment in MOMENTS]

    for capture in saved.replay(*script, now):
        saved.check(capture)
        assert positions(capture) == alone[capture["takes"][-1]["moment"]]
