"""Old, thin and failing kernels, simulated by a library that is preloaded into lspy."""
import errno
import os
import re
import signal

import pytest

from support.kernels import simulated
from support.lspy import FAST, LSPY, lspy, record
from support.packages import program
from support.targets import SOURCES, build, cpu_seconds, stat_fields, state, wait_until

ONE_CPU = ("taskset", "-c", str(min(os.sched_getaffinity(0))))
THIN = "schedstat sched syscall io NSpid"
STACK_START = 25  # in stat_fields()
odd_waits = pytest.mark.parametrize("wait", ["old", "event", "killed"])


def figures(text):
    return {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", text)}


@odd_waits
def test_an_odd_wait_gives_whole_stacks_of_every_thread(targets, wait):
    first = targets.start(build("shapes.c"), "spin", ready="ready")
    other = targets.start(build("shapes.c"), "leaderless", ready="ready")
    wait_until(lambda: state(other.pid) == "Z")
    profile = record("-d", 0.5, "-p", first.pid, "-p", other.pid, env=simulated(WAIT=wait))
    assert profile.share(lambda s: s.whole and s.has("spin")) == 1, profile
    assert {sample.labels["pid"] for sample in profile.samples} == {str(first.pid), str(other.pid)}


@odd_waits
def test_an_odd_wait_loses_no_signal_and_causes_no_eintr(wait):
    signals = record(build("signal_count.c"), 3000, "spin", env=simulated(WAIT=wait))
    assert figures(signals.stdout) == {"received": 3000, "wrong": 0}
    loop = record(build("event_loop.c"), 1, 50, 1, env=simulated(WAIT=wait))
    assert figures(loop.stdout)["failed"] == 0 and loop.count(lambda s: s.has("work"))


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
    profile = record("-d", 1.5, "-p", target.pid, env=simulated(**failure))
    call = failure.get("FAIL", "waitid")
    assert re.search(rf"in a row to stop a thread failed \(\w*{call}: ", profile.stderr)
    assert profile.count(lambda s: s.has("[truncated: thread not stopped]", "fib")), profile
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
    done = lspy("record", "-d", 1.5, "-o", "/dev/null", "-p", target.pid, status=None,
                env=simulated(WAIT="deaf"))
    # The first stall of 0.1 s uses up all of this run's 5%.
    assert "lowering the rate" in done.stderr and "in a row" not in done.stderr


@pytest.mark.parametrize("command", [
    ("dump",), ("doctor", "-p"), ("record", "-d", 0.3, "-o", "/dev/null", "-p"),
    ("top", "-d", 0.3, "-p")], ids=lambda command: command[0])
def test_sigstop_during_a_hold_leaves_the_target_running(targets, command):
    target = targets.start(program("luajit"), SOURCES / "calls.lua", ready="ready")
    stopped = targets.start(LSPY, *command, target.pid, env=simulated(MISHAP="stop"))
    wait_until(lambda: state(stopped.pid) == "T", "lspy to stop")
    used = cpu_seconds(target.pid)
    wait_until(lambda: cpu_seconds(target.pid) > used + 0.1, "the target to run on", timeout=20)
    wait_until(lambda: state(stopped.pid) == "T", "lspy to stop again")
    stopped.send_signal(signal.SIGCONT)
    assert stopped.wait(60) == 0


@pytest.mark.full
@pytest.mark.alone
@pytest.mark.parametrize("hidden", ["sched", "sched schedstat"])
def test_without_the_scheduler_s_files_a_wait_gets_little_cpu_time(targets, hidden):
    targets.start(*ONE_CPU, build("shapes.c"), ready="ready")
    profile = record("-r", 299, *ONE_CPU, build("event_loop.c"), 3, 1000, 1,
                     env=simulated(HIDE=hidden))
    assert profile.time_share(lambda s: s.has("epoll_wait")) < 0.06, profile
    assert profile.seconds() == pytest.approx(figures(profile.stdout)["cpu_us"] / 1e6, abs=0.06)
    for name in hidden.split():
        assert f"this kernel has no /proc/PID/{name}:" in profile.stderr


@pytest.mark.parametrize("hidden", [THIN, f"{THIN} wchan voluntary_ctxt_switches"],
                         ids=["thin", "bare"])
@pytest.mark.alone
def test_wall_time_on_a_thin_proc(hidden):
    profile = record("--idle", "-r", 499, build("event_loop.c"), 2, 10000, 30,
                     env=simulated(HIDE=hidden, WAIT="old"))
    own = figures(profile.stdout)
    assert own["failed"] == own["early"] == 0
    assert profile.time_share(lambda s: s.has("work")) == pytest.approx(
        own["working_us"] / 1e6 / profile.duration, abs=0.06), profile
    assert "this kernel has no /proc/PID/syscall" in profile.stderr


@pytest.mark.alone
def test_blocking_calls_on_a_thin_proc_end_in_time_and_without_eintr():
    calls = record("--idle", "-r", 99, build("blocking_calls.c"), env=simulated(HIDE=THIN)).stdout
    assert "EINTR" not in calls and len(calls.splitlines()) == 19
    assert all(int(line.split()[3]) < 1900 for line in calls.splitlines()), calls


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
    lspy("record", *FAST, "-d", 2, "-o", "/dev/null", "-p", target.pid,
         prefix=[program("strace"), "-ff", "-o", tmp_path / "log", "-e", "process_vm_readv"],
         env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
    reads = re.findall(r"iov_base=(0x\w+), iov_len=1024}\], 1, 0\) = (.*)",
                       "".join(log.read_text() for log in tmp_path.iterdir()))
    stack = int(stat_fields(target.pid)[STACK_START])
    looks = [result for address, result in reads if 0 < stack - int(address, 16) < 4096]
    assert len(looks) > 20 and set(looks) == {"1024"}
