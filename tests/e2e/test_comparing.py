"""Comparing and merging profiles: which function is which, and which file is on which side."""
import random
import re
from collections import Counter

import pytest

from support.lspy import having, record_enough, record_file
from support.packages import program
from support.report import folded, message, pprof, report, rows, run_report


@pytest.fixture
def save(tmp_path):
    def save(name, stacks):
        (tmp_path / name).write_text("".join(f"{stack} {n}\n" for stack, n in stacks.items()))
        return tmp_path / name
    return save


def changes(*arguments):
    return {row["name"]: (row["base_self"], row["self"]) for row in rows("--diff", *arguments)}


def stacks_of(functions, file="app.lua"):
    return {f"{name} ({file}:{line})": count for name, line, count in functions}


@pytest.mark.parametrize("seed", range(12))
def test_lines_added_anywhere_change_nothing(save, seed):
    """Namesakes and anonymous functions included, in files that tell nothing but names."""
    dice = random.Random(seed)
    names = [dice.choice([f"f{i}", f"f{i}", "twin", "<anonymous>"]) for i in range(30)]
    before = [(name, 10 * i + 5, 100 + i) for i, name in enumerate(names)]
    added, after = 10, []
    for name, line, count in before:
        added += dice.choice([0, 0, 1, 10]) if name[0] == "f" else 0
        after.append((name, line + added, count))
    old, new = save("old", stacks_of(before)), save("new", stacks_of(after))

    assert changes(old, new) == {name: (n, n) for name, n in stacks_of(after).items()}
    assert folded(new, old) == {name: 2 * n for name, n in stacks_of(after).items()}


def test_a_new_release_may_lie_in_another_folder(save):
    old = save("old", stacks_of([("work", 3, 7)], "/srv/releases/1/lib/app.lua"))
    new = save("new", stacks_of([("work", 9, 7)], "/srv/releases/2/lib/app.lua"))
    assert changes(old, new) == {"work (lib/app.lua:9)": (7, 7)}


def test_different_functions_stay_apart(save):
    old = save("old", {**stacks_of([("run", 1, 5), ("<anonymous>", 4, 7)]), "run (b.lua:1)": 2})
    new = save("new", stacks_of([("run", 1, 5), ("<anonymous>", 8, 7)]))
    assert changes(old, new) == {"run (app.lua:1)": (5, 5), "run (b.lua:1)": (2, 0),
                                 "<anonymous> (app.lua:4)": (7, 0),
                                 "<anonymous> (app.lua:8)": (0, 7)}


@pytest.mark.parametrize("seed", range(12))
def test_periods_that_sampled_different_handlers_of_one_file_add_up_as_they_are(save, seed):
    dice = random.Random(seed)
    periods = [stacks_of(("<anonymous>", 10 * i, i) for i in dice.sample(range(1, 7), size))
               for size in (1, 1, 2, 2, 3, 3)]
    paths = [save(f"period{number}", stacks) for number, stacks in enumerate(periods)]
    assert folded(*paths) == sum(map(Counter, periods), Counter())


def test_the_lines_of_a_function_move_with_it(tmp_path):
    for name, start in ("old", 3), ("new", 13):
        frame = ["[lua]", (f"work (app.lua:{start})", "app.lua", start + 2)]
        (tmp_path / name).write_bytes(pprof([([frame], [1, 10], {})]))
    (row,) = rows("--by", "line", "--diff", tmp_path / "old", tmp_path / "new")
    assert (row["line"], row["base_self"], row["self"]) == (15, 10, 10)


HANDLERS = """local function spin(n) for i = 1, n do x = i end end
local function routes()
  local list = {}
  %s
  return list
end
local list = routes()
print('ready') io.flush()
while true do for i = 1, #list do list[i]() end end
"""


