"""-s on real servers whose workers come and go: an nginx reload, and a puma cluster."""
import os
import signal
from pathlib import Path

import pytest

from support import nginx, packages
from support.lspy import Recording, having
from support.targets import free_port, wait_until

pytestmark = pytest.mark.full

LOCATION = """
location / {{ content_by_lua_block {{
    local function {name}()
        local sum = 0
        for i = 1, 1e6 do sum = sum + i % {divisor} end
        return sum
    end
    ngx.say({name}())
}} }}
"""

RACK_APPLICATION = """
class Shop
  def call(_) = [200, {}, [(1..20_000).sum { |part| part % 7 }.to_s]]
end
run Shop.new
"""


def workers(master):
    return {int(pid) for file in Path(f"/proc/{master.pid}/task").glob("*/children")
            for pid in file.read_text().split()}


def keep_busy(targets, recording, port, pids, function):
    """Sends requests, each on a new connection, until all of these workers are seen at work."""
    load = nginx.load(targets, f"http://127.0.0.1:{port}/", 4, "-H", "Connection: close")
    at_work = [lambda s, pid=pid: s.labels["pid"] == str(pid) and s.has(function) for pid in pids]
    recording.wait_for(having(*at_work, samples=500))
    load.kill()
    load.wait()


def pids_in(profile, *frames):
    return {int(sample.labels["pid"]) for sample in profile.samples if sample.has(*frames)}


def test_an_nginx_reload_brings_new_workers_with_new_code(targets, tmp_path):
    server = nginx.serve(targets, tmp_path, LOCATION.format(name="before", divisor=7), master=True)
    master, port = server.process, server.port
    old = wait_until(lambda: workers(master), "a worker")
    recording = Recording(targets, "-q", "-s", "-p", master.pid)
    keep_busy(targets, recording, port, old, "before")
    nginx.configure(tmp_path, port, LOCATION.format(name="after", divisor=11), master=True)
    master.send_signal(signal.SIGHUP)
    new = wait_until(lambda: not (now := workers(master)) & old and now, "a new worker")
    keep_busy(targets, recording, port, new, "after")
    profile = recording.finish()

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
    recording = Recording(targets, "-q", "-s", "-p", master.pid)
    keep_busy(targets, recording, port, old, "Shop#call")
    os.kill(min(old), signal.SIGKILL)
    new = await_workers(1) - old
    keep_busy(targets, recording, port, new, "Shop#call")
    profile = recording.finish()

    assert len(new) == 1
    assert pids_in(profile, "Puma::Request#handle_request", "Shop#call") == old | new, profile
    assert profile.share(lambda s: s.whole and "[unknown]" not in s.names) >= 0.98, profile
