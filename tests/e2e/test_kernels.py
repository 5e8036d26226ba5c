"""Old, thin and failing kernels, simulated by a library that is preloaded into lspy."""
import errno
import os
import re
import signal
import subprocess

import pytest

from support.kernels import THIN, simulated, thin_and_bare
from support.lspy import FAST, LSPY, having, lspy, record, record_all_of, record_runs, record_until
from support.packages import program
from support.targets import SOURCES, build, figures, stat_fields, state, wait_for_cpu, wait_until

STACK_START = 25  # in stat_fields()
odd_waits = pytest.mark.parametrize("wait", ["old", "event", "killed"])


@odd_waits
def test_an_odd_wait_gives_whole_stacks_of_every_thread(targets, wait):
    first = targets.start(build("shapes.c"), "spin", ready="ready")
    other = targets.start(build("shapes.c"), "leaderless", ready="ready")
    wait_until(lambda: state(other.pid) == "Z")
    each = [lambda s, pid=pid: s.labels["pid"] == str(pid) for pid in (first.pid, other.pid)]
    profile = record_all_of(first.pid, each, "-p", other.pid, samples=200, env=simulated(WAIT=wait))
    assert profile.share(lambda s: s.whole and s.has("spin")) == 1, profile


@odd_waits
def test_an_odd_wait_loses_no_signal_and_causes_no_eintr(wait):
    signals = record(build("signal_count.c"), 3000, "spin", env=simulated(WAIT=wait))
    assert figures(signals.stdout) == {"received": 3000, "wrong": 0}
    loop = record_runs(having(lambda s: s.has("work")), build("event_loop.c"), 1, 50, 1,
                       env=simulated(WAIT=wait))
    assert figures(loop.stdout)["failed"] == 0


def test_an_old_wait_does_not_take_the_status_of_the_command():
    for _ in range(20):
        lspy("record", "-r", 10000, "--max-overhead", 100, "-o", "/dev/null", program("luajit"),
             "-e", "while os.clock() < 0.02 do end os.exit(7)", status=7, env=simulated(WAIT="old"))


FAILURES = [{"FAIL": call} for call in ("SEIZE", "INTERRUPT", "waitid", "GETREGSET", "DETACH")] + [
    {"FAIL": "GETSIGINFO", "WAIT": "event"}]


def failure_name(failure):
    return failure.get("FAIL") or failure["WAIT"]


@pytest.mark.parametrize("failure", [*FAILURES, {"WAIT": "deaf"}], ids=failure_name)
def test_holds_that_keep_failing_are_given_up_with_the_reason(targets, failure):
    target = targets.start(program("luajit"), SOURCES / "calls.lua", ready="ready")
    profile = record_all_of(target.pid, [lambda s: s.has("[truncated: thread not stopped]", "fib")],
                            env=simulated(**failure))
    call = failure.get("FAIL", "waitid")
    assert re.search(rf"in a row to stop a thread failed \(\w*{call}: ", profile.stderr)
    assert state(target.pid) == "R"
    assert f"{call}: " in lspy("doctor", "-p", target.pid, env=simulated(**failure)).stdout


@pytest.mark.parametrize("failure", FAILURES[2:], ids=failure_name)
def test_a_failed_hold_keeps_the_signal_and_the_restart(failure):
    env = simulated(**failure, FAIL_EVERY=7 if failure["FAIL"] != "waitid" else 101)
    signals = record(build("signal_count.c"), 3000, "spin", env=env)
    assert figures(signals.stdout) == {"received": 3000, "wrong": 0}
    loop = record("--idle", build("ping_pong.c"), 1, "epoll", env=env)
    assert figures(loop.stdout)["failed"] == 0


def test_failed_holds_count_against_the_overhead(targets):
    target = targets.start(build("shapes.c"), "spin", ready="ready")
    recorder = targets.start(LSPY, "record", "--idle", "-o", "/dev/null", "-p", target.pid,
                             env=simulated(WAIT="deaf"), stderr=subprocess.STDOUT)
    # The first stall of 0.1 s uses up the budget, long before the fifth ends the holds.
    while "lowering the rate to keep" not in (line := recorder.read_line()):
        assert "in a row" not in line


