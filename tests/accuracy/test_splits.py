"""CPU time goes to the right function and line, by each program's own clock."""
from collections import Counter

import pytest

from bounds import assert_share, assert_time_share, samples_for, seconds_for
from support import luas, packages, rubies
from support.lspy import GUEST, record, record_enough
from support.luajit_builds import SCRIPTS, system
from support.targets import SOURCES

CLAIM = 0.03
RATE = 1499 if GUEST else 1999
# The programs split their time about three to one.
SECONDS = seconds_for(CLAIM, RATE, truth=0.7)


def assert_split(profile, heavy, light, truth):
    assert truth == pytest.approx(0.75, abs=0.15)
    assert_time_share(profile, heavy, truth, claim=CLAIM, among=lambda s: heavy(s) or light(s))


def under(name):
    return lambda sample: sample.has(name)


@pytest.mark.parametrize("name", luas.EVERY_LUA)
def test_lua_by_function_and_by_line(name):
    def on(line):
        return lambda sample: sample.script and sample.script[-1].line == line

    profile = record("-r", RATE, "--", *luas.command(name), SOURCES / "lua/split.lua", 2 * SECONDS)
    by_function, by_line = map(float, profile.stdout.split()[1:])

    assert_split(profile, under("heavy"), under("light"), by_function)
    assert_split(profile, on(21), on(24), by_line)
    # The saved position would blame the loop's head for all of it.
    assert profile.share(on(6), among=under("heavy")) > 0.6


@pytest.mark.parametrize("jit, options", [("on", []), ("off", []), ("on", ["--nonblocking"])],
                         ids=["on", "off", "nonblocking"])
def test_luajit(jit, options):
    profile = record("-r", RATE, *options, "--", *system().running(SCRIPTS / "split.lua"),
                     env={**system().env, "JIT": jit, "SECONDS_EACH": str(SECONDS)})

    assert_split(profile, under("heavy"), under("light"), float(profile.stdout))


@rubies.each("host", "host+yjit", "3.4.8+yjit", "4.0.6+zjit")
def test_ruby(ruby):
    profile = record("-r", RATE, "--", *ruby.command("split.rb"), SECONDS, env=ruby.env)

    assert_split(profile, under("Object#heavy"), under("Object#light"),
                 float(profile.stdout.split()[1]))


@pytest.mark.parametrize("lua", ["luajit", "lua5.4"])
@pytest.mark.parametrize("chunk, padding", [("", 0), ("@user_script", 100)])
def test_chunks_of_one_name(lua, chunk, padding):
    profile = record("-r", RATE, "--", packages.program(lua), "chunks.lua", chunk, padding, SECONDS,
                     cwd=SOURCES / "lua/names")
    rows = Counter()
    for sample in profile.samples:
        for frame in sample.script:
            if frame.first_line == padding + 2 and frame.file != "chunks.lua":
                rows[frame.name] += sample.nanoseconds

    assert_share(max(rows.values()) / sum(rows.values()), float(profile.stdout),
                 samples=profile.count(), claim=CLAIM)


@rubies.each("host")
def test_the_bodies_of_two_ruby_files(ruby, tmp_path):
    for name, part in ("cheap", 0.25), ("costly", 0.75):
        (tmp_path / f"{name}.rb").write_text(f"class Shop; {rubies.SPIN}{part * SECONDS}; end")
    profile = record("-r", RATE, "--", *ruby.start, f"-I{tmp_path}", "-rcheap", "-rcostly", "-e1",
                     env=ruby.env)

    assert_split(profile, under(f"<class:Shop> ({tmp_path}/costly.rb)"),
                 under(f"<class:Shop> ({tmp_path}/cheap.rb)"), 0.75)


@rubies.each("host")
@pytest.mark.parametrize("budget", ["5", "100"])
def test_short_bursts_under_deep_stacks(targets, ruby, budget):
    process = targets.start(*ruby.command("bursts.rb"), env=ruby.env, ready="ready")
    profile = record_enough(process.pid, samples_for(0.015, truth=0.1), "--max-overhead", budget,
                            rate=499)

    assert_time_share(profile, under("Object#burst"), 0.1, claim=0.015)
