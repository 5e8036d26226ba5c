"""The default views of real applications put the right rows first, and a diff finds no change
where there is none."""
import re

import pytest

from support import nginx
from support.lspy import FAST, lspy
from support.luajit_builds import BUILDS, SCRIPTS
from support.profile import Profile
from support.recipes import boot_files, gvl_wait_share, record_redmine, summed, table
from support.report import report, rows
from support.targets import SOURCES
from test_nginx_requests import LOCATIONS


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return record_redmine(tmp_path_factory.mktemp("recipes"), samples=4000, rounds=3)


def test_redmine_spends_most_in_active_record(folder):
    def is_in_activerecord(sample):
        files = [frame.file for frame in sample.script if frame.file.startswith("/")]
        return bool(files) and "/activerecord-" in files[-1] and "[gc]" not in sample.names

    samples = Profile((folder / "cpu.pb.gz").read_bytes()).samples
    first = table(folder, "Which gem costs most?")["rows"][0]
    assert first["name"] == "activerecord"
    # Native libraries, such as SQLite below it, have rows of their own.
    assert 0.7 < first["self"] / summed(samples, is_in_activerecord)[True] <= 1


def test_redmines_four_threads_wait_for_the_gvl(folder):
    assert gvl_wait_share(folder) > 0.25


def test_a_second_of_redmines_boot_goes_to_its_file(folder):
    assert boot_files(folder)["slow_redmine.rb"] == pytest.approx(1e9, rel=0.15)


def test_redmines_diff_finds_the_change_and_no_other(folder):
    first = table(folder, "Did my change help?")["rows"][0]
    assert first["name"] == "Fault.burn" and first["significant"]
    # Whether a major collection falls into a few seconds is a true difference between them.
    same = rows("--where", "vm_state!=gc", "--diff", folder / "after.pb.gz", folder / "again.pb.gz")
    assert [row for row in same if row["significant"]] == []


def test_redmines_first_screen_of_top_is_ruby(folder):
    lines = (folder / "top").read_text().splitlines()
    assert sum(" ruby " in line for line in lines) >= 12, "\n".join(lines)


def test_redmines_flame_graph_shows_its_actions_without_scrolling(folder, browser):
    report("-o", folder / "cpu.svg", folder / "cpu.pb.gz")
    browser.reset(1400, 900)
    browser.open(folder / "cpu.svg", "#endpoints=0")
    seen = [frame["name"] for frame in browser.frames() if frame["y"] + frame["height"] < 900]
    assert {"IssuesController#index", "IssuesController#show"} <= set(seen)


def record_to(path, *arguments, **options):
    lspy("record", *FAST, "-o", path, *arguments, **options)
    return path


def assert_familiar(path):
    """Lua's functions, their C code, the collector, and the system calls of any server."""
    first = rows("--limit", 10, path)
    familiar = [row for row in first if row["kind"] == "lua" or re.fullmatch(
        r"\[gc\]|[\w.]+ \[.*\]|writev|recv|epoll_wait", row["name"])]
    assert len(familiar) >= 8, first


def test_neovim_shows_lua(tmp_path):
    neovim = BUILDS["neovim"]()
    assert_familiar(record_to(tmp_path / "a.pb.gz", *neovim.running(SCRIPTS / "editor.lua"),
                              env=neovim.env))


def test_nginx_shows_lua(targets, tmp_path):
    server = nginx.serve(targets, tmp_path,
                         'location / { content_by_lua_block { require("gateway").handle() } }')
    nginx.load(targets, server.url("/items/7?count=50&token=c2VjcmV0&sort=by%20name"), 8)
    assert_familiar(record_to(tmp_path / "a.pb.gz", "-d", 4, "-p", server.pid))


def test_nginx_shows_its_longest_waits_first(targets, tmp_path):
    server = nginx.serve(targets, tmp_path, LOCATIONS)
    nginx.load(targets, server.url("/checkout"), 50)
    lspy("record", "--tasks", "-d", 4, "-p", server.pid, "-o", tmp_path / "requests.pb.gz")
    endpoints = table(tmp_path, "Why is this request slow?")["rows"]
    lines = table(tmp_path, "Why is this request slow?", step=1)["rows"]

    assert [row["name"] for row in endpoints[:2]] == ["/checkout", "/backend"]
    assert [row["name"].split()[0] for row in lines[:3]] == ["doze", "ask_backend", "nap"]


def test_a_stripped_ruby_shows_its_methods(tmp_path):
    work = 'def work = {a: 1}.merge(b: "x".upcase).keys; 5_000_000.times { work }'
    path = record_to(tmp_path / "a.pb.gz", "ruby", "--disable-gems", "-e", work)
    first = rows("--limit", 4, path)
    assert {row["kind"] for row in first} <= {"ruby", "marker"}, first
    assert {"Object#work", "Hash#merge"} <= {row["name"] for row in first}, first


@pytest.mark.parametrize("program, script", [("luajit", "access_log.lua"), ("ruby", "shop.rb")])
def test_two_runs_of_one_program_do_not_differ(tmp_path, program, script):
    example = SOURCES.parents[1] / "examples" / script
    base, again = (record_to(tmp_path / name, "-r", 499, program, example, 0.8)
                   for name in ("a.pb.gz", "b.pb.gz"))
    assert [row for row in rows("--diff", base, again) if row["significant"]] == []