@pytest.mark.parametrize("lua", [["lua5.4"], ["luajit", "-joff"]], ids=lambda lua: lua[0])
def test_anonymous_functions_are_told_by_their_code_or_their_place(targets, tmp_path, lua):
    def recorded(name, bodies):
        lines = "\n".join(f"list[#list + 1] = function() spin({body}) end" if body else "-- end"
                          for body in bodies)
        (tmp_path / "app.lua").write_text(HANDLERS % lines)
        process = targets.start(program(lua[0]), *lua[1:], "app.lua", ready="ready", cwd=tmp_path)
        wanted = [lambda sample, line=line: sample.has(f"<anonymous> (app.lua:{line})")
                  for line, body in enumerate(bodies, 4) if body]
        record_file(tmp_path / name, having(*wanted), "-p", process.pid)
        process.kill()
        return tmp_path / name

    def sides(*paths):
        return {re.sub("#.*", "#", row["name"]): (row["base_total"] > 0, row["total"] > 0)
                for row in rows("--diff", *paths) if "<anonymous>" in row["name"]}

    old = recorded("old", ["1e5", "2e5", "3e5"])
    edited = recorded("edited", [None, "3e5", "2.5e5", "1e5"])
    replaced = recorded("replaced", ["2e5", "3e5"])

    assert sides(old, edited) == {f"<anonymous> (app.lua:{n})": (True, True) for n in (5, 6, 7)}
    assert sides(old, replaced) == {"<anonymous> (app.lua:4)": (True, True),
                                    "<anonymous> (app.lua:5)": (True, True),
                                    "<anonymous> (app.lua:4) #": (True, False)}


TWINS = ("local function fast(n) for i = 1, n do x = i end end "
         "local function slow(n) for i = 1, n do x = i end end\n"
         "print('ready') io.flush() while true do fast(1e5) slow(1e5) end\n")


@pytest.mark.parametrize("lua", [["lua5.4"], ["luajit", "-joff"]], ids=lambda lua: lua[0])
def test_equal_functions_on_one_line_keep_their_names(targets, tmp_path, lua):
    (tmp_path / "twins.lua").write_text(TWINS)
    process = targets.start(program(lua[0]), *lua[1:], tmp_path / "twins.lua", ready="ready")
    profile = record_enough(process.pid, 200)
    names = {sample.script[-1].name.split()[0] for sample in profile.samples}
    assert {"fast", "slow"} <= names


@pytest.mark.parametrize("arguments, sides", [
    ("--diff a b --vs c d", (3, 12)),
    ("--diff a b c --vs -q d", (7, 8)),
    ("--diff a --diff b c d", (3, 12)),
    ("--diff a -- b c", (1, 6)),
    ("--diff a -q b c", (1, 6)),
    ("b c --diff a", (1, 6)),
    ("--diff a b c d", "not clear which side of the comparison b is on"),
    ("d --diff a b", "not clear"),
    ("--diff a b --diff c d", "not clear"),
    ("a --vs b", "after --diff"),
    ("--diff a --vs b --vs c", "stands once"),
])
def test_each_file_has_its_side(save, tmp_path, arguments, sides):
    for power, name in enumerate("abcd"):
        save(name, {"main": 2 ** power})
    done = run_report("-f", "folded", *arguments.split(), cwd=tmp_path)
    if isinstance(sides, str):
        assert done.returncode == 2 and sides in done.stderr.decode() and b"--vs" in done.stderr
    else:
        assert done.stdout.decode() == "main {} {}\n".format(*sides)


def period(path, start, memory, collections):
    """Ten seconds, with the comments that a recording has."""
    samples = [([[("main", "", 0)]], [1, 1], {})]
    strings = len(re.findall(b"(?s)main|samples|count|cpu|nanoseconds", pprof(samples))) + 1
    comments = [f"memory: {memory}", f"GC: {collections}"]
    path.write_bytes(pprof(samples) + message(
        (9, (1_700_000_000 + start) * 10**9), (10, 10**10), (13, strings), (13, strings + 1),
        *((6, comment.encode()) for comment in comments)))
    return path


def test_a_merged_report_tells_of_memory_and_collections(tmp_path):
    first = period(tmp_path / "1", 0, "resident 100 MiB (+4.00 MiB), VM heap 10.0 MiB (+1.00 MiB)",
                   "3 collections in 30 ms, 100 objects made a second")
    second = period(tmp_path / "2", 10, "resident 99.0 MiB (-1.00 MiB), VM heap 12.0 MiB (+2 MiB)",
                    "1 collection in 5 ms, 300 objects made a second")
    beside = period(tmp_path / "3", 11, "resident 1.00 MiB (+512 KiB)",
                    "2 collections, 10 objects made a second")

    assert ("  memory: resident 99.0 MiB (+3.00 MiB), VM heap 12.0 MiB (+3.00 MiB)\n"
            "  GC: 4 collections in 35 ms, 200 objects made a second\n") in report(second, first)
    assert "2 processes, summed: resident 100 MiB (+3.50 MiB)" in report(first, second, beside)
