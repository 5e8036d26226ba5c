"""`lspy record` as a command: input, statuses, signals, and what it says."""
import json
import os
import pty
import re
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.lspy import (FAST, LSPY, having, lspy, parked_stacks, record, record_until,
                          wait_for_ticks)
from support.packages import program
from support.profile import Profile
from support.targets import PATIENCE, build, cpu_seconds, state, wait_for_cpu, wait_until


@pytest.fixture
def busy(targets):
    return targets.start(build("shapes.c"), ready="ready")


def wait_for_samples(recorder, target):
    """Ticks alone prove no sample, since the target may have had no CPU during them."""
    wait_for_ticks(recorder)
    wait_for_cpu(target.pid, 0.1)


@pytest.mark.parametrize("arguments, status, message", [
    ([], 2, "nothing to profile"),
    (["-p", "4194303"], 4, "no such process: 4194303"),
    (["-p", "nginx"], 2, "'nginx' is not a process id"),
    (["-p", "0"], 2, "not a process id"),
    (["-p", "1", "true"], 2, "either -p or a command"),
    (["-p"], 2, "-p needs a value"),
    (["-r", "0", "true"], 2, "a rate from 1 to 10000"),
    (["-r", "nan", "true"], 2, "a rate from 1 to 10000"),
    (["-r", "10001", "true"], 2, "a rate from 1 to 10000"),
    (["-d", "soon", "true"], 2, "a duration such as 0.5, 30s or 5m, not 'soon'"),
    (["-d", "-1", "true"], 2, "a duration"),
    (["--max-depth", "0", "true"], 2, "--max-depth needs"),
    (["--max-overhead", "101", "true"], 2, "a percentage"),
    (["--unwinder", "magic", "true"], 2, "libunwind"),
    (["--frobnicate", "true"], 2, "unknown option '--frobnicate'"),
    (["-Z", "true"], 2, "unknown option '-Z'"),
    (["-f", "gif", "true"], 2, "gif"),
    (["-o", "/no/such/folder/out.pb.gz", "touch", "ran"], 125, "/no/such/folder"),
    (["-o", "/no/such/folder/out.pb.gz", "-p", str(os.getpid())], 1, "/no/such/folder"),
    (["no-such-program"], 127, "cannot run no-such-program"),
    (["4121"], 127, "use -p 4121"),
    (["/etc/passwd"], 126, "cannot run /etc/passwd"),
], ids=lambda value: "-" if isinstance(value, list) else None)
def test_bad_input_gets_one_message(tmp_path, arguments, status, message):
    done = lspy("record", *arguments, status=status, cwd=tmp_path)
    assert message in done.stderr and done.stderr.count("lspy: ") == 1
    assert done.stdout == "" and not list(tmp_path.iterdir())


@pytest.mark.parametrize("content, message", [
    (b"", "not an ELF binary"), (b"#!/bin/sh\n" * 9, "not an ELF binary"),
    (b"\x7fELF\x01\x01\x01" + bytes(99), "32-bit"), (b"\x7fELF\x02\x01\x01" + bytes(20), "damaged"),
], ids=["empty", "script", "32-bit", "cut"])
def test_inspect_names_what_is_wrong_with_a_file(tmp_path, content, message):
    (tmp_path / "file").write_bytes(content)
    assert message in lspy("inspect", tmp_path / "file", status=1).stderr


def test_inspect_without_a_runtime(busy):
    assert "no LuaJIT, Lua or Ruby" in lspy("inspect", busy.args[0], status=1).stderr
    assert "native profile" in lspy("inspect", "-p", busy.pid, status=1).stderr


def test_inspect_gives_each_field_with_its_origin():
    [found] = json.loads(lspy("inspect", "-j", program("luajit")).stdout)["runtimes"]
    text = lspy("inspect", program("luajit")).stdout
    assert found["runtime"] == "luajit" and not found["validated"]
    assert "disassembly" in {field["origin"] for field in found["fields"]}
    for field in found["fields"]:
        value = "-" if field["value"] is None else f"{field['value']:#x}"
        assert re.search(rf"^  {re.escape(field['name'])} +{value}  {field['origin']}$", text, re.M)


