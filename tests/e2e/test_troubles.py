"""Whatever befalls lspy, its command runs on, gets its signals, and gives lspy its status."""
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.kernels import simulated
from support.lspy import FAST, LSPY, lspy, wait_for_ticks
from support.packages import missing, program
from support.profile import Profile
from support.targets import build

# A sanitizer has limits and handlers of its own.
pytestmark = pytest.mark.unsanitized

AS_PID_1 = ("unshare", "--pid", "--fork", "--mount-proc", "--kill-child")
as_any_pid = pytest.mark.parametrize("prefix", [(), AS_PID_1], ids=["plain", "pid-1"])

# It keeps making new code, so that lspy keeps needing memory.
UNTIL_SIGNALLED = """
trap('USR2') { exit 42 }
puts :ready
$stdout.flush
def work = 2000.times { rand }
loop.with_index { |_, round| eval("def step#{round} = work; step#{round}") }
"""


def need_root():
    if os.geteuid() != 0 or subprocess.run([*AS_PID_1, "true"], capture_output=True).returncode:
        missing("needs root with all capabilities")


def wrap(targets, tmp_path, prefix=(), env=None):
    """Returns the process that was started, and lspy's pid."""
    if prefix:
        need_root()
    variables = [f"{name}={value}" for name, value in (env or {}).items()
                 if name not in os.environ]
    outer = targets.start(*prefix, "env", *variables, LSPY, "record", *FAST, "-o", tmp_path / "out",
                          program("ruby"), "--disable-gems", "-e", UNTIL_SIGNALLED, ready="ready",
                          stderr=subprocess.STDOUT)
    children = Path(f"/proc/{outer.pid}/task/{outer.pid}/children")
    return outer, int(children.read_text()) if prefix else outer.pid


def await_words(process, text):
    lines = list(process.preamble)
    while not any(text in line for line in lines):
        lines.append(process.read_line())
    return "\n".join(lines)


@as_any_pid
@pytest.mark.parametrize("mishap, cause", [
    ("segv", "Segmentation fault"), ("overflow", "Segmentation fault"),
    ("memory", "out of memory")])
def test_a_crash_during_a_hold(targets, tmp_path, prefix, mishap, cause):
    outer, pid = wrap(targets, tmp_path, prefix, simulated(MISHAP=mishap, MISHAP_AT=600))
    assert f"sampling crashed ({cause})" in await_words(outer, "wrote")
    os.kill(pid, signal.SIGUSR2)
    assert outer.wait(60) == 42
    assert Profile((tmp_path / "out").read_bytes()).count() > 100


def test_a_fault_signal_from_outside_ends_only_the_sampling(targets, tmp_path):
    outer, pid = wrap(targets, tmp_path)
    wait_for_ticks(outer, 1000)
    os.kill(pid, signal.SIGSEGV)
    await_words(outer, "wrote")
    os.kill(pid, signal.SIGUSR2)
    assert outer.wait(60) == 42


@as_any_pid
def test_a_crash_while_saving(targets, tmp_path, prefix):
    twice = simulated(MISHAP="segv", MISHAP_AT=300, THEN="segv")
    outer, pid = wrap(targets, tmp_path, prefix, twice)
    await_words(outer, "cannot save the profile; the command runs on")
    os.kill(pid, signal.SIGUSR2)
    assert outer.wait(60) == 42


BUSY = "local stop = os.clock() + 0.3 while os.clock() < stop do end os.exit(42)"


@pytest.mark.parametrize("limit", [
    *(f"--nofile={count}" for count in (8, 12, 16, 24)), "--fsize=0",
    *(f"--as={megabytes << 20}" for megabytes in (20, 28, 36, 48, 64))])
def test_at_any_limit_the_status_is_the_commands(tmp_path, limit):
    lspy("record", *FAST, "-o", tmp_path / "out", program("luajit"), "-e", BUSY,
         prefix=["prlimit", limit], status=42)


def test_few_files_are_enough_for_a_profile(tmp_path):
    lspy("record", *FAST, "-o", tmp_path / "out", program("luajit"), "-e", BUSY,
         prefix=["prlimit", "--nofile=16"], status=42)
    assert Profile((tmp_path / "out").read_bytes()).count(lambda sample: sample.script)


def test_a_profile_that_cannot_be_written_leaves_the_status():
    done = lspy("record", *FAST, "-o", "/dev/full", program("luajit"), "-e", BUSY, status=42)
    assert "No space left" in done.stderr


def test_the_command_runs_without_proc(tmp_path):
    need_root()
    done = lspy("record", "-o", tmp_path / "out", "sh", "-c", "exit 42", status=42,
                prefix=["unshare", "--pid", "--fork"])
    assert "/proc" in done.stderr


@pytest.fixture
def run_as_a_limited_user():
    """Each test has a user of its own, since the limit counts all of a user's processes."""
    need_root()
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        for file in LSPY, build("greedy_pool.c"):
            shutil.copy(file, folder)
        user = 100000 + os.getpid()

        def run(prefix, processes, *command):
            done = subprocess.run(
                [*prefix, "setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups",
                 "prlimit", f"--nproc={processes}", "./lspy", "record", *FAST, "-r", "499", "-o",
                 "out", *command], cwd=folder, capture_output=True, text=True, timeout=60)
            assert done.returncode == 42, done.stderr
            return Profile(Path(folder, "out").read_bytes())

        yield run


@as_any_pid
def test_sampling_goes_on_while_the_command_takes_every_process(run_as_a_limited_user, prefix):
    profile = run_as_a_limited_user(prefix, 20, "./greedy_pool")
    for phase in "before", "at_the_limit", "after":
        assert profile.count(lambda s: s.whole and s.has(phase)), profile


def test_with_no_process_to_spare_it_samples_without_stops(run_as_a_limited_user):
    profile = run_as_a_limited_user((), 2, program("luajit"), "-e", BUSY)
    assert "cannot start a thread" in str(profile.comments)
    assert profile.count(lambda sample: sample.script), profile
