"""Writes ./file, a core of a server that has tasks waiting.  Usage: host_core.py nginx|tarantool"""
import socket
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from support import nginx  # noqa: E402
from support.cores import gcore  # noqa: E402
from support.luajit_builds import BUILDS, SCRIPTS  # noqa: E402
from support.targets import Targets  # noqa: E402


def start_nginx(targets):
    server = nginx.serve(targets, Path.cwd(), """
        location /stuck { content_by_lua_block { require("routes").stuck() } }
        location /nested { content_by_lua_block { require("routes").nested() } }""")
    for path in "/stuck/7", "/nested":
        client = targets.enter_context(socket.create_connection(("127.0.0.1", server.port)))
        client.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        server.process.read_line()
    return server.process


def start_tarantool(targets):
    build = BUILDS["tarantool"]()
    return targets.start(*build.running("workers.lua"), env=build.env, cwd=SCRIPTS, ready="ready")


with Targets() as started:
    process = {"nginx": start_nginx, "tarantool": start_tarantool}[sys.argv[1]](started)
    process.wait_asleep()
    gcore(process, Path.cwd(), "file")
