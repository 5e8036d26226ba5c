"""The commands of docs/recipes.md answer their questions on Redmine, and the default views of
real applications can be read."""

import json
import os
import re
import shlex
from collections import Counter
from pathlib import Path

import pytest

from support import browser as browsers
from support import nginx, redmine
from support.lspy import LSPY, lspy, wait_for_ticks
from support.luajit_builds import BUILDS, SCRIPTS
from support.profile import Profile
from support.report import report, rows
from support.targets import SOURCES, Targets
from support.terminal import Terminal
from test_nginx_requests import LOCATIONS

pytestmark = pytest.mark.full

RECIPES = (Path(__file__).resolve().parents[2] / "docs/recipes.md").read_text()
RATE = ("-r", 499, "--max-overhead", 100)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds the files that the recipes read, and top's screen."""
    folder = tmp_path_factory.mktemp("recipes")
    fault = {"RUBYOPT": f"-r{SOURCES}/ruby/slow_redmine.rb", "SLOW_FLAG": str(folder / "flag")}

    def record(name, seconds, *options):
        lspy("record", *RATE, "-d", seconds, "-p", server.pid, "-o", folder / name, *options)

    def record_equal_work(name):
        with Targets() as targets:
            recording = targets.start(LSPY, "record", "-q", *RATE, "-p", server.pid,
                                      "-o", folder / name)
            wait_for_ticks(recording)
            for _ in range(3):
                server.check_pages()
            recording.terminate()
            assert recording.wait(60) == 0

    with redmine.serve((LSPY, "record", "-o", folder / "boot.pb.gz", "--"), env=fault):
        pass
    with redmine.serve(env=fault) as server:
        with redmine.load(server):
            record("wall.pb.gz", 2, "--idle")
            record("requests.pb.gz", 5, "--tasks")
            record("cpu.pb.gz", 4)
            with Terminal(folder, LSPY, "top", "-p", server.pid, *RATE) as terminal:
                terminal.wait_for(r"^\d{4,} samples")
                (folder / "top").write_text(terminal.screen())
        server.check_pages()
        record_equal_work("after.pb.gz")
        record_equal_work("again.pb.gz")
        (folder / "flag").touch()
        record_equal_work("before.pb.gz")
    return folder


def answer(folder, question, *options, step=0):
    recipe = re.search(rf"^## {re.escape(question)}$(.*?)(^## |\Z)", RECIPES, re.M | re.S)[1]
    command = re.findall(r"^lspy report (.*?)(?: +# .*)?$", recipe, re.M)[step]
    return report(*shlex.split(command), *options, cwd=folder)


def table(folder, question, step=0):
    return json.loads(answer(folder, question, "-j", step=step))


def own_line(sample):
    """By where the test has put Redmine, which lspy is not told."""
    own = [frame for frame in sample.script if re.search(r"/tmp\w+/redmine/", frame.file)]
    return (own[-1].file.partition("/redmine/")[2], own[-1].line) if own else None


def summed(samples, key):
    sums = Counter()
    for sample in samples:
        sums[key(sample)] += sample.nanoseconds
    del sums[None]
    return sums


def assert_first_lines(found, samples):
    lines = Counter()
    for row in found["rows"]:
        lines[row["file"], row["line"]] += row["self"]
    for line, time in summed(samples, own_line).most_common(3):
        assert lines[line] == time, line
    assert found["total"] == sum(sample.nanoseconds for sample in samples)


def check_which_gem_costs_most(folder, samples):
    def is_in_activerecord(sample):
        files = [frame.file for frame in sample.script if frame.file.startswith("/")]
        return bool(files) and "/activerecord-" in files[-1] and "[gc]" not in sample.names

    found = table(folder, "Which gem costs most?")
    assert found["rows"][0]["name"] == "activerecord"
    # Native libraries, such as SQLite below it, have rows of their own.
    assert 0.7 < found["rows"][0]["self"] / summed(samples, is_in_activerecord)[True] <= 1
    assert {"actionview", "libsqlite3", "[app]"} <= {row["name"] for row in found["rows"]}


def check_how_much_is_gvl_wait(folder):
    wall = Profile((folder / "wall.pb.gz").read_bytes())
    share = wall.time_share(lambda sample: sample.labels.get("wait") == "gvl",
                            among=lambda sample: sample.has("Puma::Request#handle_request"))
    shown = re.search(r"Waiting: .*GVL wait ([\d.]+)%", answer(folder, "How much is GVL wait?"))
    assert float(shown[1]) == pytest.approx(100 * share, abs=0.06) and share > 0.1


