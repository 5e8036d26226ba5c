"""`lspy heap` against the VMs' own figures."""
import json
import os
import re
import subprocess

import pytest

from support import luas, nginx, rubies, sidekiq
from support.cores import gcore
from support.lspy import lspy
from support.luajit_builds import BUILDS, EVERY_BUILD
from support.packages import missing, program
from support.profile import Profile
from support.report import rows
from support.targets import SOURCES, wait_until

PROGRAMS = SOURCES / "heap"
SECRET = "s3cr3t"


def start(targets, *command, env=os.environ):
    process = targets.start(*command, ready="ready", cwd=PROGRAMS,
                            env={**env, "LUA_PATH": "./?.lua;;"})
    process.wait_asleep()
    return process


def share_accounted_for(text):
    found = re.search(r"accounts for ([\d.]+)% of.* counts(?:, and for ([\d.]+)% more)?", text)
    assert float(found[1]) <= 100
    return float(found[1]) + float(found[2] or 0)


def check_holders(process, *source):
    planted = {path: int(size) for path, size in (line.split("\t") for line in process.preamble)}
    done = lspy("heap", "-j", *source or [process.pid])
    table = json.loads(done.stdout)
    held = {row["name"]: row["total"] for row in table["rows"]}
    held |= {re.sub(r" \(.*(store|holders).lua\)$", "", name): held[name] for name in held}

    assert table["total"] == pytest.approx(planted.pop("total"), rel=0.01)
    assert share_accounted_for(done.stderr) == pytest.approx(100, abs=1)
    assert {path: held.get(path, 0) for path in planted} == pytest.approx(planted, rel=0.02)
    assert {"app.store.cache > [*] > string", "app.store.users > [*] > scores > table",
            "queue.next > body > string", "handlers > [*] > request > [*] > string",
            "workers > [*] > body > string", "app.tables.zones > [*] > string"} <= set(held)
    assert "index > [*]" not in held and SECRET not in done.stdout
    assert not re.search("changed|no object|limit", done.stderr), done.stderr


@pytest.mark.parametrize("name", luas.EVERY_LUA)
def test_lua_holders_equal_the_vms_own_count(targets, name):
    check_holders(start(targets, *luas.command(name), "holders.lua"))


@pytest.mark.parametrize("name", EVERY_BUILD)
def test_luajit_holders_equal_the_vms_own_count(targets, name):
    build = BUILDS[name]()
    check_holders(start(targets, *build.running("holders.lua"), env=build.env))


def check_classes(process, folder, *source):
    said = {(name, what): int(number) for name, what, number in map(str.split, process.preamble)}
    done = lspy("heap", "-o", folder / "heap.pb.gz", *source or [process.pid])
    profile = Profile((folder / "heap.pb.gz").read_bytes())

    assert profile.types == [("inuse_objects", "count"), ("inuse_space", "bytes")]
    for (name, what), number in said.items():
        found = [sample for sample in profile.samples if sample.names == [name]]
        if what == "count":
            assert sum(sample.count for sample in found) == number, name
        else:
            assert sum(sample.nanoseconds for sample in found) == pytest.approx(number, rel=0.02)
    assert share_accounted_for(done.stderr) == 100 and "garbage" in done.stderr
    assert profile.count(lambda sample: sample.names == ["[anonymous class]"]) >= 100


@rubies.each(jits=False)
def test_ruby_classes_equal_objectspace(targets, tmp_path, ruby):
    check_classes(start(targets, *ruby.command("../heap/classes.rb"), env=ruby.env), tmp_path)


@rubies.each("3.4.8", "4.0.6")
def test_rubys_empty_pages_are_no_obstacle_and_no_loss(targets, ruby):
    process = targets.start(*ruby.command("../heap/emptied.rb"), env=ruby.env, ready="ready")
    process.wait_asleep()
    said = lspy("heap", process.pid).stdout

    assert "accounts for 100.0%" in said and "% more" not in said
    assert "led to no object" not in said, said


@pytest.mark.parametrize("runtime", ["luajit", "lua5.4"])
def test_a_lua_core_has_the_same_holders(targets, tmp_path, runtime):
    process = start(targets, program(runtime), "holders.lua")
    check_holders(process, "--core", gcore(process, tmp_path))


