"""PUC Lua, stripped: standalone, and inside other programs."""
import json
import re
import socket
import subprocess

import pytest

from support import packages
from support.graphs import LUA_EDGES, lua_edges
from support.lspy import (having, lspy, many, parked_stacks, record_all_of, record_enough,
                          record_runs, record_until)
from support.luas import EVERY_LUA, command
from support.targets import SOURCES, build, wait_until

SCRIPTS = SOURCES / "lua"
full = pytest.mark.full


@pytest.fixture(params=EVERY_LUA)
def lua(request):
    return command(request.param)


def short(frame):
    return frame.name.partition(" (")[0]


def test_a_parked_program_matches_debug_getinfo(targets, lua):
    target = targets.start(*lua, SCRIPTS / "parked.lua", ready="ready")
    *coroutines, main = target.preamble
    stack = parked_stacks(target).hottest()
    assert [f"{frame.first_line}:{frame.line}" for frame in stack.script
            if frame.file] == [main, *coroutines]
    assert [short(frame) for frame in stack.script if "<C " not in frame.name] == [
        "<main>", "coroutine.resume", "resumed", "pcall", "exported", "inner", "string.gsub",
        "replace", "<main>", "with_varargs", "table.sort", "<anonymous>", "Box.__lt",
        "Box.__index", "park", "io.read"]
    assert stack.has("_start", "<main>", "lua_resume", "resumed", "pcall", "lua_resume", "inner",
                     "table.sort", "io.read", "_IO_file_underflow"), stack.names
    assert (stack.labels["runtime"], stack.labels["vm_state"]) == ("lua", "native")


def test_offsets_come_from_the_code(targets, lua):
    target = targets.start(*lua, SCRIPTS / "split.lua", ready="ready")
    [found] = json.loads(lspy("inspect", "-j", "-p", target.pid).stdout)["runtimes"]
    origins = {field["name"]: field["origin"] for field in found["fields"]}
    assert found["runtime"] == "lua" and found["validated"] and origins["Table.node"] == "probe"
    for name in ("lua_State.l_G", "lua_State.ci", "CallInfo.func", "CallInfo.savedpc",
                 "Proto.code", "Proto.source", "Proto.linedefined", "Proto.lineinfo"):
        assert origins[name] == "disassembly", name


def test_a_running_function_has_its_current_line(targets, lua):
    def at(function, line):
        return lambda sample: [(short(frame), frame.line) for frame in sample.script[-1:]] == [
            (function, line)]

    target = targets.start(*lua, SCRIPTS / "split.lua", ready="ready")
    # The saved position would only ever give the head of each loop.
    profile = record_all_of(target.pid, [at("heavy", 6), at("light", 12), at("both", 21),
                                         at("both", 24)], samples=600)

    assert profile.share(lambda s: s.whole and s.names[0] == "_start", lambda s: s.script) >= 0.995


def test_no_call_is_invented(targets, lua):
    target = targets.start(*lua, SCRIPTS / "graph.lua", ready="ready")
    profile = record_enough(target.pid, many(6000), rate=5000)

    seen = set().union(*map(lua_edges, profile.samples))
    assert profile.share(lambda s: s.whole) >= 0.995, profile
    assert profile.share(lambda s: lua_edges(s) - LUA_EDGES) <= 0.001, seen - LUA_EDGES
    assert len(seen & LUA_EDGES) >= 15
    assert profile.count(lambda s: s.has("round", "[gc]") and s.labels["vm_state"] == "gc")
    # C that C calls stands above the frames that call it.
    assert not profile.count(lambda s: s.has("string.rep", "lua_pcallk")
                             or s.has("string.rep", "lua_pcall"))


@pytest.mark.parametrize("version", ["5.1", "5.4"])
def test_a_whole_life(version):
    profile = record_runs(having(lambda s: s.has("depth"), samples=300),
                          packages.program(f"lua{version}"), SOURCES / "churn.lua")
    assert profile.share(lambda s: s.whole) > 0.97


def test_a_core_file_gives_the_live_stack(targets, tmp_path):
    target = targets.start(packages.program("lua5.4"), SCRIPTS / "parked.lua", ready="ready")
    target.wait_asleep()
    subprocess.run([packages.program("gcore"), "-o", tmp_path / "core", str(target.pid)],
                   check=True, capture_output=True)
    live, core = (re.findall(r"^    .*", lspy("dump", *source).stdout, re.M)
                  for source in ([target.pid], ["--core", tmp_path / f"core.{target.pid}"]))
    assert live == core and "Box.__index" in str(core)


