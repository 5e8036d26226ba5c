"""`lspy inspect` reads arm64 builds of Ruby and PUC Lua, on any machine."""
import json
import re
import subprocess

import pytest

from support import packages, rubies
from support.lspy import lspy

pytestmark = pytest.mark.full
RUBIES = {"bookworm": "3.1", "trixie": "3.3"}
LUAS = ["lua5.1", "lua5.2", "lua5.3", "lua5.4"]
ADDRESSES = re.compile(r"lua[VC]_|lua_gc|rb_|vm_exec|tls_|current_|single_main")


def tree(suite, architecture):
    return packages.debian(suite, f"libruby{RUBIES[suite]}", f"ruby{RUBIES[suite]}-dev", *LUAS,
                           "redis-tools", architecture=architecture, dependencies=False)


def libruby(suite, architecture):
    return max(tree(suite, architecture).libraries.glob("libruby-*.so.*.*.*"))


def fields(path, cpu):
    runtime, = json.loads(lspy("inspect", "-j", path).stdout)["runtimes"]
    assert runtime["cpu"] == cpu
    return {field["name"]: (field["value"], field["origin"]) for field in runtime["fields"]
            if field["value"] is not None}


def offsets(layout):
    return {name: found for name, found in layout.items() if not ADDRESSES.match(name)}


def size(layout, start, end):
    return layout[end][0] - layout[start][0]


# redis-check-rdb is the server's binary.
@pytest.mark.parametrize("program", [*LUAS, "redis-check-rdb"])
@pytest.mark.parametrize("suite", RUBIES)
def test_lua_has_the_layout_of_its_x86_64_build(suite, program):
    arm = fields(tree(suite, "arm64").binary(program), "arm64")
    x86 = fields(tree(suite, "amd64").binary(program), "x86-64")

    assert offsets(arm) == offsets(x86) and set(arm) == set(x86)
    assert sum(origin == "disassembly" for _, origin in offsets(arm).values()) >= 10
    loop = "luaV_execute", "luaV_execute.end"
    assert size(arm, *loop) == pytest.approx(size(x86, *loop), rel=0.35)


@pytest.mark.parametrize("suite", RUBIES)
def test_ruby_has_the_layout_of_its_x86_64_build(suite):
    arm = fields(libruby(suite, "arm64"), "arm64")
    x86 = fields(libruby(suite, "amd64"), "x86-64")

    assert set(arm) - {"tls_descriptor"} == set(x86) - {"tls_index"}
    # These lie behind a mutex or a jump buffer, whose sizes depend on the CPU.
    assert {name for name, found in offsets(arm).items() if found != x86[name]} == {
        "fiber.prev", "vm.objspace", "ractor.threads.main", "thread.locking_mutex",
        "thread.keeping_mutexes"}
    for start in "vm_exec_start", "vm_exec_core_start":
        bounds = start, start.replace("start", "end")
        assert size(arm, *bounds) == pytest.approx(size(x86, *bounds), rel=0.35)

    relocations = subprocess.check_output(["readelf", "-rW", libruby(suite, "arm64")], text=True)
    assert re.search(rf"^0*{arm['tls_descriptor'][0]:x} .*_TLSDESC", relocations, re.M)


def test_rubys_offsets_equal_the_mjit_header():
    layout = {name: value for name, (value, _) in
              fields(libruby("bookworm", "arm64"), "arm64").items()}
    header, = tree("bookworm", "arm64").root.glob("usr/include/**/rb_mjit_min_*.h")
    wanted = rubies.offsets_in_c(layout)

    rubies.assert_compiler_agrees(packages.program("aarch64-linux-gnu-gcc"), header, layout, wanted)
    assert {"vm.objspace", "ractor.threads.main"} <= set(wanted) and len(wanted) > 20
