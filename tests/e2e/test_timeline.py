"""--timeline, --from and --to, and the formats that show the order of time."""

import gzip
import itertools
import json
import os
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from support import packages
from support.lspy import lspy
from support.profile import Profile
from support.report import folded, message, pprof, report, run_report
from support.rubies import record_gvl_waits
from support.targets import SOURCES, wait_until

ROOT = Path(__file__).resolve().parents[2]
RELEASE = "9422b46"
PHASES = ["first", "second", "third"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("timelines")


@pytest.fixture(scope="module")
def phases(folder):
    """CPU time.  The Firefox file implies the timeline of both."""
    lspy("record", "-r", 999, "--max-overhead", 100, "-o", "lua.pb.gz", "-o", "lua.firefox.json.gz",
         "luajit", "-joff", SOURCES / "phases.lua", cwd=folder)
    return folder / "lua.pb.gz"


@pytest.fixture(scope="module")
def threads(folder):
    """Wall time."""
    return record_gvl_waits(folder / "ruby.pb.gz", "--timeline")


@pytest.fixture(params=["phases", "threads"])
def either(request):
    return request.getfixturevalue(request.param)


def phase_of(names):
    return next((name.split()[0] for name in names if name.split()[0] in PHASES), None)


def firefox(path):
    return json.loads(report("-f", "firefox", path))


def stack_names(thread, stack):
    while stack is not None:
        function = thread["frameTable"]["func"][thread["stackTable"]["frame"][stack]]
        yield thread["stringArray"][thread["funcTable"]["name"][function]]
        stack = thread["stackTable"]["prefix"][stack]


def test_speedscope_is_in_the_order_of_time(phases):
    document = json.loads(report("-f", "speedscope", phases))
    names = [frame["name"] for frame in document["shared"]["frames"]]
    order = [phase_of(names[index] for index in stack)
             for stack in document["profiles"][0]["samples"]]
    assert [phase for phase, _ in itertools.groupby(filter(None, order))] == PHASES
    assert len(order) >= Profile(phases.read_bytes()).count()
    assert sum(document["profiles"][0]["weights"]) == json.loads(report("-j", phases))["total"]


def test_a_stretch_holds_its_phase_alone(phases):
    (thread,) = firefox(phases)["threads"]
    times = [time for stack, time in zip(thread["samples"]["stack"], thread["samples"]["time"])
             if phase_of(stack_names(thread, stack)) == "second"]
    start, end = times[0] - 0.002, times[-1] + 0.002
    stacks = folded("--from", f"{start:.3f}ms", "--to", f"{end:.3f}ms", phases)
    assert {phase_of(stack.split(";")) for stack in stacks} - {None} == {"second"}
    assert sum(count for stack, count in stacks.items() if ";second " in stack) == (
        Profile(phases.read_bytes()).count(lambda sample: sample.has("second")))


def test_stretches_add_up_to_the_whole(either):
    parts = [("--from", "0", "--to", "0.2"), ("--from", "0.2", "--to", "450ms"),
             ("--from", "450ms")]
    assert sum((Counter(folded(*part, either)) for part in parts), Counter()) == folded(either)
    assert sum(json.loads(report("-j", *part, either))["total"] for part in parts) == (
        json.loads(report("-j", either))["total"])
    done = run_report("--from", "1h", either)
    assert done.returncode == 5 and b"the timeline ends at" in done.stderr


def test_a_timeline_survives_slicing_into_pprof(phases, tmp_path):
    report("--focus", "^second", "-o", tmp_path / "a.pb.gz", phases)
    assert folded("--from", "0.3", tmp_path / "a.pb.gz") == (
        folded("--from", "0.3", "--focus", "^second", phases))


@pytest.mark.parametrize("sample, count", [(2, 1), (0, 1), (1, 4)])
def test_a_timeline_that_contradicts_its_samples_is_refused(tmp_path, sample, count):
    timeline = message((1000, message((1, sample), (2, 0), (3, count), (4, 10))))
    (tmp_path / "a").write_bytes(pprof([([[("main", "", 0)]], [3, 30], {})]) + timeline)
    done = run_report(tmp_path / "a")
    assert done.returncode == 1 and b"its timeline does not fit its samples" in done.stderr


def test_every_index_of_a_firefox_file_is_in_range(either):
    document = firefox(either)
    categories = len(document["meta"]["categories"])
    for thread in document["threads"]:
        tables = {name: table for name, table in thread.items() if isinstance(table, dict)}
        for table in tables.values():
            assert {len(column) for column in table.values() if isinstance(column, list)} == {
                table["length"]}

        strings = len(thread["stringArray"])
        for table, column, limit in [
                ("funcTable", "name", strings), ("markers", "name", strings),
                ("frameTable", "func", tables["funcTable"]["length"]),
                ("stackTable", "frame", tables["frameTable"]["length"]),
                ("samples", "stack", tables["stackTable"]["length"]),
                ("frameTable", "category", categories), ("stackTable", "category", categories),
                ("markers", "category", categories), ("frameTable", "subcategory", 1),
                ("stackTable", "subcategory", 1)]:
            assert all(0 <= index < limit for index in tables[table][column]), (table, column)
        assert all(index is None or 0 <= index < strings
                   for index in tables["funcTable"]["fileName"])
        assert all(prefix is None or 0 <= prefix < index
                   for index, prefix in enumerate(tables["stackTable"]["prefix"]))
        assert set(tables["funcTable"]["resource"]) == {-1}
        assert tables["samples"]["time"] == sorted(tables["samples"]["time"])

        edges = [time for span in zip(tables["markers"]["startTime"], tables["markers"]["endTime"])
                 for time in span]
        assert edges == sorted(edges)
    assert len({thread["tid"] for thread in document["threads"]}) == len(document["threads"])


def test_record_and_report_write_the_same_firefox_file(phases):
    text = gzip.decompress(phases.with_name("lua.firefox.json.gz").read_bytes()).decode()
    assert text.startswith('{"meta":') and text == report("-f", "firefox", phases)


@pytest.fixture
def profiler_cli():
    """Runs Firefox Profiler's own command line, and gives what it prints as JSON."""
    node = packages.conda("nodejs=24") / "bin/node"
    script = packages.npm("@firefox-devtools/profiler-cli@0.10.0") / "dist/profiler-cli.js"
    # Its daemon's socket needs a short path.
    with tempfile.TemporaryDirectory() as sessions:
        def run(*words):
            return subprocess.run([node, script, *words, "--session", "test"], text=True,
                                  capture_output=True, timeout=120,
                                  env={**os.environ, "PROFILER_CLI_NO_SYMBOLICATE": "1",
                                       "PROFILER_CLI_SESSION_DIR": sessions})

        try:
            yield run
        finally:
            run("stop")


@pytest.mark.full
def test_firefox_profiler_finds_the_same_totals(either, profiler_cli, tmp_path):
    def ask(*words):
        return json.loads(profiler_cli(*words, "--json").stdout)

    profile = Profile(either.read_bytes())
    report("-o", tmp_path / "a.firefox.json.gz", either)
    # On a busy machine `load` gives up on its daemon, which comes up all the same.
    profiler_cli("load", tmp_path / "a.firefox.json.gz")
    wait_until(lambda: profiler_cli("profile", "info").returncode == 0, "the profile to load")

    totals, categories, markers = Counter(), Counter(), set()
    for process in ask("profile", "info", "--all")["processes"]:
        for thread in process["threads"]:
            answer = ask("thread", "samples", "--include-idle", "--thread", thread["threadHandle"])
            totals[thread["tid"].split(".")[0]] += answer["categoryBreakdown"]["totalSamples"]
            for category in answer["categoryBreakdown"]["categories"]:
                categories[category["name"]] += category["samples"]
            answer = ask("thread", "markers", "--thread", thread["threadHandle"])
            markers |= {kind["markerName"] for kind in answer["byType"]}

    expected = Counter()
    for sample in profile.samples:
        expected[sample.labels.get("tid", "0")] += sample.count
    assert +totals == +expected
    if profile.types[1][0] == "cpu":
        assert categories["GC"] == profile.count(lambda sample: sample.has("[gc]")) > 0
        assert categories["Lua"] and markers == {"GC"}
    else:
        assert categories["Waiting"] >= profile.count(lambda sample: "wait" in sample.labels) > 0
        assert categories["Ruby"] and "GVL wait" in markers


def test_the_pprof_tool_reads_a_file_with_a_timeline(phases):
    done = subprocess.run([packages.program("go"), "tool", "pprof", "-proto", phases], check=True,
                          capture_output=True)
    assert done.stderr == b"" and report("-f", "folded", "-", input=done.stdout) == (
        report("-f", "folded", phases))


@pytest.mark.full
def test_the_first_release_reads_a_file_with_a_timeline(either):
    sources = subprocess.run([packages.program("git"), "-c", "safe.directory=*", "-C", ROOT,
                              "archive", RELEASE], capture_output=True)
    if sources.returncode:
        pytest.skip("this is not a git checkout with its history")

    def build(folder):
        subprocess.run("tar -x && ./autogen.sh && ./configure -q CFLAGS=-O0 "
                       "--disable-dependency-tracking && make -s -j2",
                       shell=True, input=sources.stdout, cwd=folder, check=True)

    released = packages.cached(f"lspy/{RELEASE}", build) / "lspy"
    assert subprocess.check_output([released, "report", "-f", "folded", either], text=True) == (
        report("-f", "folded", either))
