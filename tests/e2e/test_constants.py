"""A VM that contradicts a constant loses one feature, with one notice.

No package has such a VM, so each test changes what a real one shows.  The tests of each feature
show that no check fails on a VM as it is."""
import json
import os
import re
import shutil
import struct
from pathlib import Path

import pytest

from support import luas, rubies
from support.binaries import gut
from support.cores import gcore
from support.lspy import lspy, lspy_until, record_enough
from support.luajit_builds import BUILDS, EVERY_BUILD
from support.packages import program
from support.targets import wait_for_cpu

MISFIT = "not as lspy expects"

# It prints the addresses of a thread, of two functions of the library and of its own two.
LUA = """
local function wait(number, text)
  io.write("ready\\n") io.flush()
  %s
end
%s
io.write(("%%s\\t"):rep(4):format(tostring(coroutine.create(wait)), tostring(table.foreachi),
                                  tostring(wait), tostring(debug.getinfo(1, "f").func)), "\\n")
wait(1.5, "word")
"""
SLEEP = "io.read()"


class Vm:
    def __init__(self, targets, folder, command, body=SLEEP, start="", **options):
        script = folder / "script.lua"
        script.write_text(LUA % (body, start))
        process = targets.start(*(str(word).replace("{}", str(script)) for word in command),
                                ready="ready", **options)
        if body == SLEEP:
            process.wait_asleep()
        else:
            wait_for_cpu(process.pid, 0.05)
        self.pid, self.targets = process.pid, targets
        self.printed = process.preamble[0].strip().split("\t")

    def learn_layout(self):
        [runtime] = json.loads(lspy("inspect", "-j", "-p", self.pid).stdout)["runtimes"]
        self.at = {field["name"]: field["value"] for field in runtime["fields"]}
        self.memory = self.targets.enter_context(open(f"/proc/{self.pid}/mem", "r+b", buffering=0))
        self.thread, self.foreachi, *self.functions = (
            int(text.split()[1], 16) if "0x" in text else None for text in self.printed)
        return self

    def read(self, address, size=None):
        data = os.pread(self.memory.fileno(), size or self.at.get("GCRef.size", 8), address)
        return int.from_bytes(data, "little")

    def add(self, address, amount, size=1):
        number = (self.read(address, size) + amount) % 256 ** size
        os.pwrite(self.memory.fileno(), number.to_bytes(size, "little"), address)

    def global_state(self):
        return self.read(self.thread + self.at["lua_State.glref"])

    def proto(self, function):
        if "GCfuncC.pc" in self.at:
            return self.read(function + self.at["GCfuncC.pc"]) - self.at["GCproto.size"]
        return self.read(function + self.at["Closure.p or f"])


def luajit(targets, folder, name="system", **options):
    build = BUILDS[name]()
    return Vm(targets, folder, build.command, env=build.env, **options).learn_layout()


def dump(pid):
    """The frame of the function `wait`, or None, and the notices."""
    done = lspy("dump", "--json", "--locals", pid)
    frames = json.loads(done.stdout)[0]["threads"][0]["frames"]
    found = [frame for frame in frames if re.search(r"(^|#)wait\b", frame["name"])]
    return found[0] if found else None, done.stderr


def values(frame):
    return {local["name"]: local["value"] for local in frame.get("locals") or []}


def assert_one_notice(said, about):
    assert said.count(MISFIT) == 1 and f"its {about} are {MISFIT}" in said, said


@pytest.mark.parametrize("name", [*luas.EVERY_LUA, "luajit"])
def test_numbers_that_read_wrongly_cost_the_values(targets, tmp_path, name):
    command = [*luas.command(name), "{}"]
    one_changed, said = dump(Vm(targets, tmp_path, command, start="math.pi = 3").pid)
    assert values(one_changed) == {"number": "1.5", "text": '"word"'} and MISFIT not in said

    frame, said = dump(Vm(targets, tmp_path, command, start="math.pi, math.huge = 3, 4").pid)
    assert values(frame) == {"number": None, "text": None} and frame["line"] == 4
    assert_one_notice(said, "values")


def test_a_sandbox_without_the_libraries_loses_nothing(targets, tmp_path):
    start = "local foreachi = table.foreachi math, package.loaded.math, table = nil, nil, {}"
    for name in ("luajit", "lua5.4"):
        frame, said = dump(Vm(targets, tmp_path, [program(name), "{}"], start=start).pid)
        assert values(frame) == {"number": "1.5", "text": '"word"'} and not said


