"""lspy report: reading, merging, comparing and writing."""

import gzip
import json
import os
import re
import resource
import signal
import stat
import subprocess
from xml.etree import ElementTree

import pytest

from support import packages
from support.lspy import SANITIZED
from support.profile import field_ends
from support.report import LSPY, folded, message, pprof, report, rows, run_report, shares
from support.targets import wait_until

CLEAN = "main;caf\u00e9 \U0001f600 (a.lua:3) 12\nmain;#<Class:Cart>#build 5\nmain 1\n"
STACKS = {"main;caf\u00e9 \U0001f600 (a.lua:3)": 12, "main;#<Class:Cart>#build": 5, "main": 1}
MAIN = [("main", "main.c", 1)]
TIMED = pprof([
    ([["[lua jit]", ("hot (a.lua:1)", "a.lua", 2)], MAIN], [3, 30_000_000],
     {"tid": "7", "thread_name": "busy", "vm_state": "jit"}),
    ([MAIN], [1, 10_000_000], {"tid": "8", "thread_name": "calm"}),
])


@pytest.mark.parametrize("content", [
    CLEAN.replace("\n", "\r\n"),
    CLEAN.replace("\n", "\r"),
    "\ufeff" + CLEAN,
    "\n# run 3\n" + CLEAN.replace("\n", " \t\n\n  "),
    re.sub(r" (\d+)\n", r"\t\1.0\n", CLEAN),
    CLEAN.encode("utf-16"),
    ("\ufeff" + CLEAN).encode("utf-16-be"),
    gzip.compress(CLEAN.encode()[:20]) + gzip.compress(CLEAN.encode()[20:]),
], ids=["crlf", "cr", "bom", "blanks", "tabs", "utf-16", "utf-16-be", "gzip"])
def test_folded_text_as_people_save_it(save, content):
    assert folded(save(content)) == STACKS


def test_unpacked_pprof_that_is_cut_between_fields_is_refused(save):
    whole = gzip.decompress(run_report("-f", "pprof", "-o", "-", save(TIMED)).stdout)
    *cuts, end = field_ends(whole)

    assert folded(save(whole[:end])) == folded(save(TIMED))
    assert len(cuts) > 30
    for cut in cuts:
        result = subprocess.run([LSPY, "report", save(whole[:cut])], capture_output=True)
        assert result.returncode == 1 and b"truncated" in result.stderr, cut


def test_another_tools_last_line_needs_no_end(save):
    path = save("main;parse (a.py:3) 12\nmain 1")

    assert folded(path) == {"main;parse (a.py:3)": 12, "main": 1}
    assert b"may have been cut short" in run_report(path).stdout


