"""A function that makes 80% of the garbage gets what docs/memory.md claims."""
import os

import pytest

from bounds import assert_time_share, samples_for
from support import luas, rubies
from support.lspy import record_enough
from support.luajit_builds import BUILDS, EVERY_BUILD
from support.packages import program
from support.targets import ON_FIRST_CPU, ON_LAST_CPU, SOURCES

PROGRAM = SOURCES / "heap/allocates.lua"
TRUTH = 0.8
# The rest of each claim is the bias of the estimate.
CHANCE = 0.02


def is_greedy(sample):
    return "greedy" in str(sample.names)


def check(targets, *command, env=os.environ, claim=0.05):
    process = targets.start(*ON_FIRST_CPU, *command, ready="ready", env=env)
    profile = record_enough(process.pid, samples_for(claim, TRUTH, claim - CHANCE), "--allocations",
                            rate=2999, prefix=ON_LAST_CPU)

    assert_time_share(profile, is_greedy, TRUTH, claim=claim, bias=claim - CHANCE)
    assert profile.time_share(is_greedy) <= 0.85


@pytest.mark.parametrize("name", luas.EVERY_LUA)
def test_lua(targets, name):
    check(targets, *luas.command(name), PROGRAM)


@pytest.mark.parametrize("name", EVERY_BUILD)
def test_luajit(targets, name):
    """docs/memory.md says why it reads low.  The benchmark holds it against 75%."""
    build = BUILDS[name]()
    check(targets, *build.running(PROGRAM), env=build.env, claim=0.1)


@pytest.mark.parametrize("count", [55_400, 110_800])
def test_luajit_in_step_with_its_collector(targets, count):
    """With these counts `modest` runs while the collector of Debian's build rests."""
    check(targets, program("luajit"), SOURCES / "heap/in_step.lua", count, claim=0.1)


@rubies.each(jits=False)
def test_ruby(targets, ruby):
    check(targets, *ruby.command("../heap/allocates.rb"), env=ruby.env)
