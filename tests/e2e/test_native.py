"""Native stacks: every way of linking, and every kind of frame."""
import os
import platform
import re
import signal
import subprocess

import pytest

from support.lspy import having, many, parked_stacks, record_enough, record_file, record_until
from support.packages import program
from support.targets import build, state, wait_for_cpu, wait_until

NO_CFI = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
BUILDS = {
    "plain": ("cc", ()),
    "unoptimised": ("cc", ("-O0",)),
    "no-pie": ("cc", ("-no-pie",)),
    "lld": ("cc", ("-fuse-ld=lld",)),
    "static": ("cc", ("-static",)),
    "no-cfi": ("cc", NO_CFI),
    "no-cfi-frame-pointers": ("cc", (*NO_CFI, "-fno-omit-frame-pointer")),
    "musl": ("musl-gcc", ()),
    "musl-static": ("musl-gcc", ("-static",)),
}


def shapes(kind="plain"):
    compiler, flags = BUILDS[kind]
    if kind == "lld":
        program("ld.lld")
    return build("shapes.c", *flags, compiler=compiler)


@pytest.mark.parametrize("kind", BUILDS)
def test_stacks_through_libc_reach_the_root(targets, kind):
    target = targets.start(shapes(kind), "sort", ready="ready")
    profile = record_enough(target.pid, many(2000), rate=4999)
    assert profile.share(lambda s: s.names[0] == "_start"
                         and s.has("main", "outer", "middle", "sort")) >= 0.97, profile
    # What could not be finished says so.
    assert all(s.has("main", "outer", "middle") or not s.whole for s in profile.samples), profile
    assert not any("runtime" in sample.labels for sample in profile.samples)


@pytest.mark.parametrize("kind", ["plain", "static", "musl"])
def test_every_thread_has_its_own_stack_and_name(targets, kind):
    target = targets.start(shapes(kind), "threads", 3, ready="ready")
    profile = record_enough(target.pid, 1000, "--idle")
    assert len({sample.labels["tid"] for sample in profile.samples}) == 5
    assert profile.share(lambda s: s.whole) > 0.99, profile
    busy = profile.hottest(lambda s: s.has("worker", "spin"))
    assert busy.labels["thread_name"] == "busy) 1 (one"
    assert busy.labels["pid"] == str(target.pid)
    assert len({sample.labels["tid"] for sample in profile.samples if sample.has("sleeper")}) == 4


def test_cpu_time_leaves_sleepers_out(targets):
    target = targets.start(shapes(), "threads", 3, ready="ready")
    profile = record_enough(target.pid, 100)
    assert profile.types == [("samples", "count"), ("cpu", "nanoseconds")]
    assert profile.share(lambda s: s.has("worker", "spin")) > 0.97


@pytest.mark.parametrize("own_stack", [0, 1])
@pytest.mark.parametrize("kind", ["plain", "musl"])
def test_through_a_signal_frame(targets, kind, own_stack):
    target = targets.start(shapes(kind), "signal", own_stack, ready="ready")
    profile = record_enough(target.pid, 50)
    assert profile.hottest().has("_start", "main", "take_signal", "handler", "spin"), profile


def test_through_the_vdso(targets):
    def in_vdso(sample):
        return sample.frames[-1].mapping == "[vdso]"

    profile = record_enough(targets.start(shapes(), "clock", ready="ready").pid, 100, among=in_vdso)
    assert profile.share(lambda s: s.has("_start", "main", "read_clock"), in_vdso) == 1


def test_a_switched_stack_is_whole(targets):
    profile = record_enough(targets.start(shapes(), "coroutine", ready="ready").pid, 50)
    assert profile.hottest().whole and profile.hottest().names[1:] == ["coroutine", "spin"], profile


@pytest.mark.parametrize("mode", ["epoll", "alloca"])
@pytest.mark.parametrize("kind", ["plain", "unoptimised", "no-cfi"])
def test_sleepers_are_whole_without_a_frame_pointer(targets, kind, mode):
    target = targets.start(shapes(kind), mode, 500, ready="ready")
    profile = parked_stacks(target)
    assert profile.types[1] == ("wall", "nanoseconds")
    assert profile.share(lambda s: s.has("_start", "main", "outer", "middle")) == 1, profile
    assert target.poll() is None


def test_a_sleeper_that_may_not_be_stopped_is_whole_among_threads(targets):
    # A C library makes its calls in another way once there is a second thread.
    profile = parked_stacks(targets.start(shapes(), "threaded-epoll", ready="ready"))
    assert profile.count(lambda s: s.has("_start", "main", "middle", "wait_in_epoll")), profile
    assert profile.share(lambda s: s.whole) == 1, profile


