"""Neither lspy nor its target has the CPU that it wants."""
import contextlib
import os
import subprocess
from pathlib import Path

import pytest

from support.lspy import LSPY, lspy, wait_for_ticks
from support.packages import program
from support.profile import Profile
from support.targets import ON_FIRST_CPU, SOURCES, build, wait_until


def starve(targets, pid):
    """Leaves the process under a hundredth of one CPU.  Returns what keeps that CPU busy."""
    hogs = [targets.start(*ON_FIRST_CPU, build("shapes.c"), ready="ready") for _ in range(2)]
    for task in Path(f"/proc/{pid}/task").iterdir():
        os.sched_setaffinity(int(task.name), os.sched_getaffinity(hogs[0].pid))
        os.setpriority(os.PRIO_PROCESS, int(task.name), 19)
    return hogs


@pytest.fixture
def lua(targets):
    return targets.start(program("luajit"), SOURCES / "calls.lua", ready="ready")


def test_a_starved_lspy_stops_no_thread_and_says_so(targets, lua, tmp_path):
    recorder = targets.start(LSPY, "record", "-r", 999, "-o", tmp_path / "out.pb.gz", "-p", lua.pid,
                             stderr=subprocess.STDOUT)
    wait_for_ticks(recorder)
    hogs = starve(targets, recorder.pid)
    while "lspy is being kept from its CPU" not in recorder.read_line():
        pass
    for hog in hogs:
        hog.kill()
    recorder.terminate()
    assert recorder.wait() == 0
    assert "lspy stopped no thread" in str(Profile((tmp_path / "out.pb.gz").read_bytes()).comments)


@contextlib.contextmanager
def cpu_quota(microseconds_of_100_ms):
    """A prefix that runs a command in a cgroup of its own."""
    first_version = Path("/sys/fs/cgroup/cpu")
    root = first_version if first_version.exists() else first_version.parent
    group = root / f"lspy-{os.getpid()}"
    with contextlib.ExitStack() as stack:
        try:
            group.mkdir()
            stack.callback(wait_until, lambda: subprocess.run(["rmdir", group]).returncode == 0)
            name = "cpu.cfs_quota_us" if first_version.exists() else "cpu.max"
            (group / name).write_text(str(microseconds_of_100_ms))
        except OSError as error:
            pytest.skip(f"no cgroup can be made here: {error}")
        yield "sh", "-c", f'echo $$ >{group}/cgroup.procs && exec "$@"', "sh"


def test_lspy_keeps_well_within_its_cpu_quota(targets, lua):
    with cpu_quota(10_000) as prefix:
        recorder = targets.start(*prefix, LSPY, "record", "-r", 5000, "--max-overhead", 100, "-o",
                                 "/dev/null", "-p", lua.pid, stderr=subprocess.STDOUT)
        try:
            while "near lspy's own CPU limit" not in recorder.read_line():
                pass
        finally:
            recorder.kill()


def test_dump_waits_for_a_thread_that_is_kept_from_its_cpu(targets, lua):
    starve(targets, lua.pid)
    for _ in range(3):
        assert "calls.lua" in lspy("dump", lua.pid).stdout


def test_dump_waits_for_the_hold_of_another_lspy(targets):
    target = targets.start(build("shapes.c"), "deep", 200, ready="ready")
    recorder = targets.start(LSPY, "record", "-r", 2000, "--max-overhead", 40, "--unwinder",
                             "libunwind", "-o", "/dev/null", "-p", target.pid)
    wait_for_ticks(recorder)
    for _ in range(10):
        shown = lspy("dump", target.pid).stdout
        assert "_start" in shown and "(running)" in shown, shown
