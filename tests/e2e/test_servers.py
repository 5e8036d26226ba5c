"""-s on real servers whose workers come and go: an nginx reload, and a puma cluster."""
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from support import packages
from support.lspy import FAST, LSPY, wait_for_ticks
from support.profile import Profile
from support.targets import cpu_seconds, wait_until

pytestmark = pytest.mark.full

NGINX_CONFIGURATION = """
load_module {root}/usr/lib/nginx/modules/ndk_http_module.so;
load_module {root}/usr/lib/nginx/modules/ngx_http_lua_module.so;
daemon off; worker_processes 1; pid nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off; client_body_temp_path temp; proxy_temp_path temp;
    fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    lua_package_path "{root}/usr/share/lua/5.1/?.lua;;";
    server {{
        listen 127.0.0.1:{port};
        location / {{ content_by_lua_block {{
            local function {name}()
                local sum = 0
                for i = 1, 1e6 do sum = sum + i % {divisor} end
                return sum
            end
            ngx.say({name}())
        }} }}
    }}
}}
"""

RACK_APPLICATION = """
class Shop
  def call(_) = [200, {}, [(1..20_000).sum { |part| part % 7 }.to_s]]
end
run Shop.new
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


def workers(master):
    return {int(pid) for file in Path(f"/proc/{master.pid}/task").glob("*/children")
            for pid in file.read_text().split()}


def keep_busy(targets, port, pids):
    """Sends requests, each on a new connection, until all of these workers have done some work."""
    goals = {pid: cpu_seconds(pid) + 0.4 for pid in pids}
    load = targets.start(packages.program("wrk"), "-t1", "-c4", "-d600", "-H", "Connection: close",
                         f"http://127.0.0.1:{port}/", stdout=subprocess.DEVNULL)
    wait_until(lambda: all(cpu_seconds(pid) > goal for pid, goal in goals.items()), "work")
    load.kill()
    load.wait()


def follow(targets, master):
    recorder = targets.start(LSPY, "record", *FAST, "-q", "-s", "-p", master.pid, "-o", "-")
    wait_for_ticks(recorder)
    return recorder


def finish(recorder):
    recorder.terminate()
    profile = Profile(recorder.stdout.readall())
    assert recorder.wait() == 0
    return profile


def pids_in(profile, *frames):
    return {int(sample.labels["pid"]) for sample in profile.samples if sample.has(*frames)}


def test_an_nginx_reload_brings_new_workers_with_new_code(targets, tmp_path):
    tree = packages.debian("bookworm", "nginx", "libnginx-mod-http-lua", "lua-resty-core")
    port = free_port()

    def configure(name, divisor):
        (tmp_path / "nginx.conf").write_text(NGINX_CONFIGURATION.format(
            root=tree.root, port=port, name=name, divisor=divisor))

    configure("before", 7)
    master = targets.start(*tree.command("nginx"), "-p", tmp_path, "-c", "nginx.conf",
                           "-e", "stderr", env=tree.env())
    old = wait_until(lambda: workers(master), "a worker")
    recorder = follow(targets, master)
    keep_busy(targets, port, old)
    configure("after", 11)
    master.send_signal(signal.SIGHUP)
    new = wait_until(lambda: not (now := workers(master)) & old and now, "a new worker")
    keep_busy(targets, port, new)
    profile = finish(recorder)

    assert pids_in(profile, "main", "ngx_http_lua_run_thread", "before") == old, profile
    assert pids_in(profile, "main", "ngx_http_lua_run_thread", "after") == new, profile
    assert profile.share(lambda sample: sample.whole) >= 0.98, profile


def test_a_puma_cluster_that_replaces_its_workers(targets, tmp_path):
    tree = packages.debian("bookworm", "puma", "ruby-oj", "ruby-sinatra")
    gems = ":".join(str(path) for path in tree.root.glob("usr/**/rubygems-integration/*"))
    port = free_port()
    (tmp_path / "config.ru").write_text(RACK_APPLICATION)
    master = targets.start(*tree.command("ruby"), tree.binary("puma"), "-w", 2, "-t", "1:1", "-e",
                           "production", "-b", f"tcp://127.0.0.1:{port}", cwd=tmp_path,
                           env={**tree.env(), "GEM_PATH": gems})

    def await_workers(count):
        while count:
            count -= "booted" in master.read_line()
        return workers(master)

    old = await_workers(2)
    recorder = follow(targets, master)
    keep_busy(targets, port, old)
    os.kill(min(old), signal.SIGKILL)
    new = await_workers(1) - old
    keep_busy(targets, port, new)
    profile = finish(recorder)

    assert len(new) == 1
    assert pids_in(profile, "Puma::Request#handle_request", "Shop#call") == old | new, profile
    assert profile.share(lambda s: s.whole and "[unknown]" not in s.names) >= 0.98, profile
