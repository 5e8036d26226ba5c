"""`lspy jit` against the events that LuaJIT's own compiler reports."""
import json
import re

import pytest

from support.lspy import FAST, FASTEST, lspy, lspy_until, punctual
from support.luajit_builds import BUILDS, EVERY_BUILD
from support.packages import program
from support.targets import SOURCES

SITES = SOURCES / "jit/sites.lua"

# By LuaJIT's numbers for an error and its detail.
CAUSES = {"7/51": "creates a closure", "7/50": "ends the scope", "2/0": "too long",
          "4/0": "too many branches", "8/0": "leaves its loop",
          "23/0": "C function of a type"}
STITCHES = {"substitutes": "string.gsub", "matches": "string.match", "sorts": "table.sort"}
LOOP = "local function spin() for i = 1, 1e4 do x = i % 7 end end print('ready') io.flush() "


def survey(process, is_enough, *options):
    done = lspy_until(lambda done: is_enough(json.loads(done.stdout)), "jit", "-j", *FAST,
                      *options, process.pid, seconds=0.8, prefix=punctual())
    return json.loads(done.stdout)


def sites_of(found):
    return {re.search(r"work\.(\w+)|$", site["function"])[1]: site for site in found["sites"]}


@pytest.mark.parametrize("name", EVERY_BUILD)
def test_sites_and_causes_equal_the_compilers_own(targets, name):
    build = BUILDS[name]()
    process = targets.start(*build.running(SITES), env=build.env, ready="ready")
    events = [line.split() for line in process.preamble]
    aborts = [event[1:] for event in events if event[0] == "abort" and event[3] in CAUSES]
    stitched = {event[1] for event in events if event[0] == "stitch"}
    # The smallest site has 2% of the samples.
    wanted = {*(abort[0] for abort in aborts), *STITCHES, "switched_off", "closures"}
    found = survey(process, lambda found: found["samples"] > 700 and wanted <= set(sites_of(found)),
                   *FASTEST)
    sites = sites_of(found)

    assert len(aborts) >= 4 and stitched == set(STITCHES)
    for function in {abort[0] for abort in aborts}:
        site = sites[function]
        assert any(int(line) == site["line"] and CAUSES[cause] in site["reason"]
                   for other, line, cause in aborts if other == function), site
    for function, builtin in STITCHES.items():
        line = SITES.read_text().splitlines()[sites[function]["line"] - 1]
        assert sites[function]["reason"] == f"stitched at {builtin}" and builtin in line
    assert sites["switched_off"]["reason"] == "not compiled: jit.off"
    assert sites["closures"]["file"].endswith("sites.lua")
    assert not {"sums", "fields"} & set(sites)
    assert 0 < found["traces"] < found["max_traces"] and found["flushes"] == 0


CALLERS = """local function make(x) return (function() return x end)() end
local function off(x) return x % 7 end
jit.off(off)
local function branches(n) local sum = 0
  for i = 1, n do if i > 200 and i % 2 == 0 then sum = sum + make(i) else sum = sum + 1 end end
end
local function shunned(n) local sum = 0
  for i = 1, n do if i > 200 and i % 2 == 0 then sum = sum + off(i) else sum = sum + 1 end end
end
local function round() branches(1e5) shunned(4e5) end
jit.off(round)
for _ = 1, 20 do round() end
io.write('ready\\n') io.flush()
while true do round() end
"""


def start_file(targets, tmp_path, source, *options, name=None):
    (tmp_path / "app.lua").write_text(source)
    build = BUILDS[name]() if name else None
    command = build.running("app.lua") if name else [program("luajit"), *options, "app.lua"]
    return targets.start(*command, env=build and build.env, cwd=tmp_path, ready="ready")


@pytest.mark.parametrize("name", EVERY_BUILD)
def test_a_branch_gets_the_place_where_its_trace_aborts(targets, tmp_path, name):
    def by_line(found):
        return {site["line"]: site for site in found["sites"]}

    process = start_file(targets, tmp_path, CALLERS, name=name)
    sites = by_line(survey(process, lambda found: found["samples"] > 500
                           and {1, 2, 5, 8} <= set(by_line(found))))

    assert sites[1]["reason"].endswith("creates a closure") and sites[1]["aborts_at"] is None
    for line, cause, callee in (5, "creates a closure", 1), (8, "is under jit.off", 2):
        assert sites[line]["reason"] == f"a branch is not compiled: calls a function that {cause}"
        assert sites[line]["aborts_at"]["line"] == callee


