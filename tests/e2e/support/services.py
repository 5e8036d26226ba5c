"""The same few handlers, whose times are known, under each host that lspy follows requests in.

They are in tests/targets/luajit/service.lua and tests/targets/ruby/service.rb.
"""
import http.client
import re
import socket
import struct
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Optional

from support import nginx, packages, sidekiq
from support.luajit_builds import BUILDS, SCRIPTS
from support.targets import PATIENCE, SOURCES, free_port, state, wait_until

NGINX_LOCATIONS = """
    location / {{ content_by_lua_block {{
        local function now() ngx.update_time() return ngx.now() end
        local service = require("service")(ngx.sleep, now)
        local query = ngx.req.get_uri_args()
        local start = now()
        service[query.handler](query.a, query.b)
        ngx.print("took=", now() - start, ";")
    }} }}
    location /quick {{ content_by_lua_block {{ require("service")().quick() }} }}
    location /threads {{ content_by_lua_block {{
        local hold, gate = require("service")(ngx.sleep).hold, ngx.req.get_uri_args().a
        local function idle() while true do ngx.sleep(0.005) end end
        local others = {{ ngx.thread.spawn(idle), ngx.thread.spawn(idle) }}
        ngx.thread.wait(ngx.thread.spawn(hold, gate))
        for _, other in ipairs(others) do ngx.thread.kill(other) end
        ngx.print("took=0;")
    }} }}
    location /proxied {{ proxy_pass http://127.0.0.1:{port}/; }}
    listen 127.0.0.1:{port};
"""

# A script cannot sleep.  `hold` runs until it is killed.
REDIS_FUNCTIONS = """#!lua name=service
local function work(_, words)
  local t = redis.call("time")
  local start = t[1] + t[2] / 1e6
  local usual, all = start + words[1], start + words[1] + words[2]
  while t[1] + t[2] / 1e6 < usual do t = redis.call("time") end -- usual
  while t[1] + t[2] / 1e6 < all do t = redis.call("time") end -- planted
  return "took=" .. t[1] + t[2] / 1e6 - start .. ";"
end
redis.register_function("work", work)
redis.register_function("spin", work)
redis.register_function("hold", function() while true do end end)
"""


@dataclass
class Service:
    pid: int
    endpoint: Optional[str]  # None where it depends on the handler
    call: Callable[..., float]  # (handler, a, b) gives the seconds by the server's own clock
    source: str
    port: int = 0
    open_gate: Callable = lambda gate: gate.touch()

    def line_of(self, comment):
        return next(number for number, line in enumerate(self.source.splitlines(), 1)
                    if line.endswith(f" {comment}"))


def _took(answer):
    return float(re.search(rb"took=([\d.e-]+);", answer)[1])


def _http(port, path, more=""):
    def call(handler, a=0, b=0):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=3 * PATIENCE)
        try:
            connection.request("GET", f"{path}?handler={handler}&a={a}&b={b}{more}")
            answer = connection.getresponse()
            took = _took(answer.read())
            return float(answer.headers.get("X-Runtime", took))
        finally:
            connection.close()

    return call


def in_nginx(targets, folder, path="/", **options):
    """/proxied passes each request on to / of the same process."""
    port = free_port()
    server = nginx.serve(targets, folder, NGINX_LOCATIONS.format(port=port), **options)
    call = _http(server.port, path)
    _http(server.port, "/")("quick")
    return Service(server.pid, path, call, (SCRIPTS / "service.lua").read_text(), server.port)


def _packed(text):
    return b"\xd9" + bytes([len(text)]) + text.encode()


def tarantool_message(handler, a=0, b=0):
    """A call, in MessagePack.  Like some connectors, it gives every call the same number."""
    body = b"\x82\x00\x0a\x01\x00\x82\x22" + _packed(handler) + b"\x21\x92"
    body += _packed(str(a)) + _packed(str(b))
    return b"\xce" + struct.pack(">I", len(body)) + body


def tarantool_connection(port):
    stream = socket.create_connection(("127.0.0.1", port), 3 * PATIENCE).makefile("rwb")
    stream.read(128)
    return stream


def tarantool_answer(stream):
    return stream.read(struct.unpack(">xI", stream.read(5))[0])


def in_tarantool(targets, folder):
    build, port, own = BUILDS["tarantool"](), free_port(), threading.local()
    process = targets.start(*build.running(SCRIPTS / "served.lua"), port, env=build.env, cwd=folder,
                            ready="ready")

    def call(*words):
        if not hasattr(own, "stream"):
            own.stream = targets.enter_context(tarantool_connection(port))
        own.stream.write(tarantool_message(*words))
        own.stream.flush()
        return _took(tarantool_answer(own.stream))

    return Service(process.pid, None, call, (SCRIPTS / "service.lua").read_text(), port)


def in_redis(targets, folder, suite="bookworm"):
    server = sidekiq.redis(targets, folder, suite)
    assert server.ask("function", "load", REDIS_FUNCTIONS) == "service"

    def call(handler, a=0, b=0):
        with socket.create_connection(("127.0.0.1", server.port), 3 * PATIENCE) as client:
            client.sendall(f"fcall {handler} 0 {a} {b}\r\n".encode())
            answer = client.recv(1000)
        return 0 if handler == "hold" else _took(answer)

    def kill(_):
        wait_until(lambda: server.ask("function", "kill") == "OK", "the function to be killed")

    server.ask("config", "set", "busy-reply-threshold", 500)
    return Service(server.process.pid, None, call, REDIS_FUNCTIONS, server.port,
                   kill)


def in_puma(targets, folder, kind, *options, early=False):
    tree = packages.debian("bookworm", "redmine", "redmine-sqlite", "puma")
    process = targets.start(*tree.command("ruby"), SOURCES / "ruby/served.rb", kind, *options,
                            env={**tree.gem_env(), "RAILS_ENV": "production"}, cwd=folder,
                            ready="ready")
    port = int(process.preamble[-1])
    call = _http(port, "/cart", "&early=1" if early else "")
    call("quick")
    return Service(process.pid, "CartsController#show" if kind == "rails" else "[no endpoint]",
                   call, (SOURCES / "ruby/service.rb").read_text(), port)


def _jobs(process):
    def call(handler, a=0, b=0):
        process.send_line(f"{handler} {a} {b}")
        return _took(process.read_line(3 * PATIENCE).encode())

    call("quick")
    # A job prints its time a little before it ends.
    wait_until(lambda: all(state(process.pid, task.name) == "S"
                           for task in Path(f"/proc/{process.pid}/task").iterdir()))
    return Service(process.pid, "ReportJob", call, (SOURCES / "ruby/service.rb").read_text())


def in_sidekiq(targets, folder):
    return _jobs(sidekiq.serve(targets, folder, SOURCES / "ruby/served_jobs.rb"))


def in_active_job(targets, folder):
    tree, env = sidekiq.ruby_with_gems()
    return _jobs(targets.start(*tree.command("ruby"), SOURCES / "ruby/served_jobs.rb", cwd=folder,
                               env={**env, "INLINE": "1"}, ready="ready"))


HOSTS = {
    "nginx": in_nginx,
    "proxy_pass": lambda targets, folder: in_nginx(targets, folder, "/proxied"),
    "tarantool": in_tarantool,
    "redis": in_redis,
    "rails": lambda targets, folder: in_puma(targets, folder, "rails", "no-gc"),
    "rack": lambda targets, folder: in_puma(targets, folder, "rack"),
    "bare_rack": lambda targets, folder: in_puma(targets, folder, "bare"),
    "sidekiq": in_sidekiq,
    "active_job": in_active_job,
}
