"""Who holds the lock for which a Ruby thread waits, in a profile and in a dump."""
import re

import pytest

from support import rubies
from support.cores import gcore
from support.endpoints import dump
from support.lspy import Recording, having, lspy, record_enough
from support.targets import wait_until

CYCLE = {"first": "second", "second": "third", "third": "first"}


def start(targets, ruby, scene, **variables):
    return targets.start(*ruby.command("holders.rb"), scene, ready="ready",
                         env={**ruby.env, **variables})


def holders(process):
    names = {thread["tid"]: thread["name"] for thread in process["threads"]}
    return {thread["name"]: names[thread["blocked_by"]] for thread in process["threads"]
            if thread["wait"] == "lock" and thread["blocked_by"]}


def dump_when(is_wanted, pid):
    """Some Rubies wake a waiter now and then, to look for a deadlock."""
    return wait_until(lambda: is_wanted(found := dump(pid)) and found, "the threads to wait")


@rubies.each(jits=False)
def test_a_dump_finds_a_deadlock(targets, ruby):
    process = dump_when(lambda found: len(holders(found)) == 4 and found["deadlocks"],
                        start(targets, ruby, "deadlock").pid)
    names = {thread["tid"]: thread["name"] for thread in process["threads"]}
    (cycle,) = ([names[tid] for tid in cycle] for cycle in process["deadlocks"])

    assert holders(process) == {**CYCLE, "bystander": "first"}
    assert dict(zip(cycle, cycle[1:] + cycle[:1])) == CYCLE


def reported_cycle(*arguments):
    text = lspy("dump", *arguments).stdout
    report = re.match(r"Deadlock in process \d+:\n((    .*\n)+)\nProcess ", text)
    line = r'"(\w+)" waits at \S*holders.rb:13 for .* "(\w+)"'
    return report and dict(re.findall(line, report[1]))


@pytest.mark.parametrize("many_to_many", ["0", "1"])
@rubies.each("host", "3.4.8")
def test_a_deadlock_is_reported_first(targets, ruby, many_to_many):
    process = start(targets, ruby, "deadlock", RUBY_MN_THREADS=many_to_many)
    assert wait_until(lambda: reported_cycle(process.pid), "a report") == CYCLE


def test_a_core_file_shows_a_deadlock(targets, tmp_path):
    process = start(targets, rubies.get("host"), "deadlock")
    assert wait_until(lambda: reported_cycle("--core", gcore(process, tmp_path))) == CYCLE


def test_a_wait_that_can_end_is_no_deadlock(targets):
    process = start(targets, rubies.get("host"), "relay")
    found = dump_when(lambda found: len(holders(found)) == 2, process.pid)

    assert holders(found) == {"late": "early", "waiter": "early"} and not found["deadlocks"]
    assert "Deadlock" not in lspy("dump", process.pid).stdout
    wait_until(lambda: re.search(r'"late".*waiting: lock, held by thread \d+ "early"',
                                 lspy("dump", process.pid).stdout))


def is_blocked(name, by):
    return lambda sample: (sample.labels["thread_name"] == name
                           and sample.labels.get("blocked_by") == by)


@rubies.each("host", "4.0.6")
def test_a_sleeper_follows_its_lock_from_holder_to_holder(targets, ruby):
    process = start(targets, ruby, "relay")
    recording = Recording(targets, "-q", "--idle", "-p", process.pid)
    recording.wait_for(having(is_blocked("waiter", "early"), is_blocked("late", "early")))
    process.send_line()
    # Either waiter may get the lock.
    recording.wait_for(having(lambda sample: is_blocked("waiter", "late")(sample)
                              or is_blocked("late", "waiter")(sample)))

    for sample in recording.finish().samples:
        if "blocked_by" in sample.labels:
            assert sample.labels["wait"] in ("lock", "gvl")
            assert sample.labels["blocked_by"] != sample.labels["thread_name"]


@rubies.each(jits=False)
def test_a_wait_for_the_gvl_names_the_hog(targets, ruby):
    def is_named(sample):
        return sample.labels["thread_name"] == "victim" and "blocked_by" in sample.labels

    process = start(targets, ruby, "hog")
    profile = record_enough(process.pid, 100, "--idle", among=is_blocked("victim", "hog"))

    assert profile.share(lambda sample: sample.labels["wait"] == "gvl", is_named) == 1
    assert not record_enough(process.pid, 20).count(lambda sample: "blocked_by" in sample.labels)
