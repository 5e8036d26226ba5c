"""The endpoints of Valkey and of Rails' streaming actions, and the tasks of nginx's streams."""
import socket
import subprocess

import pytest

from support import nginx, packages
from support.endpoints import label_values
from support.lspy import record_all_of, record_enough
from support.targets import SOURCES, build, wait_until

WORK = "local x = 0 for i = 1, 1e5 do x = x + i % 7 end return x"
LIBRARY = f"#!lua name=shop\nserver.register_function('tally', function() {WORK} end)"


def debians(name):
    tree = packages.debian("trixie", "valkey-server")
    return tree.command(name)


def condas(name):
    return [packages.conda("valkey-server=9.1.0") / "bin" / name]


@pytest.mark.full
@pytest.mark.parametrize("build", [debians, condas], ids=["8.1", "9.1"])
def test_valkey_samples_carry_their_script_or_function(targets, tmp_path, build):
    server = targets.start(*build("valkey-server"), "--port", 0, "--unixsocket", "socket",
                           "--save", "", cwd=tmp_path, stdout=subprocess.DEVNULL)
    wait_until((tmp_path / "socket").exists, "Valkey to listen")
    client = [*debians("valkey-cli"), "-s", tmp_path / "socket"]

    def ask(*words):
        return subprocess.check_output([*client, *words], text=True).strip()

    digest = ask("script", "load", WORK)
    ask("function", "load", LIBRARY)
    for command in ("evalsha", digest), ("fcall", "tally"):
        targets.start(*client, "-r", -1, *command, 0, stdout=subprocess.DEVNULL)

    def runs(file):
        return lambda sample: any(frame.file == file for frame in sample.script)

    profile = record_all_of(server.pid, [runs("user_script"), runs("user_function")], samples=200)
    for file, endpoint in ("user_script", digest), ("user_function", "tally"):
        assert profile.share(lambda sample: sample.labels.get("endpoint") == endpoint,
                             runs(file)) == 1
    assert label_values(profile, "endpoint") == {digest, "tally"}


@pytest.mark.full
def test_a_streaming_action_has_its_endpoint(targets):
    tree = packages.debian("bookworm", "puma", "redmine", "redmine-sqlite")
    process = targets.start(*tree.command("ruby"), SOURCES / "ruby/live_action.rb",
                            env=tree.gem_env(), ready="ready")
    profile = record_enough(process.pid, 100, among=lambda s: s.has("FeedsController#show"))

    assert profile.share(lambda sample: sample.labels.get("endpoint") == "FeedsController#show",
                         lambda sample: sample.has("FeedsController#show")) == 1


@pytest.mark.full
def test_a_coroutine_of_nginxs_stream_module_is_among_the_tasks(targets, tmp_path):
    """Its state never runs while lspy watches, so no sample leads to it."""
    (tmp_path / "session.lua").write_text(
        "local function wait_in_stream() coroutine.yield() end wait_in_stream()")
    server = nginx.serve(targets, tmp_path, f"""location /cart/ {{ content_by_lua_block {{
        local ffi = require "ffi"
        ffi.cdef "int start_session(const char *script);"
        local module = ffi.load("{build("stream_module.c", "-shared", "-fPIC")}")
        local function wait_in_http() io.write("waiting\\n") io.flush() ngx.sleep(600) end
        assert(module.start_session("{tmp_path}/session.lua") == 1)
        wait_in_http() }} }}""")
    client = targets.enter_context(socket.create_connection(("127.0.0.1", server.port)))
    client.sendall(b"GET /cart/1 HTTP/1.0\r\n\r\n")
    assert server.process.read_line() == "waiting"

    waits = [lambda sample, name=name: sample.labels.get("task") and sample.has(name)
             for name in ("wait_in_http", "wait_in_stream")]
    profile = record_all_of(server.pid, waits, "--tasks", rate=199)

    assert [{sample.labels.get("endpoint") for sample in profile.samples if is_it(sample)}
            for is_it in waits] == [{"/cart/"}, {None}]
