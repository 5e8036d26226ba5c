"""The flame graph, as a picture and in a browser."""

import json
import random
from xml.etree import ElementTree

import pytest

from support.browser import middle
from support.made_up import QUERY, TRUNK, busy_shop, ruby
from support.report import pprof, report, run_report

SVG = "{http://www.w3.org/2000/svg}"
ROW = 18
MAIN = [("main", "main.c", 4)]
PARSE = ["[lua]", ("parse (a.lua:10)", "a.lua", 12)]
PROFILE = pprof([
    ([[("memchr", "", 0)], PARSE, MAIN], [30, 300_000_000], {}),
    ([PARSE, MAIN], [10, 100_000_000], {}),
    ([["[lua jit]", ("sum (a.lua:20)", "a.lua", 22)], MAIN], [25, 250_000_000], {}),
    ([["[ruby]", ("Cart#total", "cart.rb", 7)], MAIN], [20, 200_000_000], {}),
    ([["[lspy]", ("[gc]", "", 0)], MAIN], [15, 150_000_000], {}),
    ([[("tiny </script>", "", 0)], [("memchr", "", 0)], PARSE, MAIN], [1, 900_000], {}),
])
INDEX, SHOW = (ruby(f"Carts#{action}", "/srv/app/carts.rb", 5) for action in ("index", "show"))
RAILS = pprof([([[("sqlite3_step", "", 0)], QUERY, INDEX, *TRUNK], [50, 500_000_000], {}),
               ([QUERY, SHOW, *TRUNK], [20, 200_000_000], {}),
               ([SHOW, *TRUNK], [30, 300_000_000], {})])
SHOP = busy_shop(1)


def draw(tmp_path, content, *options, name="out.svg"):
    (tmp_path / "input").write_bytes(content)
    report("-o", tmp_path / name, *options, tmp_path / "input")
    return tmp_path / name


def picture(path):
    """The frames that a viewer without scripts shows."""
    return [{"name": frame.findtext(f"{SVG}title").rsplit(" (", 1)[0], "class": frame.get("class"),
             "label": frame.findtext(f"{SVG}text"), **frame.find(f"{SVG}rect").attrib}
            for frame in ElementTree.parse(path).find(f".//{SVG}g[@id='frames']")]


def by_name(frames):
    return {frame["name"]: frame for frame in frames}


def colour(shape):
    return bytes.fromhex(shape["fill"][1:])


def test_widths_and_colours_need_no_script(tmp_path):
    path = draw(tmp_path, PROFILE)
    found = by_name(picture(path))
    assert float(found["parse (a.lua:10)"]["width"]) / float(found["all"]["width"]) == (
        pytest.approx(0.4, abs=0.002))

    header = list(ElementTree.parse(path).find(f".//{SVG}g[@id='header']"))
    legend = {text.text: colour(box.attrib) for box, text in zip(header[2::2], header[3::2])}
    for name, meaning in {"parse (a.lua:10)": "Lua", "sum (a.lua:20)": "JIT-compiled",
                          "Cart#total": "Ruby", "main": "native",
                          "[gc]": "garbage collector"}.items():
        distances = {key: sum(abs(a - b) for a, b in zip(value, colour(found[name])))
                     for key, value in legend.items()}
        assert min(distances, key=distances.get) == meaning


def test_a_difference_is_red_and_blue(tmp_path, save):
    base = save("main;grows 100\nmain;shrinks 300\n", "base")
    found = by_name(picture(draw(tmp_path, b"main;grows 150\nmain;shrinks 50\n", "--diff", base)))
    redness = {name: colour(shape)[0] - colour(shape)[2] for name, shape in found.items()}
    assert redness["grows"] > 100 and redness["shrinks"] < -100 and abs(redness["main"]) < 10


def test_packages_have_pale_colours_and_the_application_a_strong_one(tmp_path):
    found = {frame["name"]: colour(frame) for frame in picture(draw(tmp_path, RAILS))}

    def distance(one, other):
        return sum(abs(a - b) for a, b in zip(found[one], found[other]))

    def saturation(name):
        return max(found[name]) - min(found[name])

    assert distance("Layer1#call", "Layer0#call") < distance("Layer1#call", "Relation#load")
    assert saturation("Carts#show") > 2 * max(map(saturation, ["Layer1#call", "Relation#load"]))


