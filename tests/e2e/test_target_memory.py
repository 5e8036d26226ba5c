"""lspy costs its target no memory, and a long read that is cut short says so."""
import contextlib
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from support.lspy import LSPY, lspy, record, record_enough, wait_for_ticks
from support.packages import missing, program
from support.profile import Profile
from support.targets import SOURCES, build, state, wait_until
from test_privilege import who

PROGRAMS = SOURCES / "memory"
MIB = 1 << 20
FORKS = pytest.mark.parametrize("runtime, script", [("luajit", "forks.lua"), ("ruby", "forks.rb")])
CONTAINER = "0" * 64
LONG_GROUP = ("/kubepods.slice/kubepods-burstable.slice/"
              f"kubepods-burstable-pod{'0' * 36}.slice/cri-containerd-{CONTAINER}.scope")


def private_bytes(pid):
    text = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return int(re.search(r"Private_Dirty: +(\d+)", text)[1]) << 10


def start_clients(targets, count, prefix=()):
    process = targets.start(*prefix, program("luajit"), PROGRAMS / "clients.lua", count,
                            ready="ready")
    process.wait_asleep()
    return process


@FORKS
def test_long_reads_leave_a_workers_pages_shared(targets, runtime, script):
    worker = int(targets.start(program(runtime), PROGRAMS / script).read_line())
    wait_until(lambda: state(worker) == "S")
    before = private_bytes(worker)
    lspy("heap", worker)
    lspy("dump", "--tasks", worker)
    record_enough(worker, 50, "--tasks")
    assert private_bytes(worker) - before < MIB // 4


@FORKS
def test_sampling_leaves_a_workers_pages_shared(targets, runtime, script):
    worker = int(targets.start(program(runtime), PROGRAMS / script, "busy").read_line())
    before = private_bytes(worker)
    profile = record_enough(worker, 1500, among=lambda sample: sample.script)
    assert len({(sample.script[-1].name, sample.script[-1].file)
                for sample in profile.samples if sample.script}) > 300
    assert private_bytes(worker) - before < MIB // 4


def mid_read(**variables):
    return {**os.environ, "LD_PRELOAD": str(build("memory/mid_read.c", "-shared", "-fPIC")),
            "ASAN_OPTIONS": "verify_asan_link_order=0", **variables}


@pytest.mark.parametrize("command", [("heap",), ("dump", "--tasks")], ids=" ".join)
def test_a_target_that_dies_in_the_middle_of_a_read(targets, command):
    process = start_clients(targets, 1000)
    done = lspy(*command, process.pid, env=mid_read(KILL_PID=str(process.pid)), status=4)
    assert "it ended, or executed another program, while it was read" in done.stderr
    assert not done.stdout


def test_sigint_ends_a_search_for_tasks(targets):
    process = start_clients(targets, 1000)
    profile = record("--tasks", "-p", process.pid, env=mid_read())
    # The whole search reads the heap of 90 MiB twice.
    assert int(re.search(r"read afterwards: (\d+)", profile.stderr)[1]) < 30 * MIB


class FakeGroup:
    """A cgroup that only lspy sees, with a limit of 1 GiB."""

    def __init__(self, folder, version, path):
        self.limit, self.usage = (("memory.max", "memory.current") if version == 2 else
                                  ("memory.limit_in_bytes", "memory.usage_in_bytes"))
        self.group = folder / "groups" / ("" if version == 2 else "memory") / path[1:]
        self.group.mkdir(parents=True)
        (self.group / self.limit).write_text(f"{1024 * MIB}\n")
        (folder / "cgroup").write_text(f"0::{path}\n" if version == 2 else
                                       f"5:pids:/\n4:cpu,memory:{path}\n")
        script = (f"mount --bind {folder}/groups /sys/fs/cgroup && "
                  f'mount --bind {folder}/cgroup /proc/$$/cgroup && exec "$@"')
        self.prefix = ["unshare", "--mount", "sh", "-c", script, "sh"]
        if subprocess.run([*self.prefix, "true"], capture_output=True).returncode:
            missing("needs a mount namespace of its own")

    def leave(self, megabytes):
        (self.group / "new").write_text(f"{(1024 - megabytes) * MIB}\n")
        (self.group / "new").replace(self.group / self.usage)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("path", [f"/system.slice/docker-{CONTAINER}.scope", LONG_GROUP],
                         ids=["docker", "kubernetes"])
def test_the_guard_finds_a_long_cgroup_path(targets, tmp_path, version, path):
    group = FakeGroup(tmp_path, version, path)
    process = start_clients(targets, 10)
    group.leave(3)
    for command in ("heap",), ("dump", "--tasks"):
        done = lspy(*command, process.pid, prefix=group.prefix, status=1)
        assert re.search(r"only 3\.0+ MiB", done.stderr) and not done.stdout