@pytest.mark.parametrize("script, status", [("exit 7", 7), ("kill -SEGV $$", 139), (":", 0)])
def test_the_commands_status_is_lspys(tmp_path, script, status):
    for _ in range(10):
        done = lspy("record", "sh", "-c", f"ulimit -c 0; {script}", status=status, cwd=tmp_path)
        assert "no samples" in done.stderr or list(tmp_path.iterdir())


def test_the_status_survives_an_ignored_sigchld(tmp_path):
    lspy("record", "sh", "-c", "exit 7", status=7, cwd=tmp_path,
         preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))


def test_the_command_inherits_everything(tmp_path):
    def arrange():
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])

    options = {"preexec_fn": arrange, "cwd": tmp_path, "input": "typed\n", "text": True}
    for command in (["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"], ["env"], ["cat"],
                    ["cat", "/proc/self/limits"], ["ls", "/proc/self/fd"]):
        alone = subprocess.run(command, capture_output=True, **options).stdout
        assert lspy("record", "-q", *command, stdin=None, **options).stdout == alone


def test_after_the_duration_it_saves_and_keeps_waiting(targets, tmp_path):
    output = tmp_path / "out.pb.gz"
    wrapper = targets.start(LSPY, "record", "--idle", "-d", "0.3", "-o", output,
                            "sh", "-c", "read line; exit 9")
    wait_until(output.exists)
    assert wrapper.poll() is None
    wrapper.send_line()
    assert wrapper.wait() == 9 and Profile(output.read_bytes()).count()


COUNTER = """
import signal, sys
names = "INT TERM HUP USR1 USR2 TTIN RTMIN".split()
wanted = [getattr(signal, "SIG" + name) for name in names] + [signal.SIGRTMAX]
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGRTMAX:
    print(int(number), flush=True)
"""


@pytest.mark.parametrize("to_group", [False, True])
def test_signals_are_passed_on_once(targets, tmp_path, to_group):
    wrapper = targets.start(LSPY, "record", "--idle", "-o", tmp_path / "out.pb.gz",
                            sys.executable, "-c", COUNTER, ready="ready")
    wait_until(lambda: len(Path(f"/proc/{wrapper.pid}/task/{wrapper.pid}/children")
                           .read_text().split()) == 2)
    numbers = [signal.SIGRTMIN, signal.SIGUSR1, signal.SIGUSR2, signal.SIGINT, signal.SIGTERM,
               signal.SIGHUP] + ([] if to_group else [signal.SIGTTIN])
    for number in numbers:
        (os.killpg if to_group else os.kill)(wrapper.pid, number)
        assert wrapper.read_line() == str(int(number))
    wrapper.send_signal(signal.SIGRTMAX)
    assert wrapper.stdout.read() == b"" and wrapper.wait() == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_under_sudo_the_command_runs_as_the_user(tmp_path):
    sudo = {**os.environ, "SUDO_UID": "4321", "SUDO_GID": "8765", "SUDO_USER": "someone"}
    command = ("sh", "-c", "id -u; id -G")
    assert lspy("record", *command, env=sudo, cwd=tmp_path).stdout == "4321\n8765\n"
    assert lspy("record", "--no-drop-root", *command, env=sudo, cwd=tmp_path).stdout[:2] == "0\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_saves_the_profile(targets, busy, tmp_path, number):
    recorder = targets.start(LSPY, "record", *FAST, "-p", busy.pid, "-o", tmp_path / "out.pb.gz")
    wait_for_samples(recorder, busy)
    recorder.send_signal(number)
    assert recorder.wait() == 0 and busy.poll() is None
    assert Profile((tmp_path / "out.pb.gz").read_bytes()).hottest().has("main", "spin")


def test_usr1_then_term_gives_two_files(targets, busy, tmp_path):
    recorder = targets.start(LSPY, "record", *FAST, "-p", busy.pid, cwd=tmp_path,
                             stderr=subprocess.PIPE)
    wait_for_samples(recorder, busy)
    recorder.send_signal(signal.SIGUSR1)
    wait_until(lambda: list(tmp_path.glob("*.pb.gz")))
    wait_for_cpu(busy.pid, 0.2)
    recorder.terminate()
    assert recorder.wait() == 0

    files = sorted(tmp_path.iterdir())
    assert all(re.fullmatch(rf"lspy-shapes-{busy.pid}-\d{{8}}-\d{{6}}\.pb\.gz", file.name)
               for file in files)
    first, second = (Profile(file.read_bytes()).count() for file in files)
    assert 0 < first < second
    assert not re.search(b"[\r\033]", recorder.stderr.read())


