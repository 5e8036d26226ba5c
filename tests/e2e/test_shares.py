"""No time vanishes: short threads, short processes and a busy machine."""
import errno

import pytest

from support.lspy import LSPY, Recording, having, lspy, record, record_until, wait_for_ticks
from support.packages import program
from support.profile import Profile
from support.targets import ON_FIRST_CPU, build, cpu_seconds, figures, state, wait_until

DEFAULT_RATE = ("-r", 99)


def test_the_total_of_a_pool_is_the_kernels(targets):
    pool = targets.start(build("jobs.c"), "queue", 0.4, 10000, 1000, ready="ready")
    pool.wait_asleep()
    before = cpu_seconds(pool.pid)
    recording = Recording(targets, "-p", pool.pid)
    pool.send_line()
    used = figures(pool.read_line())["own"] / 1e6 - before
    assert recording.result().seconds() == pytest.approx(used, abs=0.04)


def test_children_that_no_sample_caught_have_a_marker_and_a_notice():
    def is_marker(sample):
        return sample.names == ["[unsampled processes]"]

    profile = record(*DEFAULT_RATE, "-s", build("jobs.c"), "processes", 0.6, 2000)
    missed = profile.seconds(is_marker)
    assert 0 < missed < figures(profile.stdout)["children"] / 1e6 + 0.04
    assert f"{missed:.2f} s of CPU time fell to processes that no sample caught" in profile.stderr


def test_without_following_them_children_are_not_in_the_total():
    profile = record(*DEFAULT_RATE, build("jobs.c"), "processes", 0.6, 2000)
    assert profile.seconds() < figures(profile.stdout)["own"] / 1e6 + 0.04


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
    limited = ["prlimit", "--nofile=80:80", *(without_call * (memory == "file"))]
    profile = record_until(shell.pid, having(samples=3 * 121), "--idle", "-s", rate=20, seconds=0.4,
                           prefix=limited)
    assert len({sample.labels["pid"] for sample in profile.samples if sample.whole}) == 121


def test_a_target_that_waits_for_a_cpu_is_not_said_to_have_slept(targets):
    targets.start(*ON_FIRST_CPU, build("shapes.c"), ready="ready")
    starved = targets.start(*ON_FIRST_CPU, "nice", "-n", 8, build("shapes.c"), ready="ready")
    said = record_until(starved.pid, having(), rate=99, seconds=1).stderr
    assert "mostly waited for a CPU" in said and "slept" not in said


@pytest.mark.parametrize("ending, is_hinted", [("Process.daemon; sleep 2", True), ("", False)])
def test_a_target_that_daemonises_gets_the_hint(ending, is_hinted):
    done = lspy("record", "-r", 999, "-o", "/dev/null", program("ruby"), "--disable-gems", "-e",
                f"(10_000.times {{ rand }}) until Process.times.utime > 0.4; {ending}")
    assert "samples of CPU time" in done.stderr
    assert ("add -s to follow it" in done.stderr) == is_hinted