@pytest.mark.parametrize("command", [
    ("dump",), ("doctor", "-p"), ("record", *FAST, "--idle", "-d", 1, "-o", "/dev/null", "-p"),
    ("top", *FAST, "--idle", "-d", 1, "-p")], ids=lambda command: command[0])
def test_sigstop_during_a_hold_leaves_the_target_running(targets, command):
    target = targets.start(program("luajit"), SOURCES / "calls.lua", ready="ready")
    stopped = targets.start(LSPY, *command, target.pid, env=simulated(MISHAP="stop"))
    wait_until(lambda: state(stopped.pid) == "T", "lspy to stop")
    wait_for_cpu(target.pid, 0.1)
    wait_until(lambda: state(stopped.pid) == "T", "lspy to stop again")
    stopped.send_signal(signal.SIGCONT)
    assert stopped.wait(60) == 0


@pytest.mark.parametrize("hidden", ["sched", "sched schedstat"])
def test_without_the_scheduler_s_files_work_is_sampled_and_the_lack_is_named(targets, hidden):
    target = targets.start(build("event_loop.c"), 600, 1000, 1)
    profile = record_all_of(target.pid, [lambda s: s.has("_start", "main", "work")],
                            env=simulated(HIDE=hidden))
    for name in hidden.split():
        assert f"this kernel has no /proc/PID/{name}:" in profile.stderr


@thin_and_bare
def test_wall_time_on_a_thin_proc(hidden):
    both = having(lambda s: s.has("_start", "work"), lambda s: s.has("epoll_wait"), samples=300)
    profile = record_runs(both, "--idle", "-r", 499, build("event_loop.c"), 0.8, 10000, 30,
                          env=simulated(HIDE=hidden, WAIT="old"))
    own = figures(profile.stdout)
    assert own["failed"] == own["early"] == 0
    assert "this kernel has no /proc/PID/syscall" in profile.stderr


def test_blocking_calls_on_a_thin_proc_end_without_eintr():
    calls = record("--idle", "-r", 99, build("blocking_calls.c"), env=simulated(HIDE=THIN)).stdout
    assert "EINTR" not in calls and len(calls.splitlines()) == 19


def test_doctor_names_the_true_cause():
    env = simulated(HIDE=THIN, WAIT="old")
    prefix = [build("confine.c"), "process_vm_readv", errno.ENOSYS, "env",
              f"LD_PRELOAD={env.pop('LD_PRELOAD')}"]
    report = lspy("doctor", env=env, prefix=prefix).stdout
    for name in ("process_vm_readv", "waitid(__WALL)", "/proc/PID/schedstat", "/proc/PID/sched:",
                 "/proc/PID/syscall", "NSpid"):
        assert f"limited  this kernel has no {name}" in report
    assert "ok       the kernel offers ptrace" in report and "whole stack" in report
    assert "seccomp" not in report and "CAP_DAC_READ_SEARCH" not in report


def test_the_socket_guard_survives_the_exit_of_another_thread(targets, tmp_path):
    """Its look at a sleeper's stack must not go through the thread that was sampled last."""
    target = targets.start(build("socket_bursts.c"), 100000, "threaded")

    def looks():
        reads = re.findall(r"iov_base=(0x\w+), iov_len=1024}\], 1, 0\) = (.*)",
                           "".join(log.read_text() for log in tmp_path.iterdir()))
        stack = int(stat_fields(target.pid)[STACK_START])
        return [result for address, result in reads if 0 < stack - int(address, 16) < 4096]

    record_until(target.pid, lambda _: len(looks()) / 20, seconds=0.5,
                 prefix=[program("strace"), "-ff", "-o", tmp_path / "log", "-eprocess_vm_readv"],
                 env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
    assert set(looks()) == {"1024"}