def test_it_ends_when_the_target_does(targets, busy, tmp_path):
    recorder = targets.start(LSPY, "record", *FAST, "-p", busy.pid, "-o", tmp_path / "out.pb.gz")
    wait_for_samples(recorder, busy)
    busy.kill()
    assert recorder.wait() == 0 and state(busy.pid) == "Z"
    assert "exited" in lspy("record", "-p", busy.pid, status=4, cwd=tmp_path).stderr


def test_the_closing_lines_are_in_the_profile_too(busy):
    profile = record_until(busy.pid, having(), seconds=0.3)
    for pattern in (rf"{profile.count()} samples of CPU time in {profile.duration:.1f} s, "
                    r"at \d+ Hz of the 1999",
                    r"100\.0% of stacks whole; target held \d+\.\d+% of the time"):
        assert re.search(pattern, profile.stderr) and re.search(pattern, str(profile.comments))
    assert "profile.pb.gz" in profile.stderr and "with: lspy report" in profile.stderr
    assert profile.mappings[0] == busy.args[0]
    assert record_until(busy.pid, having(), "-q").stderr == ""


def test_several_processes_and_outputs(targets, busy, tmp_path):
    other = targets.start(build("shapes.c"), "sort", ready="ready")
    done = lspy("record", *FAST, "--idle", "-d", "500ms", "-p", busy.pid, "-p", other.pid, "-o",
                tmp_path / "a.folded", "-o", tmp_path / "b.pb.gz")
    profile = Profile((tmp_path / "b.pb.gz").read_bytes())
    assert {sample.labels["pid"] for sample in profile.samples} == {str(busy.pid), str(other.pid)}
    lines = (tmp_path / "a.folded").read_text().splitlines()
    assert sum(int(line.rpartition(" ")[2]) for line in lines) == profile.count()
    assert done.stdout == ""


def test_a_terminal_gets_a_progress_line(targets, busy, tmp_path):
    screen, terminal = pty.openpty()
    targets.callback(os.close, screen)
    targets.start(LSPY, "record", "-p", busy.pid, "-o", tmp_path / "out", stdin=terminal,
                  stdout=terminal, stderr=terminal, process_group=None,
                  preexec_fn=lambda: os.login_tty(0))
    os.close(terminal)
    shown = b""
    while len(re.findall(rb"\r\x1b\[Klspy: shapes \(\d+\): \d+ samples in \d+ s", shown)) < 2:
        assert select.select([screen], [], [], PATIENCE)[0], shown
        shown += os.read(screen, 999)


@pytest.mark.parametrize("runtime", ["luajit", "ruby"])
def test_a_runtime_that_has_run_nothing_yet(targets, tmp_path, runtime):
    target = targets.start(program(runtime), "-")
    used = None
    while used != (used := cpu_seconds(target.pid)) or state(target.pid) != "S":
        time.sleep(0.1)
    done = lspy("record", "-d", "0.3", "-p", target.pid, status=5, cwd=tmp_path)
    assert "no samples" in done.stderr and "--idle" in done.stderr
    assert not list(tmp_path.iterdir())
    profile = parked_stacks(target)
    assert profile.share(lambda sample: sample.whole) == 1, profile


def test_a_command_that_stops_itself_gives_the_shell_its_prompt(targets, tmp_path):
    pid, terminal = pty.fork()
    if not pid:
        os.execvp("bash", ["bash", "--norc", "-mc",
                           f"{LSPY} record -q -o {tmp_path}/out sh -c 'kill -TSTP $$; exit 7'; "
                           "test $? = 148 && fg"])
    targets.callback(os.close, terminal)
    wait_until(lambda: state(pid) == "Z", "the shell to finish", timeout=20)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 7


def test_nonblocking_finds_a_runtime_that_is_loaded_later():
    profile = record("--nonblocking", program("ruby"), "-e",
                     "def busy = (rand until Process.times.utime > 0.4); busy")
    assert profile.count(lambda sample: sample.has("Object#busy")), profile
