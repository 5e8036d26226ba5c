"""Time that adds up, and costs that stay bounded.  Nothing here depends on speed."""
import os
import re
import signal
import time
from collections import Counter
from pathlib import Path

import pytest

from support.lspy import FAST, LSPY, lspy, record, wait_for_ticks
from support.packages import program
from support.profile import Profile
from support.targets import SOURCES, build

ONE_CPU = ("taskset", "-c", str(min(os.sched_getaffinity(0))))


def event_loop(*options, busy_us, wait_ms, seconds=2, prefix=()):
    profile = record(*options, *prefix, build("event_loop.c"), seconds, busy_us, wait_ms)
    own = {name: int(value) / 1e6 for name, value in re.findall(r"(\w+)_us=(\d+)", profile.stdout)}
    return profile, own


@pytest.mark.full
@pytest.mark.alone
@pytest.mark.parametrize("busy_us, wait_ms", [(10000, 30), (300, 2)], ids=["long", "short"])
def test_cpu_time_is_the_kernels_beside_a_hog(targets, busy_us, wait_ms):
    targets.start(*ONE_CPU, build("shapes.c"), ready="ready")
    profile, own = event_loop(busy_us=busy_us, wait_ms=wait_ms, prefix=ONE_CPU)
    assert profile.seconds() == pytest.approx(own["cpu"], rel=0.05)
    assert profile.seconds(lambda s: s.has("work")) > 0.75 * profile.seconds(), profile


@pytest.mark.parametrize("manner", ["calling", "traceless"])
def test_short_work_after_a_sleep_on_a_socket_is_sampled(manner):
    profile = record(*FAST, build("socket_bursts.c"), 150, manner)
    working = profile.seconds(lambda s: s.has("serve"))
    assert working == pytest.approx(int(profile.stdout) / 1e6, rel=0.15), profile


def test_wall_time_tells_work_from_sleep():
    profile, own = event_loop("--idle", busy_us=10000, wait_ms=30)
    assert profile.seconds() == pytest.approx(profile.duration, rel=0.03)
    working = profile.seconds(lambda s: s.has("work")) / profile.seconds()
    assert working == pytest.approx(own["working"] / profile.duration, abs=0.06)


@pytest.mark.alone
def test_work_on_a_timer_of_the_sampling_period_cannot_hide():
    profile = record("--idle", "-r", 500, build("periodic.c"), 3, 2000, 200)
    own = float(profile.stdout)
    assert profile.share(lambda s: s.has("work")) == pytest.approx(own, abs=0.06), profile


def test_a_suspended_lspy_ends_on_time_without_catching_up(targets, tmp_path):
    target = targets.start(build("shapes.c"), ready="ready")
    recorder = targets.start(LSPY, "record", "-r", 200, "-d", 3, "-p", target.pid, "-o",
                             tmp_path / "out.pb.gz")
    wait_for_ticks(recorder)
    recorder.send_signal(signal.SIGTSTP)
    time.sleep(1.5)
    recorder.send_signal(signal.SIGCONT)
    assert recorder.wait() == 0
    profile = Profile((tmp_path / "out.pb.gz").read_bytes())
    assert profile.duration == 3 and profile.count() < 1.7 * 200 and profile.seconds() < 1.7
    assert "stopped or starved" in str(profile.comments)


def test_dead_threads_stop_counting():
    profile = record("--idle", build("lifecycle.c"), "threads")
    # The main thread, and one other at a time.
    assert profile.seconds() <= 2.3 * profile.duration


def test_a_thousand_sleepers_each_get_their_wall_time(targets):
    target = targets.start(build("shapes.c"), "threads", 1000, ready="ready")
    profile = record("--idle", "-r", 99, "-d", 2, "-p", target.pid,
                     prefix=["prlimit", "--nofile=256:256"])
    counts = Counter()
    for sample in profile.samples:
        counts[sample.labels["tid"]] += sample.count
    assert len(counts) == 1002 and len(set(counts.values())) == 1


def test_the_budget_lowers_the_rate_and_says_so(targets):
    target = targets.start(*ONE_CPU, build("shapes.c"), "deep", 3000, ready="ready")
    profile = record("--max-overhead", 2, "-d", 1.5, "-p", target.pid, prefix=ONE_CPU)
    assert "lowering the rate to keep the overhead under 2%" in profile.stderr
    achieved = int(re.search(r"at (\d+) Hz of the 1999", profile.stderr)[1])
    assert 0 < profile.count() <= achieved * 1.5 + 1 < 1000


@pytest.mark.parametrize("runtime", ["native", "luajit", "ruby"])
def test_system_calls_in_a_steady_sample(targets, tmp_path, runtime):
    """The pause is decided by the calls from PTRACE_INTERRUPT to PTRACE_DETACH."""
    target = targets.start(*{
        "native": [build("shapes.c"), "deep", 50],
        "luajit": [program("luajit"), SOURCES / "steady.lua"],
        "ruby": [program("ruby"), SOURCES / "steady.rb"],
    }[runtime], ready="ready")
    lspy("record", *FAST, "-d", 1, "-o", "/dev/null", "-p", target.pid,
         prefix=[program("strace"), "-ff", "-o", tmp_path / "log"],
         env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})

    # Waiting takes one form or another, as the scheduler has it.
    waiting = {"waitid", "timer_settime", "getcpu", "rt_sigreturn", "clock_gettime"}
    samples = Counter()
    for log in tmp_path.iterdir():
        calls = re.findall(r"^(?:ptrace\(PTRACE_)?(\w+)", log.read_text(), re.M)
        ticks = " ".join(call for call in calls if call not in waiting).split("ppoll")
        samples.update(re.sub(r"(pread64 ){3,4}", "pread64*3 ", tick).strip()
                       for tick in ticks if "SEIZE" in tick)
    # From 3.3 on Ruby has a timer thread, and it takes one read to see that a thread still sleeps.
    sleepers = len(os.listdir(f"/proc/{target.pid}/task")) - 1
    assert samples.most_common(1)[0][0] == (
        "pread64*3 SEIZE INTERRUPT GETREGSET process_vm_readv DETACH process_vm_readv"
        + " pread64" * sleepers)


@pytest.mark.full
def test_ever_new_code_meets_the_memory_cap(targets, tmp_path):
    target = targets.start(program("luajit"), SOURCES / "ever_new.lua", ready="ready")
    recorder = targets.start(LSPY, "record", *FAST, "-p", target.pid, "-o", tmp_path / "out.pb.gz",
                             stderr=-2)
    while "keeps making new code" not in recorder.read_line():
        pass
    status = Path(f"/proc/{recorder.pid}/status").read_text()
    recorder.terminate()
    assert recorder.wait() == 0 and int(re.search(r"VmHWM:\s*(\d+)", status)[1]) < 100 << 10
    profile = Profile((tmp_path / "out.pb.gz").read_bytes())
    assert profile.count(lambda s: s.has("[too many functions]"))
