"""LuaJIT: the same stacks, lines and names from every build, with and without the compiler."""
import json
import re
import subprocess
from collections import Counter

import pytest

from support import packages
from support.graphs import can_happen_in_luajit as can_happen
from support.lspy import FASTEST, GUEST, having, lspy, parked_stacks, record_runs
from support.luajit_builds import BUILDS, EVERY_BUILD, SCRIPTS, SOURCE_BUILDS, system, with_symbols

every_build = pytest.mark.parametrize("build", EVERY_BUILD)
both_modes = pytest.mark.parametrize("jit", ["on", "off"])

SAMPLES_OF_SCENES = 500 if GUEST else 2500
SCENES = [
    ("scenes.recursion", "fib", "fib", "fib", "fib", "fib", "fib"),
    ("scenes.helpers",),
    ("scenes.sandwich", "table.sort", "compare_slowly", "pcall", "sort_ints", "qsort_r",
     "compare_ints", "spin"),
    ("scenes.reentry", "table.sort", "compare_quickly"),
    ("scenes.coroutines", "coroutine.wrap()", "outer_body", "coroutine.resume", "inner_body",
     "spin"),
    ("scenes.metamethods", "variadic", "Meter.__index", "spin"),
    ("scenes.metamethods", "variadic", "Meter.__add", "spin"),
    ("scenes.errors", "xpcall", "thrower", "error", "on_error", "spin"),
    ("scenes.garbage", "[gc]"),
    ("scenes.garbage", "keep", "make_pair"),
    ("scenes.finalizers", "collectgarbage", "[gc]", "finalize", "spin"),
    ("scenes.hooks", "hooked", "on_count", "spin"),
    ("scenes.tail_calls", "tail_target", "spin"),
]


def short(frame):
    return frame.name.partition(" (")[0]


def run_script(build, script, progress, *arguments, **variables):
    chosen = BUILDS[build]()
    return record_runs(progress, *FASTEST, *arguments, "--", *chosen.running(SCRIPTS / script),
                       env={**chosen.env, **variables})


def in_script(name):
    return lambda sample: any(frame.file.endswith(name) for frame in sample.script)


@every_build
@both_modes
def test_every_state_gives_a_whole_stack_that_can_happen(build, jit):
    ours = in_script("states.lua")
    scenes = SCENES + [("scenes.compiler", "[jit compiler]")] * (jit == "on")
    every_scene = [lambda s, scene=scene: s.has("<main>", "run", *scene) for scene in scenes]
    profile = run_script(build, "states.lua", having(*every_scene, samples=SAMPLES_OF_SCENES),
                         JIT=jit, SECONDS_EACH="0.08")

    assert profile.share(lambda sample: sample.whole) >= 0.995, profile
    impossible = [sample.names for sample in profile.samples
                  if ours(sample) and sample.whole and not can_happen(sample)]
    assert profile.share(lambda s: s.whole and not can_happen(s), ours) <= 0.001, impossible

    def usual_state(*names):
        """Of the samples in which the last of these is the innermost frame that is not native."""
        states = Counter()
        for sample in filter(lambda sample: sample.has(*names), profile.samples):
            if [short(f) for f in sample.frames if f.mapping[:2] == "[l"][-1] == names[-1]:
                states[sample.labels["vm_state"]] += sample.count
        return states.most_common(1)[0][0]

    assert usual_state("[gc]") == "gc"
    assert usual_state("table.sort") == "native"
    # A plain loop is always compiled.  How much of a recursion is, LuaJIT leaves to chance.
    assert usual_state("tail_target", "spin") == ("jit" if jit == "on" else "interpreter")
    if jit == "on":
        assert usual_state("scenes.compiler", "[jit compiler]") == "compiler"
    else:
        assert not profile.count(lambda sample: sample.labels.get("vm_state") == "jit"
                                 and sample.has("run"))


@both_modes
def test_a_hot_loop_has_its_line_and_its_kind_of_code(jit):
    def is_heavy(sample):
        return sample.has("heavy")

    profile = run_script("system", "split.lua", having(is_heavy, samples=500), JIT=jit,
                         SECONDS_EACH="0.2")

    assert profile.share(lambda sample: sample.whole and len(sample.frames) > 1
                         and sample.names[1].startswith("__libc_start_main")) >= 0.99
    leaf = profile.hottest(is_heavy).script[-1]
    assert (short(leaf), leaf.line, leaf.first_line) == ("heavy", 6, 4)
    assert leaf.mapping == ("[lua jit]" if jit == "on" else "[lua]")


@every_build
@pytest.mark.parametrize("wait", ["io", "ffi"])
def test_a_parked_program_shows_what_getinfo_gives(targets, build, wait):
    chosen = BUILDS[build]()
    script = SCRIPTS / "parked.lua"
    process = targets.start(*chosen.running(script), env={**chosen.env, "WAIT": wait},
                            ready="ready")
    expected = [tuple(line.split("\t")) for line in process.preamble]
    expected.append((str(script), "0", str(len(script.read_text().splitlines()))))

    # With no stop, the leaf shows no register but pc and sp.
    for mode in [], ["--nonblocking"]:
        sample = parked_stacks(process, *mode).hottest(in_script("parked.lua"))
        assert sample.whole, sample.names
        assert [(frame.file, str(frame.first_line), str(frame.line))
                for frame in reversed(sample.script) if frame.file] == expected


