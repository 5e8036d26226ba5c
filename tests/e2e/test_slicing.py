"""Folding the runtime out of views, slicing, and comparing."""

import json
import random
import re
from collections import Counter
from pathlib import Path

import pytest

from support.lspy import FAST, having, lspy, lspy_sampled, lspy_until, record_file
from support.profile import Profile
from support.report import folded, pprof, report, rows, run_report, shares
from support.rubies import record_gvl_waits
from support.targets import SOURCES

RELEASED = Path(__file__).resolve().parents[1] / "released/9422b46"
GEMS = "/srv/shop/vendor/bundle/ruby/3.1.0/gems"
MS = 1_000_000


def ruby(name, file="", line=0):
    return ["[ruby]", (name, file, line)]


def lua(name, file="", line=0):
    return ["[lua]", (name, file, line)]


def native(binary, name):
    return [f"/usr/lib/{binary}", (name, "", 0)]


def marker(name):
    return ["[lspy]", (name, "", 0)]


def timed(*samples, clock="cpu"):
    """A pprof file from (stack, milliseconds, labels) triples, whose stacks are root first."""
    return pprof([(stack[::-1], [time, time * MS], labels) for stack, time, labels in samples],
                 (("samples", "count"), (clock, "nanoseconds")))


def controller(line):
    return ruby("CartsController#show", "/srv/shop/app/controllers/carts_controller.rb", line)


START = [native("libc.so.6", "start_thread"), native("libruby.so.3.1", "rb_vm_exec"),
         ruby("Puma::Server#run", f"{GEMS}/puma-5.6.5/lib/puma/server.rb", 20)]
LOAD = ruby("Relation#load", f"{GEMS}/activerecord-6.1.7/lib/active_record/relation.rb", 7)
PRICE = ruby("Cart#price", "/srv/shop/app/models/cart.rb", 3)
SHOP = timed(
    ([*START, controller(11), LOAD, ruby("Statement#step"), native("sqlite3_native.so", "step"),
      native("libsqlite3.so.0", "sqlite3_step")], 40, {"vm_state": "native", "thread_name": "a"}),
    ([*START, controller(11), LOAD, native("libruby.so.3.1", "libruby.so.3.1+0x24b9a0"),
      native("libc.so.6", "malloc")], 20, {"vm_state": "interpreter", "thread_name": "a"}),
    ([*START, controller(12), PRICE, ruby("String#upcase"), native("libruby.so.3.1", "rb_str_new")],
     25, {"vm_state": "native", "thread_name": "b"}),
    ([*START, controller(12), PRICE, marker("[gc]"), native("libruby.so.3.1", "gc_mark")], 10,
     {"vm_state": "gc", "thread_name": "b"}),
    ([native("libc.so.6", "start_thread"), native("libc.so.6", "writev")], 5, {}))


@pytest.fixture
def shop(save):
    return save(SHOP)


