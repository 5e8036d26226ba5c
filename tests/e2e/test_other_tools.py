"""`lspy report` on the files of rbspy, jit.p and other profilers."""
import gzip
import subprocess

import pytest

from support.packages import program
from support.report import folded, pprof, report, rows, run_report, shares

MAIN = "<main> - /srv/shop/app/main.rb:10;serve - /srv/shop/app/main.rb"
GEM = "/srv/shop/vendor/gems/tally-1.0.0/lib/tally.rb"
RBSPY = (f"{MAIN}:7;sum - {GEM}:2 70\n"
         f"{MAIN}:7;sum - {GEM}:3;sleep [c function] - (unknown) 5\n"
         f"{MAIN}:8;render - /srv/shop/app/main.rb:4 15\n"
         f"{MAIN}:8;render - /srv/shop/app/main.rb:5 10\n")


def selves(*arguments):
    return {name: share for name, share in shares("self", *arguments).items() if share}


def test_rbspys_names_give_files_and_lines(save):
    path = save(RBSPY)
    assert selves("--by", "package", path) == {"tally": 75, "[app]": 25}
    assert selves("--by", "file", path) == {"tally/tally.rb": 75, "app/main.rb": 25}
    assert selves("--app", path) == {"serve (app/main.rb)": 75, "render (app/main.rb)": 25}
    assert [row["line"] for row in rows("--app", "--by", "line", path)[:3]] == [7, 4, 5]
    assert selves("--no-native", path)["sleep [c function]"] == 5


@pytest.mark.parametrize("mode", ["Gl", "GF"])
def test_the_names_of_luajits_profiler_give_files(tmp_path, mode):
    (tmp_path / "work.lua").write_text(
        "local function spin() while os.clock() < 0.3 do for i = 1, 1e5 do x = i end end end\n"
        "spin()\n")
    subprocess.run([program("luajit"), "-joff", f"-jp={mode}i1,out", "work.lua"], cwd=tmp_path,
                   check=True)
    assert rows("--by", "file", tmp_path / "out")[0]["name"] == "work.lua"
    assert rows("--app", tmp_path / "out")[0]["file"] == "work.lua"


def test_no_native_keeps_every_ruby_method(save):
    ruby = ["Shop::Cart.find", "block (2 levels) in Cart.find", "<top (required)>", "<class:Cart>",
            "rescue in run", "Cart#total", "run (tasks/db.rake:3)", "start - bin/puma:3"]
    native = ["Init_shop.cold", "Parse.part.0", "Shop.so+0x12", "std::sort<int>", "main"]
    kept = folded("--no-native", save(";".join(native + ruby) + " 1\n"))
    assert kept == {";".join(ruby[:-1] + ["start (bin/puma)"]): 1}


HEAP_TYPES = [("alloc_objects", "count"), ("alloc_space", "bytes"), ("inuse_objects", "count"),
              ("inuse_space", "bytes")]


def test_a_sample_type_that_has_values_is_shown_and_the_others_are_named(save):
    freed = save(pprof([([[("make", "a.go", 1)]], [2, 64, 0, 0], {})], HEAP_TYPES))
    kept = save(pprof([([[("make", "a.go", 1)]], [1, 32, 1, 8], {})], HEAP_TYPES), "kept")

    done = run_report("-f", "folded", freed)
    assert done.stdout == b"make 64\n"
    assert b"showing alloc_space" in done.stderr
    assert b"alloc_objects, inuse_objects, inuse_space" in done.stderr
    assert folded(kept) == {"make": 8}
    assert folded(freed, kept) == {"make": 96}
    assert folded("--sample-type", "alloc_objects", freed, kept) == {"make": 3}

    done = run_report("--sample-type", "cpu", kept)
    assert done.returncode == 2 and b"its types are: alloc_objects, alloc_space" in done.stderr


@pytest.mark.parametrize("content, name, command", [
    (b"\4\b{\x0e:\x0cversionf\x081.2:\tmode:\twall", "stackprof", "stackprof --stackcollapse"),
    ('{"version":1.2,"mode":"wall","interval":1000}', "stackprof", "stackprof --stackcollapse"),
    (gzip.compress(b"rbspy02\n{}"), "rbspy", "rbspy report --format collapsed"),
    ("# ========\n#\nruby 4121 [001] 9.250000:  1 cpu-clock: \n\t55d0 main+0x1 (/bin/ruby)\n",
     "perf script", "stackcollapse-perf.pl"),
    ("  Web Content 7/8 9.250000: cycles: 55d0 main (/bin/a)\n", "perf script", "stackcollapse"),
], ids=["marshal", "json", "rbspy", "perf", "perf without stacks"])
def test_another_format_is_refused_by_its_name(save, content, name, command):
    done = run_report(save(content))
    cause, hint = done.stderr.decode().split("\n", 1)
    assert done.returncode == 1 and name in cause and command in hint


@pytest.mark.full
def test_the_command_for_speedscope_converts_it(save, tmp_path):
    stacks = save("main;work 3\nmain 1\n")
    done = run_report(save(report("-f", "speedscope", stacks), "FILE"))
    assert done.returncode == 1 and b"speedscope's JSON" in done.stderr
    program("jq")
    subprocess.run(done.stderr.splitlines()[-1], shell=True, cwd=tmp_path, check=True)
    assert folded(tmp_path / "stacks.folded") == folded(stacks)