@every_build
def test_a_trace_that_sleeps_under_many_entries_from_c(targets, build):
    chosen = BUILDS[build]()
    process = targets.start(*chosen.running(SCRIPTS / "deep.lua"), env=chosen.env, ready="ready")
    sample = parked_stacks(process, "--nonblocking").hottest(in_script("deep.lua"))

    assert sample.whole, sample.names[:5]
    assert [short(frame) for frame in sample.script] == [
        "<main>", *["descend", "string.gsub"] * 30, "descend", "poll", "wait", "receive"]
    assert sample.script[-1].mapping == "[lua jit]"


def test_the_leaf_end_of_a_stack_that_is_too_deep_is_kept(targets):
    process = targets.start(*system().running(SCRIPTS / "deep.lua"), ready="ready")
    sample = parked_stacks(process, "--max-depth", "50").hottest()

    assert not sample.whole and len(sample.frames) <= 51
    assert sample.has("string.gsub", "descend", "poll", "wait", "receive")


@every_build
def test_functions_have_the_names_that_people_know(build):
    profile = run_script(build, "names.lua", having(samples=1000), SECONDS_EACH="0.25")
    names = {frame.name.replace(f"{SCRIPTS}/", "") for sample in profile.samples
             for frame in sample.script}

    assert names >= {
        "<main> (names.lua:0)", "spin (names.lua:5)", "app.router.match (app/router.lua:3)",
        "private (app/router.lua:2)", "global_function (names.lua:19)", "Cat.call (names.lua:23)",
        "Dog.call (names.lua:24)", "__call (names.lua:27)", "destination (names.lua:29)",
        "protected (names.lua:32)", "<anonymous> (names.lua:50)", "pcall", "string.gsub"}
    stripped = [name for name in names if re.fullmatch(r"<anonymous> \(.*:#[0-9a-f]{6}\)", name)]
    assert len(stripped) == 2, names


def test_without_a_stop_compiled_code_is_still_found():
    profile = run_script("system", "split.lua", having(samples=300), "--nonblocking",
                         SECONDS_EACH="0.2")

    assert profile.hottest(lambda s: s.has("<main>", "heavy")).script[-1].mapping == "[lua jit]"


def dwarf_expression(field):
    """What gdb can say of a field of `lspy inspect`, in a build with debug information."""
    kind, _, member = field.partition(".")
    in_state = "(long)&((GG_State *)0)->{} - (long)&((GG_State *)0)->g"
    special = {
        "interpreter.start": "(long)&lj_vm_asm_begin",
        "interpreter.end": "(long)&lj_vm_ffi_call",
        "subroutines.start": "(long)&lj_vm_floor_sse",
        "global_State.main_thread": in_state.format("L"),
        "global_State.J.trace": in_state.format("J.trace"),
        "global_State.dispatch": in_state.format("dispatch"),
    }
    if field in special or kind in ("cframe", "exit_handler", "subroutines"):
        return special.get(field)
    if kind == "vmstate":
        return f"(long)LJ_VMST_{member}"
    return f"sizeof({kind})" if member == "size" else f"(long)&(({kind} *)0)->{member}"


@pytest.mark.full
@pytest.mark.parametrize("build", SOURCE_BUILDS)
def test_offsets_equal_those_in_the_builds_dwarf(targets, build):
    process = targets.start(*BUILDS[build]().running(SCRIPTS / "parked.lua"), ready="ready")
    report, = json.loads(lspy("inspect", "-j", "-p", process.pid).stdout)["runtimes"]
    fields = {field["name"]: field["value"] for field in report["fields"]
              if field["origin"] != "unknown" and dwarf_expression(field["name"])}
    commands = [f"-ex=print {dwarf_expression(name)}" for name in fields]
    answers = subprocess.run([packages.program("gdb"), "-batch", "-nx", *commands,
                              with_symbols(build)], capture_output=True, text=True)

    assert len(fields) > 45
    assert dict(zip(fields, map(int, re.findall(r"= (-?\d+)", answers.stdout)))) == fields, answers


@pytest.mark.parametrize("lua", ["luajit", "lua5.4"])
def test_gc_stands_between_the_function_that_allocates_and_the_collector(lua):
    def in_gsub(sample):
        return sample.has("string.gsub", "[gc]")

    def has_allocator_below(sample):
        return not sample.frames[sample.names.index("[gc]") - 1].is_script

    both = having(in_gsub, lambda sample: sample.has("collectgarbage", "[gc]"))
    profile = record_runs(both, "--", packages.program(lua), "-e", """
        local text = ("x"):rep(500)
        while os.clock() < 0.3 do for i = 1, 200 do text:gsub("^x", i) end end
        while os.clock() < 0.4 do collectgarbage() end""")

    assert profile.share(has_allocator_below, in_gsub) == 1, profile
    assert all(sample.has("[gc]") == (sample.labels.get("vm_state") == "gc")
               for sample in profile.samples if not sample.given_up)


@pytest.mark.parametrize("options", [[], ["--no-native"]])
def test_max_depth_counts_only_frames_that_are_shown(targets, options):
    process = targets.start(*system().running(SCRIPTS / "deep.lua"), ready="ready")
    whole = parked_stacks(process, *options).hottest()
    depth = len(whole.frames)

    assert parked_stacks(process, *options, "--max-depth", depth).hottest().names == whole.names
    assert parked_stacks(process, *options, "--max-depth", 5).hottest().names == [
        "[truncated: too deep]", *whole.names[-5:]]
