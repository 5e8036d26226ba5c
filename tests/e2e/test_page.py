"""The offline page.  Its figures are held against those of `lspy report`."""

import json
import re
from urllib.parse import urlencode

import pytest

from support.browser import middle
from support.lspy import lspy
from support.made_up import MS, SHOP, busy_shop, recorded
from support.packages import program
from support.report import pprof, report

PROFILES = {"cpu": busy_shop(1), "wall": busy_shop(2, is_wall=True)}
SCALES = {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9, "B": 1, "KiB": 2**10, "MiB": 2**20}


def page_of(path, *options):
    report("-o", path.with_suffix(".html"), *options, path)
    return path.with_suffix(".html")


def link(**state):
    return "#" + urlencode({"view": "table", "rows": 1000, **state})


def number(text):
    value, _, unit = text.partition(" ")
    return float(value) * SCALES.get(unit, 1)


def about(value):
    """An amount has three digits, and a percentage one decimal."""
    return pytest.approx(value, rel=0.005)


def percent(part, whole):
    return pytest.approx(100 * part / whole, abs=0.0501)


def label(row):
    file = row["file"] if row["file"] and row["file"] not in row["name"] else ""
    return row["name"] + file + (f":{row['line']}" if row["line"] else "")


def shown_rows(browser, selector="#functions"):
    """Each row's name, and then its figures as numbers."""
    return [(cells[-1], *(number(cell.rstrip("%")) for cell in cells[:-1]))
            for cells in browser.table(selector)]


def assert_table_is(browser, *arguments):
    table = json.loads(report("-j", *arguments))
    whole = table["total"]
    shown, rows = shown_rows(browser), table["rows"]
    assert [row[2] for row in shown] == [about(row["self"]) for row in rows]
    assert sorted(shown) == [
        (label(row), percent(row["self"], whole), about(row["self"]),
         percent(row["total"], whole), about(row["total"])) for row in sorted(rows, key=label)]
    return whole


def choose(browser, menu, value):
    browser.evaluate(f"""{{ const menu = document.getElementById("{menu}");
        menu.value = {json.dumps(value)}; menu.dispatchEvent(new Event("change")); }}""")


QUESTIONS = [
    ({}, ""),
    ({"by": "line"}, "--by line"),
    ({"app": 1, "by": "line"}, "--app --by line"),
    ({"native": 0}, "--no-native"),
    ({"endpoint": "Carts#show", "app": 1}, "--where endpoint=Carts#show --app"),
    ({"thread": "[thread 8: puma]", "state": "gc"}, "--where tid=8 --where vm_state=gc"),
    ({"state": "interpreter"}, "--where vm_state=interpreter"),
    ({"from": 1.04, "to": 2.515}, "--from 1.04s --to 2.515s"),
    ({"from": 4, "endpoint": "Carts#index"}, "--from 4s --where endpoint=Carts#index"),
]


@pytest.mark.full
@pytest.mark.parametrize("clock", PROFILES)
def test_each_filter_gives_the_figures_of_report(save, browser, clock):
    path = save(PROFILES[clock])
    browser.open(page_of(path))
    for state, options in QUESTIONS:
        browser.evaluate(f"location.hash = '{link(idle=1, **state)}'")
        browser.settle()
        whole = assert_table_is(browser, *options.split(), path)
        browser.evaluate("document.getElementById('view-flame').click()")
        assert browser.frames()[0]["total"] == whole


@pytest.mark.full
def test_a_page_of_a_slice_is_filtered_further(save, browser):
    path, options = save(PROFILES["wall"]), ["--from", "1s", "--focus", "Carts#", "--hide", "each"]
    browser.open(page_of(path, *options), link(to=3.33, app=1, wait="GVL wait"))
    assert_table_is(browser, *options, "--to", "3.33s", "--app", "--where", "wait=gvl", path)
    assert "--from 1s --focus 'Carts#' --hide 'each'" in browser.texts("#slice")[0]


@pytest.mark.full
def test_the_summary_is_that_of_report_and_leaves_out_what_is_idle(save, browser):
    path = save(PROFILES["wall"])
    text = report(path)
    browser.open(page_of(path))

    assert re.search(r"Idle: (\S+) slept", text)[1] + " slept" in browser.texts("#chosen")[0]
    for part, title in ("waits", "Waiting"), ("states", "VM state"), ("packages", "Packages"):
        assert set(browser.texts(f"#{part} .key > span")) == set(
            re.search(f"{title}: (.*)", text)[1].split(", "))
    for share, time, name, _ in browser.table("#endpoint-table"):
        assert re.search(f"{share} +{time} .* {name}\n", text)

    lines = re.findall(r"^ +(\S+%) +(\S+ \w+) +\S+% +\S+ \w+ +ruby +(\S+) +(\S+)$",
                       report("--app", "--by", "line", path), re.M)
    assert browser.table("#top") == [[share, time, name + place]
                                     for share, time, name, place in lines[:5]]


