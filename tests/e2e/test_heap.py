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
from test_nginx_requests import get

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


def held_by(process, *arguments):
    return {row["name"]: row["total"]
            for row in json.loads(lspy("heap", "-j", *arguments, process.pid).stdout)["rows"]}


@pytest.mark.parametrize("runtime, has_ephemerons", [("luajit", False), ("lua5.1", False),
                                                     ("lua5.4", True)])
def test_a_value_that_holds_its_weak_key_is_as_the_collector_has_it(targets, runtime,
                                                                    has_ephemerons):
    process = start(targets, program(runtime), "weak_keys.lua")
    said = {name: float(size) for name, size in map(str.split, process.preamble)}
    held = held_by(process)

    assert (said["memo"] < 100_000) == has_ephemerons
    assert held["memo"] == pytest.approx(said["memo"], rel=0.02, abs=50_000)
    assert held.get("[garbage]", 0) < 100_000
    if runtime == "luajit":
        kept = sum(size for name, size in held.items() if name.endswith("payload > string"))
        assert kept == pytest.approx(said["finalizers"], rel=0.02)


def check_classes(process, folder, *source):
    said = {(name, what): int(number) for name, what, number in map(str.split, process.preamble)}
    done = lspy("heap", "-o", folder / "heap.pb.gz", *source or [process.pid])
    profile = Profile((folder / "heap.pb.gz").read_bytes())
    by_class = {row["name"]: row["self"] for row in rows("--by", "class", folder / "heap.pb.gz")}

    def objects(name):
        return profile.count(lambda sample: sample.labels.get("class", sample.names[-1]) == name)

    assert profile.types == [("inuse_objects", "count"), ("inuse_space", "bytes")]
    for (name, what), number in said.items():
        if what == "count":
            assert objects(name) == number, name
        else:
            assert by_class[name] == pytest.approx(number, rel=0.02), name
    assert share_accounted_for(done.stderr) == 100
    assert objects("[anonymous class]") >= 100
    assert not profile.count(lambda sample: sample.names[0] == "[holder unknown]"), done.stderr
    # All has been collected, so what the marker did not reach would be a fault of lspy's.
    assert profile.count(lambda sample: sample.names[0] == "[garbage]") < 100
    assert profile.count(lambda sample: sample.names == ["$held", "[*]", "Shop::Cart"]) == 20_030


@rubies.each(jits=False)
def test_ruby_classes_equal_objectspace(targets, tmp_path, ruby):
    check_classes(start(targets, *ruby.command("../heap/classes.rb"), env=ruby.env), tmp_path)


# The path of each kind of leak, up to its orders.
LEAKS = {
    "constant": "Shop::BY_NUMBER > {*}",
    "class ivar": "Shop::Cache.@entries > {*}",
    "class variable": "Shop::Cache.@@all > [*]",
    "global": "$orders > [*]",
    "fiber-local": "[threads] > Thread.current[:basket] > [*]",
    "thread variable": "[threads] > Thread.locals > {*} > [*]",
    "local": "[threads] > serve:pending > [*]",
    "closure": "Shop::Bus.@subscribers > [*] > Proc > listen:order",
    "queue": "Shop::QUEUE > Thread::Queue > [*]",
    "set": "Shop::SET > Set.@hash > {*}",
    "map": "Shop::MAP > Shop::Map.@backend > {*}",
    "struct": "Shop::LEDGER > Shop::Ledger > [*]",
}


def path_of_leak(ruby, kind):
    return "Shop::SET > Set" if kind == "set" and ruby.version >= (4, 0) else LEAKS[kind]


def plant(process, kind):
    """Returns the bytes of the leak."""
    process.send_line(kind)
    size = int(process.read_line())
    process.wait_asleep()
    return size


