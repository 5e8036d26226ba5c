"""lspy dump, of live processes and of core files."""

import json
import os
import re
import resource
import shutil
import signal
import struct
from pathlib import Path

import pytest

from support.cores import gcore
from support.lspy import lspy
from support.targets import SOURCES, build, state, wait_until

BLOCKED = {"luajit": ("luajit", "blocked.lua"), "ruby": ("ruby", "--disable-gems", "blocked.rb")}


def start(targets, *command, **options):
    process = targets.start(*command, ready="ready", **{"cwd": SOURCES, **options})
    wait_until(lambda: all(state(process.pid, tid) == "S"
                           for tid in os.listdir(f"/proc/{process.pid}/task")), "it to sleep")
    return process


def dump(*arguments):
    return json.loads(lspy("dump", "--json", *arguments).stdout)


def script_lines(thread):
    return [(frame["name"], frame["line"]) for frame in thread["frames"]
            if frame["kind"] in ("lua", "ruby") and frame["file"]]


def stacks(processes):
    return {thread["tid"]: thread["frames"] for thread in processes[0]["threads"]}


def test_lua(targets):
    process = start(targets, *BLOCKED["luajit"])
    (found,) = dump(process.pid)
    (thread,) = found["threads"]
    assert (found["pid"], thread["tid"], thread["name"], thread["state"], thread["runtime"]) == (
        process.pid, process.pid, "luajit", "sleeping", "luajit")
    assert [line for _, line in script_lines(thread)] == [5, 10, 14]
    assert re.search(r"native +read.*lua +io\.read.*lua +table\.sort\n +lua +rank \(blocked.lua:9\)"
                     r"  blocked.lua:10\n.*native +lua_pcall.*native +_start",
                     lspy("dump", "-p", process.pid).stdout, re.S)


def test_each_ruby_thread_has_its_name_and_stack(targets):
    threads = dump(start(targets, *BLOCKED["ruby"]).pid, "--no-native")[0]["threads"]
    (worker,) = (thread for thread in threads if thread["name"] == "worker")
    # From Ruby 3.2 on, that method is written in Ruby, and so has a line.
    own = [place for place in script_lines(worker) if place[0] != "Thread::Queue#pop"]
    assert own[0] == ("Shop#serve", 4)
    assert script_lines(threads[0]) == [
        ("block in Shop#listen", 10), ("Shop#listen", 10), (f"<main> ({BLOCKED['ruby'][-1]})", 17)]


def test_equal_stacks_are_printed_once(targets):
    script = """def rest = sleep
                pool = 5.times.map { Thread.new { rest } }
                Thread.pass until pool.all?(&:stop?)
                puts "ready"; $stdout.flush; sleep"""
    first, second = (start(targets, "ruby", "--disable-gems", "-e", script) for _ in range(2))
    text = lspy("dump", "--no-native", first.pid).stdout
    assert re.search(r"^5 threads with the same stack:\n(Thread \d+.*\n){5}    ", text, re.M)
    assert text.count("Object#rest") == 1
    assert len(re.findall(r"^Thread", text, re.M)) == len(dump(first.pid)[0]["threads"])

    text = lspy("dump", "--no-native", first.pid, second.pid).stdout
    assert text.count("Object#rest") == 1
    assert f"the same stack as thread {first.pid} of process {first.pid}\n" in text


def test_a_running_target_and_subprocesses(targets):
    shell = targets.start("sh", "-c", "luajit two_loops.lua; true", ready="ready", cwd=SOURCES)
    assert [process["name"] for process in dump(shell.pid)] == ["sh"]
    thread = dump("-s", shell.pid)[1]["threads"][0]
    assert thread["state"] == "running" and thread["frames"][-1]["name"] == "_start"
    assert script_lines(thread)[-1][0] == "<main> (two_loops.lua:0)"


def test_names_reach_no_terminal_raw(targets):
    chunk = r"""loadstring("print('ready') io.stdout:flush() io.read()", "=\27[J\233;\n<&")()"""
    process = start(targets, "luajit", "-e", chunk)
    shown = r"\x1b[J\xe9;\x0a<&"
    assert shown in lspy("dump", process.pid).stdout
    assert shown in [frame["file"] for frame in stacks(dump(process.pid))[process.pid]]


