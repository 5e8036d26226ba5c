"""The flame graph, as a file and in a browser."""

import random
from xml.etree import ElementTree

import pytest

from support import browser as browsers
from support.report import pprof, report

SVG = "{http://www.w3.org/2000/svg}"
MAIN = [("main", "main.c", 4)]
PARSE = ["[lua]", ("parse (a.lua:10)", "a.lua", 12)]
PROFILE = pprof([
    ([[("memchr", "", 0)], PARSE, MAIN], [30, 300_000_000], {}),
    ([PARSE, MAIN], [10, 100_000_000], {}),
    ([["[lua jit]", ("sum (a.lua:20)", "a.lua", 22)], MAIN], [25, 250_000_000], {}),
    ([["[ruby]", ("Cart#total", "cart.rb", 7)], MAIN], [20, 200_000_000], {}),
    ([["[lspy]", ("[gc]", "", 0)], MAIN], [15, 150_000_000], {}),
    ([[("tiny </script>", "", 0)], [("memchr", "", 0)], PARSE, MAIN], [1, 300_000], {}),
])


def draw(tmp_path, content, *options):
    (tmp_path / "input").write_bytes(content)
    report("-o", tmp_path / "out.svg", *options, tmp_path / "input")
    return tmp_path / "out.svg"


def shapes(path):
    """The rectangles that a viewer without scripts shows, by name."""
    frames = ElementTree.parse(path).find(f"{SVG}g[@id='frames']")
    return {frame.find(f"{SVG}title").text.rsplit(" (", 1)[0]: frame.find(f"{SVG}rect").attrib
            for frame in frames}


def colour(shape):
    return bytes.fromhex(shape["fill"][1:])


def test_widths_and_colours_need_no_script(tmp_path):
    path = draw(tmp_path, PROFILE)
    found = shapes(path)
    assert float(found["parse (a.lua:10)"]["width"]) / float(found["all"]["width"]) == (
        pytest.approx(0.4, abs=0.002))

    header = list(ElementTree.parse(path).find(f"{SVG}g[@id='header']"))
    legend = {text.text: colour(box.attrib) for box, text in zip(header[2::2], header[3::2])}
    for name, meaning in {"parse (a.lua:10)": "Lua", "sum (a.lua:20)": "JIT-compiled",
                          "Cart#total": "Ruby", "main": "native",
                          "[gc]": "garbage collector"}.items():
        distances = {key: sum(abs(a - b) for a, b in zip(value, colour(found[name])))
                     for key, value in legend.items()}
        assert min(distances, key=distances.get) == meaning


def test_a_difference_is_red_and_blue(tmp_path):
    (tmp_path / "base").write_text("main;grows 10\nmain;shrinks 30\n")
    found = shapes(draw(tmp_path, b"main;grows 3\nmain;shrinks 1\n", "--diff", tmp_path / "base"))
    redness = {name: colour(shape)[0] - colour(shape)[2] for name, shape in found.items()}
    assert redness["grows"] > 100 and redness["shrinks"] < -100 and abs(redness["main"]) < 10


def boxes(browser):
    """Where each drawn frame is, by name."""
    return browser.evaluate("""Object.fromEntries([...frames.children].map((frame) =>
        [lookOf(frame.dataset.node).name, frame.firstChild.getBoundingClientRect().toJSON()]))""")


def middle(box):
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def texts(browser, selector):
    return browser.evaluate(
        f"[...document.querySelectorAll('{selector}')].map((element) => element.textContent)")


@pytest.mark.full
def test_tooltip_zoom_and_search_in_a_browser(tmp_path):
    with browsers.chromium(tmp_path / "browser") as browser:
        browser.open(draw(tmp_path, PROFILE))
        whole = boxes(browser)
        assert "tiny </script>" not in whole

        browser.hover(*middle(whole["sum (a.lua:20)"]))
        assert texts(browser, "#tooltip text")[:4] == [
            "sum (a.lua:20)", "a.lua:22", "lua, 100% JIT-compiled",
            "total 24.99% (250 ms, 25 samples)"]

        browser.click(*middle(whole["parse (a.lua:10)"]))
        zoomed = boxes(browser)
        assert set(zoomed) == {"all", "main", "parse (a.lua:10)", "memchr", "tiny </script>"}
        assert zoomed["memchr"]["width"] / zoomed["all"]["width"] == pytest.approx(0.75, abs=0.01)
        browser.press("Escape")
        assert boxes(browser) == whole

        # memchr lies within parse, and is not counted again.
        browser.press("/")
        browser.type("parse|memchr|cart")
        assert texts(browser, "#matched") == ["Matched: 60.01%"]
        assert sorted(texts(browser, ".match")) == ["Cart#total", "memchr", "parse (a.lua:10)"]
        browser.press("Escape")
        browser.press("/")
        browser.type("sum (a")
        assert texts(browser, ".match") == ["sum (a.lua:20)"]
        assert browser.evaluate("performance.getEntriesByType('resource').length") == 0


