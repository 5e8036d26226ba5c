"""No time vanishes or moves: short threads, large pools, short processes and shared CPUs."""
import re
import signal
import time

import pytest

from bounds import assert_time_share, seconds_for
from support.kernels import simulated, thin_and_bare
from support.lspy import LSPY, Recording, record, wait_for_ticks
from support.packages import program
from support.profile import Profile
from support.targets import ON_FIRST_CPU, SOURCES, build, figures

CLAIM = 0.05
DEFAULT_RATE = 99
both_clocks = pytest.mark.parametrize("clock, rate, options", [
    ("cpu", DEFAULT_RATE, []), ("wall", 349, ["--idle"])], ids=["cpu", "wall"])


def works(sample):
    return sample.has("work")


def start_hog(targets):
    targets.start(*ON_FIRST_CPU, build("shapes.c"), ready="ready")


def assert_true_share_of_jobs(profile, own, clock):
    truth = own[f"other_{clock}"] / (own[f"main_{clock}"] + own[f"other_{clock}"])
    assert_time_share(profile, lambda s: s.has("other_job"), truth, claim=CLAIM,
                      among=lambda s: s.has("other_job") or s.has("main_job"))


@both_clocks
def test_threads_of_five_milliseconds(clock, rate, options):
    profile = record("-r", rate, *options, build("jobs.c"), "threads", seconds_for(CLAIM, rate),
                     5000)
    own = figures(profile.stdout)
    assert_true_share_of_jobs(profile, own, clock)
    if clock == "cpu":
        assert profile.seconds() == pytest.approx(own["own"] / 1e6, abs=0.04)


@both_clocks
@pytest.mark.parametrize("order", ["queue", "random"])
def test_a_pool_of_a_thousand(targets, order, clock, rate, options):
    pool = targets.start(build("jobs.c"), order, seconds_for(CLAIM, rate), 10000, 1000,
                         ready="ready")
    recording = Recording(targets, "-r", rate, *options, "-q", "-p", pool.pid)
    # By then its threads count as long sleepers.
    wait_for_ticks(recording.process, ticks=1.3 * rate)
    pool.send_line()
    own = figures(pool.read_line(timeout=300))
    assert_true_share_of_jobs(recording.result(), own, clock)


@pytest.mark.parametrize("options", [["-s"], []], ids=["followed", "left-out"])
def test_short_children_are_in_the_total_if_they_are_followed(options):
    profile = record("-r", DEFAULT_RATE, *options, build("jobs.c"), "processes", 1, 2000)
    own = figures(profile.stdout)
    children = own["children"] / 1e6 if options else 0
    assert profile.seconds() == pytest.approx(own["own"] / 1e6 + children, abs=0.04)
    assert profile.seconds(lambda s: s.names == ["[unsampled processes]"]) >= children / 2


@pytest.mark.parametrize("is_attached", [False, True], ids=["command", "attached"])
def test_a_daemon_gets_its_time(targets, is_attached):
    if is_attached:
        target = targets.start(build("lifecycle.c"), "daemon", ready="ready")
        recording = Recording(targets, "-s", "-p", target.pid)
        target.send_line()
        profile = recording.result()
    else:
        profile = record("-s", build("lifecycle.c"), "daemon")
    assert profile.seconds(lambda s: s.has("daemon_work")) == pytest.approx(0.3, abs=0.04)


def test_dead_threads_stop_counting():
    profile = record("--idle", build("lifecycle.c"), "threads")
    # The main thread, and one other at a time.
    assert profile.seconds() <= 2.3 * profile.duration


@pytest.mark.parametrize("busy_us, wait_ms", [(10000, 30), (300, 2)], ids=["long", "short"])
def test_cpu_time_is_the_kernels_beside_a_hog(targets, busy_us, wait_ms):
    start_hog(targets)
    profile = record(*ON_FIRST_CPU, build("event_loop.c"), 6, busy_us, wait_ms)
    assert profile.seconds() == pytest.approx(figures(profile.stdout)["cpu_us"] / 1e6, rel=0.05)
    # The rest is the cost of going to sleep and of waking, for which there is no oracle.
    assert profile.time_share(works) > 0.75, profile