def test_a_ruby_core_has_the_same_classes(targets, tmp_path):
    process = start(targets, program("ruby"), "classes.rb")
    check_classes(process, tmp_path, "--core", gcore(process, tmp_path))


@pytest.mark.parametrize("runtime", ["luajit", "lua5.1", "lua5.4"])
def test_a_changing_heap_is_marked_and_keeps_what_is_steady(targets, runtime):
    process = targets.start(program(runtime), PROGRAMS / "churns.lua", ready="ready")
    done = lspy("heap", "-f", "folded", process.pid)
    held = dict(line.rsplit(" ", 1) for line in done.stdout.splitlines())

    assert "the heap changed while it was read" in done.stderr
    assert 20000 * 40 <= int(held["steady;[*];table"]) <= 20000 * 100
    assert sum(map(int, held.values())) < 50 << 20


@rubies.each("host", "2.6.6", "4.0.6")
def test_slots_that_are_reused_during_the_read_are_no_misfit(targets, ruby):
    script = """puts "ready"; $stdout.flush
                loop { Array.new(300) { |i| [i.to_s * 9, { i => [i] * 9 }] } }"""
    process = targets.start(*ruby.start, "-e", script, env=ruby.env, ready="ready")

    for _ in range(8):
        assert "String" in lspy("heap", process.pid).stdout


def test_the_target_is_not_stopped(targets, tmp_path):
    process = targets.start(program("luajit"), PROGRAMS / "churns.lua", ready="ready")
    lspy("heap", process.pid, env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"},
         prefix=[program("strace"), "-f", "-o", tmp_path / "log", "-e", "ptrace,preadv"])
    log = (tmp_path / "log").read_text()
    assert "preadv" in log and f", {process.pid}," not in log


def test_a_cgroup_with_too_little_to_spare_is_left_alone(targets):
    def limited(megabytes):
        script = ("mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && mkdir memory && "
                  f"echo {megabytes << 20} | tee memory.max >memory/memory.limit_in_bytes && "
                  f"echo {100 << 20} | tee memory.current >memory/memory.usage_in_bytes && "
                  'exec "$@"')
        return ["unshare", "--mount", "sh", "-c", script, "sh"]

    if subprocess.run([*limited(1), "true"], capture_output=True).returncode:
        missing("needs a mount namespace of its own")
    process = start(targets, program("luajit"), "holders.lua")

    refused = lspy("heap", process.pid, prefix=limited(160), status=1)
    assert "has only 60.0 MiB to spare" in refused.stderr and not refused.stdout
    assert "app.store.cache" in lspy("heap", process.pid, prefix=limited(200)).stdout


def top_of_diff(pid, folder, wait):
    before, after = folder / "before.pb.gz", folder / "after.pb.gz"
    lspy("heap", "-o", before, pid)
    wait()
    lspy("heap", "-o", after, pid)
    return rows("--diff", before, after)[0]["name"]


@pytest.mark.full
def test_a_leak_in_an_nginx_handler_tops_the_diff(targets, tmp_path):
    server = nginx.serve(targets, tmp_path, """
        location / { content_by_lua_block {
            package.loaded.sessions = package.loaded.sessions or { seen = {} }
            local seen, parts = package.loaded.sessions.seen, {}
            for i = 1, 20 do parts[i] = ngx.md5(ngx.var.request_id .. i) end
            seen[ngx.var.request_id] = table.concat(parts)
            ngx.say("ok")
        } }""")

    def resident_pages():
        with open(f"/proc/{server.pid}/statm") as sizes:
            return int(sizes.read().split()[1])

    def grow():
        goal = resident_pages() + 5000
        wait_until(lambda: resident_pages() > goal, "the heap to grow")

    nginx.load(targets, server.url("/"), 4)
    grow()
    assert top_of_diff(server.pid, tmp_path, grow) == "sessions.seen > [*] > string"


@pytest.mark.full
def test_a_leak_in_a_sidekiq_job_tops_the_diff(targets, tmp_path):
    process = sidekiq.serve(targets, tmp_path, PROGRAMS / "leaky_job.rb")
    assert top_of_diff(process.pid, tmp_path, lambda: process.read_until("grown")) == "Receipt"
