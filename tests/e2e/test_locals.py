"""`dump --locals` against each VM's own list, and what a sleeper waits for."""
import json
import re
import socket

import pytest

from support import luas, rubies
from support.cores import gcore
from support.lspy import lspy
from support.luajit_builds import BUILDS, EVERY_BUILD
from support.packages import program
from support.targets import SOURCES, wait_for_cpu

HOSTILE = r'"\x1b[2J\x00\xff\"\\"'
LONG = '"' + "y" * 1000 + '"...'


def dump(*arguments):
    done = lspy("dump", "--json", *arguments)
    assert "not as lspy expects" not in done.stderr
    return json.loads(done.stdout)[0]


def start(targets, *command, **options):
    process = targets.start(*command, ready="ready", **options)
    process.wait_asleep()
    return process


def frames_in(thread, file):
    return [frame for frame in thread["frames"] if (frame["file"] or "").endswith(file)]


def values(frame):
    return {local["name"]: local["value"] for local in frame["locals"]}


def listed(line):
    return [tuple(pair.split("=", 1)) for pair in line.split("\t") if pair]


def as_lua_prints(value):
    """Lua gives only the type of a table, and 14 digits of a number."""
    return "table" if value.startswith("{") else re.sub(r"^(\d{14,})\.0$", r"\1", value)


def check_lua(process, *where):
    (thread, *_) = dump("--locals", *where)["threads"]
    _, containers, *others, _ = frames_in(thread, "locals.lua")

    assert values(containers) == {
        "list": '{10, "b", true}', "record": '{name = "x"}', "empty": "{}", "nested": "{{...}}",
        "keyed": "{[2.5] = false}", "long": LONG, "hostile": HOSTILE,
        "crowded": "{1, 2, 3, 4, 5, 6, 7, 8, ...}"}
    assert [[(local["name"], as_lua_prints(local["value"])) for local in frame["locals"]]
            for frame in others] == [listed(line) for line in process.preamble[1:4]]
    assert [[local["name"] for local in frame["locals"] if local["argument"]]
            for frame in others] == [["match"], ["self", "amount", "note"],
                                     ["whole", "fraction", "truth", "absent"]]


@pytest.mark.parametrize("name", luas.EVERY_LUA)
def test_lua_locals_equal_getlocal(targets, name):
    process = start(targets, *luas.command(name), "locals.lua", cwd=SOURCES)
    check_lua(process, process.pid)


@pytest.mark.parametrize("name", EVERY_BUILD)
def test_luajit_locals_equal_getlocal(targets, name):
    build = BUILDS[name]()
    process = start(targets, *build.running("locals.lua"), env=build.env, cwd=SOURCES)
    check_lua(process, process.pid)


def check_ruby(process, *where):
    (thread, *_) = dump("--locals", *where)["threads"]
    _, hostile, on_the_stack, *others, _ = frames_in(thread, "locals.rb")

    assert values(hostile) == {"long": LONG, "bytes": HOSTILE, "cycle": "[[...]]",
                               "crowded": "[1, 2, 3, 4, 5, 6, 7, 8, ...]"}
    assert values(on_the_stack) == {"number": "21", "unused": None, "twice": "42"}
    assert [sorted(values(frame).items()) for frame in others] == [
        sorted((name, value.replace("1.0e-300", "1e-300")) for name, value in listed(line))
        for line in process.preamble]
    assert [local["name"] for local in others[-1]["locals"] if local["argument"]] == [
        "whole", "fraction", "rest", "flag", "absent"]


@rubies.each(jits=False)
def test_ruby_locals_equal_binding(targets, ruby):
    process = start(targets, *ruby.command("locals.rb"), env=ruby.env)
    check_ruby(process, process.pid)


@pytest.mark.parametrize("command, check", [
    (["luajit", "locals.lua"], check_lua), (["lua5.4", "locals.lua"], check_lua),
    (["env", "LANG=C.UTF-8", "ruby", "--disable-gems", "ruby/locals.rb"], check_ruby),
], ids=["luajit", "lua", "ruby"])
def test_a_core_file_has_the_locals(targets, tmp_path, command, check):
    process = start(targets, *command, cwd=SOURCES)
    core = gcore(process, tmp_path)
    check(process, "--core", core)
    core.unlink()


def test_locals_are_shown_only_when_asked_for(targets):
    process = start(targets, program("luajit"), "locals.lua", cwd=SOURCES)
    text = lspy("dump", "-l", process.pid).stdout

    assert re.search(r"outermost .*\n +arg +whole = 42\n(.*\n){3} +local +negative = -3\n", text)
    assert "\x1b" not in text
    assert "whole" not in lspy("dump", process.pid).stdout + lspy("dump", "-j", process.pid).stdout


def looks_at(process, name, times=20):
    """The variables of the frames that are called so, in many dumps of a running process."""
    wait_for_cpu(process.pid, 0.02)  # By then its loop is compiled.
    return [values(frame) for _ in range(times)
            for frame in dump("--locals", process.pid)["threads"][0]["frames"]
            if name in frame["name"]]


def test_a_trace_never_shows_a_stale_value(targets):
    process = targets.start(program("luajit"), "-e", """
        local function count(limit) local step = 0 while step < limit do step = step + 1 end end
        local function caller(label) print("ready") io.flush() count(math.huge) return label end
        caller("kept")""", ready="ready")

    assert {value for frame in looks_at(process, "count") for value in frame.values()} == {None}
    assert looks_at(process, "caller", 3) == [{"label": '"kept"'}] * 3


