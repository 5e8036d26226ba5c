"""`lspy jit` against the events that LuaJIT's own compiler reports."""
import json
import re

import pytest

from support.lspy import lspy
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


def survey(process):
    """It takes longer on a busy machine, since the smallest site has 2% of the samples."""
    for seconds in 2, 6, 18, 54:
        found = json.loads(lspy("jit", "-j", "-d", seconds, "-r", 999, process.pid).stdout)
        if found["samples"] >= 700:
            return found
    raise AssertionError(f"too few samples in {found}")


@pytest.mark.parametrize("name", EVERY_BUILD)
def test_sites_and_causes_equal_the_compilers_own(targets, name):
    build = BUILDS[name]()
    process = targets.start(*build.running(SITES), env=build.env, ready="ready")
    events = [line.split() for line in process.preamble]
    aborts = [event[1:] for event in events if event[0] == "abort" and event[3] in CAUSES]
    stitched = {event[1] for event in events if event[0] == "stitch"}
    found = survey(process)
    sites = {re.search(r"work\.(\w+)|$", site["function"])[1]: site for site in found["sites"]}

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


def test_limits_and_flushes(targets):
    process = targets.start(program("luajit"), "-Omaxtrace=77", "-Omaxmcode=256", "-e",
                            LOOP + "while true do for _ = 1, 2000 do spin() end jit.flush() "
                            "local t = os.clock() repeat until os.clock() - t > 0.03 end",
                            ready="ready")
    found = survey(process)
    assert (found["max_traces"], found["max_machine_code_bytes"]) == (77, 256 * 1024)
    assert found["flushes"] > 0
    assert "jit.opt.start() raises" in lspy("jit", "-d", 1, process.pid).stdout


@pytest.mark.parametrize("option, expected", [("-joff", "not compiled: jit.off"),
                                              ("-jon", "No hot code runs outside traces")])
def test_the_whole_compiler_on_and_off(targets, option, expected):
    process = targets.start(program("luajit"), option, "-e", LOOP + "while true do spin() end",
                            ready="ready")
    assert expected in lspy("jit", "-d", 0.5, process.pid).stdout


def test_it_says_why_there_is_nothing_to_show(targets):
    idle = targets.start(program("luajit"), "-e", "print('ready') io.flush() io.read()",
                         ready="ready")
    other = targets.start(program("lua5.4"), "-e", LOOP + "while true do spin() end", ready="ready")
    idle.wait_asleep()

    assert "under load" in lspy("jit", "-d", 0.2, idle.pid, status=5).stderr
    assert "has no LuaJIT" in lspy("jit", other.pid, status=5).stderr
    assert "one process" in lspy("jit", status=2).stderr