@pytest.mark.full
def test_a_function_has_the_callers_and_lines_of_report(save, browser):
    path = save(PROFILES["cpu"])
    table = json.loads(report("-j", "--callers", "Cart#total", path))
    browser.open(page_of(path), link())
    browser.click_on("#functions button", "Cart#total")

    for role in "caller", "callee", "line":
        rows = [row for row in table["rows"] if row["role"] == role]
        assert rows and sorted(shown_rows(browser, f"#{role}s")) == [
            (label(row).removeprefix("Cart#total"), percent(row["total"], table["total"]),
             about(row["total"])) for row in sorted(rows, key=label)]
    browser.click_on("#show-in-graph")
    assert browser.texts("#matched") == [
        f"Matched: {100 * table['rows'][0]['total'] / table['total']:.2f}%"]


@pytest.mark.full
def test_a_stretch_is_dragged_or_typed_and_back_undoes_each_step(save, browser):
    def shown():
        return browser.table("#functions"), browser.each("input, select", "[it.value, it.checked]")

    path = save(PROFILES["cpu"])
    browser.open(page_of(path), link())
    steps = [shown()]
    strip = browser.boxes("#strip")[0]
    browser.mouse("mousePressed", *middle(strip))
    browser.mouse("mouseReleased", strip["x"] + strip["width"] / 4, middle(strip)[1])
    start, end = browser.each("#from, #to", "it.value")
    assert [float(start), float(end)] == pytest.approx([1.5, 3], abs=0.01)
    assert_table_is(browser, "--from", start, "--to", end, path)

    steps.append(shown())
    choose(browser, "state", "native")
    steps.append(shown())
    browser.evaluate("document.getElementById('to').select()")
    browser.type("5")
    browser.press("Enter")
    assert_table_is(browser, "--from", start, "--to", 5, "--where", "vm_state=native", path)
    for step in reversed(steps):
        browser.back()
        assert shown() == step


@pytest.mark.full
def test_the_keyboard_reaches_endpoints_and_frames(save, browser):
    def tab_to(name):
        for _ in range(50):
            browser.press("Tab")
            if browser.evaluate("document.activeElement.id") == name:
                return
        pytest.fail(f"Tab does not reach {name}")

    browser.open(page_of(save(PROFILES["cpu"])))
    tab_to("endpoint-1")
    browser.press("Enter")
    assert browser.each("#endpoint", "it.value") == ["Carts#show"]
    assert browser.evaluate("document.activeElement.id") == "endpoint-1"
    tab_to("flame")
    browser.press("a", *["ArrowDown"] * 3, "Enter")
    assert browser.texts("#zoom span") == ["In Carts#show"]


@pytest.mark.full
def test_endpoints_have_their_durations_and_the_cause_of_their_tail(save, browser):
    path = save(recorded(SHOP))
    endpoints = json.loads(report("-j", "--requests", path))["endpoints"]
    browser.open(page_of(path), link())

    assert [(cells[2], *map(number, cells[4:8])) for cells in browser.table("#endpoint-table")] == [
        (each["name"], each["count"], *(about(each[key]) for key in ("p50", "p90", "p99")))
        for each in endpoints]
    bars = [re.fullmatch(r"(.*) to (.*): about (.*) requests", title).groups()
            for title in browser.each("tr:first-child .plot i", "it.title")]
    assert [float(count) for *_, count in bars] == [98, 2]
    for (low, high, _), ms in zip(bars, (30, 300)):
        assert number(low) / 1.05 <= ms * MS <= number(high)

    browser.click_on("#endpoint-table button", "Carts#show")
    assert browser.table("#slow") == [["+270 ms", "in 2 of 2", "tax  shop/cart.rb:30"]]
    browser.click_on("#only-slow")
    assert_table_is(browser, "--where", "endpoint=Carts#show", "--slower-than", "200ms", path)


@pytest.mark.full
@pytest.mark.parametrize("options", [(), ("--absolute",)])
def test_a_comparison_has_the_changes_and_the_noise_of_report(save, browser, options):
    path, base = save(busy_shop(3, gc_share=0.3)), save(PROFILES["cpu"], "base")
    page = page_of(path, "--diff", base, *options)
    for state, where in ({}, ()), ({"endpoint": "Carts#show"}, ("--where", "endpoint=Carts#show")):
        table = json.loads(report("-j", "--diff", base, *options, *where, path))
        assert {row["significant"] for row in table["rows"]} == {True, False}

        def figure(row, key):
            whole = table["base_total" if "base" in key else "total"]
            return about(row[key]) if options else percent(row[key], whole)

        browser.open(page, link(**state))
        assert [(*(number(cells[column].rstrip("%")) for column in (0, 1, 3, 4)),
                 "~" not in cells[2] or "~" not in cells[5])
                for cells in browser.table("#functions")] == [
            (*(figure(row, key) for key in ("base_self", "self", "base_total", "total")),
             row["significant"]) for row in table["rows"]]
        assert browser.table("#functions")[0][-1] == "[gc]"


