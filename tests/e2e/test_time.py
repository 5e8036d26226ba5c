"""Time that adds up, and costs that stay bounded.  Nothing here depends on speed."""
import os
import re
import signal
import time
from collections import Counter
from pathlib import Path

import pytest

from support.lspy import (FAST, LSPY, Recording, having, punctual, record, record_all_of,
                          record_enough, record_until)
from support.packages import program
from support.profile import Profile
from support.targets import SOURCES, build, state, wait_until


@pytest.mark.parametrize("manner", ["calling", "traceless"])
def test_short_work_after_a_sleep_on_a_socket_is_sampled(targets, manner):
    target = targets.start(build("socket_bursts.c"), 1000000, manner)
    profile = record_enough(target.pid, 10, among=lambda s: s.names[-1] == "serve")
    assert profile.share(lambda s: s.has("_start", "main"), lambda s: s.has("serve")) == 1


def test_wall_time_has_both_the_work_and_the_sleep(targets):
    target = targets.start(build("event_loop.c"), 600, 10000, 30)
    profile = record_all_of(target.pid, [lambda s: s.has("_start", "main", "work"),
                                         lambda s: s.has("_start", "main", "epoll_wait")], "--idle")
    assert not profile.count(lambda s: s.has("work", "epoll_wait"))


def test_a_suspended_lspy_leaves_that_time_out(targets):
    target = targets.start(build("shapes.c"), ready="ready")
    recording = Recording(targets, "-r", 200, "-p", target.pid)
    recording.wait_for(having())
    recording.process.send_signal(signal.SIGTSTP)
    wait_until(lambda: state(recording.process.pid) == "T", "lspy to stop")
    time.sleep(1.2)
    recording.process.send_signal(signal.SIGCONT)
    recording.wait_for(lambda profile: "was suspended" in str(profile.comments))
    profile = recording.finish()
    assert profile.seconds() < profile.duration - 1


def test_a_thousand_sleepers_each_get_their_wall_time(targets):
    target = targets.start(build("shapes.c"), "threads", 1000, ready="ready")
    profile = record("--idle", "-r", 99, "-d", 2, "-p", target.pid,
                     prefix=["prlimit", "--nofile=256:256"])
    counts = Counter()
    for sample in profile.samples:
        counts[sample.labels["tid"]] += sample.count
    assert len(counts) == 1002 and len(set(counts.values())) == 1


def test_the_budget_lowers_the_rate_and_says_so(targets):
    target = targets.start(build("shapes.c"), "deep", 3000, ready="ready")
    profile = record_until(target.pid, lambda profile: "lowering the rate" in profile.stderr,
                           "--max-overhead", 2)
    assert "lowering the rate to keep the overhead under 2%" in profile.stderr
    assert re.search(r"at \d+ Hz of the 1999", profile.stderr)


@pytest.mark.parametrize("runtime", ["native", "luajit", "ruby"])
def test_system_calls_in_a_steady_sample(targets, tmp_path, runtime):
    """The pause is decided by the calls from PTRACE_INTERRUPT to PTRACE_DETACH."""
    target = targets.start(*{
        "native": [build("shapes.c"), "deep", 50],
        "luajit": [program("luajit"), SOURCES / "steady.lua"],
        "ruby": [program("ruby"), SOURCES / "steady.rb"],
    }[runtime], ready="ready")
    record_enough(target.pid, 400,
                  prefix=[*punctual(), program("strace"), "-ff", "-o", tmp_path / "log"],
                  env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})

    # Waiting takes one form or another, as the scheduler has it.
    waiting = {"waitid", "timer_settime", "getcpu", "rt_sigreturn", "clock_gettime"}
    samples, pauses = set(), Counter()
    for log in tmp_path.iterdir():
        calls = re.findall(r"^(?:ptrace\(PTRACE_)?(\w+)", log.read_text(), re.M)
        text = " ".join(call for call in calls if call not in waiting)
        # If lspy has to sleep until the stop, it then reads its own time in the run queue.
        text = text.replace("INTERRUPT pread64", "INTERRUPT")
        pauses.update(re.findall("INTERRUPT.*?DETACH", text))
        samples.update(re.sub(r"(pread64 ){4,5}", "pread64*4 ", tick).strip()
                       for tick in text.split("ppoll"))

    # From 3.3 on Ruby has a timer thread, and it takes one read to see that a thread still sleeps.
    sleepers = len(os.listdir(f"/proc/{target.pid}/task")) - 1
    assert pauses.most_common(1)[0][0] == "INTERRUPT GETREGSET process_vm_readv DETACH"
    # The busier the machine, the more ticks also have a chore that is due by the clock.
    assert ("pread64*4 SEIZE INTERRUPT GETREGSET process_vm_readv DETACH process_vm_readv"
            + " pread64" * sleepers) in samples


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
