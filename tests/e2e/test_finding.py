"""Finding processes: `lspy ps`, --name, and the workers of a master that cannot be read."""
import json
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from support.lspy import FAST, LSPY, Recording, having, lspy
from support.packages import program
from support.profile import Profile
from support.targets import PATIENCE, SOURCES, build, cpu_seconds, wait_until
from test_tree import as_root

WAITING = "lspy: waiting for a process that matches"


@pytest.fixture
def name():
    """No other process on the machine has it, and it is short enough not to be masked."""
    return "t" + "".join(secrets.choice("ghijklmnopqrstuvwxyz") for _ in range(10))


@pytest.fixture
def nobody():
    """The command that runs lspy as that user, and a folder that it may write to."""
    become = as_root(program("setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        yield (*become, shutil.copy(LSPY, folder)), Path(folder)


def tell(target, line):
    target.send_line(line)
    target.read_until("done")


def start_ruby(targets, title=None):
    target = targets.start(program("ruby"), "--disable-gems", SOURCES / "ruby/titled.rb",
                           ready="ready")
    if title:
        tell(target, f"title {title}")
    return target


def pids_of(profile):
    return {int(sample.labels["pid"]) for sample in profile.samples}


def saved(recorder, path, is_enough):
    """Has a running lspy save its profile until that is enough."""
    def look():
        assert recorder.poll() is None, "lspy ended early"
        recorder.send_signal(signal.SIGUSR1)
        time.sleep(0.05)
        return path.exists() and is_enough(Profile(path.read_bytes()))

    wait_until(look, "the samples")
    return Profile(path.read_bytes())


def test_it_waits_and_follows_replacements(targets, tmp_path, name):
    path = tmp_path / "out.pb.gz"
    recorder = targets.start(LSPY, "record", "--idle", "-o", path, "--name", name,
                             stderr=subprocess.STDOUT)
    while not recorder.read_line().startswith(WAITING):
        pass
    bystander, first = start_ruby(targets), start_ruby(targets, f"{name}: worker")
    saved(recorder, path, lambda profile: first.pid in pids_of(profile))
    first.kill()
    first.wait()

    # This one matches only after an exec.
    (tmp_path / name).symlink_to(program("luajit"))
    second = start_ruby(targets)
    second.send_line(f"exec {tmp_path / name} -e io.read()")
    profile = saved(recorder, path, lambda profile: profile.count(lambda s: s.has("io.read")))
    assert pids_of(profile) == {first.pid, second.pid} and bystander.poll() is None
    recorder.terminate()
    assert recorder.wait(PATIENCE) == 0


@pytest.mark.parametrize("options", [(), ("-s",)])
def test_time_from_before_the_match_is_left_out(targets, name, options):
    early, late = start_ruby(targets, name), start_ruby(targets)
    recording = Recording(targets, *options, "--name", name)
    early.send_line("burn 600")
    recording.wait_for(having())
    early.kill()
    tell(late, "burn 0.3")
    before = cpu_seconds(late.pid)
    tell(late, f"title {name}")

    def is_sampled(profile):
        tell(late, "burn 0.02")
        return profile.count(lambda s: s.labels["pid"] == str(late.pid) and s.has("Object#burn"))

    recording.wait_for(is_sampled)
    profile = recording.finish()
    seen = sum(s.nanoseconds for s in profile.samples if s.labels["pid"] == str(late.pid)) / 1e9
    assert 0 < seen < cpu_seconds(late.pid) - before + 0.1


def test_it_never_matches_what_has_started_it(tmp_path, name):
    shell = tmp_path / name
    shell.symlink_to(program("sh"))
    (tmp_path / f"{name}-lspy").symlink_to(LSPY)
    for command in "dump", "heap", "record -d 0.1", "stalls -d 0.1", "top -d 0.1":
        done = subprocess.run([shell, "-c", f"./{name}-lspy {command} --name {name}; exit $?"],
                              cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == 4 and "no process matches" in done.stderr, done.stderr


def test_arguments_do_not_match_but_a_script_does(targets, tmp_path, name):
    script = tmp_path / f"{name}.lua"
    script.write_text("print('ready') io.stdout:flush() io.read()")
    runner = targets.start(program("luajit"), script, ready="ready")
    targets.start(program("luajit"), "-e", script.read_text(), "/dev/null", name, ready="ready")
    targets.start(program("tail"), "-f", script)
    dump = json.loads(lspy("dump", "-j", "--name", name).stdout)
    assert [process["pid"] for process in dump] == [runner.pid]


def test_the_heaps_of_all_that_match(targets, name):
    pids = {start_ruby(targets, f"{name} {number}").pid for number in range(2)}
    rows = json.loads(lspy("heap", "-j", "--by", "pid", "--name", f"^{name}").stdout)["rows"]
    assert {int(row["name"]) for row in rows} == pids


@pytest.mark.parametrize("arguments, message", [
    (["record", "--name", "^$a", "true"], "either --name or a command"),
    (["dump", "--name", "^$a", "1"], "either a pid or --name"),
    (["dump", "--name", "^$a", "--core", "core"], "either a process or --core"),
    (["top", "--name", "("], "--name '(' is no regular expression"),
    (["stalls", "--name", ""], "--name needs"),
    (["ps", "ruby"], "takes no argument"),
])
def test_usage(arguments, message):
    assert message in lspy(*arguments, status=2).stderr


def test_the_workers_of_an_unreadable_master(targets, nobody):
    command, folder = nobody
    master = targets.start(build("root_master.c"))
    first = int(master.read_line())
    path = folder / "out.pb.gz"
    recorder = targets.start(*command, "record", *FAST, "--idle", "-o", path, "-s", "-p",
                             master.pid, stderr=subprocess.STDOUT)
    while "it runs as root" not in (line := recorder.read_line()):
        pass
    assert "left out" in line
    saved(recorder, path, lambda profile: first in pids_of(profile))
    master.send_line()
    second = int(master.read_line())
    profile = saved(recorder, path, lambda profile: second in pids_of(profile))
    assert pids_of(profile) == {first, second}

    dump = subprocess.check_output([*command, "dump", "-j", "-s", str(master.pid)])
    assert [process["pid"] for process in json.loads(dump)] == [second]
    assert subprocess.run([*command, "dump", str(master.pid)]).returncode == 3
    master.stdin.close()
    recorder.communicate(timeout=PATIENCE)
    assert recorder.returncode == 0


def test_a_match_that_cannot_be_read(targets, nobody, name):
    command, folder = nobody
    target = start_ruby(targets, name)
    for options in ("--name", name), ("-s", "--name", name), ("-s", "-p", str(target.pid)):
        done = subprocess.run([*command, "record", "-d", "0.1", *options], cwd=folder,
                              capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == 3 and "it runs as root" in done.stderr, done.stderr


def test_ps(nobody):
    """In a pid namespace of its own, so that the list is known."""
    command, folder = nobody
    namespace = as_root(program("unshare"), "--pid", "--fork", "--mount-proc", "--kill-child")
    replaced = shutil.copy(program("luajit"), folder / "replaced")
    (folder / "child.lua").write_text("print('child') io.stdout:flush() io.read()")
    other = " ".join(map(str, command))
    (folder / "server.rb").write_text(f"""
        children = ["sh -c 'luajit child.lua --password hunter; :'", %w[{replaced} child.lua]]
        pipes = children.map {{ |child| IO.popen(child, "r+").tap(&:gets) }}
        File.delete("{replaced}")
        $0 = "shop \\e[31m ann@example.org --token hunter"
        system("{LSPY} ps -j; {other} ps -j; {LSPY} ps; {other} ps")""")
    lines = subprocess.check_output([*namespace, program("ruby"), "server.rb"], cwd=folder,
                                    text=True, timeout=PATIENCE).splitlines()
    as_owner, as_nobody = map(json.loads, lines[:2])

    assert [(row["runtime"], row["title"], row["parent"], row["readable"]) for row in as_owner] == [
        ("ruby", "shop \\x1b[:id :id", None, True), ("luajit", "luajit child.lua", 1, True),
        ("luajit", "replaced", 1, True)]
    version = subprocess.check_output([program("ruby"), "-e", "print RUBY_VERSION"], text=True)
    assert as_owner[0]["version"] == f"Ruby {version}"
    assert [(row["pid"], row["runtime"], row["readable"]) for row in as_nobody] == [
        (row["pid"], None, False) for row in as_owner[:2]]
    assert all("it runs as root" in row["reason"] for row in as_nobody)
    text = "\n".join(lines[2:])
    assert " \\_ luajit child.lua" in text and "1 and 1 more: it runs as root" in text
    assert "hunter" not in text and "\x1b" not in text
