"""Following forks, execs, daemons and libraries."""
import os
import subprocess
from pathlib import Path

from support.lspy import FAST, LSPY, Recording, having, record, record_enough, record_runs
from support.packages import missing, program
from support.profile import Profile
from support.targets import SOURCES, build


def attached(targets, target, *options):
    recording = Recording(targets, *options, "-p", target.pid)
    target.send_line()
    return recording


def test_replaced_workers_appear_and_leave_no_files_open(targets):
    master = targets.start(build("lifecycle.c"), "workers", 1000000, ready="ready")
    recording = attached(targets, master, "-s")
    open_files = []
    for _ in range(19):
        master.read_line()
        open_files.append(len(os.listdir(f"/proc/{recording.process.pid}/fd")))
    recording.wait_for(lambda profile: len(
        {sample.labels["pid"] for sample in profile.samples if sample.has("main", "serve")}) / 17)
    recording.finish()
    # A helper's binary stays cached, and an ended worker takes a tick to go.  A leak would add 14.
    assert min(open_files[-5:]) <= max(open_files[:5]) + 8


def test_without_the_option_children_are_left_out():
    profile = record("--idle", build("lifecycle.c"), "workers", 3)
    assert len({sample.labels["pid"] for sample in profile.samples}) == 1


def test_present_descendants(targets):
    shell = targets.start("sh", "-c", f"sh -c '{build('shapes.c')}; :'; :", ready="ready")
    assert record_enough(shell.pid, 20, "-s").hottest().has("main", "spin")


def test_a_daemon_of_the_command():
    profile = record_runs(having(lambda s: s.has("daemon_work")), "-s", build("lifecycle.c"),
                          "daemon")
    assert profile.share(lambda s: s.has("_start", "main"), lambda s: s.has("daemon_work")) == 1


def test_a_daemon_of_an_attached_process(targets):
    target = targets.start(build("lifecycle.c"), "daemon", ready="ready")
    profile = attached(targets, target, "-s").result()
    assert profile.hottest(lambda s: s.has("daemon_work")).labels["pid"] != str(target.pid)


def test_execs_are_followed_from_runtime_to_runtime():
    lua = "function in_lua() local t = os.clock() + .3 while os.clock() < t do end end in_lua()"
    ruby = "def in_ruby = (rand until Process.times.utime > 0.4); in_ruby; exec(*ARGV)"
    profile = record("sh", "-c", 'exec "$@"', "-", program("ruby"), "-e", ruby, "--",
                     program("luajit"), "-e", lua)
    assert len({sample.labels["pid"] for sample in profile.samples}) == 1
    assert profile.count(lambda s: s.has("_start", "Object#in_ruby")), profile
    assert profile.count(lambda s: s.has("_start", "in_lua")), profile


def test_a_library_at_a_reused_address_has_its_own_names(targets):
    libraries = [build("plugin.c", "-shared", "-fPIC", "-DWORK=one", "-O1"),
                 build("plugin.c", "-shared", "-fPIC", "-DWORK=two")]
    target = targets.start(build("lifecycle.c"), "dlopen", *libraries, ready="ready")
    profile = attached(targets, target).result()
    for caller, right, wrong in ("via_first", "one", "two"), ("via_second", "two", "one"):
        assert profile.count(lambda s: s.has(caller, "plugin_entry", right)), profile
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
    profile = record_enough(shell.pid, 100, "-s", prefix=powerless)
    assert profile.share(lambda s: s.has("main", "sort")) == 1
    assert "(confine): it is not dumpable" in profile.stderr


def test_a_reused_pid_is_never_attached(targets, tmp_path):
    """In a pid namespace of its own, where the next id can be chosen."""
    namespace = as_root(program("unshare"), "--pid", "--fork", "--mount-proc", "--kill-child")
    script = f"""
        {build('shapes.c')} spin >/dev/null & first=$!
        {program('sleep')} 1000 & other=$!
        {LSPY} record {' '.join(FAST)} -o {tmp_path}/out.pb.gz -p $first -p $other & lspy=$!
        until cat /proc/$lspy/task/*/schedstat | grep -q ' [0-9][0-9][0-9][0-9]*$'
        do sleep 0.05; done
        until [ -e {tmp_path}/out.pb.gz ]; do kill -USR1 $lspy; sleep 0.05; done
        kill -STOP $lspy; sleep 0.3; kill -9 $first; wait $first
        echo $((first - 1)) > /proc/sys/kernel/ns_last_pid
        {build('shapes.c')} sort >/dev/null & echo $first $!
        kill -CONT $lspy; sleep 0.3; kill $lspy; wait $lspy"""
    shell = targets.start(*namespace, "sh", "-c", script)
    first, second = shell.read_line().split()
    assert shell.wait(60) == 0 and first == second
    profile = Profile((tmp_path / "out.pb.gz").read_bytes())
    assert profile.count(lambda s: s.has("spin")) and not profile.count(lambda s: s.has("sort"))


def test_a_binary_is_read_once_for_all_processes(targets):
    command = f"{program('luajit')} {SOURCES / 'calls.lua'}"
    shell = targets.start("sh", "-c", f"{command} & {command} & {command} & wait", ready="ready")
    recording = Recording(targets, "-s", "-p", shell.pid)
    recording.wait_for(lambda profile: len(
        {sample.labels["pid"] for sample in profile.samples if sample.has("fib")}) == 3)
    assert Path(f"/proc/{recording.process.pid}/maps").read_text().count("bin/luajit") == 1