@pytest.mark.parametrize("static", [False, pytest.param(True, marks=pytest.mark.full)],
                         ids=["dynamic", "static"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_damaged_utf_16_opens(save, encoding, static):
    program = os.environ.get("LSPY_STATIC") if static else LSPY
    if not program:
        packages.missing("LSPY_STATIC names no static lspy")
    text = "\ufeffa\U0001f600 1\nhigh\ud83dx 2\nlow\ude00\ud83d\U0001f600 3\n"
    path = save(text.encode(encoding, "surrogatepass") + b"\n")
    assert subprocess.check_output([program, "report", "-f", "folded", path]).decode() == (
        "a\U0001f600 1\nhigh\ufffdx 2\nlow\ufffd\ufffd\U0001f600 3\n")


@pytest.mark.parametrize("content, cause", [
    (b"", "it is empty"),
    (b"\xff\xfe", "it is empty"),
    (CLEAN + "main;wo", "line 4: it ends in 'main;wo', not in a count"),
    ("_start;main 12\n_start;main;work 3", "its last line has no end"),
    ("<main> (a.rb);Object#work 3", "its last line has no end"),
    (CLEAN.rstrip(), "its last line has no end"),
    ("main 1,234\n", "line 1: the count '1,234'"),
    ("main 1.000\n", "line 1: the count '1.000'"),
    ("main -3\n", "line 1: the count '-3'"),
    (f"a {2**62}\nb {2**62}\n", "add up to more"),
    (gzip.compress(TIMED)[:-20], "truncated"),
    (gzip.compress(TIMED)[:-8] + bytes(8), "damaged gzip"),
    (TIMED[:100], "truncated"),
    (TIMED[:-len("calm") - 2], "a string is missing"),
    (pprof([([MAIN], [1], {})]), "wrong number of values"),
    (pprof([([MAIN], [-1, -5], {})]), "negative values"),
    (pprof([([MAIN], [1, 1], {})], comment="#lspy-format 2"), "a newer lspy"),
    ("<?xml version='1.0'?><svg/>", "it is SVG"),
    ('{"profiles": []}', "it is JSON"),
    (b"\x7fELF\2\1\1", "a program or a core file"),
], ids=lambda value: "" if len(value) > 60 or isinstance(value, bytes) else None)
def test_a_bad_file_gets_its_cause(save, content, cause):
    done = run_report(save(content))
    assert (done.returncode, done.stdout) == (1, b"")
    assert cause in done.stderr.decode() and "input" in done.stderr.decode()


def test_an_oversized_file_is_not_read(save):
    path = save("")
    os.truncate(path, 1 << 40)
    assert b"too large" in run_report(path).stderr


def swelling(piece, megabytes, start=b""):
    """A small gzip file that unpacks to `piece` over and over."""
    return gzip.compress(start) + gzip.compress(piece * ((1 << 20) // len(piece))) * megabytes


@pytest.mark.parametrize("make, cause", [
    pytest.param(lambda: swelling(b"\0", 4096), "too large", marks=pytest.mark.full),
    pytest.param(lambda: swelling(b"a;b 1\n", 600), "too large", marks=pytest.mark.full),
    (lambda: swelling(b"a", 500), "too large"),
    (lambda: swelling(b"a;", 400), "frames"),
    (lambda: b"a;" * 10_000_000 + b"a 1\n", "frames"),
    (lambda: gzip.compress(TIMED + message((2, message((1, b"\1" * 30_000_000))))), "frames"),
], ids=["zeroes", "lines", "one line", "packed stack", "stack", "pprof stack"])
def test_an_absurd_file_is_refused_within_100_mb(save, make, cause):
    # The sanitizers need more address space than any limit that would prove something.
    limit = resource.RLIM_INFINITY if SANITIZED else 100_000_000
    done = run_report(save(make()),
                      preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (limit, limit)))
    assert done.returncode == 1 and cause in done.stderr.decode(), done.stderr


def test_fractional_counts(save):
    path = save("main;parse 4.5\nmain;write 1.5e0\n")
    assert shares("self", path) == {"parse": 75, "write": 25, "main": 0}
    assert report("-f", "folded", path, save("main;parse 2\n", "whole")) == (
        "main;parse 6.5\nmain;write 1.5\n")


def test_two_counts_are_a_comparison(save):
    text = "main;parse 30 60\nmain;write 70 40\n"
    assert {row["name"]: (row["base_self"], row["self"]) for row in rows(save(text))} == {
        "parse": (30, 60), "write": (70, 40), "main": (0, 0)}
    assert report("-f", "folded", save(text)) == text
    assert b"a comparison already" in run_report("--diff", save(text), save(CLEAN, "b")).stderr


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_report_leaves_no_file(save, tmp_path, targets, ending):
    path = save("".join(f"main;a{i % 300};b{i} 1\n" for i in range(100_000)))
    running = targets.start(LSPY, "report", "-o", tmp_path / "out.svg", path)

    def is_writing():
        assert running.poll() is None, "it has finished"
        running.send_signal(signal.SIGSTOP)
        os.waitpid(running.pid, os.WUNTRACED)
        if any(draft.stat().st_size for draft in tmp_path.glob(".lspy-*")):
            running.send_signal(ending)
            return True
        running.send_signal(signal.SIGCONT)

    wait_until(is_writing, "a temporary file")
    running.send_signal(signal.SIGCONT)
    assert running.wait(60) == -ending and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("arguments, status, message", [
    ([], 2, "needs a profile"),
    (["absent"], 1, "cannot read absent: No such file"),
    (["."], 1, "Is a directory"),
    (["zero"], 5, "no samples"),
    (["input", "timed"], 1, "it measures cpu/nanoseconds, and the files before it samples/count"),
    (["--colour", "input"], 2, "--colour"),
    (["--limit", "few", "input"], 2, "--limit"),
    (["-f", "png", "input"], 2, "the formats are pprof, flamegraph"),
    (["-o", "pprof", "-f", "out.gz", "input"], 2, "-f pprof -o out.gz"),
    (["-o", "absent/out.svg", "input"], 1, "create the folder absent"),
    (["-o", ".", "input"], 1, "it is a folder"),
    (["-o", "/dev/full", "input"], 1, "No space left"),
    (["--diff", "input", "-o", "out.pb.gz", "input"], 2, "cannot show a difference"),
])
def test_bad_arguments(save, tmp_path, arguments, status, message):
    inputs = {save(CLEAN), save("main 0\n", "zero"), save(TIMED, "timed")}
    done = run_report(*arguments, cwd=tmp_path)
    assert done.returncode == status and message in done.stderr.decode()
    assert set(tmp_path.iterdir()) == inputs


def test_merging_adds_up(save):
    assert folded(save(CLEAN), save("main 2\nother 4\n", "b")) == {**STACKS, "main": 3, "other": 4}
    assert report("-f", "raw", "-", input=b"a 1\na 2\n") == "a 3\n"


def test_another_tools_pprof(save):
    stack = [["/lib/libz.so"], [("inlined", "a.rb", 2), ("outer", "a.rb", 9)], MAIN]
    types = [("objects", "count"), ("space", "bytes")]
    path = save(pprof([(stack, [2, 3 << 20], {})], types))
    assert folded(path) == {"main;outer;inlined;libz.so+0x1234": 3 << 20}
    assert re.search(r"100.0% +3.00 MiB  ruby +outer  a.rb", report(path))


def test_kinds_survive_the_pprof_tool(save, tmp_path):
    report("-o", tmp_path / "ours.pb.gz", save(TIMED))
    merged = subprocess.run([packages.program("go"), "tool", "pprof", "-proto", "ours.pb.gz",
                             "ours.pb.gz"], cwd=tmp_path, capture_output=True, check=True)
    assert merged.stderr == b""
    assert re.search(r"75.0% +60.0 ms +75.0% +60.0 ms  lua +hot", report(save(merged.stdout)))


def test_an_endpoint_that_rests_on_a_handful_of_samples_is_marked(save):
    stack, period = [["[lua]", ("f (a.lua:1)", "a.lua", 2)]], 10_000_000
    samples = [(stack, [3, 50 * period], {"endpoint": "/few"}),
               (stack, [50, 50 * period], {"endpoint": "/many"})]
    profile = pprof(samples, [("samples", "count"), ("wall", "nanoseconds")])
    text = report(save(profile + message((12, period))))
    assert "  /few  [few samples]\n" in text and "  /many\n" in text


@pytest.mark.parametrize("runtime, has_gvl", [("luajit", False), ("ruby", True)])
def test_the_table_of_endpoints_has_the_same_figures_under_any_filter(save, runtime, has_gvl):
    own, collector = ["[lua]", ("f (a.lua:1)", "a.lua", 2)], ["[lspy]", ("[gc]", "", 0)]
    labels = {"endpoint": "/", "runtime": runtime, "vm_state": "interpreter"}
    path = save(pprof([([own, collector, own], [3, 30], labels), ([own], [1, 10], labels)],
                      [("samples", "count"), ("wall", "nanoseconds")], comment="#lspy-waits"))
    for options in [], ["--app"], ["--hide", "[gc]"], ["--by", "package"]:
        text = report(*options, path)
        assert "gc 75.0%" in text and re.search(r"ENDPOINT\n.* ns +25.0% +75.0% ", text)
        assert ("GVL" in text) == has_gvl


def test_summary(save):
    assert report(save(TIMED)).splitlines() == [
        "profile: 40.0 ms of CPU time in 4 samples",
        "  VM state: jit 75.0%, outside a VM 25.0%",
        "  Packages: a 75.0%",
        "",
        "  SELF%      SELF   TOTAL%     TOTAL  KIND    FUNCTION",
        "  75.0%   30.0 ms    75.0%   30.0 ms  lua     hot (a.lua:1)  [jit 100%]",
        "  25.0%   10.0 ms   100.0%   40.0 ms  native  main  main.c",
    ]
    assert "and 1 more" in report("--limit", 1, save(TIMED))


def test_native_frames_can_be_left_out(save):
    assert folded("--no-native", save(TIMED)) == {"hot (a.lua:1)": 3, "[native code]": 1}


def test_thread_roots(save):
    assert folded("-t", save(TIMED)) == {
        "[thread 7: busy];main;hot (a.lua:1)": 3, "[thread 8: calm];main": 1}


def test_a_difference_compares_shares(save):
    base = save("main;same 50\nmain;gone 10\nmain;grows 40\n", "base")
    after = save("main;same 5\nmain;grows 5\n")
    rows = [line.split() for line in report("--diff", base, after).splitlines()[4:]]
    assert {row[-1]: row[2] for row in rows} == {
        "gone": "-10.0", "grows": "+10.0", "same": "+0.0", "main": "+0.0"}
    assert report("--diff", base, "-f", "folded", after) == (
        "main;gone 10 0\nmain;grows 40 5\nmain;same 50 5\n")


@pytest.mark.full
@pytest.mark.parametrize("content", [TIMED, CLEAN], ids=["timed", "counted"])
def test_speedscope_follows_its_schema(save, content):
    import jsonschema
    schema = packages.npm("speedscope@1.25.0") / "dist/release/file-format-schema.json"
    document = json.loads(report("-f", "speedscope", save(content)))
    jsonschema.validate(document, json.loads(schema.read_text()))
    del document["profiles"][0]["weights"]
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document, json.loads(schema.read_text()))


def test_speedscope_has_a_profile_for_each_thread(save):
    document = json.loads(report("-f", "speedscope", save(TIMED)))
    names = [frame["name"] for frame in document["shared"]["frames"]]
    assert [(thread["name"], [names[i] for i in thread["samples"][0]], thread["weights"])
            for thread in document["profiles"]] == [
        ("[thread 7: busy]", ["main", "hot (a.lua:1)"], [30_000_000]),
        ("[thread 8: calm]", ["main"], [10_000_000]),
    ]


def test_bad_bytes_in_names_break_no_format(save):
    name, shown = b'\xe9\0;\n<&"]]>\x1b[2J', '\\xe9\\x00;\\x0a<&"]]>\\x1b[2J'
    path = save(pprof([([[(name, name, 1)], MAIN], [1, 1], {"thread_name": name})], comment=name))
    assert folded(path) == {"main;" + shown.replace(";", "\\x3b"): 1}
    assert shown in report(path) and "\x1b" not in report(path)
    assert json.loads(report("-f", "speedscope", path))["shared"]["frames"][1]["name"] == shown
    assert shown in "".join(ElementTree.XML(report("-t", "-f", "flamegraph", path)).itertext())
    assert name not in gzip.decompress(run_report("-f", "pprof", path).stdout)


def test_each_output_follows_its_suffix(save, tmp_path):
    starts = {"a.svg": b"<?xml", "a.html": b"<!DOCTYPE html>",
              "a.json": b"{", "a.txt": b"main", "a.summary.txt": b"profile",
              "a.pprof": b"\x1f\x8b", "a.unknown": b"\x1f\x8b"}
    report(*(f"--output={name}" for name in starts), save(CLEAN), cwd=tmp_path, umask=0o027)
    for name, start in starts.items():
        assert (tmp_path / name).read_bytes().startswith(start)
        assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o640


def test_a_failed_write_leaves_the_old_file_whole(save, tmp_path):
    files = {save(CLEAN), old := save("old", "out.svg")}
    done = run_report("-o", old, tmp_path / "input",
                      preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)))
    assert done.returncode == 1 and b"File too large" in done.stderr
    assert old.read_text() == "old" and set(tmp_path.iterdir()) == files


def test_links_and_pipes_are_written_through(save, tmp_path):
    (tmp_path / "link").symlink_to(real := save("old", "real"))
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    report("-f", "folded", "-o", "link", "-o", "pipe", save("a 1\n"), cwd=tmp_path)
    assert real.read_bytes() == os.read(reader, 100) == b"a 1\n"
    os.close(reader)


def test_a_reader_that_has_seen_enough_is_no_error(save):
    path = save("".join(f"main;f{i} 1\n" for i in range(20000)))
    script = '"$0" report "$1" | head -1'
    done = subprocess.run(["bash", "-o", "pipefail", "-c", script, LSPY, path], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
