"""Writes ./file, a core of a server that has tasks waiting.  Usage: host_core.py KIND"""
import socket
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from support import nginx  # noqa: E402
from support.cores import gcore  # noqa: E402
from support.luajit_builds import BUILDS, SCRIPTS  # noqa: E402
from support.targets import Targets  # noqa: E402


def start_nginx(targets):
    silent = targets.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
    server = nginx.serve(targets, Path.cwd(), """
        location /stuck { content_by_lua_block { require("routes").stuck() } }
        location /nested { content_by_lua_block { require("routes").nested() } }
        location /fresh {
            content_by_lua_block { require("upstreams").route() require("upstreams").fresh() } }
        location /proxied {
            access_by_lua_block { require("upstreams").announce() } proxy_pass http://stock; }""",
                         http=f"upstream stock {{ server 127.0.0.1:{silent}; }}")
    for path in "/stuck/7", "/nested", f"/fresh?port={silent}", "/proxied":
        client = targets.enter_context(socket.create_connection(("127.0.0.1", server.port)))
        client.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        server.process.read_line()
    return server.process


def start_tarantool(targets):
    build = BUILDS["tarantool"]()
    return targets.start(*build.running("workers.lua"), env=build.env, cwd=SCRIPTS, ready="ready")


def start_procedures(targets):
    build = BUILDS["tarantool"]()
    return targets.start(*build.running(SCRIPTS / "procedures.lua"), ready="ready",
                         env={**build.env, "MODE": "waiting"})


KINDS = {"nginx": start_nginx, "tarantool": start_tarantool, "procedures": start_procedures}
with Targets() as started:
    process = KINDS[sys.argv[1]](started)
    process.wait_asleep()
    gcore(process, Path.cwd(), "file")