@pytest.mark.full
def test_a_comparison_names_the_endpoint_that_got_slower(save, browser):
    base = save(recorded([("Carts#show", 50, 30, 0), ("Home#index", 50, 50, 0)]), "base")
    path = save(recorded([("Carts#show", 50, 90, 60), ("Home#index", 50, 50, 0)]))
    slower = json.loads(report("-j", "--per-request", "--diff", base, path))["endpoints"][0]
    browser.open(page_of(path, "--diff", base), link(endpoint="Carts#show"))

    cart, home = (cells for cells in browser.table("#endpoint-table") if "#" in cells[3])
    assert list(map(number, cart[5:8])) == [about(slower[key])
                                            for key in ("base_mean", "mean", "change")]
    assert home[7].endswith("~") and browser.table("#slow") == [["+60.0 ms", "taxshop/cart.rb:30"]]


@pytest.mark.full
def test_a_heap_has_its_paths_and_classes(targets, tmp_path, browser):
    script = """sessions = {} for i = 1, 2000 do sessions[i] = { name = "user" .. i } end
        print("ready") io.stdout:flush() io.read()"""
    process = targets.start(program("luajit"), "-e", script, ready="ready")
    path, page = tmp_path / "heap.pb.gz", tmp_path / "heap.html"
    lspy("heap", "-o", path, "-o", page, process.pid)

    browser.open(page, link())
    assert "The largest part is" in browser.texts("#run")[0]
    assert browser.table("#top")[0][-1].startswith("sessions")
    assert_table_is(browser, path)
    browser.click_on("#by-class")
    assert_table_is(browser, "--by", "class", path)
    browser.click_on("#by-path")
    choose(browser, "class", "string")
    assert_table_is(browser, "--where", "class=string", path)


HOSTILE = [b"</script><script>window.ran = 1</script>", b"<!--<script>", b"]]><a/>", b"\xff\xc0",
           "a\u2028b".encode(), b"<img src=x onerror='window.ran = 1'>", b"</title>&amp;\"'\\",
           b"__proto__"]


def hostile_profile():
    return pprof([([["[ruby]", (name, name, 1)]], (1, MS), {"endpoint": name, "thread_name": name})
                  for name in HOSTILE], comment=b"#lspy-program " + b"".join(HOSTILE))


def test_no_name_reaches_the_markup(save):
    page = report("-f", "html", "--hide", "</script>$", "-t", save(hostile_profile()))
    assert page.count("<script") == page.count("</script") == 2 and page.count("</title") == 1
    assert not re.findall(r"<!--|]]>|<img|\ufffd", page)


@pytest.mark.parametrize("name", ["html", "svg"])
def test_labels_that_are_not_shown_are_not_in_the_file(save, name):
    labels = {"endpoint": "Carts#pay", "query": "hush-1", "peer": "hush-2", "path": "hush-3"}
    text = report("-f", name, save(pprof([([[("main", "", 0)]], (1, MS), labels)])))
    assert "Carts#pay" in text and "hush-" not in text


@pytest.mark.full
@pytest.mark.parametrize("suffix", ["html", "svg"])
def test_names_stay_text(save, tmp_path, browser, suffix):
    names = {name.decode(errors="backslashreplace") for name in HOSTILE}
    path = tmp_path / f"out.{suffix}"
    report("-o", path, save(hostile_profile()))
    browser.reset(1280, 1000)
    browser.open(path, "#" + urlencode({"function": HOSTILE[0], "search": HOSTILE[5]}))

    for frame in (frame for frame in browser.frames() if frame["row"] == 2):
        browser.hover(*middle(frame))
        assert browser.texts("#tooltip div")[:2] == [frame["name"], frame["name"] + ":1"]
    assert {frame["name"] for frame in browser.frames()} == names | {"all"}
    if suffix == "html":
        browser.press("/", "Escape")
        browser.click_on("#view-table")
        for selector in "#functions button", "#endpoint-table button", "#endpoint option + option":
            assert set(browser.texts(selector)) >= names
    assert browser.evaluate("[window.ran, document.querySelectorAll('img, a').length]") == [None, 0]
    assert len(browser.requests) == 1


@pytest.mark.full
def test_it_follows_dark_mode_and_fits_a_narrow_window(save, browser):
    def brightness(name):
        colour = browser.evaluate(f"getComputedStyle(document.body).{name}")
        return sum(map(int, re.findall(r"\d+", colour))) / 3

    page = page_of(save(recorded(SHOP)))
    for scheme, is_dark in ("light", False), ("dark", True):
        browser.reset(700, scheme=scheme)
        browser.open(page, link(endpoint="Carts#show", function="tax  shop/cart.rb"))
        assert (brightness("backgroundColor") < 50, brightness("color") > 200) == (is_dark, is_dark)
        assert browser.each("html", "it.scrollWidth <= it.clientWidth") == [True]


@pytest.mark.full
def test_a_filter_that_leaves_nothing_says_so(save, browser):
    browser.open(page_of(save(PROFILES["wall"])), "#endpoint=gone&from=x&to=-1&slower=x")
    assert "no sample matches" in browser.texts("#chosen")[0]
    browser.click_on("#clear")
    assert len(browser.frames()) > 10
