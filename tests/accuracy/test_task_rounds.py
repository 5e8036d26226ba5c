"""Rounds of tasks neither starve the ticks nor lose short tasks."""
import re

import pytest

from bounds import assert_time_share, samples_for
from support.lspy import gather, record
from support.packages import program
from support.targets import SOURCES
from test_tasks import is_task

CLUSTER = """$rows = Array.new(1_000_000) { |i| "row #{i}" }
8.times { fork { loop { 20_000.times {}; sleep 0.02 } } }
puts "ready"; $stdout.flush; sleep"""

FIBERS = """def wait_a_second = Fiber.yield
sleep 0.7
fibers = Array.new(40) { Fiber.new { wait_a_second }.tap(&:resume) }
sleep 1
fibers.each(&:resume)
sleep 0.5"""

USUAL = ("-r", 99, "--max-overhead", 5)


def test_a_cluster_with_large_heaps_keeps_its_rate(targets):
    master = targets.start(program("ruby"), "-e", CLUSTER, ready="ready")

    def rate(option):
        said = record(*USUAL, option, "-s", "-d", 6, "-p", master.pid).stderr
        return int(re.search(r"at (\d+) Hz", said)[1])

    assert rate("--tasks") >= 0.95 * rate("--idle")


def test_short_tasks_in_a_large_heap_get_their_share(targets):
    server = targets.start(program("luajit"), SOURCES / "short_tasks.lua", ready="ready")
    profile = gather(lambda _: record(*USUAL, "--tasks", "-d", 3, "-p", server.pid),
                     lambda profile: profile.count(is_task) / samples_for(0.05))

    assert_time_share(profile, lambda sample: sample.has("wait_for_database"), 0.5, among=is_task,
                      claim=0.05)


def test_40_fibers_that_wait_a_second_add_up_to_40_s():
    """Each end of the wait is known to within a tick and a half."""
    profile = record(*USUAL, "--tasks", "--", program("ruby"), "-e", FIBERS)

    assert profile.seconds(is_task) == pytest.approx(40, abs=40 * 0.03)