def test_cached_files_count_as_spare(targets, tmp_path):
    group = FakeGroup(tmp_path, 2, "/shop")
    group.leave(0)
    (group.group / "memory.stat").write_text(
        f"anon 1\nfile_mapped {5 * MIB}\ninactive_file {2 * MIB}\nactive_file {15 * MIB}\n")
    done = lspy("heap", start_clients(targets, 10).pid, prefix=group.prefix, status=1)
    assert "only 12.0 MiB" in done.stderr


def test_a_recording_ends_and_is_saved_when_memory_runs_short(targets, tmp_path):
    group = FakeGroup(tmp_path, 2, LONG_GROUP)
    group.leave(1000)
    process = start_clients(targets, 10)
    recorder = targets.start(*group.prefix, LSPY, "record", "--idle", "-p", process.pid,
                             "-o", tmp_path / "out.pb.gz", stderr=subprocess.PIPE)
    wait_for_ticks(recorder)
    assert Path(f"/proc/{recorder.pid}/oom_score_adj").read_text() == "1000\n"
    group.leave(2)
    assert b"sampling ends here: only 2.0 MiB of memory" in recorder.communicate(timeout=60)[1]
    assert recorder.returncode == 0 and Profile((tmp_path / "out.pb.gz").read_bytes()).count()


def test_a_wrapped_command_does_not_volunteer_for_the_oom_killer():
    done = lspy("record", "-o", os.devnull, "--", "cat", "/proc/self/oom_score_adj")
    assert done.stdout == Path("/proc/self/oom_score_adj").read_text()


@pytest.fixture
def container():
    """A real memory cgroup: its folder, and the names of its limit and its usage."""
    own = re.search(r"^\d+:memory:(.*)", Path("/proc/self/cgroup").read_text(), re.M)
    parent = Path(f"/sys/fs/cgroup/memory{own[1]}" if own else "/sys/fs/cgroup")
    files = ("memory.limit_in_bytes", "memory.usage_in_bytes") if own else (
        "memory.max", "memory.current")
    group = parent / f"lspy-test-{os.getpid()}"
    with contextlib.suppress(OSError):
        group.mkdir()
    try:
        if not (group / files[0]).exists():
            pytest.skip("needs a memory cgroup of its own")
        yield group, group / files[0], group / files[1]
    finally:
        with contextlib.suppress(OSError):
            group.rmdir()


@pytest.mark.unsanitized
def test_a_target_in_a_nearly_full_container_survives(container, targets, tmp_path):
    group, limit, usage = container
    inside = ["sh", "-c", f'echo $$ >{group}/cgroup.procs && exec "$@"', "sh"]
    process = start_clients(targets, 100000, inside)
    used = int(usage.read_text())

    limit.write_text(str(used + 64 * MIB))
    text = lspy("dump", "--tasks", process.pid, prefix=inside).stdout
    assert "\n100000 suspended tasks\n\n100000 tasks with the same stack:\n" in text
    listed = json.loads(lspy("dump", "--tasks", "-j", process.pid, prefix=inside).stdout)
    assert len(listed[0]["tasks"]) == 100000

    # With their locals no two stacks are equal, so they cannot be merged.
    limit.write_text(str(used + 24 * MIB))
    done = lspy("dump", "--tasks", "--locals", process.pid, prefix=inside, status=1)
    assert "is left to spare" in done.stderr
    assert process.poll() is None
    process.send_signal(signal.SIGKILL)
    process.wait()


@pytest.mark.unsanitized
def test_copying_that_cannot_be_avoided_counts_against_the_targets_limit(container, targets):
    """With CAP_SYS_PTRACE alone, another user's /proc/PID/mem does not open."""
    group, limit, usage = container
    master = targets.start("sh", "-c", f'echo $$ >{group}/cgroup.procs && exec "$@"', "sh",
                           *who(4001), program("luajit"), "-e",
                           (PROGRAMS / "forks.lua").read_text().replace("1, 100 do", "1, 400 do")
                           .replace("arg[1]", "nil"))
    worker = int(master.read_line())
    limit.write_text(str(int(usage.read_text()) + 60 * MIB))

    done = lspy("dump", "--tasks", worker, prefix=who(0, "sys_ptrace"), status=1)
    assert f"run lspy as the user of process {worker}" in done.stderr
    assert state(worker) == "S" and master.poll() is None
    os.kill(worker, signal.SIGKILL)
    wait_until(lambda: state(worker) == "Z")


@pytest.mark.parametrize("runtime, code", [
    ("luajit", "loadstring('print(\"ready\") io.flush() io.read()', '@' .. ('/long'):rep(400))()"),
    ("ruby", "eval('puts :ready; $stdout.flush; sleep', nil, '/long' * 400)")], ids=["lua", "ruby"])
def test_a_path_that_is_cut_shows_it(targets, runtime, code):
    process = targets.start(program(runtime), "-e", code, ready="ready")
    process.wait_asleep()
    frames = json.loads(lspy("dump", "-j", process.pid).stdout)[0]["threads"][0]["frames"]
    (file,) = {frame["file"] for frame in frames if (frame["file"] or "").startswith("/long")}
    assert file.endswith("...")
