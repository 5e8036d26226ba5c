"""Following forks, execs, daemons and libraries."""
import os
import signal
import subprocess
from pathlib import Path

import pytest

from support.lspy import FAST, LSPY, record, wait_for_ticks
from support.packages import missing, program
from support.profile import Profile
from support.targets import SOURCES, build, wait_until


def attached(targets, tmp_path, target, *options):
    recorder = targets.start(LSPY, "record", *FAST, *options, "-o", tmp_path / "out.pb.gz", "-p",
                             target.pid)
    wait_for_ticks(recorder)
    target.send_line()
    return recorder


def result(recorder, tmp_path):
    assert recorder.wait(60) == 0
    return Profile((tmp_path / "out.pb.gz").read_bytes())


def test_replaced_workers_appear_and_leave_no_files_open(targets, tmp_path):
    master = targets.start(build("lifecycle.c"), "workers", 20, ready="ready")
    recorder = attached(targets, tmp_path, master, "-s")
    workers, open_files = [], []
    for _ in range(19):
        workers.append(master.read_line())
        open_files.append(len(os.listdir(f"/proc/{recorder.pid}/fd")))
    profile = result(recorder, tmp_path)
    seen = {sample.labels["pid"] for sample in profile.samples if sample.has("main", "serve")}
    assert len(seen & set(workers)) >= 17
    # A helper's binary stays cached, and an ended worker takes a tick to go.  A leak would add 14.
    assert min(open_files[-5:]) <= max(open_files[:5]) + 8


def test_without_the_option_children_are_left_out():
    profile = record("--idle", build("lifecycle.c"), "workers", 3)
    assert len({sample.labels["pid"] for sample in profile.samples}) == 1


def test_present_descendants(targets):
    shell = targets.start("sh", "-c", f"sh -c '{build('shapes.c')}; :'; :", ready="ready")
    assert record("-s", "-d", "0.2", "-p", shell.pid).hottest().has("main", "spin")


def test_a_daemon_of_the_command():
    profile = record("-s", build("lifecycle.c"), "daemon")
    assert profile.seconds(lambda s: s.has("daemon_work")) == pytest.approx(0.3, abs=0.1)


def test_a_daemon_of_an_attached_process(targets, tmp_path):
    target = targets.start(build("lifecycle.c"), "daemon", ready="ready")
    profile = result(attached(targets, tmp_path, target, "-s"), tmp_path)
    assert profile.seconds(lambda s: s.has("daemon_work")) == pytest.approx(0.3, abs=0.1)


def test_execs_are_followed_from_runtime_to_runtime():
    lua = "function in_lua() local t = os.clock() + .3 while os.clock() < t do end end in_lua()"
    ruby = "def in_ruby = 5_000_000.times {}; in_ruby; exec(*ARGV)"
    profile = record("sh", "-c", 'exec "$@"', "-", program("ruby"), "-e", ruby, "--",
                     program("luajit"), "-e", lua)
    assert len({sample.labels["pid"] for sample in profile.samples}) == 1
    assert profile.count(lambda s: s.has("_start", "Object#in_ruby")) > 20, profile
    assert profile.count(lambda s: s.has("_start", "in_lua")) > 20, profile


def test_a_library_at_a_reused_address_has_its_own_names(targets, tmp_path):
    libraries = [build("plugin.c", "-shared", "-fPIC", "-DWORK=one", "-O1"),
                 build("plugin.c", "-shared", "-fPIC", "-DWORK=two")]
    target = targets.start(build("lifecycle.c"), "dlopen", *libraries, ready="ready")
    profile = result(attached(targets, tmp_path, target), tmp_path)
    for caller, right, wrong in ("via_first", "one", "two"), ("via_second", "two", "one"):
        assert profile.count(lambda s: s.has(caller, "plugin_entry", right)) > 20, profile
        assert not profile.count(lambda s: s.has(caller, wrong)), profile


def as_root(*command):
    if subprocess.run([*command, "true"], stderr=subprocess.DEVNULL).returncode:
        missing(f"not permitted here: {' '.join(command)}")
    return command


def test_an_unreadable_child_does_not_spoil_the_rest(targets):
    powerless = as_root(program("setpriv"), "--bounding-set=-all", "--inh-caps=-all")
    script = f"{build('confine.c')} undumpable & {build('shapes.c')} sort & wait"
    shell = targets.start(*powerless, "sh", "-c", script, ready="ready")
    shell.read_until("ready")
    profile = record("-s", "-d", "0.5", "-p", shell.pid, prefix=powerless)
    assert profile.share(lambda s: s.has("main", "sort")) == 1
    assert "(confine): it is not dumpable" in profile.stderr


def test_a_reused_pid_is_never_attached(targets, tmp_path):
    """In a pid namespace of its own, where the next id can be chosen."""
    namespace = as_root(program("unshare"), "--pid", "--fork", "--mount-proc", "--kill-child")
    script = f"""
        {build('shapes.c')} spin >/dev/null & first=$!
        {program('sleep')} 1000 & other=$!
        {LSPY} record {' '.join(FAST)} -o {tmp_path}/out.pb.gz -p $first -p $other & lspy=$!
        until cat /proc/$lspy/task/*/schedstat | grep -q ' [0-9][0-9][0-9]$'
        do sleep 0.05; done
        kill -STOP $lspy; sleep 0.3; kill -9 $first; wait $first
        echo $((first - 1)) > /proc/sys/kernel/ns_last_pid
        {build('shapes.c')} sort >/dev/null & echo $first $!
        kill -CONT $lspy; sleep 0.3; kill $lspy; wait $lspy"""
    shell = targets.start(*namespace, "sh", "-c", script)
    first, second = shell.read_line().split()
    profile = result(shell, tmp_path)
    assert first == second
    assert profile.count(lambda s: s.has("spin")) and not profile.count(lambda s: s.has("sort"))


def test_a_binary_is_read_once_for_all_processes(targets, tmp_path):
    command = f"{program('luajit')} {SOURCES / 'calls.lua'}"
    shell = targets.start("sh", "-c", f"{command} & {command} & {command} & wait", ready="ready")
    recorder = targets.start(LSPY, "record", *FAST, "-s", "-o", tmp_path / "out.pb.gz", "-p",
                             shell.pid)
    shell.read_until("ready"), shell.read_until("ready")
    wait_for_ticks(recorder, 100)
    maps = Path(f"/proc/{recorder.pid}/maps")
    assert wait_until(lambda: maps.read_text().count("bin/luajit")) == 1
    recorder.send_signal(signal.SIGINT)
    profile = result(recorder, tmp_path)
    assert len({s.labels["pid"] for s in profile.samples if s.has("fib")}) == 3