def test_time_in_c_does_not_lead(targets, tmp_path):
    process = start_file(targets, tmp_path, """local text = ("a quick fox "):rep(2000)
        local function slow() local sum = 0 for i = 1, 2e5 do sum = sum + i % 7 end end
        jit.off(slow)
        local function heavy() for i = 1, 8 do x = text:gsub("%w+", "x") end end
        print('ready') io.flush() while true do heavy() slow() end""")
    found = survey(process, lambda found: len(found["sites"]) > 1 and found["samples"] > 500
                   and max(found["sites"], key=lambda site: site["share"])["line"] != 2)
    assert found["sites"][0]["line"] == 2 and found["sites"][0]["interpreted_share"] > 0


def test_a_storm_of_side_traces_is_named(targets, tmp_path):
    process = start_file(targets, tmp_path, """local handlers = {}
        for i = 1, 150 do handlers[i] = loadstring("return ... + " .. i) end
        local function spin() local sum = 0
          for i = 1, 1e5 do sum = handlers[i % 150 + 1](sum) end end
        jit.opt.start("hotloop=1") for _ = 1, 20 do spin() end
        print('ready') io.flush() while true do spin() end""")
    (storm, *_) = survey(process, lambda found: found["samples"] > 100)["side_trace_storms"]
    assert (storm["file"], storm["line"]) == ("app.lua", 4) and storm["side_traces"] >= 100
    lspy_until(lambda done: re.search(r"Storm of side traces: \d+ .* app.lua:4\n", done.stdout),
               "jit", process.pid)


def test_what_fills_the_cache_is_named(targets, tmp_path):
    process = start_file(targets, tmp_path, """print('ready') io.flush()
        while true do loadstring("for i = 1, 2e5 do x = i end", "@made.lua")() end""",
                         "-Omaxtrace=200")
    found = survey(process, lambda found: found["flushes"] > 0
                   and found["traces_by_file"][0]["traces"] > 50)
    assert found["traces_by_file"][0]["file"] == "made.lua"
    lspy_until(lambda done: re.search(r"fullest cache.*\n +\d+ from made.lua", done.stdout),
               "jit", process.pid)


def test_descendants_are_added_up(targets, tmp_path):
    for name in "one", "two":
        (tmp_path / f"{name}.lua").write_text(LOOP + "jit.off(spin) while true do spin() end")
    shell = targets.start("sh", "-c", "luajit one.lua & luajit one.lua & luajit two.lua & wait",
                          cwd=tmp_path, ready="ready")
    assert [shell.read_line(), shell.read_line()] == ["ready", "ready"]

    def files(done):
        return [site["file"] for site in json.loads(done.stdout)["sites"]
                if site["function"].startswith("spin")]

    done = lspy_until(lambda done: len(set(files(done))) == 2, "jit", "-s", "-j", shell.pid)
    assert sorted(files(done)) == ["one.lua", "two.lua"]


def test_limits_and_flushes(targets):
    process = targets.start(program("luajit"), "-Omaxtrace=77", "-Omaxmcode=256", "-e",
                            LOOP + "while true do for _ = 1, 2000 do spin() end jit.flush() "
                            "local t = os.clock() repeat until os.clock() - t > 0.03 end",
                            ready="ready")
    found = survey(process, lambda found: found["flushes"] > 0)
    assert (found["max_traces"], found["max_machine_code_bytes"]) == (77, 256 * 1024)
    lspy_until(lambda done: "jit.opt.start() raises" in done.stdout, "jit", process.pid)


@pytest.mark.parametrize("option, expected", [("-joff", "not compiled: jit.off"),
                                              ("-jon", "No hot code runs outside traces")])
def test_the_whole_compiler_on_and_off(targets, option, expected):
    process = targets.start(program("luajit"), option, "-e", LOOP + "while true do spin() end",
                            ready="ready")
    lspy_until(lambda done: expected in done.stdout, "jit", process.pid, seconds=0.5)


def test_it_says_why_there_is_nothing_to_show(targets):
    idle = targets.start(program("luajit"), "-e", "print('ready') io.flush() io.read()",
                         ready="ready")
    other = targets.start(program("lua5.4"), "-e", LOOP + "while true do spin() end", ready="ready")
    idle.wait_asleep()

    assert "under load" in lspy("jit", "-d", 0.2, idle.pid, status=5).stderr
    assert "has no LuaJIT" in lspy("jit", other.pid, status=5).stderr
    assert "one process" in lspy("jit", status=2).stderr