@pytest.mark.parametrize("runtime", BLOCKED)
def test_a_gcore_file_gives_the_live_stacks(targets, tmp_path, runtime):
    process = start(targets, *BLOCKED[runtime])
    live = dump(process.pid)
    core = gcore(process, tmp_path)
    process.kill()
    saved = dump("--core", core)
    core.unlink()
    assert script_lines(live[0]["threads"][0]) and stacks(saved) == stacks(live)
    assert saved[0]["program"] == live[0]["program"]


@pytest.mark.parametrize("runtime", BLOCKED)
def test_a_kernel_core_gives_the_live_stacks(targets, tmp_path, runtime):
    if (re.match(r"[|@]|.*/", Path("/proc/sys/kernel/core_pattern").read_text())
            or resource.getrlimit(resource.RLIMIT_CORE)[1] != resource.RLIM_INFINITY):
        pytest.skip("this machine does not write core files into the current folder")
    process = start(targets, *BLOCKED[runtime][:-1], SOURCES / BLOCKED[runtime][-1], cwd=tmp_path)
    resource.prlimit(process.pid, resource.RLIMIT_CORE, (resource.RLIM_INFINITY,) * 2)
    live = dump(process.pid)
    process.send_signal(signal.SIGTRAP)  # one that Ruby does not catch on its way out
    process.wait(60)
    (core,) = tmp_path.iterdir()
    saved = dump("--core", core)
    core.unlink()
    # On arm64 the kernel has put pc back onto the system call.
    for frames in *stacks(saved).values(), *stacks(live).values():
        del frames[0]["address"]
    assert stacks(saved) == stacks(live), (stacks(saved), stacks(live))
    assert saved[0]["signal"] == "Trace/breakpoint trap"


def test_a_core_takes_only_its_own_build(targets, tmp_path):
    binary = Path(shutil.copy(build("inlined.c", "-g"), tmp_path))
    process = start(targets, binary)
    live = stacks(dump(process.pid))
    core = gcore(process, tmp_path)
    moved = tmp_path / "root" / binary.relative_to("/")
    moved.parent.mkdir(parents=True)
    binary.rename(moved)
    shutil.copy(build("inlined.c", "-g", "-Douter=impostor"), binary)

    done = lspy("dump", "--core", core)
    assert "another build" in done.stderr and str(binary) in done.stderr
    assert "impostor" not in done.stdout
    assert stacks(dump("--core", core, "--sysroot", tmp_path / "root")) == live


def test_a_core_that_is_cut_short(targets, tmp_path):
    core = gcore(start(targets, *BLOCKED["luajit"]), tmp_path)
    for size in core.stat().st_size // 2, 2000, 100:
        os.truncate(core, size)
        assert re.search("cut short|not a core", lspy("dump", "--core", core, status=1).stderr)


def test_a_core_that_lacks_only_memory_shows_its_stacks_and_fails(targets, tmp_path):
    """The kernel writes the threads first, so `ulimit -c` leaves such a file."""
    core = gcore(start(targets, *BLOCKED["luajit"]), tmp_path)
    whole = lspy("dump", "--core", core).stdout
    with open(core, "r+b") as file:
        offset, size, count = struct.unpack("<32xQ14xHH", file.read(58))
        file.seek(offset + (count - 1) * size + 8)
        file.write(struct.pack("<Q16xQ", core.stat().st_size, 4096))

    done = lspy("dump", "--core", core, status=1)
    assert "cut short" in done.stderr and done.stdout.splitlines()[:3] == whole.splitlines()[:3]
    done = lspy("heap", "--core", core, status=1)
    assert "cut short" in done.stderr and not done.stdout


def test_a_core_that_lists_its_notes_twice(targets, tmp_path):
    core = gcore(start(targets, *BLOCKED["luajit"]), tmp_path)
    with open(core, "r+b") as file:
        offset, size, count = struct.unpack("<32xQ14xHH", file.read(58))
        file.seek(offset)
        (notes,) = (header for header in (file.read(size) for _ in range(count)) if header[0] == 4)
        file.seek(-size, os.SEEK_CUR)
        file.write(notes)
    assert len(dump("--core", core)[0]["threads"]) == 1


@pytest.mark.parametrize("arguments, status, message", [
    ([], 2, "nothing to dump"),
    (["ruby"], 2, "not a process id"),
    (["2147483647"], 4, "2147483647"),
    (["1", "--core", "core"], 2, "not both"),
    (["--core", "absent"], 1, "No such file"),
    (["--core", "/bin/sh"], 1, "not a core file"),
    (["--core", "core", "--sysroot", "absent"], 2, "--sysroot"),
])
def test_bad_input(arguments, status, message):
    assert message in lspy("dump", *arguments, status=status).stderr