def test_a_task_that_a_trace_has_suspended_shows_no_stale_value(targets):
    process = start(targets, program("luajit"), "-e", """
        local function body(rounds)
          for round = 1, rounds do local unused = round * 2 coroutine.yield() end
        end
        cold, hot = coroutine.create(body), coroutine.create(body)
        coroutine.resume(cold, 5)
        for _ = 1, 1000 do coroutine.resume(hot, 5000) end
        print("ready") io.flush() io.read()""")
    tasks = dump("--tasks", "--locals", process.pid)["tasks"]

    assert sorted((values(task["frames"][1]) for task in tasks), key=str) == [
        {"rounds": "5", "round": "1", "unused": "2"}, dict.fromkeys(["rounds", "round", "unused"])]


@pytest.mark.parametrize("name", EVERY_BUILD)
def test_a_warm_task_shows_the_values_that_are_certain(targets, name):
    build = BUILDS[name]()
    process = start(targets, *build.running("luajit/warm.lua"), env=build.env, cwd=SOURCES)
    shown = [values(frame) for task in dump("--tasks", "--locals", process.pid)["tasks"]
             for frame in frames_in(task, "warm.lua")]
    truths = [dict(listed(line)) for line in process.preamble]

    assert len(shown) == len(truths) == 5
    for truth in truths:
        (frame,) = (frame for frame in shown if frame.keys() == truth.keys())
        assert all(value in (None, truth[name]) for name, value in frame.items()), frame
        assert all(value for name, value in frame.items() if not name.startswith("dead")), frame


CLOSURE = """
    local function maker(customer)
      local limits, helper = { 5 }, io.write
      return function(first, ...)
        helper("ready\\n") io.flush() io.read()
        return customer, limits
      end
    end
    maker("acme")(1, "two", nil, { 4 })"""


def check_closure(process):
    frame, *_ = frames_in(dump("--locals", process.pid)["threads"][0], "closure.lua")

    assert values(frame)["first"] == "1" and frame["varargs"] == '"two", nil, {4}'
    assert values({"locals": frame["outer"]}) == {"customer": '"acme"', "limits": "{5}"}
    assert re.search(r'arg +\.\.\. = "two", nil, \{4}\n +outer +customer = "acme"',
                     lspy("dump", "-l", process.pid).stdout)


@pytest.mark.parametrize("name", luas.EVERY_LUA)
def test_a_lua_closure_shows_its_outer_variables_and_extra_arguments(targets, save, name):
    check_closure(start(targets, *luas.command(name), "closure.lua",
                        cwd=save(CLOSURE, "closure.lua").parent))


@pytest.mark.parametrize("name", EVERY_BUILD)
def test_a_luajit_closure_shows_its_outer_variables_and_extra_arguments(targets, save, name):
    build = BUILDS[name]()
    check_closure(start(targets, *build.running("closure.lua"), env=build.env,
                        cwd=save(CLOSURE, "closure.lua").parent))


@rubies.each(jits=False)
def test_a_ruby_block_shows_the_variables_of_scopes_that_have_ended(targets, ruby):
    process = start(targets, *ruby.start, "-e", """
        def maker(customer)
          [5].map { |limit| -> { [1].each { |own| puts "ready"; $stdout.flush; $stdin.gets } } }
        end
        maker("acme")[0].call""", env=ruby.env)
    inner, block = (frame for frame in dump("--locals", process.pid)["threads"][0]["frames"]
                    if frame["name"].startswith("block"))

    assert values(inner) == {"own": "1"} and not inner["outer"]
    assert values({"locals": block["outer"]}) == {"limit": "5", "customer": '"acme"'}


@rubies.each("host+yjit", "3.4.8+yjit", "4.0.6+yjit", "4.0.6+zjit")
def test_a_ruby_jit_never_shows_a_stale_value(targets, ruby):
    script = """def count(limit) step = 0; step += 1 while step < limit end
                def outer(label, limit) count(limit); label end
                5.times { outer(:warm, 5) }
                puts "ready"; $stdout.flush; outer(:kept, 2**60)"""
    process = targets.start(*ruby.command("")[:-1], "-e", script, env=ruby.env, ready="ready")

    assert {value for frame in looks_at(process, "#count", 5) for value in frame.values()} == {None}
    assert [frame["label"] for frame in looks_at(process, "#outer", 3)] == [":kept"] * 3


@pytest.mark.parametrize("address, family", [("127.0.0.1", socket.AF_INET),
                                             ("::1", socket.AF_INET6)])
@pytest.mark.parametrize("wait", ["peer.read(1)", "IO.select([peer, $stdin])"])
def test_a_sleeper_shows_its_peer(targets, address, family, wait):
    if family == socket.AF_INET6 and not socket.has_dualstack_ipv6():
        pytest.skip("this machine has no IPv6")
    with socket.create_server((address, 0), family=family) as server:
        port = server.getsockname()[1]
        process = start(targets, program("ruby"), "-rsocket", "-e", f"""
            peer = TCPSocket.new("{address}", {port}); puts "ready"; $stdout.flush; {wait}""")
        (thread, *_) = dump(process.pid)["threads"]
        own_port = server.accept()[1][1]
    host = f"[{address}]" if ":" in address else address

    assert re.fullmatch(r"p?(poll|select6?)|read", thread["call"])
    assert f"(tcp {host}:{own_port} -> {host}:{port})" in thread["waits_on"]


def test_a_sleeper_shows_its_file(targets, tmp_path):
    lock = tmp_path / "lock"
    script = f'file = File.open("{lock}", "w"); puts "ready"; $stdout.flush; file.flock(2); sleep'
    holder, waiter = (start(targets, program("ruby"), "-e", script) for _ in range(2))

    assert re.search(rf", in flock on fd \d+ \({lock}\)\n", lspy("dump", waiter.pid).stdout)
    assert dump(holder.pid)["threads"][0]["waits_on"] is None
