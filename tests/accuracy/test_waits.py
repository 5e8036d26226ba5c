"""Threads and tasks get their true shares of waiting."""
import re
from pathlib import Path

import pytest

from bounds import assert_share, assert_time_share, samples_for
from support import nginx, rubies
from support.lspy import FAST, gather, lspy, record, record_enough
from support.report import report, shares
from support.targets import cpu_seconds, wait_until
from test_nginx_requests import LOCATIONS, get, is_checkout


def named(*names):
    return lambda sample: sample.labels.get("thread_name") in names


@rubies.each(jits=False)
def test_of_two_busy_ruby_threads_one_waits_for_the_gvl(targets, ruby):
    process = targets.start(*ruby.command("threads.rb"), env=ruby.env, ready="ready")
    workers = named("first_worker", "second_worker")
    profile = record_enough(process.pid, samples_for(0.05), "--idle", among=workers, rate=999)

    assert_time_share(profile, lambda s: s.labels.get("wait") == "gvl", 0.5, claim=0.05,
                      among=workers)


def test_a_short_query_between_hogs_mostly_waits_for_the_gvl(tmp_path):
    path = tmp_path / "a.pb.gz"
    lspy("record", *FAST, "--idle", "-o", path, "ruby", "--disable-gems",
         rubies.PROGRAMS / "starved.rb", 5)

    assert shares("self", "--focus", "#query", path)["[gvl wait]"] > 90
    assert re.search(r"Waiting: GVL wait (9\d|100)\.", report("--focus", "#query", path))


@rubies.each("host", "2.7.2", "4.0.6+yjit")
def test_work_outside_the_gvl_gets_the_kernels_share(targets, ruby):
    process = targets.start(*ruby.command("threads.rb"), env=ruby.env, ready="ready")
    tid = next(int(task.name) for task in Path(f"/proc/{process.pid}/task").iterdir()
               if (task / "comm").read_text() == "unlocked_worker\n")
    before = cpu_seconds(process.pid, tid), cpu_seconds(process.pid)
    profile = record_enough(process.pid, samples_for(0.05), rate=499)
    kernel = (cpu_seconds(process.pid, tid) - before[0]) / (cpu_seconds(process.pid) - before[1])

    assert_time_share(profile, lambda s: s.has("Sandwich.unlocked", "sandwich_spin"), kernel,
                      claim=0.05)


def task_stacks(profile):
    """How many were read.  Each may stand for several tasks."""
    return sum(map(int, re.findall(r"(\d+) stacks of tasks", profile.stderr)))


@pytest.mark.parametrize("suite", nginx.PACKAGES)
def test_nginx_waits_have_their_true_shares(targets, tmp_path, suite):
    gateway = nginx.serve(targets, tmp_path, LOCATIONS, suite=suite)

    def account():
        return {name: float(seconds)
                for name, seconds in map(str.split, get(gateway, "/account").splitlines())}

    nginx.load(targets, gateway.url("/checkout"), 100)
    before = wait_until(lambda: len(now := account()) == 3 and now, "the first requests")
    # Requests move in step, so their stacks tell half as much as independent ones would.
    profile = gather(lambda _: record("--tasks", "-r", 199, "-d", 2, "-p", gateway.pid),
                     lambda profile: task_stacks(profile) / 2 >= samples_for(0.03))
    waited = {name: seconds - before[name] for name, seconds in account().items()}

    for name, seconds in waited.items():
        share = profile.time_share(lambda sample: sample.has("routes.checkout", name), is_checkout)
        assert_share(share, seconds / sum(waited.values()), samples=task_stacks(profile) // 2,
                     claim=0.03)
