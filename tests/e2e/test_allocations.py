"""`record --allocations`, on programs of which it is known who allocates."""
import os
import re

import pytest

from support import luas, nginx, rubies
from support.lspy import lspy, record, record_enough
from support.luajit_builds import BUILDS, EVERY_BUILD
from support.packages import program
from support.report import folded
from support.targets import SOURCES

PROGRAMS = SOURCES / "heap"

# Only samples that found an allocation count, so this gives a standard error of under one point.
SAMPLES = 3000
CPUS = sorted(os.sched_getaffinity(0))
ON_FIRST_CPU, ON_LAST_CPU = (["taskset", "-c", str(cpu)] for cpu in (CPUS[0], CPUS[-1]))


def check_greedy(targets, value_type, *command, env=os.environ, least=0.75):
    process = targets.start(*ON_FIRST_CPU, *command, ready="ready", env=env)
    profile = record_enough(process.pid, SAMPLES, "--allocations", rate=2999, prefix=ON_LAST_CPU)

    assert profile.types == [("samples", "count"), value_type]
    assert least <= profile.time_share(lambda sample: "greedy" in str(sample.names)) <= 0.85
    assert "allocations are an estimate" in profile.stderr
    assert "CPU time leaves" not in profile.stderr
    assert not profile.count(lambda sample: "[gc]" in sample.names)


@pytest.mark.alone
@pytest.mark.parametrize("name", luas.EVERY_LUA)
def test_lua_finds_who_allocates(targets, name):
    check_greedy(targets, ("alloc_space", "bytes"), *luas.command(name), PROGRAMS / "allocates.lua")


@pytest.mark.alone
@pytest.mark.parametrize("name", EVERY_BUILD)
def test_luajit_finds_who_allocates(targets, name):
    """docs/memory.md says why it reads low.  The benchmark holds it against 75%."""
    build = BUILDS[name]()
    check_greedy(targets, ("alloc_space", "bytes"), *build.running(PROGRAMS / "allocates.lua"),
                 env=build.env, least=0.7)


@pytest.mark.alone
@rubies.each(jits=False)
def test_ruby_finds_who_allocates(targets, ruby):
    check_greedy(targets, ("alloc_objects", "count"), *ruby.command("../heap/allocates.rb"),
                 env=ruby.env)


@pytest.mark.alone
def test_it_warns_when_it_shares_the_targets_cpu(targets):
    process = targets.start(*ON_FIRST_CPU, program("luajit"), PROGRAMS / "allocates.lua",
                            ready="ready")
    said = record("--allocations", "-d", 0.5, "-p", process.pid, prefix=ON_FIRST_CPU).stderr
    assert "no CPU to itself" in said


@pytest.mark.alone
def test_folded_text_has_the_amounts(targets, tmp_path):
    process = targets.start(program("luajit"), PROGRAMS / "allocates.lua", ready="ready")
    done = lspy("record", "--allocations", "-d", 0.5, "-p", process.pid, "-o", tmp_path / "a.pb.gz")

    assert sum(folded(tmp_path / "a.pb.gz").values()) > 100_000
    assert "too few for more than a rough answer" in done.stderr


def test_large_objects_are_not_charged_to_the_next_small_one(targets):
    script = ("local function large() kept = ('x'):rep(30000) .. os.clock() end "
              "local function small() for i = 1, 100 do kept = {} end end "
              "print('ready') io.flush() while true do large() small() end")
    process = targets.start(program("luajit"), "-joff", "-e", script, ready="ready")
    said = record("--allocations", "-d", 1, "-p", process.pid).stderr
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
    summary = lspy("record", "--allocations", "-r", 999, "-d", 1, "-p", server.pid, "-f", "summary",
                   "-o", "-").stdout
    assert re.search(r"AMOUNT  ENDPOINT\n +[\d.]+% +[\d.]+ [KMG]iB  /list\n", summary), summary
