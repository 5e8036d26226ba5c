"""No time vanishes or moves: short threads, large pools, short processes and a busy machine."""
import errno
import os
import re
import statistics

import pytest

from support.lspy import LSPY, lspy, record, wait_for_ticks
from support.packages import program
from support.profile import Profile
from support.targets import SOURCES, build, state, wait_until

ONE_CPU = ("taskset", "-c", str(min(os.sched_getaffinity(0))))
DEFAULT_RATE = ("-r", 99)
# Nothing corrects chance in wall time, so it needs more samples.
both_clocks = pytest.mark.parametrize("clock, options", [
    ("cpu", DEFAULT_RATE), ("wall", ("--idle", "-r", 349))], ids=["cpu", "wall"])


def own_times(text):
    return {name: int(value) / 1e6 for name, value in re.findall(r"(\w+)=(\d+)", text)}


def assert_true_share(profile, own, clock):
    main, other = (profile.seconds(lambda s: s.has(job)) for job in ("main_job", "other_job"))
    truth = own[f"other_{clock}"] / (own[f"main_{clock}"] + own[f"other_{clock}"])
    assert other / (main + other) == pytest.approx(truth, abs=0.05), profile


@both_clocks
def test_threads_of_five_milliseconds_get_their_share(clock, options):
    profile = record(*options, build("jobs.c"), "threads", 2, 5000)
    own = own_times(profile.stdout)
    assert_true_share(profile, own, clock)
    if clock == "cpu":
        assert profile.seconds() == pytest.approx(own["own"], abs=0.04)


@both_clocks
@pytest.mark.parametrize("order", ["queue", pytest.param("random", marks=pytest.mark.full)])
def test_a_pool_of_a_thousand_gets_its_share(targets, tmp_path, order, clock, options):
    pool = targets.start(build("jobs.c"), order, 2.5, 10000, 1000, ready="ready")
    recorder = targets.start(LSPY, "record", *options, "--max-overhead", 100, "-q", "-p", pool.pid,
                             "-o", tmp_path / "out.pb.gz")
    # By then its threads count as long sleepers.
    wait_for_ticks(recorder, ticks=130 if clock == "cpu" else 400)
    pool.send_line()
    own = own_times(pool.read_line())
    assert recorder.wait() == 0
    assert_true_share(Profile((tmp_path / "out.pb.gz").read_bytes()), own, clock)


def test_children_that_no_sample_caught_are_in_the_total():
    profile = record(*DEFAULT_RATE, "-s", build("jobs.c"), "processes", 1, 2000)
    own = own_times(profile.stdout)
    missed = profile.seconds(lambda sample: sample.names == ["[unsampled processes]"])
    assert profile.seconds() == pytest.approx(own["own"] + own["children"], abs=0.04)
    assert missed > own["children"] / 2
    assert f"{missed:.2f} s of CPU time fell to processes that no sample caught" in profile.stderr


def test_without_following_them_children_are_not_in_the_total():
    profile = record(*DEFAULT_RATE, build("jobs.c"), "processes", 0.6, 2000)
    assert profile.seconds() == pytest.approx(own_times(profile.stdout)["own"], abs=0.04)


def test_what_children_used_before_the_attach_is_not_in_the_total(targets):
    """One is a zombie when lspy comes, and one is still alive.  Both are then reaped."""
    code = """def spin(seconds)
                stop = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) + seconds
                nil while Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) < stop
              end
              $stdout.sync = true
              puts fork { spin(0.3); exit! }
              sleep 0.1
              fork { spin(0.3); puts :ready; gets; exit! }
              IO.select([$stdin]); Process.waitall; spin(0.2)"""
    parent = targets.start(program("ruby"), "--disable-gems", "-e", code, ready="ready")
    wait_until(lambda: state(int(parent.preamble[0])) == "Z")
    recorder = targets.start(LSPY, "record", "-s", "-q", "-p", parent.pid, "-o", "-")
    wait_for_ticks(recorder)
    parent.stdin.close()
    assert Profile(recorder.stdout.read()).seconds() == pytest.approx(0.2, abs=0.05)


@pytest.mark.parametrize("memory", ["call", "file"])
def test_a_low_limit_on_open_files_leaves_no_process_out(targets, memory):
    shell = targets.start("sh", "-c", "for i in $(seq 120); do sleep 600 & done; echo ready; wait",
                          ready="ready")
    without_call = [build("confine.c"), "process_vm_readv", errno.ENOSYS]
    profile = record("--idle", "-s", "-r", 20, "-d", 0.5, "-p", shell.pid,
                     prefix=["prlimit", "--nofile=80:80", *(without_call * (memory == "file"))])
    assert len({sample.labels["pid"] for sample in profile.samples if sample.whole}) == 121


@pytest.mark.full
@pytest.mark.alone
def test_a_busy_cpu_moves_little_time_into_a_cheap_call(targets):
    """One run's share has a standard deviation of most of a point, so the middle one counts."""
    def unadmitted_excess():
        profile = record("-r", 499, program("luajit"), SOURCES / "cheap_call.lua", 2.5,
                         prefix=ONE_CPU)
        said = re.search(r"up to (\d+)% of the time may be shown in system calls", profile.stderr)
        admitted = int(said[1]) / 100 if said else 0
        assert admitted < 0.25
        return profile.time_share(lambda s: s.has("os.clock")) - float(profile.stdout) - admitted

    targets.start(*ONE_CPU, build("shapes.c"), ready="ready")
    assert statistics.median(unadmitted_excess() for _ in range(5)) < 0.05


def test_a_target_that_waits_for_a_cpu_is_not_said_to_have_slept(targets):
    targets.start(*ONE_CPU, build("shapes.c"), ready="ready")
    starved = targets.start(*ONE_CPU, "nice", "-n", 8, build("shapes.c"), ready="ready")
    said = record(*DEFAULT_RATE, "-d", 1, "-p", starved.pid).stderr
    assert "mostly waited for a CPU" in said and "slept" not in said


@pytest.mark.parametrize("ending, is_hinted", [("Process.daemon; sleep 2", True), ("", False)])
def test_a_target_that_daemonises_gets_the_hint(ending, is_hinted):
    done = lspy("record", "-r", 999, "-o", "/dev/null", program("ruby"), "--disable-gems", "-e",
                f"2_000_000.times {{ rand }}; {ending}")
    assert "samples of CPU time" in done.stderr
    assert ("add -s to follow it" in done.stderr) == is_hinted