def test_a_stripped_function_is_named_by_its_start(targets, tmp_path):
    subprocess.run(["strip", "-o", tmp_path / "bare", shapes()], check=True)
    symbols = subprocess.run(["nm", shapes()], capture_output=True, text=True).stdout
    start = {name: int(at, 16) for at, name in re.findall(r"^(\w+) T (\w+)$", symbols, re.M)}
    stack = record_enough(targets.start(tmp_path / "bare", ready="ready").pid, 50).hottest()
    assert stack.names[0] == "_start"
    assert stack.names[-4:] == [f"bare+{start[name]:#x}"
                                for name in ("main", "outer", "middle", "spin")]


def test_cpp_and_rust_are_demangled(targets):
    stack = record_enough(targets.start(build("mangled.c"), ready="ready").pid, 50).hottest()
    assert stack.names[-3:] == ["shop::Cart::total", "shop::cart::total", "shop::stock::count"]


def test_a_deep_stack_keeps_its_leaf_end(targets):
    target = targets.start(shapes(), "deep", 8000, ready="ready")
    profile = record_enough(target.pid, 10)
    assert profile.hottest().names == ["[truncated: too deep]"] + ["descend"] * 4095 + ["spin"]
    assert "too deep" in profile.stderr
    whole = record_enough(target.pid, 10, "--max-depth", 9000).hottest()
    assert whole.names[0] == "_start" and whole.names.count("descend") == 8001


PROGRAMS = {
    "sort": lambda: [shapes(), "sort"],
    "frame-pointers": lambda: [shapes("unoptimised"), "sort"],
    "signal": lambda: [shapes(), "signal"],
    "vdso": lambda: [shapes("lld"), "clock"],
    "luajit": lambda: [program("luajit"), "-e", "print('ready') io.flush() while true do "
                       "('a'):rep(99):gsub('.', function(c) return c:upper() end) end"],
    "ruby": lambda: [program("ruby"), "-e", "puts 'ready'; $stdout.flush; "
                     "loop { (1..99).sort_by { |n| n.to_s } }"],
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_fast_path_agrees_with_libunwind(targets, name):
    target = targets.start(*PROGRAMS[name](), ready="ready")
    deepest = 0
    for _ in range(4):
        target.send_signal(signal.SIGSTOP)
        wait_until(lambda: state(target.pid) == "T")
        fast, reference = (
            record_until(target.pid, having(), "--idle", "--all-frames", *option, seconds=0.02)
            .hottest(lambda s: s.labels["tid"] == str(target.pid)).frames
            for option in ((), ("--unwinder", "libunwind")))
        assert fast == reference, ([frame.name for frame in fast], [f.name for f in reference])
        deepest = max(deepest, len(fast))
        assert state(target.pid) == "T"
        target.send_signal(signal.SIGCONT)
        wait_for_cpu(target.pid, 0.005)
    assert deepest >= 7


def with_libunwind_counted(pid, *options):
    """A profile, and how often libunwind-ptrace found a table and read a register for it."""
    counted = {**os.environ, "LD_PRELOAD": str(build("unwinder_calls.c", "-shared", "-fPIC")),
               "ASAN_OPTIONS": "verify_asan_link_order=0:exitcode=99"}
    profile = record_until(pid, having(), *options, rate=499, seconds=0.3, env=counted)
    counts = re.findall(r"libunwind-ptrace: (\d+) tables, (\d+) registers", profile.stderr)
    return profile, *map(int, max(counts, key=lambda count: int(count[0])))


def test_the_reference_unwinder_is_libunwind_ptrace(targets):
    target = targets.start(shapes(), "sort", ready="ready")
    profile, tables, registers = with_libunwind_counted(target.pid, "--unwinder", "libunwind")
    frames = sum(sample.count * len(sample.frames) for sample in profile.samples)

    assert tables >= frames > 0
    assert registers >= profile.count()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the target's rule is one of x86-64")
def test_libunwind_ptrace_takes_the_frame_that_the_rule_cache_cannot(targets):
    target = targets.start(build("realigned.c"), ready="ready")
    profile, tables, _ = with_libunwind_counted(target.pid)

    assert profile.share(lambda s: s.has("_start", "main", "realigned", "spin")) == 1
    # It is asked twice for that one frame, and never for the others.
    assert profile.count() <= tables < 4 * profile.count() + 10


@pytest.mark.parametrize("name", ["sort", "luajit", "ruby"])
def test_go_pprof_opens_the_file_without_a_warning(targets, tmp_path, name):
    target = targets.start(*PROGRAMS[name](), ready="ready")
    wanted = {"sort": "middle", "luajit": "string.gsub", "ruby": "Enumerable#sort_by"}[name]
    record_file(tmp_path / "out.pb.gz", having(lambda s: s.has(wanted)), "-p", target.pid)
    for view in "-top", "-traces":
        done = subprocess.run([program("go"), "tool", "pprof", view, tmp_path / "out.pb.gz"],
                              capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        assert "Type: cpu" in done.stdout and "_start" in done.stdout and wanted in done.stdout
