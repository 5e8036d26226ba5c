"""Runtimes that are built, mapped or accompanied in unusual ways."""
import json
import os
import re
import shutil
from pathlib import Path

import pytest

from support import packages, rubies
from support.binaries import disassemble, gut
from support.lspy import lspy, parked_stacks, record_enough
from support.targets import SOURCES, build

LUA = "local function spin() print('ready') io.stdout:flush() while true do end end spin()"
RUBY = "def spin; puts 'ready'; $stdout.flush; loop {}; end; spin"


@pytest.mark.parametrize("program, binary, script, name", [
    ("luajit", "the program", LUA, "spin"),
    ("lua5.4", "the program", LUA, "spin"),
    ("ruby", "libruby", RUBY, "Object#spin"),
])
def test_a_vm_whose_header_was_moved_to_anonymous_memory(targets, program, binary, script, name):
    mover = build("huge_pages.c", "-shared", "-fPIC")
    target = targets.start(packages.program(program), "-e", script, ready="ready",
                           env={**os.environ, "LD_PRELOAD": str(mover), "MOVE": binary})
    left = [line.split() for line in Path(f"/proc/{target.pid}/maps").read_text().splitlines()
            if ("libruby" if program == "ruby" else program) in line]
    profile = record_enough(target.pid, 100)

    assert left and all(int(fields[2], 16) and "x" not in fields[1] for fields in left)
    assert profile.share(lambda sample: sample.whole and sample.has(name)) > 0.95, profile


def places(profile):
    return sorted({tuple(frame[:3] for frame in sample.script) for sample in profile.samples})


PARKED = """
class Cart
  def self.build
    [1].each do |item|
      total = item + 1
      text = total.to_s
      puts "ready" if text
      $stdout.flush
      sleep
    end
  end
end
Cart.build
"""
RUBY_STACK = [("<main> (-e)", 13), ("Cart.build", 4), ("Array#each", 0), ("block in Cart.build", 9),
              ("Kernel#sleep", 0)]


def ruby_without(targets, ruby, folder, functions):
    copy = ruby.with_library(Path(shutil.copy(ruby.library, folder)))
    process = targets.start(*copy.start, "-e", PARKED, env=copy.env, ready="ready")
    gut(copy.library, functions.split())
    return parked_stacks(process)


@pytest.mark.parametrize("functions, lost", [
    *((function, {}) for function in (
        "rb_thread_current", "rb_thread_main", "ruby_thread_has_gvl_p", "rb_fiber_current",
        "rb_fiber_yield", "rb_gc_count", "rb_during_gc", "rb_iseq_label", "rb_iseq_base_label",
        "rb_iseq_path", "rb_iseq_first_lineno", "rb_iseq_line_no", "rb_iseq_eval", "rb_class_real",
        "rb_gc_count rb_during_gc")),
    ("rb_singleton_class_attached", {"Cart.": "#<Class>#"}),
    ("rb_class_path_cached", {"Cart.": "", "Array#": "", "Kernel#": ""}),
    ("rb_id2str", {"each": "<method>", "sleep": "<method>"}),
])
@rubies.each("host")
def test_ruby_loses_only_the_detail_that_needs_a_failed_rule(targets, ruby, tmp_path, functions,
                                                             lost):
    profile = ruby_without(targets, ruby, tmp_path, functions)
    expected = RUBY_STACK
    for old, new in lost.items():
        expected = [(name.replace(old, new), line) for name, line in expected]

    assert profile.hottest().whole, profile
    assert [(frame.name, frame.line) for frame in profile.hottest().script] == expected
    assert ("samples cost more" in profile.stderr) == ("_gc" in functions)


@pytest.mark.parametrize("functions, complaint", [
    ("rb_thread_current rb_fiber_current rb_fiber_yield", "cannot find ec.thread_ptr"),
    ("rb_class_path_cached rb_id2str", "rb_id2str does not fit the running VM"),
])
@rubies.each("host")
def test_ruby_is_refused_by_field_if_every_way_fails(targets, ruby, tmp_path, functions, complaint):
    profile = ruby_without(targets, ruby, tmp_path, functions)

    assert complaint in profile.stderr
    assert profile.count(lambda sample: sample.has("_start", "ruby_run_node"))
    assert not profile.count(lambda sample: sample.script)


@pytest.mark.parametrize("version, call", [("5.1", "lua_call"), ("5.4", "lua_callk")])
def test_lua_needs_none_of_its_rules(targets, tmp_path, version, call):
    original = packages.program(f"lua{version}")
    lua = Path(shutil.copy(original, tmp_path))
    process = targets.start(lua, SOURCES / "lua/parked.lua", ready="ready")
    expected = places(parked_stacks(process))

    assert len(expected[0]) > 10
    for function in ("lua_gettop", "lua_type", "lua_getstack", "lua_getinfo", call,
                     "lua_createtable", "lua_pushlstring"):
        lua.unlink()
        shutil.copy(original, lua)
        gut(lua, [function])
        assert places(parked_stacks(process)) == expected, function


def luajit_layout(binary):
    [runtime] = json.loads(lspy("inspect", "-j", binary).stdout)["runtimes"]
    return {field["name"]: field["value"] for field in runtime["fields"]}


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="it reads x86 code")
def test_luajit_needs_no_single_store_of_its_interpreter(tmp_path):
    """Its rules read stores to the C frame, the thread and the global state.  Each of those near a
    known one is taken out in turn."""
    binary = Path(packages.program("luajit"))
    whole, data = luajit_layout(binary), binary.read_bytes()
    listing = disassemble(binary, "-d", "--insn-width=15",
                          f"--start-address={whole['interpreter.start']}",
                          f"--stop-address={whole['interpreter.end']}")
    to_file = int(re.search(r"File Offset: (\w+)", listing)[1], 16) - whole["interpreter.start"]
    code = [(int(address, 16), len(octets.split()), text)
            for address, octets, text in re.findall(r"^ *(\w+):\t([\w ]+)\t(.*)", listing, re.M)]
    landmarks = [index for index, (address, _, text) in enumerate(code)
                 if re.match(r"mov +%rsp,0x\w+\(%rbp\)|jmp +\*%rax", text)
                 or address == whole["exit_handler.start"] or re.match(r"movl +\$0xf+c,", text)]
    stores = {line for index in landmarks for line in code[max(index - 20, 0):index + 6]
              if re.match(r"mov\w* +[%$]\w+,.*\(%(rsp|rbp|r14)\)$", line[2].strip())}
    may_be_lost = {"exit_handler.start", "exit_handler.end"}

    assert len(stores) > 20
    for address, size, text in sorted(stores):
        at = address + to_file
        (tmp_path / "luajit").write_bytes(data[:at] + b"\x90" * size + data[at + size:])
        changed = {name: value for name, value in luajit_layout(tmp_path / "luajit").items()
                   if value != whole[name]}
        assert changed.keys() <= may_be_lost and not any(changed.values()), (text, changed)


@rubies.each("host")
def test_a_ruby_whose_long_strings_lie_elsewhere_is_refused(targets, ruby, tmp_path):
    returns_argument = {"x86_64": "4889f8c3", "aarch64": "c0035fd6"}[os.uname().machine]
    copy = ruby.with_library(Path(shutil.copy(ruby.library, tmp_path)))
    process = targets.start(*copy.start, "-e", PARKED, env=copy.env, ready="ready")
    process.wait_asleep()
    gut(copy.library, ["rb_string_value_ptr"], bytes.fromhex(returns_argument))
    done = lspy("dump", process.pid)

    assert "string.embed.ary does not fit" in done.stderr and "Cart" not in done.stdout