def test_the_picture_has_endpoints_as_roots_and_folds_the_trunk_of_each(tmp_path):
    frames = picture(draw(tmp_path, SHOP))
    rows = sorted({int(frame["y"]) for frame in frames})
    roots, trunks = ([frame for frame in frames if int(frame["y"]) == y] for y in rows[1:3])

    assert [root["name"] for root in roots] == ["Carts#index", "Carts#pay", "Carts#show"]
    assert float(roots[1]["width"]) < 0.1 * float(frames[0]["width"])
    assert [trunk["class"] for trunk in trunks] == ["trunk"] * 3
    assert trunks[0]["label"] == "10 frames to Layer2#call"


def test_the_picture_of_a_slice_says_so(tmp_path):
    options = "--where", "vm_state=gc", "--focus", "Cart#"
    header = ElementTree.parse(draw(tmp_path, SHOP, *options)).find(f".//{SVG}g[@id='header']")
    part, whole = (json.loads(report("-j", *each, tmp_path / "input"))["total"]
                   for each in (options, ()))
    assert (f"A slice, which is {100 * part / whole:.1f}% of the profile: "
            "--where 'vm_state=gc' --focus 'Cart#'") in "".join(header.itertext())


def towers():
    """Inverted, no two of these stacks have a frame in common."""
    dice = random.Random(1)
    return "".join(";".join([*(f"f{dice.randrange(3)}" for _ in range(150)), f"leaf{number}"])
                   + f" {1 + number % 9}\n" for number in range(400)).encode()


def test_an_inverted_picture_keeps_the_widest_frames(tmp_path):
    path = draw(tmp_path, towers(), "--inverted")
    assert len(picture(path)) <= 6000 and path.stat().st_size < 1_500_000


def test_wide_characters_stay_within_their_frame(tmp_path):
    frame = picture(draw(tmp_path, f"{'注文' * 40} 1\nrest 3\n".encode()))[-1]
    assert frame["label"].startswith("注文") and 12 * len(frame["label"]) < float(frame["width"])


def boxes(browser):
    return by_name(browser.frames())


def widths(browser):
    found = boxes(browser)
    return {name: round(100 * box["width"] / found["all"]["width"]) for name, box in found.items()}


def names_in_row(browser, row):
    return [frame["name"] for frame in sorted(browser.frames(), key=lambda frame: frame["x"])
            if frame["row"] == row]


def tooltip_of(browser, name):
    browser.hover(*middle(boxes(browser)[name]))
    return browser.texts("#tooltip div")


def search(browser, pattern):
    browser.press("/")
    browser.type(pattern)
    return browser.texts("#matched")[0]


def frames_that(browser, test):
    """Their names.  The colour is that of a frame's last pixels, which no label reaches."""
    return sorted(browser.evaluate(f"""lspy.flame.boxes.filter(({{ x, width, row }}) => {{
        const {{ canvas, firstRow }} = lspy.flame;
        const [red, green, blue] = canvas.getContext("2d")
            .getImageData(x + width - 3, (row - firstRow) * {ROW} + 1, 1, 1).data;
        return {test};
    }}).map((box) => box.node.name)"""))


def highlighted(browser):
    return frames_that(browser, "green < 50 && blue > 100")


@pytest.mark.full
def test_tooltip_zoom_and_search(tmp_path, browser):
    browser.open(draw(tmp_path, PROFILE))
    whole = boxes(browser)
    assert "tiny </script>" not in whole
    assert tooltip_of(browser, "sum (a.lua:20)") == [
        "sum (a.lua:20)", "a.lua:22", "lua, 100% JIT-compiled, package a",
        "total 24.98% (250 ms, 25 samples)", "self 24.98% (250 ms)"]

    browser.click(*middle(whole["parse (a.lua:10)"]))
    assert set(boxes(browser)) == {"all", "main", "parse (a.lua:10)", "memchr", "tiny </script>"}
    assert widths(browser)["memchr"] == 75
    browser.press("Escape")
    assert boxes(browser) == whole

    # memchr lies within parse, and is not counted again.
    assert search(browser, "parse|memchr|Cart") == "Matched: 60.04%"
    assert highlighted(browser) == ["Cart#total", "memchr", "parse (a.lua:10)"]
    browser.press("Escape")
    assert search(browser, "sum (a") == "As text: 24.98%"
    assert highlighted(browser) == ["sum (a.lua:20)"]
    assert len(browser.requests) == 1


