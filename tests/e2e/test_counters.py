"""Memory and the collector's work in the closing lines, the summary and the timeline."""
import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import luas, rubies
from support.lspy import LSPY, wait_for_ticks
from support.luajit_builds import BUILDS, EVERY_BUILD
from support.report import report, shares
from support.targets import SOURCES, wait_until

PROGRAMS = SOURCES / "heap"
UNITS = {"B": 1, "KiB": 2 ** 10, "MiB": 2 ** 20}
ROUNDING = 0.006  # Sizes have three digits.


def size_and_growth(name, text):
    found = re.search(name + r" ([\d.]+) (\w+) \(([+-][\d.]+) (\w+)\)", text)
    assert found, text
    return float(found[1]) * UNITS[found[2]], float(found[3]) * UNITS[found[4]]


def record_growth(targets, path, *command, env=os.environ):
    """Returns what the program said of its growth, and what lspy did."""
    process = targets.start(*command, ready="ready", env=env)
    process.wait_asleep()
    recorder = targets.start(LSPY, "record", "--idle", "--timeline", "-p", process.pid, "-o", path,
                             stderr=subprocess.PIPE)

    def has_read_the_vm():
        recorder.send_signal(signal.SIGUSR1)
        time.sleep(0.1)
        return path.exists() and "VM heap" in report(path)

    wait_for_ticks(recorder)
    wait_until(has_read_the_vm, "a first reading")
    process.send_line()
    figures = [int(word) for word in process.read_line().split()]
    process.wait_asleep()
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait(60) == 0
    said = os.fsdecode(recorder.stderr.read()).rpartition("samples of wall time")[2]

    pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
    assert size_and_growth("resident", said)[0] == pytest.approx(
        pages * os.sysconf("SC_PAGESIZE"), rel=ROUNDING)
    assert re.search("memory: .*", said)[0] in report(path)
    return figures, said


def check_lua(targets, folder, *command, env=os.environ):
    path = folder / "grown.pb.gz"
    (before, after), said = record_growth(targets, path, *command, env=env)
    assert size_and_growth("VM heap", said) == pytest.approx((after, after - before), rel=ROUNDING)

    document = json.loads(report("-f", "firefox", path))
    graphs = {counter["name"]: counter for counter in document["counters"]}
    heap = graphs["VM heap"]["samples"]
    assert set(graphs) == {"Resident", "VM heap"}
    assert all(counter["display"]["label"] == name for name, counter in graphs.items())
    assert heap["count"][0] == pytest.approx(before, rel=0.02)
    assert sum(heap["count"]) == pytest.approx(after, rel=0.005)
    assert heap["time"] == sorted(heap["time"]) and heap["length"] == len(heap["time"])
    thread = document["threads"][graphs["VM heap"]["mainThreadIndex"]]
    assert thread["pid"] == graphs["VM heap"]["pid"]


@pytest.mark.parametrize("name", luas.EVERY_LUA)
def test_a_lua_heap_grows_as_the_vm_says(targets, tmp_path, name):
    check_lua(targets, tmp_path, *luas.command(name), PROGRAMS / "counts.lua")


@pytest.mark.parametrize("name", EVERY_BUILD)
def test_a_luajit_heap_grows_as_the_vm_says(targets, tmp_path, name):
    build = BUILDS[name]()
    check_lua(targets, tmp_path, *build.running(PROGRAMS / "counts.lua"), env=build.env)


@rubies.each(jits=False)
def test_rubys_counters_equal_gc_stat(targets, tmp_path, ruby):
    path = tmp_path / "grown.pb.gz"
    (collections, objects), said = record_growth(targets, path, *ruby.command("../heap/counts.rb"),
                                                 env=ruby.env)
    found = re.search(r"GC: (\d+) collections.* (\d+) objects made a second", said)
    times = json.loads(report("-f", "firefox", path))["counters"][1]["samples"]["time"]

    assert int(found[1]) == collections
    assert int(found[2]) * (times[-1] - times[0]) / 1000 == pytest.approx(objects, rel=0.02)
    assert size_and_growth("VM heap", said)[1] >= 300_000 * 40 * 0.9


WORKERS = """
$stdout.sync = true
shared = "a" * 60_000_000
start = lambda do
  up, tell = IO.pipe
  pid = fork { own = "b" * 30_000_000; tell.puts; sleep }
  up.gets
  pid
end
workers = Array.new(3) { start.call }
puts "ready"
$stdin.gets
Process.kill(:KILL, workers[0])
Process.wait(workers.shift)
workers << start.call if ARGV[0]
puts workers.join(" ")
sleep
"""


def proportional_size(pid):
    return 1024 * int(re.search(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(),
                                re.M)[1])


@pytest.mark.parametrize("arguments, growth", [(["replace"], 0), ([], -30e6)],
                         ids=["replaced", "ended"])
def test_shared_pages_count_once_and_workers_come_and_go(targets, tmp_path, arguments, growth):
    master = targets.start("ruby", "-e", WORKERS, *arguments, ready="ready")
    path = tmp_path / "workers.pb.gz"
    recorder = targets.start(LSPY, "record", "--idle", "-s", "-p", master.pid, "-o", path)

    def has_seen(pids):
        recorder.send_signal(signal.SIGUSR1)
        time.sleep(0.1)
        return (path.exists() and f"memory of {len(pids)} processes" in report(path)
                and set(map(str, pids)) <= set(shares("total", "--by", "pid", path)))

    wait_for_ticks(recorder)
    children = Path(f"/proc/{master.pid}/task/{master.pid}/children").read_text().split()
    wait_until(lambda: has_seen([master.pid, *children]), "all workers")
    master.send_line()
    pids = [master.pid, *master.read_line().split()]
    wait_until(lambda: has_seen(pids), "the change")
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait(60) == 0

    # Other processes on the machine change the shares of libraries' pages.
    assert size_and_growth("resident", report(path)) == pytest.approx(
        (sum(map(proportional_size, pids)), growth), abs=8e6)


def test_a_saved_heap_keeps_its_number_of_objects(targets, tmp_path):
    process = targets.start("luajit", PROGRAMS / "counts.lua", ready="ready")
    subprocess.run([LSPY, "heap", "-o", "heap.pb.gz", "-o", "heap.summary", str(process.pid)],
                   cwd=tmp_path, check=True)
    report("-o", tmp_path / "copy.pb.gz", tmp_path / "heap.pb.gz")
    heading = (tmp_path / "heap.summary").read_text().splitlines()[0]
    assert heading.endswith(" objects") and report(tmp_path / "copy.pb.gz").startswith(heading)
