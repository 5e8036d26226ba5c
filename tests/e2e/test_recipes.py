"""The commands of docs/recipes.md answer their questions on Redmine and nginx."""

import re
from collections import Counter

import pytest

from support import nginx
from support.lspy import having, record_file
from support.profile import Profile
from support.recipes import answer, boot_files, gvl_wait_share, record_redmine, summed, table
from test_nginx_requests import LOCATIONS, WAITS

pytestmark = pytest.mark.full


def own_line(sample):
    """By where the test has put Redmine, which lspy is not told."""
    own = [frame for frame in sample.script if re.search(r"/tmp\w+/redmine/", frame.file)]
    # That around filter only passes the call on.
    if not own or own[-1].file.endswith("/sudo_mode.rb"):
        return None
    return own[-1].file.partition("/redmine/")[2], own[-1].line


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

    gems = {row["name"]: row["self"] for row in table(folder, "Which gem costs most?")["rows"]}
    # Native libraries, such as SQLite below it, have rows of their own.
    assert 0 < gems["activerecord"] <= summed(samples, is_in_activerecord)[True]
    assert {"actionview", "libsqlite3", "[app]"} <= set(gems)


def check_how_much_is_gvl_wait(folder):
    shown = re.search(r"Waiting: .*GVL wait ([\d.]+)%", answer(folder, "How much is GVL wait?"))
    assert float(shown[1]) == pytest.approx(100 * gvl_wait_share(folder), abs=0.06)


def check_which_file_slows_the_boot(folder):
    files = boot_files(folder)
    assert files["environment.rb"] >= files["application.rb"] > 0 and files["slow_redmine.rb"] > 0


def check_did_my_change_help(folder):
    [removed] = [row for row in table(folder, "Did my change help?")["rows"]
                 if row["name"] == "Fault.burn"]
    assert removed["self"] == 0


def check_why_is_this_request_slow(folder):
    endpoints = [row["name"] for row in table(folder, "Why is this request slow?")["rows"]]
    lines = table(folder, "Why is this request slow?", step=2)["rows"]
    assert {"IssuesController#index", "IssuesController#show"} <= set(endpoints)
    assert any("app/views/issues/show" in (row["file"] or "") for row in lines)
    assert not any("app/views/issues/index" in (row["file"] or "") for row in lines)


def check_top(folder):
    lines = (folder / "top").read_text().splitlines()
    assert any(" ruby " in line for line in lines), lines
    assert not any("libruby" in line or re.search(r"\.r?…$", line) for line in lines), lines


def test_redmine(tmp_path):
    folder = record_redmine(tmp_path, samples=800, rounds=1)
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
    check_top(folder)


def test_why_a_request_is_slow_in_nginx(targets, tmp_path):
    server = nginx.serve(targets, tmp_path, LOCATIONS)
    nginx.load(targets, server.url("/checkout"), 50)
    waits = [lambda s, name=name: s.labels.get("task") and s.has(name)
             for name in (*WAITS, "routes.backend")]
    record_file(tmp_path / "requests.pb.gz", having(*waits), "--tasks", "-r", 99, "-p", server.pid)
    endpoints = table(tmp_path, "Why is this request slow?")["rows"]
    lines = table(tmp_path, "Why is this request slow?", step=1)["rows"]

    assert {row["name"] for row in endpoints} >= {"/checkout", "/backend"}
    assert {row["name"].split()[0] for row in lines} >= set(WAITS)