@pytest.mark.full
def test_a_search_matches_what_focus_does(tmp_path, browser):
    path = draw(tmp_path, SHOP)
    whole = json.loads(report("-j", tmp_path / "input"))["total"]
    # The application's frames are shown, and the others still count.
    browser.open(path, "#app=1")
    for pattern in ["[gc]", "cart.rb", "/srv/shop/app/helpers/a", "activerecord/relation", "cart#",
                    "6.1.7", "^(step|helper)$", "[[:upper:]]{2}", "[]#]pay", r"Cart\#t", r"Layer\d",
                    r"\<tep", r"\<step\>", "Carts#(pay)+?s", "^ste{,2}p", r"[\]", "each)"]:
        focused = run_report("-j", "--focus", pattern, tmp_path / "input")
        assert focused.returncode in (0, 5), focused.stderr
        part = json.loads(focused.stdout)["total"] if focused.stdout else 0
        assert (pattern, search(browser, pattern)) == (
            pattern, f"Matched: {100 * part / whole:.2f}%")
        browser.press("Escape")


@pytest.mark.full
@pytest.mark.parametrize("options", [(), ("--inverted",), ("-t", "--by", "vm_state"),
                                     ("--by", "line", "--focus", "Carts#"), ("--by", "package")])
def test_the_script_draws_what_the_picture_has(tmp_path, browser, options):
    least = 10  # pixels, so that a frame is too narrow for neither
    path = draw(tmp_path, SHOP, *options)
    static = picture(path)
    browser.reset(1200 + 8 + 15)  # for its wider margins, and its scroll bar
    browser.open(path)
    live = browser.frames()
    assert live[0]["width"] == float(static[0]["width"]) + 1

    assert sorted((frame["row"], round(frame["x"] - live[0]["x"], 1), frame["name"])
                  for frame in live if round(frame["width"], 1) > least) == (
        sorted(((int(frame["y"]) - int(static[0]["y"])) // ROW,
                round(float(frame["x"]) - float(static[0]["x"]), 1), frame["name"])
               for frame in static if float(frame["width"]) + 1 > least))


@pytest.mark.full
def test_only_the_rows_in_sight_are_drawn(tmp_path, browser):
    browser.open(draw(tmp_path, towers()))
    browser.press("i")
    assert max(frame["row"] for frame in browser.frames()) < 60
    browser.evaluate("lspy.flame.scroller.scrollBy(0, 10000)")
    browser.settle()
    rows = {frame["row"] for frame in browser.frames()}
    assert min(rows) > 90 and max(rows) == 151
    assert browser.boxes("header")[0]["y"] == 0


@pytest.mark.full
def test_trunk_switches_and_keyboard(tmp_path, browser):
    browser.open(draw(tmp_path, RAILS))
    folded = boxes(browser)
    assert folded["Layer29#call"]["label"] == "▸ 28 frames to Layer2#call"
    browser.click(*middle(folded["Layer29#call"]))
    assert boxes(browser)["Carts#show"]["y"] - folded["Carts#show"]["y"] == 27 * ROW
    browser.press("t")
    assert boxes(browser) == folded

    browser.click_on("#inverted")
    assert names_in_row(browser, 1) == ["Carts#show", "Relation#load", "sqlite3_step"]
    browser.click_on("#native")
    assert names_in_row(browser, 1) == ["Carts#show", "Relation#load"]
    browser.press("i")
    assert set(folded) - set(boxes(browser)) == {"sqlite3_step"}
    browser.press("n")
    assert boxes(browser) == folded

    browser.press(*["ArrowDown"] * 5, "ArrowRight")
    assert browser.texts("#tooltip div")[0] == "Carts#show"
    browser.press("Enter")
    assert widths(browser)["Carts#show"] == 100 and "Carts#index" not in widths(browser)