def check_each_leak_tops_its_own_diff(targets, folder, ruby):
    process = start(targets, *ruby.command("../heap/leaks.rb"), env=ruby.env)
    before = folder / "start.pb.gz"

    lspy("heap", "-o", before, process.pid)
    for kind in LEAKS:
        size, after = plant(process, kind), folder / f"{kind}.pb.gz"
        lspy("heap", "-o", after, process.pid)
        changes, orders = rows("--diff", before, after), path_of_leak(ruby, kind) + " > Order"
        grown = sum(row["self"] - row["base_self"] for row in changes
                    if row["name"].startswith(orders))

        assert changes[0]["name"].startswith(orders) and changes[0]["name"].endswith("> String")
        assert grown == pytest.approx(size, rel=0.02), kind
        before = after


# `make accuracy` does this on every Ruby.
@rubies.each("host")
def test_each_kind_of_ruby_leak_tops_its_own_diff(targets, tmp_path, ruby):
    check_each_leak_tops_its_own_diff(targets, tmp_path, ruby)


@rubies.each(*(name for name in rubies.JITS if name != "bookworm"), "3.3.6+yjit", "4.0.6+zjit")
def test_all_kinds_of_ruby_leak_at_once_have_their_paths_and_bytes(targets, tmp_path, ruby):
    process = start(targets, *ruby.command("../heap/leaks.rb"), env=ruby.env)
    files = tmp_path / "before.pb.gz", tmp_path / "after.pb.gz"
    planted = {}

    lspy("heap", "-o", files[0], process.pid)
    for kind in LEAKS:
        planted[path_of_leak(ruby, kind)] = plant(process, kind)
    lspy("heap", "-o", files[1], process.pid)
    changes = rows("--diff", *files)

    for path, size in planted.items():
        orders = [row for row in changes if row["name"].startswith(path + " > Order")]
        assert sum(row["self"] for row in orders) == pytest.approx(size, rel=0.02), path
        assert any(row in changes[:len(LEAKS)] for row in orders), path
    assert any(row["name"] == "[garbage] > Array" for row in changes)
    assert SECRET not in str(changes)


@rubies.each("host", "trixie")
def test_methods_with_every_kind_of_parameter_are_measured(targets, ruby):
    """gcc 14 adds up their counts with vector instructions."""
    script = """def wait(a, b = 1, *c, d, e:, f: 2, **g, &h) puts "ready"; $stdout.flush; sleep end
                wait(1, 2, e: 3)"""
    process = targets.start(*ruby.start, "-e", script, env=ruby.env, ready="ready")
    process.wait_asleep()

    assert "could not be" not in lspy("heap", process.pid).stdout


def test_a_few_large_objects_do_not_stand_for_their_class(targets):
    process = start(targets, program("ruby"), "uneven.rb")
    said = {name: int(size) for name, size in map(str.split, process.preamble)}
    found = held_by(process, "--by", "class")

    assert {name: found[name] for name in said} == pytest.approx(said, rel=0.02)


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
def test_pending_timers_stand_under_their_callback(targets, tmp_path):
    (tmp_path / "jobs.lua").write_text("""return function()
        for i = 1, 500 do
            ngx.timer.at(600, function(_, body) return body end, ("x"):rep(4000) .. i)
        end
        ngx.say("set")
    end""")
    server = nginx.serve(targets, tmp_path, f"""
        location /set {{ content_by_lua_block {{ dofile("{tmp_path}/jobs.lua")() }} }}""")
    assert get(server, "/set") == "set\n"
    done = lspy("heap", "-o", tmp_path / "heap.pb.gz", server.pid)
    profile = Profile((tmp_path / "heap.pb.gz").read_bytes())

    for kind in "thread", "string":
        path = [f"[pending] {tmp_path}/jobs.lua:3", kind]
        assert profile.count(lambda sample: sample.names == path) == 500
    assert "500 timers or coroutines wait to begin" in done.stderr


@pytest.mark.full
def test_a_leak_in_a_sidekiq_job_tops_the_diff(targets, tmp_path):
    process = sidekiq.serve(targets, tmp_path, PROGRAMS / "leaky_job.rb")
    assert top_of_diff(process.pid, tmp_path, lambda: process.read_until("grown")) == (
        "BillingJob::RECEIPTS > [*] > Receipt")
