"""lspy inside gVisor, which has ptrace but neither BPF nor perf, and only a thin /proc."""
import json
import os

import pytest

from support.kernels import GVISORS, RUNTIMES, gvisor, in_function, scene, words
from support.lspy import gather, having
from support.packages import missing
from support.targets import build, figures

pytestmark = pytest.mark.full

RECORD = "$LSPY record -r 299 --max-overhead 100 -o profile"
every_runtime = pytest.mark.parametrize("runtime", RUNTIMES)
heavy, light, waits = map(in_function, ("heavy", "light", "wait"))


@pytest.fixture(params=GVISORS)
def sandbox(request):
    return gvisor(request.param)


def record_in(sandbox, progress, script, **options):
    """Runs a script that leaves the file "profile", until the profiles content `progress`."""
    def attempt(_):
        files = sandbox.run(script, **options)
        assert "profile" in files or "no samples" in files.text("log"), files.text("log")
        return "profile" in files and files.profile()

    return gather(attempt, progress)


def assert_whole_if_stopped(profile):
    """A starved lspy cannot know for how long a thread has slept, and so leaves it be."""
    assert profile.share(lambda sample: sample.whole, among=was_stopped) >= 0.99, profile


def was_stopped(sample):
    return sample.names[0] != "[truncated: thread not stopped]"


@every_runtime
def test_dump_shows_what_the_sleeping_runtime_says_of_itself(sandbox, runtime):
    files = sandbox.run(f"""mkfifo never; {scene(runtime, "park")} <>never >out & ready out
                            asleep $!; $LSPY dump -j $! >dump; $LSPY doctor -p $! >doctor""")
    thread = json.loads(files["dump"])[0]["threads"][0]
    lines = [frame["line"] for frame in thread["frames"] if "sandboxed" in (frame["file"] or "")]
    assert lines == [int(line) for line in files.text("out").split()[:-1]], thread
    assert thread["frames"][-1]["name"] == "_start", thread
    assert "whole stack" in files.text("doctor") and "seccomp" not in files.text("doctor")


@every_runtime
def test_long_reads_work_without_a_pagemap(sandbox, runtime):
    files = sandbox.run(f"""mkfifo never; {scene(runtime, "park")} <>never >out & ready out
                            asleep $!; $LSPY heap $! >heap; $LSPY dump --tasks $! >dump
                            $LSPY record --tasks -d 0.3 -p $! -o profile""")
    assert "accounts for" in files.text("heap") and "suspended task" in files.text("dump")
    assert files.profile().count(), files.text("log")


@every_runtime
def test_cpu_time_has_whole_stacks(sandbox, runtime):
    def in_vdso(sample):
        return any(frame.mapping == "[vdso]" for frame in sample.frames)

    profile = record_in(sandbox, having(heavy, light, in_vdso, samples=200),
                        f"{RECORD} -- {scene(runtime, 'split', 1)}")
    assert profile.share(lambda s: s.whole and s.names[0] == "_start", lambda s: s.script) >= 0.99
    assert "this kernel has no /proc/PID/schedstat" in profile.stderr


@every_runtime
def test_wall_time_has_both_the_work_and_the_sleep(sandbox, runtime):
    both = having(lambda s: s.whole and heavy(s), lambda s: s.whole and waits(s), samples=200)
    profile = record_in(sandbox, both, f"""
        (ready out; for _ in {{1..6}}; do echo; sleep 0.15; done) |
        {RECORD} --idle -- {scene(runtime, "turns")} >out""")
    assert profile.share(lambda s: s.whole, among=lambda s: s.script and was_stopped(s)) >= 0.99


@every_runtime
def test_a_runtime_gets_no_eintr_and_loses_no_signal(sandbox, runtime):
    def progress(profile):
        seen = figures(profile.stdout)
        return profile.count(heavy) and min(seen["sent"], seen["waits"]) / 100

    witness = build("witness.c", "-shared", "-fPIC")
    profile = record_in(sandbox, progress, f"{RECORD} -r 999 -- env LD_PRELOAD={witness} "
                                           f"{scene(runtime, 'split', 1)} >out")
    seen = figures(profile.stdout)
    assert seen["sent"] == seen["received"] and seen["interrupted"] == 0, seen


@pytest.mark.parametrize("mode", ["", "--idle"], ids=["cpu", "wall"])
def test_an_event_loop_and_a_storm_of_signals_are_undisturbed(sandbox, mode):
    files = sandbox.run(f"{RECORD} -r 999 {mode} -- {build('signal_count.c')} 1000 spin >out")
    assert figures(files.text("out")) == {"received": 1000, "wrong": 0}

    profile = record_in(sandbox, lambda profile: profile.count(was_stopped) / 100,
                        f"{RECORD} -r 999 {mode} -- {build('event_loop.c')} 1.5 200 1 >out")
    loop = figures(profile.stdout)
    assert loop["failed"] == loop["early"] == 0
    assert_whole_if_stopped(profile)


def test_children_and_execs_are_followed_and_the_status_is_passed_on(sandbox):
    children = "; ".join(scene(runtime, "split", 0.4) for runtime in RUNTIMES)
    each = [lambda s, name=name: heavy(s) and s.labels["runtime"] == name for name in RUNTIMES]
    profile = record_in(sandbox, having(*each, samples=200), f"""
        {RECORD} -s -- {words('sh', '-c', children + '; exit 42')} >&2; echo $? >out""")
    assert set(profile.stdout.split()) == {"42"}
    assert_whole_if_stopped(profile)


@pytest.mark.parametrize("runtime", ["luajit", "ruby"])
def test_top_and_nonblocking(sandbox, runtime):
    record_in(sandbox, lambda profile: "heavy" in profile.stdout and profile.count(heavy) > 0, f"""
        {scene(runtime, "split", 60)} >said & ready said
        $LSPY top -d 0.5 -p $! >out; {RECORD} --nonblocking -d 0.5 -p $!""")


@every_runtime
def test_the_static_binary(sandbox, runtime):
    static = os.environ.get("LSPY_STATIC") or missing("LSPY_STATIC names no static lspy")
    profile = record_in(sandbox, having(samples=100), f"""
        {scene(runtime, 'split', 60)} >out & ready out; {RECORD} -d 0.7 -p $!""", lspy=static)
    assert profile.share(lambda sample: sample.whole and sample.script) >= 0.99
