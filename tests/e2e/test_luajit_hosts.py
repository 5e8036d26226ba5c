"""LuaJIT inside other programs: embedded, loaded late, several at once, nginx and Tarantool."""
import os
import re
import subprocess
from pathlib import Path

import pytest

from support import nginx, packages
from support.lspy import FAST, LSPY, parked_stacks, record, record_enough
from support.luajit_builds import BUILDS, SCRIPTS, system
from support.profile import Profile
from support.targets import build, cpu_seconds, wait_until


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
    profile = record_enough(process.pid, 400)

    assert profile.share(lambda sample: sample.whole) >= 0.995, profile
    assert profile.share(lambda sample: sample.has(*stack)) > 0.95, profile


def test_each_thread_shows_its_own_vm(targets):
    process = targets.start(host("-lluajit-5.1"), "threads", SCRIPTS / "hosted.lua", ready="ready")
    process.read_until("ready")
    profile = record_enough(process.pid, 400)

    def is_main(sample):
        return sample.labels["tid"] == str(process.pid)

    assert profile.share(lambda s: s.has("serve", "other", "spin"), is_main) > 0.95
    assert profile.share(lambda s: s.has("serve", "inner", "spin"), lambda s: not is_main(s)) > 0.95


def test_luajit_loaded_after_lspy_attached(targets, tmp_path):
    process = targets.start(host("-DLATE"), "cpcall", SCRIPTS / "hosted.lua", ready="waiting")
    output = tmp_path / "late.pb.gz"
    recorder = targets.start(LSPY, "record", *FAST, "-q", "-p", process.pid, "-o", output)
    descriptors = Path(f"/proc/{recorder.pid}/fd")
    wait_until(lambda: any(str(link.resolve()).startswith(f"/proc/{process.pid}/task")
                           for link in descriptors.iterdir()), "lspy to attach")
    process.send_line()
    wait_until(lambda: cpu_seconds(process.pid) > 0.4)
    process.kill()

    assert recorder.wait(60) == 0
    profile = Profile(output.read_bytes())
    assert profile.share(lambda s: s.has("serve", "outer", "inner", "spin")) > 0.9, profile


def test_a_vm_that_is_met_half_built_is_read_once_it_runs(targets, tmp_path):
    process = targets.start(host("-lluajit-5.1"), "halting", SCRIPTS / "hosted.lua",
                            ready="half built")
    process.wait_asleep()
    output = tmp_path / "half.pb.gz"
    recorder = targets.start(LSPY, "record", *FAST, "--idle", "-p", process.pid, "-o", output,
                             stderr=subprocess.STDOUT)
    assert "does not fit" in recorder.read_line()
    process.send_line()
    wait_until(lambda: cpu_seconds(process.pid) > 0.4)
    assert "fits now" in recorder.read_line()
    process.kill()

    assert recorder.wait(60) == 0
    profile = Profile(output.read_bytes())
    assert profile.share(lambda s: s.has("call_script", "outer", "inner", "spin"),
                         lambda s: s.has("call_script")) > 0.5, profile


def test_flushed_traces_and_collected_functions_leave_no_stale_names(targets):
    workers = [targets.start(*system().running(SCRIPTS / "churn.lua"), ready="ready")
               for _ in range(8)]
    pids = [word for worker in workers for word in ("-p", worker.pid)]
    recorder = targets.start(LSPY, "record", *FAST, "-q", *pids, "-o", "-")

    # One round of 800 traces takes a small part of this.
    wait_until(lambda: min(cpu_seconds(worker.pid) for worker in workers) > 0.5)
    recorder.terminate()
    profile = Profile(recorder.stdout.readall())

    def serials(sample):
        return {serial for frame in sample.script for serial in re.findall(r"_(\d+)", frame.name)}

    assert len(set().union(*map(serials, profile.samples))) > 40, profile
    assert profile.count(lambda sample: any("callee_" in name for name in sample.names))
    assert profile.share(lambda s: len(serials(s)) > 1 or "[unknown]" in s.names) <= 0.001, profile
    assert profile.share(lambda sample: sample.whole) >= 0.995, profile


@pytest.mark.full
def test_tarantool_fibers_keep_their_own_stacks():
    tarantool = BUILDS["tarantool"]()
    profile = record("--", *tarantool.running(SCRIPTS / "fibers.lua"),
                     env={**tarantool.env, "SECONDS_EACH": "0.6"})

    def spins(sample):
        return sample.has("spin")

    assert profile.share(lambda sample: sample.whole, spins) >= 0.995, profile
    for body in "first", "second":
        assert profile.share(lambda s: s.has("fiber_loop", body, "spin"), spins) > 0.2, profile
    assert not profile.count(lambda sample: spins(sample) and sample.has("<main>"))


@pytest.mark.full
def test_nginx_under_load_and_then_idle(targets, tmp_path):
    server = nginx.serve(targets, tmp_path,
                         'location / { content_by_lua_block { require("shop").handle() } }')
    load = nginx.load(targets, server.url("/cart/7"), 8)
    profile = record_enough(server.pid, 3000)
    load.kill()
    load.wait()

    def handles(*callees):
        return profile.count(lambda sample: sample.has(
            "main", "ngx_http_lua_run_thread", "shop.handle", *callees))

    assert profile.share(lambda sample: sample.whole) >= 0.995, profile
    assert handles("price") and handles("ngx.say"), profile
    assert handles("sign", "ngx.md5", "ngx_http_lua_ffi_md5"), profile
    assert handles("re_match_helper", "[generated code]"), profile

    sockets = Path(f"/proc/{server.pid}/fd")
    wait_until(lambda: sum("socket" in os.path.realpath(link) for link in sockets.iterdir()) < 4,
               "nginx to close its connections")
    idle = parked_stacks(server.process).hottest()
    assert idle.whole and idle.has("main", "epoll_wait") and not idle.script, idle.names
