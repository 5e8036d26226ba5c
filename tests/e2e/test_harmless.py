"""The target cannot tell that it is being profiled, whatever happens to lspy."""
import fcntl
import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support.lspy import (FAST, LSPY, having, lspy, record, record_enough, record_runs,
                          wait_for_ticks)
from support.packages import program
from support.targets import SOURCES, build, cpu_seconds, figures, state, wait_until

both_modes = pytest.mark.parametrize("mode", [(), ("--idle",)], ids=["cpu", "wall"])
# LeakSanitizer traces its own process: it fails under a tracer, and hangs on a SIGCONT.
NO_LEAK_CHECK = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0:exitcode=99"}


def profiled(mode, *command):
    return lspy("record", "-r", 999, "--max-overhead", 100, *mode, "-o", "/dev/null", *command)


def figures_of_runs(mode, name, least, *command):
    """Profiles a program that runs for a time, until its figure of that name is large enough."""
    printed = ""
    while figures(printed).get(name, 0) < least:
        printed += profiled(mode, *command).stdout
    return figures(printed)


def assert_keeps_running(target):
    used = cpu_seconds(target.pid)
    wait_until(lambda: cpu_seconds(target.pid) > used and state(target.pid) == "R",
               "the target to run on", timeout=20)
    assert target.poll() is None


@both_modes
def test_blocking_calls_end_as_they_do_alone(targets, mode):
    """Were a sleeper stopped and restarted at each tick, no timeout would ever fire."""
    def outcomes(text):
        # A transfer that is caught running may be short; it must still not fail.
        return {name: (int(result) > 0 if name.startswith("transfer") else result, error)
                for name, result, error, _ in map(str.split, text.splitlines())}

    alone = targets.start(build("blocking_calls.c"))
    sampled = profiled(mode, build("blocking_calls.c")).stdout
    expected, seen = outcomes(alone.stdout.read().decode()), outcomes(sampled)
    # Caught just as it began, a connect is made again, and then times out under another name.
    if seen["connect_timeout"] == ("-1", "EALREADY"):
        seen["connect_timeout"] = ("-1", "EINPROGRESS")
    assert seen == expected and len(seen) == 19 and "EINTR" not in sampled, (sampled, expected)


@both_modes
@pytest.mark.parametrize("busy_us", [20, 500])
def test_an_event_loop_sees_no_eintr(mode, busy_us):
    seen = figures_of_runs(mode, "waits", 400, build("event_loop.c"), 1, busy_us, 1)
    assert seen["failed"] == seen["early"] == 0


@both_modes
@pytest.mark.parametrize("call", ["recv", "epoll"])
def test_a_restarted_call_keeps_its_arguments(mode, call):
    seen = figures_of_runs(mode, "passes", 1000, build("ping_pong.c"), 1, call)
    assert seen["failed"] == 0, seen


@both_modes
def test_every_timeout_of_a_socket_fires(mode):
    assert figures(profiled(mode, build("socket_timeouts.c"), 64, 15).stdout)["timed_out"] == 960


@both_modes
@pytest.mark.parametrize("stack", ["same", "other"])
def test_real_interruptions_survive(mode, stack):
    seen = figures(profiled(mode, build("interrupted_loop.c"), 300, stack).stdout)
    assert seen == {"interrupted": 300, "wrong": 0}


@both_modes
@pytest.mark.parametrize("manner", ["spin", "sleep"])
def test_signals_arrive_once_and_in_order(mode, manner):
    done = profiled(mode, build("signal_count.c"), 3000, manner)
    assert figures(done.stdout) == {"received": 3000, "wrong": 0}


@both_modes
def test_a_storm_of_stops_and_continues(targets, mode):
    target = targets.start(build("signal_count.c"), 6000, "spin", ready="ready")
    recorder = targets.start(LSPY, "record", *FAST, *mode, "-o", "/dev/null", "-p", target.pid)
    dice = random.Random(1)
    for round_number in range(150):
        target.send_signal(signal.SIGSTOP)
        time.sleep(dice.random() / 500)
        if round_number % 25 == 0:
            wait_until(lambda: state(target.pid) in "TZ")
            used = cpu_seconds(target.pid)
            time.sleep(0.03)
            assert state(target.pid) in "TtRZ" and cpu_seconds(target.pid) - used < 0.005
        target.send_signal(signal.SIGCONT)
        time.sleep(dice.random() / 500)
    assert figures(target.read_line()) == {"received": 6000, "wrong": 0}
    assert recorder.wait() == 0