@pytest.mark.parametrize("name", luas.EVERY_LUA)
def test_a_moved_count_of_parameters_costs_the_locals(targets, tmp_path, name):
    vm = Vm(targets, tmp_path, [*luas.command(name), "{}"]).learn_layout()
    for function in vm.functions:
        vm.add(vm.proto(function) + vm.at["Proto.numparams"], 5)
    frame, said = dump(vm.pid)

    assert values(frame) == {} and frame["line"] == 4
    assert_one_notice(said, "lists of variables")


def test_lua_51_with_other_opcodes_is_refused(targets, tmp_path):
    vm = Vm(targets, tmp_path, [program("lua5.1"), "{}"]).learn_layout()
    for proto in map(vm.proto, vm.functions):
        count = vm.read(proto + vm.at["Proto.sizecode"], 4)
        vm.add(vm.read(proto + vm.at["Proto.code"]) + 4 * (count - 1), 1)
    profile = record_enough(vm.pid, 200, "--idle")

    assert not profile.count(lambda sample: sample.script)
    assert dump(vm.pid)[0] is None


@pytest.mark.parametrize("name", EVERY_BUILD)
def test_moved_debug_information_costs_lines_and_locals(targets, tmp_path, name):
    vm = luajit(targets, tmp_path, name)
    for function in vm.functions:
        vm.add(vm.proto(function) + vm.at["GCproto.lineinfo"], 1, size=4)
    done = lspy("dump", "--json", "--locals", vm.pid)
    frames = [frame for frame in json.loads(done.stdout)[0]["threads"][0]["frames"]
              if "script.lua" in frame["name"]]

    assert [(frame["line"] or 0, values(frame)) for frame in frames] == [(0, {})] * 2
    if name != "tarantool":  # Its own Lua code is on the stack too, and fits.
        assert_one_notice(done.stderr, "tables of lines and names")


def test_a_moved_field_of_prototypes_is_named(targets, tmp_path):
    vm = luajit(targets, tmp_path)
    vm.add(vm.proto(vm.foreachi) + vm.at["GCproto.sizekgc"], 9)
    frame, said = dump(vm.pid)

    assert frame is None and "GCproto.k does not fit" in said


CLOSURES = "while true do local function made() return number end made() end"


@pytest.mark.parametrize("name", EVERY_BUILD)
def test_other_opcodes_cost_the_reasons(targets, tmp_path, name):
    def reasons():
        done = lspy_until(lambda done: done.returncode == 0 and json.loads(done.stdout)["sites"],
                          "jit", "-j", vm.pid)
        return {site["reason"] for site in json.loads(done.stdout)["sites"]}, done.stderr

    vm = luajit(targets, tmp_path, name, body=CLOSURES)
    proto = vm.proto(vm.foreachi)
    for index in range(vm.read(proto + vm.at["GCproto.sizebc"], 4)):
        instruction = proto + vm.at["GCproto.size"] + 4 * index
        vm.add(instruction, vm.read(instruction, 1) > 70)  # One is new among the returns.
    found, said = reasons()

    assert found == {"unknown"}
    assert_one_notice(said, "opcodes")


def test_another_ir_costs_the_inlined_frames(targets, tmp_path):
    vm = luajit(targets, tmp_path, body="while true do number = inner(number) end",
                start="function inner(x) return math.sin(x) + 1 end")
    assert MISFIT not in record_enough(vm.pid, 20, among=lambda sample: sample.has("inner")).stderr

    traces = vm.read(vm.global_state() + vm.at["global_State.J.trace"], 8)
    for number in range(1, 4):
        trace = vm.read(traces + number * vm.at["GCRef.size"])
        if trace:
            vm.add(vm.read(trace + vm.at["GCtrace.ir"], 8) + 0x8000 * 8 + 5, 1)
    done = lspy_until(lambda done: MISFIT in done.stderr, "record", "-r", 999, "-f", "folded", "-o",
                      "-", "--max-overhead", 100, "-p", vm.pid)

    assert "wait (" in done.stdout and "inner (" not in done.stdout
    assert_one_notice(done.stderr, "traces")


def test_a_moved_collector_costs_the_heap(targets, tmp_path):
    vm = luajit(targets, tmp_path)
    first = vm.global_state() + vm.at["global_State.gc"] + 8 + 2 * vm.at["GCRef.size"]
    vm.add(first, -vm.read(first), size=vm.at["GCRef.size"])

    assert_one_notice(lspy("heap", vm.pid, status=5).stderr, "collector's fields")
    assert values(dump(vm.pid)[0])["number"] == "1.5"


