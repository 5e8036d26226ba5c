"""Suspended coroutines and fibers, in `dump --tasks` and `record --tasks`."""
import itertools
import json
import os
import re

import pytest

from support import luas, rubies
from support.cores import gcore
from support.lspy import having, lspy, parked_stacks, record, record_file
from support.luajit_builds import BUILDS, EVERY_BUILD
from support.packages import program
from support.targets import SOURCES


def dump_tasks(*arguments):
    (process,) = json.loads(lspy("dump", "--tasks", "--json", *arguments).stdout)
    assert process["missed_tasks"] == 0
    return process["tasks"]


def start(targets, *command, **options):
    process = targets.start(*command, ready="ready", **options)
    process.wait_asleep()
    return process


def lua_stacks(tasks):
    """As coroutines.lua prints them.  Tarantool has coroutines and fibers of its own."""
    return sorted(" ".join(str(frame["line"] or "C") for frame in task["frames"])
                  for task in tasks if not task["name"]
                  and any("coroutines.lua" in frame["name"] for frame in task["frames"]))


@pytest.mark.parametrize("name", luas.EVERY_LUA)
def test_lua_coroutines_equal_the_vms_own_stacks(targets, name):
    process = start(targets, *luas.command(name), "coroutines.lua", cwd=SOURCES)
    tasks = dump_tasks(process.pid)

    assert lua_stacks(tasks) == sorted(process.preamble)
    assert len(tasks) == len(process.preamble) > 30
    assert {task["frames"][0]["name"] for task in tasks} == {"coroutine.yield"}


@pytest.mark.parametrize("name", EVERY_BUILD)
def test_luajit_coroutines_equal_the_vms_own_stacks(targets, name):
    build = BUILDS[name]()
    process = start(targets, *build.running("coroutines.lua"), env=build.env, cwd=SOURCES)

    assert lua_stacks(dump_tasks(process.pid)) == sorted(process.preamble)


def without_repeats(lines):
    """Ruby gives a C method the line of its caller."""
    return [line for line, _ in itertools.groupby(lines)]


def ruby_stacks(tasks):
    return sorted(without_repeats(frame["line"] for frame in task["frames"]
                                  if (frame["file"] or "").endswith("suspended.rb"))
                  for task in tasks)


@rubies.each()
def test_ruby_fibers_equal_the_vms_own_stacks(targets, ruby):
    process = start(targets, *ruby.command("suspended.rb"), env=ruby.env)
    expected = sorted(without_repeats(map(int, line.split())) for line in process.preamble)

    assert ruby_stacks(dump_tasks(process.pid)) == expected
    assert len(expected) > 20


PROGRAMS = {"luajit": ["luajit", "coroutines.lua"], "lua5.4": ["lua5.4", "coroutines.lua"],
            "ruby": ["ruby", "--disable-gems", "ruby/suspended.rb"]}


def start_program(targets, runtime, copies):
    name, *arguments = PROGRAMS[runtime]
    return start(targets, program(name), *arguments, cwd=SOURCES,
                 env={**os.environ, "COPIES": str(copies)})


@pytest.mark.parametrize("runtime", PROGRAMS)
def test_a_core_file_gives_the_live_tasks(targets, tmp_path, runtime):
    process = start_program(targets, runtime, 3)
    live = dump_tasks(process.pid)
    core = gcore(process, tmp_path)
    saved = dump_tasks("--core", core)
    core.unlink()

    assert live and sorted(map(str, saved)) == sorted(map(str, live))


def test_equal_tasks_are_printed_once_and_only_when_asked_for(targets):
    process = start_program(targets, "luajit", 40)
    text = lspy("dump", "--tasks", process.pid).stdout

    assert re.search(rf"\n{len(process.preamble)} suspended tasks\n\n"
                     r"40 tasks with the same stack:\n"
                     r" +lua +coroutine\.yield\n +lua +pause \(coroutines.lua:5\)", text), text
    assert "task" not in lspy("dump", process.pid).stdout
    assert "tasks" not in json.loads(lspy("dump", "--json", process.pid).stdout)[0]


def is_task(sample):
    return sample.labels.get("task") == "suspended"


def record_tasks(process, folder):
    """One recording, long enough for a search for tasks to end."""
    def is_complete(profile):
        return profile.count(is_task) > 0 and "tasks are missing" not in str(profile.comments)

    return record_file(folder / "p.pb.gz", is_complete, "--tasks", "-p", process.pid, seconds=0.5)


@pytest.mark.parametrize("runtime", PROGRAMS)
def test_each_task_that_waits_gets_all_of_the_time(targets, tmp_path, runtime):
    process = start_program(targets, runtime, 20)
    profile = record_tasks(process, tmp_path)
    main = profile.seconds(lambda sample: sample.labels.get("tid") == str(process.pid))

    assert profile.types[-1] == ("wall", "nanoseconds")
    assert profile.seconds(is_task) == pytest.approx(len(process.preamble) * main)
    assert not parked_stacks(process).count(is_task)


def test_a_crowd_of_tasks_is_sampled_and_scaled_to_its_number(targets, tmp_path):
    process = start_program(targets, "luajit", 5000)
    profile = record_tasks(process, tmp_path)
    main = profile.seconds(lambda sample: not is_task(sample))

    assert re.search(r"each stands for up to 79 tasks", str(profile.comments))
    assert profile.seconds(is_task) == pytest.approx(len(process.preamble) * main)


def test_a_stack_that_was_read_is_one_sample_but_folded_text_has_its_time(targets, tmp_path):
    process = start_program(targets, "luajit", 20)
    profile = record_tasks(process, tmp_path)
    lines = lspy("report", "-f", "folded", "-o", "-", tmp_path / "p.pb.gz").stdout.splitlines()
    ticks = profile.count(lambda sample: not is_task(sample))

    assert profile.count(is_task) == len(process.preamble)
    assert sum(int(line.split()[-1]) for line in lines) == ticks * (1 + len(process.preamble))


def test_a_row_that_rests_on_a_handful_of_stacks_is_marked(targets, tmp_path):
    process = start_program(targets, "luajit", 20)
    record_file(tmp_path / "p.pb.gz", having(is_task, samples=100), "--tasks", "-p", process.pid)
    rows = json.loads(lspy("report", "-j", tmp_path / "p.pb.gz").stdout)["rows"]
    marked = {row["name"] for row in rows if row.get("few_samples")}

    assert "<anonymous> (coroutines.lua:52)" in marked
    assert not marked & {"coroutine.yield", "io.read"}
    assert lspy("report", tmp_path / "p.pb.gz").stdout.count("  [few samples]") == len(marked)


# Each program's heap takes longer to search than the program lives.
EXECUTES_ITSELF = """local ffi = require "ffi"
ffi.cdef "int execlp(const char *, const char *, ...);"
rows, task = {}, coroutine.wrap(function() coroutine.yield() end)
task()
for i = 1, 200000 do rows[i] = {} end
if arg[1] == "0" then return end
ffi.C.execlp(arg[-1], arg[-1], arg[0], tostring(arg[1] - 1), ffi.cast("void *", 0))"""


def test_a_round_is_given_up_when_its_program_goes(tmp_path):
    (tmp_path / "again.lua").write_text(EXECUTES_ITSELF)
    profile = record("--tasks", "--", program("luajit"), tmp_path / "again.lua", 30)

    assert profile.count() and "crashed" not in profile.stderr
    assert all(sample.has("coroutine.yield") for sample in profile.samples if is_task(sample))