@pytest.mark.parametrize("manner", ["calling", "traceless"])
def test_short_work_after_a_sleep_on_a_socket_gets_its_time(manner):
    profile = record(build("socket_bursts.c"), 600, manner)
    working = profile.seconds(lambda s: s.has("serve"))
    assert working == pytest.approx(int(profile.stdout) / 1e6, rel=0.15), profile


def check_work_and_sleep(rate, **options):
    profile = record("--idle", "-r", rate, build("event_loop.c"), seconds_for(CLAIM, rate), 10000,
                     30, **options)
    assert profile.seconds() == pytest.approx(profile.duration, rel=0.03)
    working = figures(profile.stdout)["working_us"] / 1e6
    assert_time_share(profile, works, working / profile.duration, claim=CLAIM)


def test_wall_time_tells_work_from_sleep():
    check_work_and_sleep(1999)


@thin_and_bare
def test_wall_time_tells_work_from_sleep_on_a_thin_proc(hidden):
    check_work_and_sleep(499, env=simulated(HIDE=hidden, WAIT="old"))


@pytest.mark.parametrize("hidden", ["sched", "sched schedstat"])
def test_without_the_scheduler_s_files_a_wait_gets_little_cpu_time(targets, hidden):
    start_hog(targets)
    profile = record("-r", 299, *ON_FIRST_CPU, build("event_loop.c"), 10, 1000, 1,
                     env=simulated(HIDE=hidden))
    assert profile.time_share(lambda s: s.has("epoll_wait")) < 0.06, profile
    assert profile.seconds() == pytest.approx(figures(profile.stdout)["cpu_us"] / 1e6, abs=0.06)


def test_work_on_a_timer_of_the_sampling_period_cannot_hide():
    profile = record("--idle", "-r", 500, build("periodic.c"), seconds_for(CLAIM, 500), 2000, 200)
    assert_time_share(profile, works, float(profile.stdout), claim=CLAIM)


def test_a_busy_cpu_moves_little_time_into_a_cheap_call(targets):
    """lspy, the target and a hog share one CPU.  The claim is that of docs/record.md."""
    start_hog(targets)
    profile = record("-r", 499, program("luajit"), SOURCES / "cheap_call.lua", 12,
                     prefix=ON_FIRST_CPU)
    assert_time_share(profile, lambda s: s.has("os.clock"), float(profile.stdout), claim=0.02)


def test_a_call_in_which_a_thread_waits_for_a_cpu_gets_little_running_time(targets):
    """The thread loses its CPU mostly in that call, and so spends half of its wall time there."""
    start_hog(targets)
    profile = record("--idle", "-r", 499, program("luajit"), SOURCES / "cheap_call.lua", 6,
                     prefix=ON_FIRST_CPU)
    assert_time_share(profile, lambda s: s.has("os.clock"), float(profile.stdout), claim=0.05,
                      bias=0.04, among=lambda s: "wait" not in s.labels)


def test_a_suspended_lspy_ends_on_time_without_catching_up(targets, tmp_path):
    target = targets.start(build("shapes.c"), ready="ready")
    recorder = targets.start(LSPY, "record", "-r", 200, "-d", 3, "-p", target.pid, "-o",
                             tmp_path / "out.pb.gz")
    wait_for_ticks(recorder)
    recorder.send_signal(signal.SIGTSTP)
    time.sleep(1.5)
    recorder.send_signal(signal.SIGCONT)
    assert recorder.wait(2) == 0
    profile = Profile((tmp_path / "out.pb.gz").read_bytes())
    assert profile.duration == 3 and profile.count() < 1.7 * 200 and profile.seconds() < 1.7


def test_the_budget_lowers_the_rate(targets):
    target = targets.start(*ON_FIRST_CPU, build("shapes.c"), "deep", 3000, ready="ready")
    profile = record("--max-overhead", 2, "-d", 1.5, "-p", target.pid, prefix=ON_FIRST_CPU)
    achieved = int(re.search(r"at (\d+) Hz of the 1999", profile.stderr)[1])
    assert 0 < profile.count() <= achieved * 1.5 + 1 < 1000
