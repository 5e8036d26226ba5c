"""`record --allocations`, on programs of which it is known who allocates."""
import os
import re

import pytest

from support import luas, nginx, rubies
from support.lspy import FAST, lspy, lspy_sampled, lspy_until, record_all_of, record_enough
from support.luajit_builds import BUILDS, EVERY_BUILD
from support.packages import program
from support.profile import Profile
from support.report import folded
from support.targets import ON_FIRST_CPU, SOURCES

PROGRAMS = SOURCES / "heap"


def check_greedy(targets, value_type, *command, env=os.environ):
    process = targets.start(*command, ready="ready", env={**env, "ROUGHLY": "1"})
    both = [lambda sample, name=name: name in str(sample.names) for name in ("greedy", "modest")]
    profile = record_all_of(process.pid, both, "--allocations", samples=50, rate=2999)

    assert profile.types == [("samples", "count"), value_type]
    assert all(sample.script and sample.nanoseconds > 0 for sample in profile.samples), profile
    assert "allocations are an estimate" in profile.stderr
    assert not re.search("CPU time (leaves|fell)|of the time may", profile.stderr)
    assert not profile.count(lambda sample: "[gc]" in sample.names)


@pytest.mark.parametrize("name", luas.EVERY_LUA)
def test_lua_finds_who_allocates(targets, name):
    check_greedy(targets, ("alloc_space", "bytes"), *luas.command(name), PROGRAMS / "allocates.lua")


@pytest.mark.parametrize("name", EVERY_BUILD)
def test_luajit_finds_who_allocates(targets, name):
    build = BUILDS[name]()
    check_greedy(targets, ("alloc_space", "bytes"), *build.running(PROGRAMS / "allocates.lua"),
                 env=build.env)


@rubies.each(jits=False)
def test_ruby_finds_who_allocates(targets, ruby):
    check_greedy(targets, ("alloc_objects", "count"), *ruby.command("../heap/allocates.rb"),
                 env=ruby.env)


def test_it_warns_when_it_shares_the_targets_cpu(targets):
    process = targets.start(*ON_FIRST_CPU, program("luajit"), PROGRAMS / "allocates.lua",
                            ready="ready")
    profile = record_enough(process.pid, 50, "--allocations", prefix=ON_FIRST_CPU)
    assert "no CPU to itself" in profile.stderr


def test_folded_text_has_the_amounts(targets, tmp_path):
    process = targets.start(program("luajit"), PROGRAMS / "allocates.lua", ready="ready")
    path = tmp_path / "a.pb.gz"
    done = lspy_sampled("record", "--allocations", "-p", process.pid, "-o", path)

    assert sum(folded(path).values()) == sum(
        sample.nanoseconds for sample in Profile(path.read_bytes()).samples)
    assert "too few for more than a rough answer" in done.stderr


def test_large_objects_are_not_charged_to_the_next_small_one(targets):
    script = ("local function large() kept = ('x'):rep(30000) .. os.clock() end "
              "local function small() for i = 1, 100 do kept = {} end end "
              "print('ready') io.flush() while true do large() small() end")
    process = targets.start(program("luajit"), "-joff", "-e", script, ready="ready")
    said = lspy_until(lambda done: "too few" not in done.stderr, "record", *FAST, "--allocations",
                      "-o", os.devnull, "-p", process.pid, seconds=1).stderr
    assert "had just allocated" in said and "heap of under 1 MiB" in said


def test_a_program_without_a_vm_has_no_allocations(targets, tmp_path):
    process = targets.start("sh", "-c", "while :; do :; done")
    done = lspy("record", "--allocations", "-d", 0.3, "-p", process.pid, cwd=tmp_path, status=5)
    assert "no Lua or Ruby was seen to allocate" in done.stderr and not os.listdir(tmp_path)


@pytest.mark.parametrize("option", ["--idle", "--tasks", "--timeline"])
def test_options_that_need_time_are_refused(option):
    assert option.strip("-") in lspy("record", "--allocations", option, "true", status=2).stderr


@pytest.mark.full
def test_endpoints_get_amounts_and_no_times(targets, tmp_path):
    server = nginx.serve(targets, tmp_path, """
        location /list { content_by_lua_block {
            local items = {}
            for i = 1, 5000 do items[i] = { i } end
            ngx.say(#items)
        } }""")
    nginx.load(targets, server.url("/list"), 2)
    summary = lspy_until(lambda done: "/list" in done.stdout, "record", "--allocations", "-r", 999,
                         "-p", server.pid, "-f", "summary", "-o", "-").stdout
    assert re.search(r"AMOUNT  ENDPOINT\n +[\d.]+% +[\d.]+ [KMG]iB  /list\n", summary), summary