@pytest.mark.full
def test_50000_stacks_make_few_elements(tmp_path):
    rng = random.Random(1)
    stacks = [[f"f{level}_{int(rng.expovariate(1.2))}" for level in range(20)] + [f"leaf{i % 500}"]
              for i in range(50_000)]
    path = draw(tmp_path, "".join(f"{';'.join(stack)} 1\n" for stack in stacks).encode())
    with browsers.chromium(tmp_path / "browser") as browser:
        browser.open(path)
        assert 100 < browser.evaluate("frames.childElementCount") < 10_000
        browser.press("/")
        browser.type("^leaf7$")
        assert texts(browser, "#matched") == ["Matched: 0.20%"]


def ruby(name, file):
    return ["[ruby]", (name, file, 1)]


GEMS = "/usr/lib/ruby/gems/3.1.0/gems"
TRUNK = [ruby(f"Layer{number}#call", f"{GEMS}/rack-2.2.4/lib/rack/a.rb") for number in range(30)]
QUERY = ruby("Relation#load", f"{GEMS}/activerecord-6.1.7/lib/active_record/relation.rb")
INDEX, SHOW = (ruby(f"Carts#{action}", "/srv/app/carts.rb") for action in ("index", "show"))
RAILS = pprof([([[("sqlite3_step", "", 0)], QUERY, INDEX, *TRUNK], [50, 500_000_000], {}),
               ([QUERY, SHOW, *TRUNK], [20, 200_000_000], {}),
               ([SHOW, *TRUNK], [30, 300_000_000], {})])


def test_packages_have_pale_colours_and_the_application_a_strong_one(tmp_path):
    found = {name: colour(shape) for name, shape in shapes(draw(tmp_path, RAILS)).items()}

    def distance(one, other):
        return sum(abs(a - b) for a, b in zip(found[one], found[other]))

    def saturation(name):
        return max(found[name]) - min(found[name])

    assert distance("Layer1#call", "Layer2#call") < distance("Layer1#call", "Relation#load")
    assert saturation("Carts#show") > 2 * max(map(saturation, ["Layer1#call", "Relation#load"]))


@pytest.mark.full
def test_trunk_switches_and_keyboard_in_a_browser(tmp_path):
    def widths():
        found = boxes(browser)
        return {name: round(100 * box["width"] / found["all"]["width"])
                for name, box in found.items()}

    def first_row():
        found = boxes(browser)
        return browser.evaluate(f"""[...frames.children].filter((frame) =>
            frame.firstChild.getBoundingClientRect().y == {found["all"]["y"]} + row)
            .map((frame) => frame.textContent)""")

    def click_on(selector):
        browser.click(*middle(browser.evaluate(
            f"document.querySelector('{selector}').getBoundingClientRect().toJSON()")))

    with browsers.chromium(tmp_path / "browser") as browser:
        browser.open(draw(tmp_path, RAILS))
        folded = boxes(browser)
        assert len(first_row()) == 1 and "28 frames" in first_row()[0]
        assert sorted(texts(browser, ".own")) == ["Carts#index", "Carts#show"]
        click_on(".trunk")
        assert boxes(browser)["Carts#show"]["y"] - folded["Carts#show"]["y"] == 27 * 18
        browser.press("t")
        assert boxes(browser) == folded

        click_on("#inverted")
        assert first_row() == ["Carts#show", "Relation#load", "sqlite3_step"]
        click_on("#native")
        assert first_row() == ["Carts#show", "Relation#load"] and widths()["Relation#load"] == 70
        browser.press("i")
        assert set(folded) - set(boxes(browser)) == {"sqlite3_step"}
        browser.press("n")
        assert boxes(browser) == folded

        for key in ["ArrowDown"] * 5 + ["ArrowRight"]:
            browser.press(key)
        assert texts(browser, ".cursor") == texts(browser, "#tooltip text")[:1] == ["Carts#show"]
        browser.press("Enter")
        assert widths()["Carts#show"] == 100 and "Carts#index" not in widths()


@pytest.mark.full
def test_the_script_marks_the_same_noise_as_the_file(tmp_path):
    (tmp_path / "base").write_text("".join(f"main;f{i} 100\n" for i in range(12)))
    after = "".join(f"main;f{i} {20 + 15 * i}\n" for i in range(12))
    for options in (), ("--absolute",):
        path = draw(tmp_path, after.encode(), "--diff", tmp_path / "base", *options)
        marked = {frame.find(f"{SVG}title").text.split()[0]
                  for frame in ElementTree.parse(path).iterfind(f".//{SVG}g[@class='noise']")}
        assert "f5" in marked and not {"f0", "f11"} & marked
        with browsers.chromium(tmp_path / "browser") as browser:
            browser.open(path)
            assert marked == set(browser.evaluate("""[...frames.querySelectorAll('.noise')]
                .map((frame) => lookOf(frame.dataset.node).name)"""))
