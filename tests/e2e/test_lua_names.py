"""Names in both Luas: no data in them, never a sibling's, and one for each piece of code."""
import os
import re
import secrets

import pytest

from support import packages
from support.lspy import late_record, late_tracer, record_all_of, record_enough, record_runs
from support.targets import SOURCES, Targets

SCRIPTS = SOURCES / "lua" / "names"
every_lua = pytest.mark.parametrize("lua", ["luajit", "lua5.1", "lua5.2", "lua5.3", "lua5.4"])
both_luas = pytest.mark.parametrize("lua", ["luajit", "lua5.4"])


def run(lua, *arguments, **options):
    """With enough samples in scripts that none of a handful of busy functions is missed."""
    return record_runs(lambda profile: profile.count(lambda sample: sample.script) / 200, "--",
                       packages.program(lua), *arguments, cwd=SCRIPTS, **options)


def run_without_source(lua, script, *arguments):
    return run(lua, "-", *arguments, stdin=None, input=(SCRIPTS / script).read_text())


def script_names(profile):
    return {frame.name for sample in profile.samples for frame in sample.script}


@every_lua
def test_a_key_that_is_data_is_in_no_name(lua):
    secret = "user" + secrets.token_hex(4)
    names = script_names(run(lua, "data.lua", secret))

    assert secret not in str(names)
    assert {name for name in names if re.search(r"data\.lua:(8|14|16|17)\)", name)} == {
        "on_data (data.lua:8)", "<anonymous> (data.lua:14)", "<anonymous> (data.lua:16)",
        "route (data.lua:17)"}


@both_luas
def test_data_stays_out_where_there_is_no_source(lua):
    secret = "user" + secrets.token_hex(4)
    names = script_names(run_without_source(lua, "data.lua", secret))

    assert secret not in str(names) and "route (stdin:17)" in names


@both_luas
def test_keys_that_only_a_collected_chunk_spelt_out_are_words(lua):
    profile = run(lua, "-e", """
        local module = require "dispatch"
        collectgarbage()
        while os.clock() < 0.2 do for key in pairs(module) do module[key]() end end""")

    assert script_names(profile) >= {"dispatch.create (./dispatch.lua:4)",
                                     "dispatch.user.deleted (./dispatch.lua:5)"}


def sibling(sample):
    return next((frame.name.partition(" ")[0] for frame in sample.script
                 if frame.first_line == 4), None)


def assert_own_names(profile):
    for sample in filter(sibling, profile.samples):
        own = "api.drop" if sample.has("early") else "api.select"
        assert sibling(sample) in (own, "<anonymous>"), sample.names


@pytest.mark.parametrize("lua", ["luajit", "lua5.1", "lua5.4"])
@pytest.mark.parametrize("scene", ["table", "array", "late", "reuse"])
def test_a_closure_never_has_a_siblings_name(lua, scene):
    profile = run(lua, "siblings.lua", scene)

    assert_own_names(profile)
    assert profile.count(sibling) > 20
    if scene == "table":
        assert profile.share(lambda sample: sibling(sample) == "api.select", sibling) > 0.9, profile


@both_luas
def test_a_sibling_that_comes_just_after_the_sample_gives_it_no_name(lua):
    """Whether the closures share an address differs between processes."""
    late = late_tracer(every=1, late_us=2000)

    def record_anew():
        with Targets() as targets:
            target = targets.start(packages.program(lua), "siblings.lua", "reuse", 600,
                                   cwd=SCRIPTS, ready="ready")
            return record_enough(target.pid, 20, among=sibling, env=late)

    for _ in range(8):
        assert_own_names(record_anew())


def test_luajit_names_inner_functions_without_source_or_a_live_variable():
    profile = run("luajit", "-e", """
        local function make(rounds)
          local limit, inner = rounds, function(n) local x = 0 for i = 1, n do x = x + i end end
          return { inner }
        end
        while os.clock() < 0.2 do make(1)[1](100000) end""")

    assert {name for name in script_names(profile) if name.endswith(":3)")} == {
        "inner ((command line):3)"}


@pytest.mark.full
@pytest.mark.parametrize("lua, version", [("luajit", "5.1"), ("lua5.1", "5.1"), ("lua5.4", "5.4")])
def test_a_c_closure_is_named_for_the_one_that_ran(lua, version):
    modules = packages.debian("bookworm", "lua-cjson", dependencies=False).root
    path = f"{next(modules.glob(f'usr/lib/*/lua/{version}'))}/?.so"
    profile = run(lua, "-e", """
        local json, items = require "cjson.safe", {}
        for i = 1, 100 do items[i] = { id = i, price = i / 3 } end
        while os.clock() < 0.25 do json.encode(items) end""", env={**os.environ, "LUA_CPATH": path})

    def is_below_the_loop(sample):
        lines = [frame.line for frame in sample.script if frame.name.startswith("<main>")]
        return lines == [4] and any("cjson" in frame.mapping for frame in sample.frames)

    assert "decode" not in str(script_names(profile))
    assert profile.share(lambda sample: sample.has("cjson.safe.encode"), is_below_the_loop) > 0.95


@both_luas
@pytest.mark.parametrize("chunk, padding", [("", 0), ("", 100), ("@user_script", 0), ("=rule", 0)])
def test_chunks_of_one_name_have_rows_of_their_own(lua, chunk, padding):
    profile = run(lua, "chunks.lua", chunk, padding)
    rows = {frame.name for sample in profile.samples for frame in sample.script
            if frame.first_line == padding + 2 and frame.file != "chunks.lua"}

    assert len(rows) == 2, rows


@both_luas
@pytest.mark.parametrize("source", ["text", "reader"])
def test_a_nameless_chunk_does_not_lend_its_name_to_an_equal_one(targets, lua, source):
    target = targets.start(packages.program(lua), SCRIPTS / "equal_chunks.lua", source,
                           ready="ready")

    def loaded(sample):
        return [frame.name.split()[0] for frame in sample.script
                if frame.file in ("[string]", "(load)")]

    callers = [lambda sample, name=name: loaded(sample) and sample.has(name)
               for name in ("call_named", "call_nameless")]
    profile = record_all_of(target.pid, callers, samples=50)
    named, nameless = ({loaded(sample)[0] for sample in profile.samples if is_it(sample)}
                       for is_it in callers)

    assert "rules.cheap" in named and nameless == {"<anonymous>"}


@both_luas
def test_a_chunk_has_the_same_name_in_every_run(lua):
    first, second = ({name for name in script_names(run(lua, "chunks.lua", "", 0))
                      if "([string]:2)" in name} for _ in range(2))

    assert first == second and len(first) == 2


@every_lua
def test_collected_code_is_never_misnamed(targets, lua):
    target = targets.start(packages.program(lua), SCRIPTS / "collected.lua", ready="ready")
    profile = late_record(target.pid, 600)

    def chunks(sample):
        return [frame.file for frame in sample.script if re.match("(inner|outer)_", frame.file)]

    def is_right(sample):
        serial = chunks(sample)[0].partition("_")[2] if chunks(sample) else ""
        return chunks(sample) == [f"outer_{serial}", f"inner_{serial}"]

    assert profile.share(is_right, among=lambda sample: sample.has("work")) == 1, profile
    assert profile.share(lambda sample: "[unknown]" in sample.names or not sample.whole) < 0.01
