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
