"""Totals, rates and pauses when there are more threads than CPUs."""
import itertools
import os
import re
import time
from pathlib import Path

import pytest

from bounds import assert_share, samples_for
from support.lspy import lspy, record
from support.packages import program
from support.targets import ON_FIRST_CPU, SOURCES, build, cpu_seconds, figures

BY_DEFAULT = ("-r", 99, "--max-overhead", 5)


def test_running_and_the_run_queue_are_the_kernels_figures(targets):
    spinners = [targets.start(*ON_FIRST_CPU, build("shapes.c"), ready="ready") for _ in range(4)]
    before, start = cpu_seconds(spinners[0].pid), time.monotonic()
    seconds = samples_for(0.03, 0.25) / 200
    profile = record("--idle", "-r", 499, "-d", seconds, "-p", spinners[0].pid)
    kernel = (cpu_seconds(spinners[0].pid) - before) / (time.monotonic() - start)

    assert {sample.labels.get("wait") for sample in profile.samples} == {None, "cpu"}
    assert_share(profile.time_share(lambda sample: "wait" not in sample.labels), kernel,
                 samples=profile.count(), claim=0.03)


def test_a_thousand_workers_keep_all_their_cpu_time(targets):
    """The master is lspy's command, so its own count of its children covers the same time."""
    profile = record(*BY_DEFAULT, "-s", program("ruby"), "--disable-gems",
                     SOURCES / "ruby/many_workers.rb", 1000, 400)
    assert profile.seconds() == pytest.approx(figures(profile.stdout)["cpu"], rel=0.03)


@pytest.mark.parametrize("mode", [(), ("--idle",)], ids=["cpu", "wall"])
def test_many_busy_threads_keep_a_useful_rate(targets, mode):
    """32 to a CPU, where a kernel that packs its load would put nearly all of them on one."""
    target = targets.start(build("busy_threads.c"), 64, ready="ready")
    cpus = itertools.cycle(sorted(os.sched_getaffinity(0))[:2])
    for tid in os.listdir(f"/proc/{target.pid}/task"):
        os.sched_setaffinity(int(tid), {next(cpus)})
    profile = record(*BY_DEFAULT, *mode, "-d", 10, "-p", target.pid)
    assert int(re.search(r"at (\d+) Hz", profile.stderr)[1]) >= 20, profile
    assert profile.time_share(lambda sample: sample.has("[unsampled threads]")) < 0.01, profile


def test_holds_of_over_5_ms_keep_the_budget(targets):
    """In ten seconds, the allowance by which lspy may run ahead is half a point."""
    target = targets.start(build("shapes.c"), "deep", 4000, ready="ready")

    def seconds_held():
        run_ns, queued_ns, _ = Path(f"/proc/{target.pid}/schedstat").read_text().split()
        return time.monotonic() - (int(run_ns) + int(queued_ns)) / 1e9

    before = seconds_held()
    done = lspy("record", "-d", 10, "--unwinder", "libunwind", "-o", "/dev/null", "-p", target.pid)
    held = (seconds_held() - before) / 10
    assert held < 0.06
    reported = float(re.search(r"held ([\d.]+)%", done.stderr)[1]) / 100
    assert reported == pytest.approx(held, abs=0.01)


def test_a_starved_lspy_makes_at_most_two_long_pauses(targets):
    for _ in range(3):
        targets.start(*ON_FIRST_CPU, build("shapes.c"), ready="ready")
    target = targets.start(*ON_FIRST_CPU, program("ruby"), SOURCES / "ruby/pauses.rb", 15,
                           ready="ready")
    done = lspy("record", "-o", "/dev/null", "-p", target.pid, status=None,
                prefix=[*ON_FIRST_CPU, "nice", "-n", "19"])
    assert figures(target.read_line())["long"] <= 2
    assert "lspy is being kept from its CPU" in done.stderr