def static_host(version):
    package = "liblua5.1-0-dev" if version == "5.1" else f"liblua{version}-dev"
    tree = packages.debian("bookworm", package, dependencies=False)
    return build("lua/host.c", f"-I{tree.root}/usr/include/lua{version}",
                 f"-I{tree.root}/usr/include/{tree.libraries.name}",
                 tree.libraries / f"liblua{version}.a", "-lm", "-ldl", "-s")


@full
@pytest.mark.parametrize("version", ["5.1", "5.2", "5.3", "5.4"])
def test_two_states_in_a_host_that_exports_nothing(targets, version):
    stack = record_enough(targets.start(static_host(version), ready="ready").pid, 200).hottest()
    assert [short(frame) for frame in stack.script] == [
        "<main>", "outer", "delegate", "<main>", "inner"]
    assert stack.names[0] == "_start" and stack.script[-1].line == 2


@full
@pytest.mark.parametrize("claim, reason", [(b"Lua 5.9", "one of 5.1 to 5.5"),
                                           (b"Lua 5.3", "does not fit the running Lua")])
def test_a_host_that_cannot_be_read_says_why(targets, tmp_path, claim, reason):
    host = tmp_path / "host"
    host.write_bytes(static_host("5.4").read_bytes().replace(b"Lua 5.4\0", claim + b"\0"))
    host.chmod(0o755)
    profile = record_until(targets.start(host, ready="ready").pid,
                           lambda profile: reason in profile.stderr, seconds=0.5)
    assert not profile.count(lambda s: s.script)
    assert profile.hottest().names[0] == "_start"


def connect(path):
    def attempt():
        client = socket.socket(socket.AF_UNIX)
        return client if client.connect_ex(str(path)) == 0 else client.close()

    return wait_until(attempt, "the server to listen")


EVAL = """local function bump(key) return redis.call("incr", key) + 0 end
for i = 1, 2000 do bump("counter") end"""


@full
def test_redis(targets, tmp_path):
    tree = packages.debian("bookworm", "redis-server")
    path = tmp_path / "socket"
    server = targets.start(*tree.command("redis-server"), "--port", 0, "--unixsocket", path,
                           "--save", "", "--dir", tmp_path, env=tree.env())
    connect(path).close()
    targets.start(*tree.command("redis-cli"), "-s", path, "-r", 50000, "eval", EVAL, 0,
                  env=tree.env(), stdout=subprocess.DEVNULL)
    targets.start(*tree.command("redis-cli"), "-s", path, "-r", 50000, "eval",
                  EVAL.replace("incr", "decr"), 0, env=tree.env(), stdout=subprocess.DEVNULL)
    profile = record_enough(server.pid, 3000)
    assert profile.share(lambda s: s.whole) >= 0.995, profile
    assert profile.count(lambda s: s.has("_start", "main", "processCommand", "<main>", "bump",
                                         "redis.call", "call", "incrDecrCommand")), profile
    assert profile.share(lambda s: s.script[-1].file == "user_script" or s.has("redis.call"),
                         among=lambda s: s.has("bump")) > 0.99
    rows = {frame.name for sample in profile.samples for frame in sample.script if frame.file}
    assert sorted(row.partition(" ")[0] for row in rows) == ["<main>"] * 2 + ["bump"] * 2, rows


HAPROXY = """
global
    lua-load {folder}/service.lua
defaults
    mode http
    timeout client 60s
    timeout server 60s
    timeout connect 60s
frontend web
    bind 127.0.0.1:{port}
    http-request use-service lua.hello
"""
SERVICE = """local function checksum(n) local s = 0 for i = 1, n do s = s + i % 7 end return s end
local function hello(applet)
    applet:set_status(200)
    applet:start_response()
    applet:send(tostring(checksum(3000)))
end
core.register_service("hello", "http", hello)
"""


@full
def test_haproxy(targets, tmp_path):
    tree = packages.debian("bookworm", "haproxy")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    (tmp_path / "service.lua").write_text(SERVICE)
    (tmp_path / "haproxy.cfg").write_text(HAPROXY.format(folder=tmp_path, port=port))
    server = targets.start(*tree.command("haproxy"), "-db", "-n", 100, "-f",
                           tmp_path / "haproxy.cfg", env=tree.env())

    def is_listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    wait_until(is_listening, "haproxy to listen")
    targets.start(packages.program("wrk"), "-t1", "-c4", "-d120", f"http://127.0.0.1:{port}/",
                  stdout=subprocess.DEVNULL)
    profile = record_enough(server.pid, 3000)
    assert profile.share(lambda s: s.whole) >= 0.995, profile
    stack = profile.hottest(lambda s: s.has("checksum"))
    assert stack.has("run_tasks_from_lists", "lua_resume", "checksum"), stack.names
    assert [(frame.first_line, frame.line) for frame in stack.script] == [(2, 5), (1, 1)]