@pytest.fixture
def lua(targets):
    return targets.start(program("luajit"), SOURCES / "calls.lua", ready="ready")


def relentless(targets, target):
    """An lspy that spends as much of its time holding the target as it can."""
    return targets.start(LSPY, "record", "-q", "-r", 10000, "--max-overhead", 100, "--unwinder",
                         "libunwind", "-o", "/dev/null", "-p", target.pid, env=NO_LEAK_CHECK)


@pytest.mark.parametrize("rounds", [20, pytest.param(200, marks=pytest.mark.full)])
def test_killing_lspy_leaves_the_target_running(targets, lua, rounds):
    dice = random.Random(2)
    for _ in range(rounds):
        recorder = relentless(targets, lua)
        wait_for_ticks(recorder, 5)
        time.sleep(dice.random() / 200)
        recorder.kill()
        recorder.communicate()
        assert_keeps_running(lua)


@pytest.mark.parametrize("number", [signal.SIGTSTP, signal.SIGSTOP], ids=["TSTP", "STOP"])
@pytest.mark.parametrize("rounds", [15, pytest.param(200, marks=pytest.mark.full)])
def test_suspending_lspy_leaves_the_target_running(targets, lua, rounds, number):
    recorder, dice = relentless(targets, lua), random.Random(3)
    wait_for_ticks(recorder)

    def settled():
        threads = [int(task.name) for task in Path(f"/proc/{recorder.pid}/task").iterdir()]
        return all(state(recorder.pid, tid) == "T" for tid in threads) and state(lua.pid) == "R"

    for _ in range(rounds):
        time.sleep(dice.random() / 200)
        recorder.send_signal(number)
        wait_until(settled, "lspy to stop and the target to run", timeout=20)
        assert_keeps_running(lua)
        recorder.send_signal(signal.SIGCONT)
    wait_until(lambda: recorder.send_signal(signal.SIGCONT) or recorder.terminate()
               or recorder.poll() is not None)
    assert recorder.returncode == 0


def test_blocked_output_leaves_the_target_running(targets, lua):
    reading, writing = os.pipe()
    os.write(writing, bytes(fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)))
    recorder = targets.start(LSPY, "record", *FAST, "--idle", "-o", "-", "-p", lua.pid,
                             stdout=writing, stderr=writing)
    wait_for_ticks(recorder)
    assert_keeps_running(lua)
    recorder.terminate()
    assert_keeps_running(lua)
    os.close(reading)
    os.close(writing)
    assert recorder.wait() == 1


@both_modes
@pytest.mark.parametrize("what", ["vfork", "threads"])
def test_no_deadlock(mode, what):
    assert record(*mode, build("lifecycle.c"), what).stdout == "ready\ndone\n"


@both_modes
def test_execs_from_a_second_thread(mode):
    profile = record_runs(having(lambda s: s.has("_start", "main", "work")), *mode,
                          build("lifecycle.c"), "exec", 60, build("event_loop.c"), 0.3, 1000, 0)
    assert figures(profile.stdout)["failed"] == 0


def test_a_zombie_leader(targets):
    target = targets.start(build("shapes.c"), "leaderless", ready="ready")
    wait_until(lambda: state(target.pid) == "Z")
    assert record_enough(target.pid, 100).share(lambda s: s.whole and s.has("spin")) == 1


@pytest.mark.parametrize("runtime, script", [("luajit", "churn.lua"), ("ruby", "churn.rb")])
@both_modes
def test_a_whole_life_under_sampling(mode, runtime, script):
    command = [program(runtime), SOURCES / script]
    profile = record_runs(having(samples=300), *mode, *command)
    alone = subprocess.run(command, capture_output=True, text=True).stdout
    assert alone in profile.stdout and not profile.stdout.replace(alone, "")
    assert profile.share(lambda sample: sample.whole) > 0.9, profile


def test_lspy_only_reads_and_never_steps(lua, tmp_path):
    log = tmp_path / "log"
    record_enough(lua.pid, 50, env=NO_LEAK_CHECK, prefix=[
        program("strace"), "-fA", "-o", log, "-e", "ptrace,process_vm_writev,openat"])
    calls = log.read_text()
    assert set(re.findall(r"ptrace\(PTRACE_(\w+)", calls)) == {
        "SEIZE", "INTERRUPT", "GETREGSET", "DETACH"}
    assert "process_vm_writev" not in calls
    assert not re.search(r'"/proc/(?!self/).*O_(RDWR|WRONLY)', calls)
