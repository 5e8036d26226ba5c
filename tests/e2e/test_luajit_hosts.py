"""LuaJIT inside other programs: embedded, loaded late, several at once, nginx and Tarantool."""
import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from support import nginx, packages
from support.lspy import (Recording, having, late_record, parked_stacks, record_all_of,
                          record_enough, record_runs)
from support.luajit_builds import BUILDS, SCRIPTS, system
from support.targets import build, wait_until


def host(*flags):
    include = Path("/usr/include/luajit-2.1")
    if not include.exists():
        packages.missing("libluajit-5.1-dev is not installed")
    return build("luajit/host.c", f"-I{include}", "-fno-optimize-sibling-calls", "-rdynamic", "-s",
                 *flags)


def static_host():
    """Stripped, with a decoy for the interpreter, and exporting nothing of LuaJIT."""
    return host("-l:libluajit-5.1.a", "-lm", "-Wl,--exclude-libs=ALL")


@pytest.mark.parametrize("mode, stack", [
    ("cpcall", ("serve", "call_script", "outer", "enter", "enter_cpcall", "under_cpcall",
                "call_script", "inner", "spin")),
    ("nested", ("serve", "call_script", "outer", "enter", "enter_second_vm", "call_script",
                "inner", "spin")),
    ("fiber", ("fiber", "serve", "call_script", "inner", "spin")),
])
def test_a_static_host_of_any_name(targets, tmp_path, mode, stack):
    server = tmp_path / "server"
    server.write_bytes(static_host().read_bytes())
    server.chmod(0o755)
    process = targets.start(server, mode, SCRIPTS / "hosted.lua", ready="ready")
    profile = record_enough(process.pid, 400, among=lambda sample: sample.has("spin"))

    assert profile.share(lambda sample: sample.whole) >= 0.995, profile
    assert profile.share(lambda s: s.has(*stack), among=lambda s: s.has("spin")) == 1, profile


def test_each_thread_shows_its_own_vm(targets):
    process = targets.start(host("-lluajit-5.1"), "threads", SCRIPTS / "hosted.lua", ready="ready")
    process.read_until("ready")

    def is_main(sample):
        return sample.labels.get("tid") == str(process.pid)

    both = [lambda s, name=name: s.has("serve", name, "spin") for name in ("other", "inner")]
    profile = record_all_of(process.pid, both, samples=400)

    assert not profile.count(lambda sample: sample.has("inner" if is_main(sample) else "other"))
    assert profile.share(lambda sample: sample.whole) >= 0.995, profile


def test_luajit_loaded_after_lspy_attached(targets):
    process = targets.start(host("-DLATE"), "cpcall", SCRIPTS / "hosted.lua", ready="waiting")
    recording = Recording(targets, "-q", "-p", process.pid)
    process.send_line()
    recording.wait_for(having(lambda s: s.has("serve", "outer", "inner", "spin")))
    process.kill()

    assert recording.result().share(lambda s: s.whole, among=lambda s: s.has("spin")) == 1


def test_a_vm_that_is_met_half_built_is_read_once_it_runs(targets):
    process = targets.start(host("-lluajit-5.1"), "halting", SCRIPTS / "hosted.lua",
                            ready="half built")
    process.wait_asleep()
    recording = Recording(targets, "--idle", "-p", process.pid, stderr=subprocess.STDOUT)
    assert "does not fit" in recording.process.read_line()
    process.send_line()
    assert "fits now" in recording.process.read_line()
    recording.wait_for(having(lambda s: s.has("call_script", "outer", "inner", "spin")))


def test_flushed_traces_and_collected_functions_leave_no_stale_names(targets):
    worker = targets.start(*system().running(SCRIPTS / "churn.lua"), ready="ready")
    # That takes several rounds of 800 traces.
    profile = late_record(worker.pid, 3000)

    def serials(sample):
        return {serial for frame in sample.script for serial in re.findall(r"_(\d+)", frame.name)}

    assert len(set().union(*map(serials, profile.samples))) > 40, profile
    assert profile.count(lambda sample: "callee_" in str(sample.names))
    # A chunk runs for less than a millisecond, so a name with many samples stands for others too.
    counts = Counter(serial for sample in profile.samples for serial in serials(sample)
                     for _ in range(sample.count))
    assert max(counts.values()) < 100, counts.most_common(3)
    assert profile.share(lambda s: len(serials(s)) > 1 or "[unknown]" in s.names) <= 0.001, profile
    assert profile.share(lambda sample: sample.whole) >= 0.995, profile


@pytest.mark.full
def test_tarantool_fibers_keep_their_own_stacks():
    tarantool = BUILDS["tarantool"]()
    both = [lambda s, body=body: s.has("fiber_loop", body, "spin") for body in ("first", "second")]
    profile = record_runs(having(*both, samples=600), "--",
                          *tarantool.running(SCRIPTS / "fibers.lua"),
                          env={**tarantool.env, "SECONDS_EACH": "0.6"})

    def spins(sample):
        return sample.has("spin")

    assert profile.share(lambda sample: sample.whole, spins) >= 0.995, profile
    assert not profile.count(lambda sample: sample.has("first") and sample.has("second"))
    assert not profile.count(lambda sample: spins(sample) and sample.has("<main>"))


@pytest.mark.full
def test_nginx_under_load_and_then_idle(targets, tmp_path):
    server = nginx.serve(targets, tmp_path,
                         'location / { content_by_lua_block { require("shop").handle() } }')
    load = nginx.load(targets, server.url("/cart/7"), 8)

    def handles(*callees):
        return lambda sample: sample.has("main", "ngx_http_lua_run_thread", "shop.handle", *callees)

    profile = record_all_of(server.pid, [
        handles("price"), handles("ngx.say"), handles("sign", "ngx.md5", "ngx_http_lua_ffi_md5"),
        handles("re_match_helper", "[generated code]")], samples=3000)
    load.kill()
    load.wait()
    assert profile.share(lambda sample: sample.whole) >= 0.995, profile

    sockets = Path(f"/proc/{server.pid}/fd")
    wait_until(lambda: sum("socket" in os.path.realpath(link) for link in sockets.iterdir()) < 4,
               "nginx to close its connections")
    idle = parked_stacks(server.process).hottest()
    assert idle.whole and idle.has("main", "epoll_wait") and not idle.script, idle.names
