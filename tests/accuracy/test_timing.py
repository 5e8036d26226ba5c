"""Calls end when they should, and periods and short workers are not missed."""
import statistics

import pytest

from support.kernels import THIN, simulated
from support.lspy import Recording, lspy, record
from support.profile import Profile
from support.targets import build, figures
from test_continuous import span
from test_harmless import both_modes, profiled


def assert_no_timeout_is_served_twice(calls):
    """Each is of one second."""
    assert all(int(line.split()[3]) < 1900 for line in calls.splitlines()), calls


@both_modes
def test_blocking_calls_end_in_time(mode):
    assert_no_timeout_is_served_twice(profiled(mode, build("blocking_calls.c")).stdout)


def test_blocking_calls_end_in_time_on_a_thin_proc():
    assert_no_timeout_is_served_twice(
        record("--idle", "-r", 99, build("blocking_calls.c"), env=simulated(HIDE=THIN)).stdout)


@both_modes
def test_a_socket_that_times_out_does_not_wait_again(mode):
    # With no care for waking threads, 1 in 1,000 did.  A stalled lspy can still cause one.
    seen = figures(profiled(mode, build("socket_timeouts.c"), 64, 100).stdout)
    assert seen["timed_out"] == 6400 and seen["doubled"] <= 2, seen


def test_workers_of_40_ms_are_all_seen(targets):
    master = targets.start(build("lifecycle.c"), "workers", 20, ready="ready")
    recording = Recording(targets, "-s", "-p", master.pid)
    master.send_line()
    workers = set(master.read_until("done"))
    assert {s.labels["pid"] for s in recording.result().samples if s.has("serve")} == workers


def test_periods_follow_each_other_without_a_gap(targets, tmp_path):
    sleeper = targets.start("sleep", 600)
    lspy("record", "--idle", "-r", 499, "--every", 0.1, "-d", 2, "-p", sleeper.pid, "-o",
         tmp_path / "app.pb.gz")
    files = [path.read_bytes() for path in sorted(tmp_path.iterdir())]
    spans = [span(data) for data in files]
    gaps = [abs(later[0] - earlier[1]) for earlier, later in zip(spans, spans[1:])]

    assert statistics.median(gaps) < 0.005
    assert sum(Profile(data).seconds() for data in files) == pytest.approx(
        spans[-1][1] - spans[0][0], rel=0.05)
