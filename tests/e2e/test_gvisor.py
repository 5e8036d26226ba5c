"""lspy inside gVisor, which has ptrace but neither BPF nor perf, and only a thin /proc."""
import json
import os
import re

import pytest

from support import kernels
from support.kernels import words
from support.packages import missing, program
from support.targets import SOURCES, build

# A sandbox needs a CPU beside its guest's. Without one, more threads cannot be stopped in time.
pytestmark = [pytest.mark.full, pytest.mark.alone]

RECORD = "$LSPY record -r 299 --max-overhead 100 -o profile"
RUNTIMES = {"luajit": ("luajit", "lua"), "lua": ("lua5.4", "lua"), "ruby": ("ruby", "rb")}
every_runtime = pytest.mark.parametrize("runtime", RUNTIMES)


@pytest.fixture(params=["bookworm", "trixie"])
def sandbox(request):
    return kernels.gvisor(request.param)


def script(runtime, *arguments):
    """The program that plays the same scenes in each language."""
    interpreter, suffix = RUNTIMES[runtime]
    return words(program(interpreter), SOURCES / f"sandboxed.{suffix}", *arguments)


def named(name):
    return lambda sample: sample.has(name) or sample.has(f"Object#{name}")


def figures(text):
    return {name: float(value) for name, value in re.findall(r"(\w+)=([\d.]+)", text)}


@every_runtime
def test_dump_shows_what_the_sleeping_runtime_says_of_itself(sandbox, runtime):
    files = sandbox.run(f"""mkfifo never; {script(runtime, "park")} <>never >out & ready out
                            sleep 0.2; $LSPY dump -j $! >dump; $LSPY doctor -p $! >doctor""")
    thread = json.loads(files["dump"])[0]["threads"][0]
    lines = [frame["line"] for frame in thread["frames"] if "sandboxed" in (frame["file"] or "")]
    assert lines == [int(line) for line in files.text("out").split()[:-1]], thread
    assert thread["frames"][-1]["name"] == "_start", thread
    assert "whole stack" in files.text("doctor") and "seccomp" not in files.text("doctor")


@every_runtime
def test_a_split_is_true_and_stacks_are_whole(sandbox, runtime):
    files = sandbox.run(f"{RECORD} -- {script(runtime, 'split', 4)} >out")
    profile, heavy, light = files.profile(), named("heavy"), named("light")
    assert profile.time_share(heavy, among=lambda s: heavy(s) or light(s)) == pytest.approx(
        figures(files.text("out"))["heavy"], abs=0.05), profile
    assert profile.share(lambda s: s.whole and s.names[0] == "_start", lambda s: s.script) >= 0.99
    assert profile.count(lambda s: any(frame.mapping == "[vdso]" for frame in s.frames)), profile
    assert "this kernel has no /proc/PID/schedstat" in profile.stderr


@every_runtime
def test_wall_time_tells_work_from_sleep(sandbox, runtime):
    """The shell waits by itself: starting `sleep` would take lspy's CPU just as the work begins."""
    files = sandbox.run(f"""mkfifo turns never; {script(runtime, "turns")} <turns >out &
                            target=$!; exec 3>turns; ready out
                            {RECORD} --idle -p $target 3>&- & sleep 0.3
                            for _ in {{1..25}}; do echo >&3; read -t 0.15 <>never; done
                            exec 3>&-; wait""")
    profile, own = files.profile(), figures(files.text("out"))
    assert profile.seconds(named("heavy")) == pytest.approx(own["working"],
                                                            abs=0.05 * profile.duration), profile
    assert profile.time_share(lambda s: s.whole and (named("heavy")(s) or named("wait")(s))) > 0.97
    assert profile.share(lambda s: s.whole, among=lambda s: s.script) >= 0.99, profile


@every_runtime
def test_a_runtime_gets_no_eintr_and_loses_no_signal(sandbox, runtime):
    witness = build("witness.c", "-shared", "-fPIC")
    files = sandbox.run(f"{RECORD} -r 999 -- env LD_PRELOAD={witness} "
                        f"{script(runtime, 'split', 2)} >out")
    seen = figures(files.text("out"))
    assert seen["sent"] == seen["received"] > 100 and seen["waits"] > 100, seen
    assert seen["interrupted"] == 0 and files.profile().count(named("heavy")), seen


@pytest.mark.parametrize("mode", ["", "--idle"], ids=["cpu", "wall"])
def test_an_event_loop_and_a_storm_of_signals_are_undisturbed(sandbox, mode):
    files = sandbox.run(f"""{RECORD} -r 999 {mode} -- {build("signal_count.c")} 1000 spin >signals
                            {RECORD} -r 999 {mode} -- {build("event_loop.c")} 2 200 1 >loop""")
    assert figures(files.text("signals")) == {"received": 1000, "wrong": 0}
    loop = figures(files.text("loop"))
    assert loop["waits"] > 100 and loop["failed"] == loop["early"] == 0

    # After a stall of its own, lspy cannot know for how long the loop has slept, and leaves it be.
    def was_stopped(sample):
        return sample.names[0] != "[truncated: thread not stopped]"

    assert files.profile().share(was_stopped) > 0.9
    assert files.profile().share(lambda sample: sample.whole, was_stopped) >= 0.99


def test_children_and_execs_are_followed_and_the_status_is_passed_on(sandbox):
    children = "; ".join(script(runtime, "split", 0.5) for runtime in RUNTIMES)
    files = sandbox.run(f"{RECORD} -s -- {words('sh', '-c', children + '; exit 42')}; echo $? >rc")
    profile = files.profile()
    assert files["rc"] == b"42\n"
    assert {s.labels["runtime"] for s in profile.samples if named("heavy")(s)} == set(RUNTIMES)
    assert profile.share(lambda sample: sample.whole) >= 0.99, profile


@pytest.mark.parametrize("runtime", ["luajit", "ruby"])
def test_top_and_nonblocking(sandbox, runtime):
    files = sandbox.run(f"""{script(runtime, "split", 60)} >out & ready out
                            $LSPY top -d 1 -p $! >top; {RECORD} --nonblocking -d 1 -p $!""")
    assert "heavy" in files.text("top") and files.profile().share(named("heavy")) > 0.4


@every_runtime
def test_the_static_binary(sandbox, runtime):
    static = os.environ.get("LSPY_STATIC") or missing("LSPY_STATIC names no static lspy")
    files = sandbox.run(f"{script(runtime, 'split', 60)} >out & ready out; {RECORD} -d 1 -p $!",
                        lspy=static)
    assert files.profile().share(lambda sample: sample.whole and sample.script) >= 0.99
