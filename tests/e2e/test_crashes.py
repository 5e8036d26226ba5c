"""The core file of a program that has crashed explains the crash."""
import json
import subprocess

import pytest

from support.lspy import lspy
from support.packages import program
from support.targets import build

LUAS = pytest.mark.parametrize("lua", ["luajit", "lua5.4"])


def crash(folder, lua, function):
    """The names in the crashed thread's stack, leaf first.  gdb passes SIGSEGV to a handler."""
    script = (f"local function notify() package.loadlib('{build('crashes.c', '-shared', '-fPIC')}',"
              f" '{function}')() return 1 end notify()")
    go_on = ["-ex", "continue"] if function == "call_handled" else []
    subprocess.run([program("gdb"), "-nx", "-batch", "-readnever", "-ex", "run", *go_on,
                    "-ex", f"gcore {folder}/core", "--args", program(lua), "-e", script],
                   check=True, capture_output=True)
    (process,) = json.loads(lspy("dump", "--json", "--core", folder / "core").stdout)
    return [frame["name"].split(" (")[0] for frame in process["threads"][0]["frames"]]


@LUAS
@pytest.mark.parametrize("function, address", [("call_null", "0x0"), ("call_wild", "0xdead0000"),
                                               ("call_handled", "0x0")])
def test_a_call_through_a_bad_pointer_has_its_callers(tmp_path, lua, function, address):
    names = crash(tmp_path, lua, function)
    at = names.index(f"[no code at {address}]")

    assert ("abort" in names[:at]) if function == "call_handled" else at == 0
    assert names[at + 1] == function
    assert names[names.index("notify") + 1] == "<main>" and names[-1] == "_start"


@LUAS
@pytest.mark.parametrize("function", ["wipe_state", "damage_state"])
def test_a_stack_that_has_lost_its_script_frames_says_so(tmp_path, lua, function):
    names = crash(tmp_path, lua, function)

    assert function in names and names[-2:] == ["_start", "[truncated: script frames lost]"]