def check_which_file_slows_the_boot(folder):
    files = {os.path.basename(row["file"]): row["total"]
             for row in reversed(table(folder, "Which file slows the boot?")["rows"])
             if row["role"] == "function"}
    assert files["slow_redmine.rb"] == pytest.approx(1e9, rel=0.15)
    assert files["environment.rb"] > files["application.rb"] > 0 and len(files) > 30


def check_did_my_change_help(folder):
    first = table(folder, "Did my change help?")["rows"][0]
    assert first["name"] == "Fault.burn" and first["significant"] and first["self"] == 0
    # Whether a major collection falls into a few seconds is a true difference between them.
    same = rows("--where", "vm_state!=gc", "--diff", folder / "after.pb.gz", folder / "again.pb.gz")
    assert [row for row in same if row["significant"]] == []


def check_why_is_this_request_slow(folder):
    endpoints = [row["name"] for row in table(folder, "Why is this request slow?")["rows"]]
    lines = table(folder, "Why is this request slow?", step=2)["rows"]
    assert {"IssuesController#index", "IssuesController#show"} <= set(endpoints)
    assert any("app/views/issues/show" in (row["file"] or "") for row in lines)
    assert not any("app/views/issues/index" in (row["file"] or "") for row in lines)


def check_first_screens(folder):
    lines = (folder / "top").read_text().splitlines()
    kinds = [line.split()[6] for line in lines if re.match(r" +[\d.]+% +[\d.]+% ", line)]
    # The others are the collector, extensions and SQLite, in an order that chance decides.
    assert len(kinds) >= 12 and kinds.count("ruby") > len(kinds) / 2, lines
    assert not any("libruby" in line or re.search(r"\.r?…$", line) for line in lines), lines

    report("-o", folder / "cpu.svg", folder / "cpu.pb.gz")
    with browsers.chromium(folder / "browser") as browser:
        browser.call("Emulation.setDeviceMetricsOverride", width=1400, height=900,
                     deviceScaleFactor=1, mobile=False)
        browser.open(folder / "cpu.svg")
        seen = browser.evaluate("""[...frames.children]
            .filter((frame) => frame.getBoundingClientRect().bottom < innerHeight)
            .map((frame) => lookOf(frame.dataset.node).name)""")
    assert {"IssuesController#index", "IssuesController#show"} <= set(seen)


# It is one test, so that parallel workers do not each start a server.
def test_redmine(folder):
    samples = Profile((folder / "cpu.pb.gz").read_bytes()).samples
    check_which_gem_costs_most(folder, samples)
    assert_first_lines(table(folder, "Which of my own lines costs most?"), samples)
    assert_first_lines(table(folder, "Who triggers the GC?"),
                       [sample for sample in samples if sample.labels.get("vm_state") == "gc"])
    check_how_much_is_gvl_wait(folder)
    check_which_file_slows_the_boot(folder)
    check_did_my_change_help(folder)
    assert "CALLED BY" in answer(folder, "Why is this function hot?")
    check_why_is_this_request_slow(folder)
    check_first_screens(folder)


def assert_familiar(path):
    """Lua's functions, their C code, the collector, and the system calls of any server."""
    first = rows("--limit", 10, path)
    familiar = [row for row in first if row["kind"] == "lua" or re.fullmatch(
        r"\[gc\]|[\w.]+ \[.*\]|writev|recv|epoll_wait", row["name"])]
    assert len(familiar) >= 8, first


def test_neovim_shows_lua(tmp_path):
    neovim = BUILDS["neovim"]()
    lspy("record", *RATE, "-o", tmp_path / "a.pb.gz", *neovim.running(SCRIPTS / "editor.lua"),
         env=neovim.env)
    assert_familiar(tmp_path / "a.pb.gz")


@pytest.mark.alone
def test_nginx_shows_lua(targets, tmp_path):
    server = nginx.serve(targets, tmp_path,
                         'location / { content_by_lua_block { require("gateway").handle() } }')
    nginx.load(targets, server.url("/items/7?count=50&token=c2VjcmV0&sort=by%20name"), 8)
    lspy("record", *RATE, "-r", 1999, "-d", 2, "-p", server.pid, "-o", tmp_path / "a.pb.gz")
    assert_familiar(tmp_path / "a.pb.gz")


def test_why_a_request_is_slow_in_nginx(targets, tmp_path):
    server = nginx.serve(targets, tmp_path, LOCATIONS)
    nginx.load(targets, server.url("/checkout"), 50)
    lspy("record", "--tasks", "-d", 2, "-p", server.pid, "-o", tmp_path / "requests.pb.gz")
    endpoints = table(tmp_path, "Why is this request slow?")["rows"]
    lines = table(tmp_path, "Why is this request slow?", step=1)["rows"]

    assert [row["name"] for row in endpoints[:2]] == ["/checkout", "/backend"]
    assert [row["name"].split()[0] for row in lines[:3]] == ["doze", "ask_backend", "nap"]
