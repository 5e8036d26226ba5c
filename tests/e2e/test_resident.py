"""The split of resident memory in `lspy heap`, against the kernel and malloc itself."""
import json
import os
import re
import signal
from pathlib import Path

import pytest

from support.cores import gcore
from support.lspy import LSPY, lspy
from support.packages import program
from support.targets import PATIENCE, SOURCES, build, state, wait_until

PROGRAMS = SOURCES / "heap"
MIB = 1 << 20


def start(targets, runtime, script, **options):
    process = targets.start(program(runtime), PROGRAMS / script, ready="ready", **options)
    process.wait_asleep()
    return process


def ask(process, line=""):
    process.send_line(line)
    return process.read_line()


def heap(*arguments):
    return json.loads(lspy("heap", "-j", *arguments).stdout)


def kernel_size(pid, key):
    text = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return 1024 * int(re.search(rf"^{key}: *(\d+)", text, re.M)[1])


@pytest.mark.parametrize("way, kind, size, words", [
    ("lua", "live", 20000 * 2030, "live objects"),
    ("c", "malloc_used", 10000 * 2016 + 20 * MIB, "malloc in use"),
    ("fragments", "malloc_free", 2000 * 20016 + 100000 * 112, "malloc free")])
def test_each_way_to_use_memory_is_named(targets, way, kind, size, words):
    process = start(targets, "luajit", "mallocs.lua")
    before = heap(process.pid)["resident"]
    free = int(ask(process, way))
    process.wait_asleep()
    after = heap(process.pid)

    assert after["resident"][kind] - before[kind] == pytest.approx(size, rel=0.02)
    assert sum(after["resident"].values()) == pytest.approx(kernel_size(process.pid, "Rss"),
                                                            rel=0.02)
    assert after["malloc"]["free"] == pytest.approx(free, rel=0.02, abs=4096)
    assert f"The largest part is {words}, " in lspy("heap", process.pid).stdout.splitlines()[-1]


def test_the_arenas_of_threads_are_found(targets):
    process = start(targets, "ruby", "arenas.rb")
    found = heap(process.pid)

    assert found["malloc"]["free"] == pytest.approx(int(process.preamble[0]), rel=0.02)
    assert 0 < found["malloc"]["returnable"] < found["resident"]["malloc_free"]
    assert min(found["resident"].values()) >= 0
    assert sum(found["resident"].values()) == pytest.approx(kernel_size(process.pid, "Rss"),
                                                            rel=0.02)


def test_one_command_finds_the_leak_of_a_worker(targets):
    master = start(targets, "ruby", "arenas.rb")
    worker = int(ask(master))
    assert "has workers, which are not in this; add -s" in lspy("heap", master.pid).stderr
    assert heap(worker)["shared"] > 0.8 * kernel_size(worker, "Anonymous")
    assert {row["name"] for row in heap("-s", "--by", "pid", master.pid)["rows"]} == {
        str(master.pid), str(worker)}

    still = lspy("heap", "-s", "--growth", 0.1, master.pid).stdout
    assert "summed over 2 processes" in still and "Nothing that lasts has grown" in still

    reader = targets.start(LSPY, "heap", "-s", "--growth", "1h", master.pid)
    wait_until(lambda: "sigtimedwait" in Path(f"/proc/{reader.pid}/wchan").read_text())
    ask(master)
    wait_until(lambda: state(worker) == "S")
    reader.send_signal(signal.SIGINT)
    said = reader.communicate(timeout=PATIENCE)[0].decode()
    assert re.search(r"PATH.*\n.* \+9\.\d+ MiB .* LEAK > \[\*\] > String\n", said), said
    assert "What grew most is live objects, +9." in said
    assert not re.search(r"\+0 B .* \+0 B ", said), "a row that has not changed"


def test_a_malloc_of_the_programs_own_is_not_split(targets):
    library = build("own_malloc.c", "-shared", "-fPIC")
    process = start(targets, "luajit", "mallocs.lua", env={**os.environ, "LD_PRELOAD": library})
    ask(process, "c")
    done = lspy("heap", "-j", process.pid)
    found = json.loads(done.stdout)

    assert "malloc is not glibc's" in done.stderr and found["malloc"] is None
    assert found["resident"]["other"] > 38 * MIB and not found["resident"]["malloc_used"]


def test_a_core_has_no_split(targets, tmp_path):
    process = start(targets, "luajit", "mallocs.lua")
    core = gcore(process, tmp_path)

    assert heap("--core", core)["resident"] is None
    assert "needs a running process" in lspy("heap", "--growth", 1, "--core", core, status=2).stderr