def own_times(*arguments):
    return {row["name"]: row["self"] // MS for row in rows(*arguments) if row["self"]}


def test_the_runtime_is_folded_and_libraries_stay(shop):
    assert own_times(shop) == {
        "sqlite3_step": 40, "String#upcase": 25, "Relation#load": 20, "[gc]": 10, "writev": 5}
    assert own_times("--all-frames", shop) == {
        "sqlite3_step": 40, "rb_str_new": 25, "malloc": 20, "gc_mark": 10, "writev": 5}
    assert own_times("--no-native", shop) == {
        "Statement#step": 40, "String#upcase": 25, "Relation#load": 20, "[gc]": 10, "writev": 5}


def test_formats_for_programs_keep_every_frame(shop):
    assert len(folded(shop)) == 5 and any("libruby.so.3.1+0x24b9a0" in s for s in folded(shop))
    kept = Profile(run_report("-f", "pprof", "--where", "vm_state=gc", shop).stdout)
    assert [sample.names[-3:] for sample in kept.samples] == [["Cart#price", "[gc]", "gc_mark"]]
    assert kept.samples[0].frames[-3].file == "/srv/shop/app/models/cart.rb"


def test_code_without_a_symbol_is_named_after_its_builtin(save):
    body = [native("cjson.so", "cjson.so+0x10"), native("cjson.so", "cjson.so+0x20")]
    main = lua("<main> (a.lua:0)", "a.lua", 1)
    path = save(timed(([main, lua("cjson.encode"), *body], 3, {}),
                      ([main, lua("<C function>"), *body], 2, {})))
    assert own_times(path) == {"cjson.encode [cjson.so]": 3, "cjson.so+0x10": 2}
    assert own_times("--by", "package", path) == {"cjson": 5}


def test_the_summary_opens_with_where_the_time_went(shop):
    assert report(shop).splitlines()[1:3] == [
        "  VM state: native 65.0%, interpreter 20.0%, gc 10.0%, outside a VM 5.0%",
        "  Packages: libsqlite3 40.0%, [app] 25.0%, activerecord 20.0%, [gc] 10.0%, libc 5.0%"]
    assert "which is 35.0% of the profile" in report("--focus", "price", shop).splitlines()[0]


def test_the_collectors_share_is_that_of_its_row(save):
    main, finalizer = lua("<main> (a.lua:0)", "a.lua", 1), lua("close (a.lua:5)", "a.lua", 6)
    path = save(timed(([main], 70, {"vm_state": "interpreter"}),
                      ([main, marker("[gc]")], 20, {"vm_state": "gc"}),
                      ([main, marker("[gc]"), finalizer], 10, {"vm_state": "interpreter"})))
    assert "VM state: interpreter 70.0%, gc 30.0%\n" in report(path)
    assert shares("total", path)["[gc]"] == 30


@pytest.mark.parametrize("options, expected", [
    ("--focus price", {"String#upcase": 25, "[gc]": 10}),
    ("--focus activerecord/", {"sqlite3_step": 40, "Relation#load": 20}),
    ("--focus [gc] --focus upcase", {"String#upcase": 25, "[gc]": 10}),
    ("--focus price --hide ^String|gc", {"Cart#price": 35}),
    ("--where thread_name=b --where vm_state!=gc", {"String#upcase": 25}),
    ("--app", {"CartsController#show": 60, "Cart#price": 35, "[outside the application]": 5}),
    ("--app --where vm_state=gc", {"Cart#price": 10}),
    ("--by package", {"libsqlite3": 40, "[app]": 25, "activerecord": 20, "[gc]": 10, "libc": 5}),
    ("--by file --no-native --focus show",
     {"activerecord/relation.rb": 60, "app/models/cart.rb": 25, "[gc]": 10}),
    ("--by thread_name", {"a": 60, "b": 35, "[no thread_name]": 5}),
])
def test_slices(shop, options, expected):
    assert own_times(*options.split(), shop) == expected


def test_json_rows_by_line(shop):
    document = json.loads(report("-j", "--app", "--by", "line", "--where", "thread_name=b", shop))
    assert document == {"unit": "nanoseconds", "total": 35 * MS, "rows": [
        {"name": "Cart#price", "kind": "ruby", "file": "app/models/cart.rb", "line": 3,
         "self": 35 * MS, "total": 35 * MS},
        {"name": "CartsController#show", "kind": "ruby",
         "file": "app/controllers/carts_controller.rb", "line": 12, "self": 0, "total": 35 * MS}]}


def test_callers_callees_and_lines(shop):
    found = [(row["role"], row["line"] or row["name"], row["total"] // MS)
             for row in rows("--callers", "#show", shop)]
    assert found == [("function", "CartsController#show", 95), ("caller", "Puma::Server#run", 95),
                     ("callee", "Relation#load", 60), ("callee", "Cart#price", 35),
                     ("line", 11, 60), ("line", 12, 35)]


def test_order_inversion_and_label_roots(shop):
    first = rows("--sort", "total", "--limit", 3, shop)
    assert [row["total"] // MS for row in first] == [95, 95, 60]
    assert folded("--app", "--focus", "show", "--inverted", "--by", "thread_name", shop) == {
        "a;CartsController#show": 60, "b;Cart#price;CartsController#show": 35}


def test_random_slices_agree_with_a_plain_model(save):
    dice, names = random.Random(1), ["aa", "ab", "ba", "bb", "cc"]
    samples = [(dice.choices(names, k=dice.randint(1, 6)), dice.randint(1, 9),
                {"zone": dice.choice("xyz")}) for _ in range(200)]
    path = save(timed(*[([[(name, "", 0)] for name in stack], time, labels)
                        for stack, time, labels in samples]))
    for _ in range(25):
        focus, hide = dice.choices(["^a", "b$", "cc", "aa|bb"], k=2)
        zone, inverted = dice.choice("xyz"), dice.random() < 0.5
        expected = Counter()
        for stack, time, labels in samples:
            starts = [at for at, name in enumerate(stack) if re.search(focus, name)]
            if starts and labels["zone"] != zone:
                left = [name for name in stack[starts[0]:] if not re.search(hide, name)]
                expected[";".join(left[::-1] if inverted else left) or "[hidden]"] += time
        options = ["--focus", focus, "--hide", hide, "--where", f"zone!={zone}"]
        assert folded(*options, *["--inverted"] * inverted, path) == expected
        assert json.loads(report("-j", *options, path))["total"] == sum(expected.values()) * MS


@pytest.mark.parametrize("kind, path, short, package, own", [
    (ruby, f"{GEMS}/rack-test-2.0.2/lib/rack/test.rb", "rack-test/rack/test.rb", "rack-test", 0),
    (ruby, "/usr/local/bundle/bundler/gems/rails-0a1b2c/x.rb", "rails/x.rb", "rails", 0),
    (ruby, "/home/me/.rvm/gems/ruby-3.1.2/gems/pg-1.4.5/lib/pg.rb", "pg/pg.rb", "pg", 0),
    (ruby, "/usr/lib/ruby/3.1.0/json/common.rb", "json/common.rb", "json", 0),
    (ruby, "<internal:/usr/lib/ruby/3.1.0/rubygems/a.rb>", "rubygems/a.rb", "rubygems", 0),
    (ruby, "/var/www/shop/releases/2024/app/models/cart.rb", "app/models/cart.rb", "[app]", 1),
    (ruby, "/app/app/models/cart.rb", "app/models/cart.rb", "[app]", 1),
    (lua, "/usr/local/openresty/lualib/resty/core/regex.lua", "resty/core/regex.lua", "resty", 0),
    (lua, "/usr/share/lua/5.1/pl/list.lua", "pl/list.lua", "pl", 0),
    (lua, "vim/shared.lua", "vim/shared.lua", "vim", 0),
    (lua, "/srv/gateway/lua/auth/token.lua", "lua/auth/token.lua", "auth", 1),
    (lua, "access_by_lua(conf/a.conf:19)", "access_by_lua(conf/a.conf:19)", "access_by_lua", 1),
])
def test_paths(save, kind, path, short, package, own):
    profile = save(timed(([kind("f", path, 1)], 1, {})))
    assert [row["file"] for row in rows(profile)] == [short]
    assert list(own_times("--by", "package", profile)) == [package]
    assert ("f" in own_times("--app", profile)) == own
    assert [row["file"] for row in rows("--all-frames", profile)] == [path]


def test_a_name_that_carries_its_file_shows_it_once_and_short(save):
    file = "/srv/shop/config/boot.rb"
    path = save(timed(([ruby(f"<top (required)> ({file})", file, 8)], 1, {})))
    assert report(path).endswith("ruby    <top (required)> (config/boot.rb)\n")
    assert report("--by", "line", path).endswith("ruby    <top (required)> (config/boot.rb:8)\n")
    assert rows(save(report("-f", "folded", path)))[0]["kind"] == "ruby"


def test_two_files_never_share_a_short_path_not_even_in_a_comparison(save):
    def handler(site, time):
        return [lua(f"run (/srv/{site}/lua/init.lua:1)", f"/srv/{site}/lua/init.lua", 2)], time, {}

    both = save(timed(handler("a", 999), handler("b", 1)), "both")
    one = save(timed(handler("a", 999)))
    assert list(own_times(one)) == ["run (lua/init.lua:1)"]
    assert own_times(both) == {"run (/srv/a/lua/init.lua:1)": 999, "run (/srv/b/lua/init.lua:1)": 1}
    assert [row["significant"] for row in rows("--diff", both, one)] == [False, False]


@pytest.mark.parametrize("options, status, message", [
    ("--focus (", 2, "no regular expression.*the labels are vm_state, thread_name"),
    ("--where colour=red", 2, "no label 'colour'.*the labels are vm_state, thread_name"),
    ("--by colour", 2, "not 'colour'.*the labels are vm_state, thread_name"),
    ("--where colour", 2, "KEY=VALUE"),
    ("--sort name", 2, "self or total"),
    ("--absolute", 2, "goes with --diff"),
    ("-j -f folded", 2, "-j is for the summary"),
    ("--from 2 --to 1", 2, "later than"),
    ("--from 1", 1, "no timeline.*--timeline"),
    ("--focus absent", 5, "no frame matches --focus 'absent'"),
    ("--callers absent", 5, "no frame matches --callers 'absent'"),
    ("--where thread_name=c", 5, "the values of thread_name are a, b"),
    ("--hide absent", 0, "no frame matches --hide 'absent'"),
])
def test_a_question_that_does_not_fit_says_why(shop, options, status, message):
    done = run_report(*options.split(), shop)
    assert done.returncode == status and re.search(message, done.stderr.decode(), re.S), done.stderr


def test_absolute_leaves_untouched_code_alone(save):
    base, after = save("main;render 2000\nmain;query 2000\n", "base"), save(
        "main;render 500\nmain;query 2020\n")

    def changed(*options):
        return [row["name"] for row in rows("--diff", base, *options, after) if row["significant"]]

    assert sorted(changed()) == ["query", "render"]
    assert changed("--absolute") == ["render", "main"]
    assert changed("--absolute", "--focus", "query") == []
    text = report("--diff", base, "--absolute", after)
    assert re.search(r"^ +2000 +2020 +\+20 ~ .* query$", text, re.M)


@pytest.mark.parametrize("size", [100, 3000, 100_000])
@pytest.mark.parametrize("options", [(), ("--absolute",)], ids=["shares", "absolute"])
def test_chance_is_not_marked_and_a_real_change_is(save, size, options):
    dice, weights = random.Random(size), [1 / (rank + 1) for rank in range(300)]

    def draw(name, extra=""):
        counts = Counter(dice.choices(range(len(weights)), weights, k=size))
        return save("".join(f"main;g{f % 7};f{f} {n}\n" for f, n in counts.items()) + extra, name)

    base = draw("base")
    for _ in range(5):
        assert not any(row["significant"] for row in rows("--diff", base, *options, draw("same")))
    first = rows("--diff", base, *options, draw("worse", f"main;new {max(size // 50, 50)}\n"))[0]
    assert (first["name"], first["significant"], first["base_self"]) == ("new", True, 0)


def test_a_short_run_against_a_long_one_marks_no_stray_sample(save):
    base, short = save("main;work 10000\n", "base"), save("main;work 99\nmain;stray 1\n")
    assert not any(row["significant"] for row in rows("--diff", base, short))


def test_a_high_rate_does_not_make_one_pause_a_change(save):
    def run(pause, name):
        return save(timed(([PRICE], 3000 - pause, {}), ([marker("[gc]")], pause, {})), name)

    assert not rows("--diff", run(160, "a"), run(310, "b"))[0]["significant"]
    assert rows("--diff", run(160, "a"), run(700, "b"))[0]["significant"]


@pytest.mark.parametrize("name", ["ruby-cpu", "lua-cpu"])
def test_released_profiles_are_folded_too(name):
    def names(*options):
        return " ".join(own_times(*options, RELEASED / f"{name}.pb.gz"))

    assert re.search(r"(libruby|luajit)\S*\+0x", names("--all-frames"))
    assert not re.search(r"(libruby|luajit)\S*\+0x", names())


def test_a_stripped_ruby_shows_its_methods(targets, tmp_path):
    work = 'def work = {a: 1}.merge(b: "x".upcase).keys; puts :ready; $stdout.flush; loop { work }'
    target = targets.start("ruby", "--disable-gems", "-e", work, ready="ready")
    record_file(tmp_path / "a.pb.gz", having(samples=300), "-p", target.pid)
    names = {row["name"] for row in rows(tmp_path / "a.pb.gz") if row["self"]}
    assert {"Object#work", "Hash#merge"} <= names and "libruby" not in str(names), names


def test_one_heavy_sample_is_no_change(tmp_path):
    def sample(name, count, ms):
        return [[(name, "", 0)]], (count, ms * 10**6), {}

    (tmp_path / "base").write_bytes(pprof([sample("work", 400, 800)]))
    (tmp_path / "stall").write_bytes(pprof([sample("work", 400, 800), sample("new", 1, 60)]))
    (tmp_path / "slow").write_bytes(pprof([sample("work", 400, 800), sample("new", 30, 60)]))

    for name, is_change in ("stall", False), ("slow", True):
        found = rows("--diff", tmp_path / "base", tmp_path / name)
        assert any(row["significant"] for row in found) == is_change


def test_time_outside_a_script_keeps_its_name_without_native_frames(targets, tmp_path):
    sleeper = targets.start("sleep", "100")
    sleeper.wait_asleep()
    record_file(path := tmp_path / "a.pb.gz", having(), "-i", "--no-native", "-p", sleeper.pid)
    assert "nanosleep" in rows(path)[0]["name"] and list(folded(path)) == ["[native code]"]
    assert "Waiting: sleep or I/O 100.0%" in report(path)


def test_waiting_for_the_gvl_is_a_frame(tmp_path):
    path = record_gvl_waits(tmp_path / "a.pb.gz")
    assert shares("self", "--focus", "#query", path)["[gvl wait]"] > 0
    assert re.search(r"Waiting: .*GVL wait \d", report("--focus", "#query", path))
    assert "[gvl wait]" in report("-f", "flamegraph", path)
    assert "[gvl wait]" not in report("-f", "folded", path)


def test_top_takes_the_same_options(targets):
    target = targets.start("luajit", "-joff", "two_loops.lua", ready="ready", cwd=SOURCES)

    def top(*options):
        return lspy_sampled("top", *FAST, "-p", target.pid, *options)

    def refusal(status, *options):
        return lspy("top", *FAST, "--idle", "-d", 0.5, "-p", target.pid, *options, status=status)

    def last_table(done):
        return json.loads(done.stdout.splitlines()[-1])

    table = last_table(lspy_until(
        lambda done: {row["line"] for row in last_table(done)["rows"]} >= {3, 4},
        "top", *FAST, "-p", target.pid, "-j", "--by", "line", "--focus", "spin"))
    assert sum(row["self"] for row in table["rows"]) == table["total"] > 0
    assert re.search(r"CALLED BY\n.*<main>", top("--callers", "spin").stdout)
    assert re.search(r"LABEL\n.*interpreter", top("--by", "vm_state").stdout)
    assert "no frame matches --focus" in refusal(5, "--focus", "absent").stderr
    assert "the labels are pid" in refusal(2, "--where", "colour=red").stderr


def test_the_rows_of_a_label_come_first_and_its_absence_last(save):
    path = save(pprof([([[("wait", "app.rb", 1)]], [count, count], labels) for count, labels in [
        (90, {"endpoint": "/cart"}), (3, {"peer": "stock"}), (7, {"peer": "rates"})]],
        comment="the figures of the run"))
    text = report("--by", "peer", path)
    places = [text.index(word) for word in ("rates", "stock", "[no peer]", "/cart", "the figures")]
    assert places == sorted(places)

    text = report("--by", "endpoint", path)
    assert text.count("ENDPOINT") == 1 and text.index("ENDPOINT") < text.index("LABEL")