def test_sizes_that_miss_the_total_cost_the_heap(targets, tmp_path):
    vm = luajit(targets, tmp_path)
    vm.add(vm.global_state() + vm.at["global_State.gc"], 2 << 20, size=4)
    done = lspy("heap", vm.pid, status=1)

    assert f"the sizes of its objects are {MISFIT}" in done.stderr and not done.stdout


RUBY = """
def wait(number, list, first, second) puts "ready"; $stdout.flush; sleep end
wait(1, [2], { a: 3 }, { b: 4 })
"""


def ruby_whose(targets, ruby, folder, function, returns):
    copy = ruby.with_library(Path(shutil.copy(ruby.library, folder)))
    process = targets.start(*copy.start, "-e", RUBY, env=copy.env, ready="ready")
    process.wait_asleep()
    code = {"x86_64": b"\xb8" + struct.pack("<I", returns) + b"\xc3",
            "aarch64": struct.pack("<II", 0xd2800000 | returns << 5, 0xd65f03c0)}
    gut(copy.library, [function], code[os.uname().machine])
    return process.pid


@pytest.mark.parametrize("function, about, shown", [
    ("rb_sym2id", "values", [None] * 4),
    ("rb_hash_size", "hashes", ["1", "[2]", "{...}", "{...}"]),
])
@rubies.each("host")
def test_what_ruby_reads_otherwise_is_not_shown(targets, ruby, tmp_path, function, about, shown):
    frame, said = dump(ruby_whose(targets, ruby, tmp_path, function, 99))

    assert list(values(frame).values()) == shown and frame["line"] == 2
    assert_one_notice(said, about)


@rubies.each("host")
def test_sizes_that_ruby_measures_otherwise_cost_the_heap(targets, ruby, tmp_path):
    done = lspy("heap", ruby_whose(targets, ruby, tmp_path, "rb_obj_memsize_of", 7), status=1)

    assert f"the sizes of its objects are {MISFIT}" in done.stderr and not done.stdout


def ruby_with_pages(targets, ruby):
    """Its pid, its memory, and each page with its record, whose address the page starts with."""
    def words(address, count):
        try:
            return struct.unpack(f"{count}Q", os.pread(memory, 8 * count, address))
        except (OSError, OverflowError, struct.error):
            return [0] * count

    def is_record_of(page, record):
        """It names the first slot, and starts with the size and number of slots that fill a page.
        Without the latter, some of malloc's data would pass, depending on where that lies."""
        fields = words(record, 12)
        slots_bytes = (fields[0] & 0xffff) * (fields[0] >> 16 & 0xffff)
        return any(0 < word - page < 640 for word in fields) and any(
            0 < page_size - slots_bytes < 1024 for page_size in (16 << 10, 64 << 10))

    script = "$kept = Array.new(50_000) { Object.new }" + RUBY
    process = targets.start(*ruby.start, "-e", script, env=ruby.env, ready="ready")
    process.wait_asleep()
    memory = targets.enter_context(open(f"/proc/{process.pid}/mem", "r+b", buffering=0)).fileno()
    maps, size = Path(f"/proc/{process.pid}/maps").read_text(), 16 << 10
    return process, memory, {
        page: record for start, end in re.findall(r"^(\w+)-(\w+) rw-p", maps, re.M)
        for page in range(-(-int(start, 16) // size) * size, int(end, 16), size)
        for record in words(page, 1) if is_record_of(page, record)}


@pytest.mark.parametrize("from_core", [False, True])
@rubies.each("host")
def test_pages_of_another_shape_cost_the_heap(targets, ruby, tmp_path, from_core):
    process, memory, pages = ruby_with_pages(targets, ruby)
    # The few that are left stand for pages that a wrong shape fits by chance.
    for page in sorted(pages)[3:-3]:
        os.pwrite(memory, bytes(8), page)
    source = ["--core", gcore(process, tmp_path)] if from_core else [process.pid]

    assert_one_notice(lspy("heap", *source, status=5).stderr, "heap's pages")


@rubies.each("host")
def test_a_heap_of_which_a_third_cannot_be_read_is_no_result(targets, ruby):
    process, memory, pages = ruby_with_pages(targets, ruby)
    for page in sorted(pages)[3:len(pages) // 3]:
        os.pwrite(memory, bytes(40), pages[page])
    done = lspy("heap", process.pid, status=1)

    assert "% of what its VM counts" in done.stderr and not done.stdout