@pytest.mark.full
def test_the_switches_keep_the_zoom_and_the_lines(tmp_path, browser):
    browser.open(draw(tmp_path, RAILS))
    browser.click(*middle(boxes(browser)["Carts#index"]))
    for key, row, names in [("n", 5, ["Relation#load"]), ("a", 1, ["Carts#index"]),
                            ("a", 4, ["Carts#index"]), ("n", 6, ["sqlite3_step"]),
                            ("i", 1, ["sqlite3_step"]), ("i", 4, ["Carts#index"])]:
        browser.press(key)
        assert names_in_row(browser, row) == names and "Carts#show" not in boxes(browser)
        assert browser.texts("#zoom span") == ["In Carts#index"]
        name, place, _, total, *_ = tooltip_of(browser, "Carts#index")
        assert place.endswith("carts.rb:5") and total.startswith("total 50.00%")


@pytest.mark.full
@pytest.mark.parametrize("name", ["out.svg", "out.html"])
def test_the_chosen_frame_keeps_its_place(tmp_path, browser, name):
    browser.reset(1280, 500)
    browser.open(draw(tmp_path, RAILS, name=name))
    browser.click(*middle(boxes(browser)["Carts#show"]))
    place = boxes(browser)["Carts#show"]["y"]

    for act in (lambda: browser.press("t"), lambda: search(browser, "Relation"),
                lambda: browser.press("Enter", "n"), lambda: browser.press("t")):
        act()
        browser.settle()
        assert boxes(browser)["Carts#show"]["y"] == pytest.approx(place, abs=1)
        assert all(0 <= box["y"] < place for box in browser.boxes("#search, #trunk"))


@pytest.mark.full
def test_back_and_a_link_restore_both_graph_and_switches(tmp_path, browser):
    def shown():
        return browser.frames(), browser.each("input", "[it.checked, it.value]")

    path = draw(tmp_path, RAILS)
    browser.open(path)
    first = shown()
    browser.click_on("#inverted")
    second = shown()
    browser.click(*middle(boxes(browser)["sqlite3_step"]))
    third, link = shown(), browser.evaluate("location.hash")
    assert first != second != third

    for before in second, first:
        browser.back()
        assert shown() == before
    browser.open(path, link)
    assert shown() == third
    browser.open(path, "#zoom=all-down.1.99999_app-up-endpoints.2_x&trunk=1&search=")
    assert shown() == first


@pytest.mark.full
@pytest.mark.parametrize("name", ["out.svg", "out.html"])
def test_nothing_overlaps_or_is_cut_off_in_a_narrow_window(tmp_path, browser, name):
    wide = "注文の合計を計算する" * 8
    browser.reset(700)
    browser.open(draw(tmp_path, SHOP, "--hide", "nothing", name=name), "#search=Cart")
    parts = browser.boxes("h1, #totals, #slice, label, select, #search, #matched, .legend span")
    assert all(0 <= part["left"] and part["right"] <= 700 for part in parts)
    assert not [(one, other) for index, one in enumerate(parts) for other in parts[:index]
                if all(min(one[end], other[end]) > max(one[start], other[start])
                       for start, end in (("left", "right"), ("top", "bottom")))]

    browser.open(draw(tmp_path, f"{wide} 1\nrest 1\n".encode(), name=name))
    assert tooltip_of(browser, wide)[0] == wide and boxes(browser)[wide]["label"].endswith("…")
    assert browser.each("#tooltip", "it.scrollWidth <= it.clientWidth") == [True]
    assert browser.boxes("#tooltip")[0]["right"] <= 700


@pytest.mark.full
@pytest.mark.parametrize("options, change", [((), "+6.7 points"), (("--absolute",), "+85")])
def test_a_comparison_in_a_browser_is_that_of_the_picture(tmp_path, save, browser, options, change):
    base = save("".join(f"main;f{i} 100\n" for i in range(12)), "base")
    after = "".join(f"main;f{i} {20 + 15 * i}\n" for i in range(12))
    path = draw(tmp_path, after.encode(), "--diff", base, *options)
    static = by_name(picture(path))
    marked = {name for name, frame in static.items() if frame["class"] == "noise"}
    assert "f5" in marked and not {"f0", "f11"} & marked

    browser.open(path)
    assert marked == {name for name in static.keys() - {"all"}
                      if "noise" in tooltip_of(browser, name)[-1]}
    assert tooltip_of(browser, "f11")[-1] == f"change {change}"
    assert frames_that(browser, "red - blue > 20") == sorted(
        name for name, frame in static.items() if colour(frame)[0] - colour(frame)[2] > 20)
