"""`lspy jit` against the events that LuaJIT's own compiler reports."""
import json
import re

import pytest

from support.lspy import lspy, lspy_until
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


def survey(process, is_enough):
    done = lspy_until(lambda done: is_enough(json.loads(done.stdout)), "jit", "-j", "-r", 1999,
                      process.pid, seconds=1)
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
    found = survey(process, lambda found: found["samples"] > 700 and wanted <= set(sites_of(found)))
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
