"""The benchmark's rows for the page and the SVG in Chromium."""
import time
from pathlib import Path
from statistics import median
from typing import Callable, Dict, List

from harness import SCRATCH, row, whole_run
from slices import STACKS, rails_profile
from support.browser import Browser, chromium, middle

ROUNDS = 3
WINDOW = 1400, 900


def choose(browser: Browser, menu: str, value: str) -> None:
    browser.evaluate(f"""{{ const menu = document.getElementById("{menu}");
        menu.value = "{value}"; menu.dispatchEvent(new Event("change")); }}""")


def click(browser: Browser, selector: str) -> None:
    browser.evaluate(f"document.querySelector('{selector}').click()")


def drag(browser: Browser) -> None:
    strip = browser.boxes("#strip")[0]
    browser.mouse("mousePressed", strip["x"] + strip["width"] / 10, middle(strip)[1])
    browser.mouse("mouseReleased", strip["right"] - strip["width"] / 10, middle(strip)[1])


def graph_actions(browser: Browser) -> Dict[str, Callable[[], object]]:
    """Each goes on from where the one before has left the graph."""
    def search() -> None:
        browser.press("/")
        browser.type("Class12#")

    return {
        "open the trunk": lambda: browser.press("t"),
        "invert": lambda: browser.press("i"),
        "search": search,
        "end the search": lambda: browser.press("Escape"),
        "an arrow key": lambda: browser.press("ArrowDown"),
        "application only": lambda: browser.press("a"),
        "all frames": lambda: browser.press("a"),
        "invert back": lambda: browser.press("i"),
        "fold the trunk": lambda: browser.press("t"),
    }


def page_actions(browser: Browser) -> Dict[str, Callable[[], object]]:
    return {
        "choose a state": lambda: choose(browser, "state", "interpreter"),
        "choose a stretch": lambda: drag(browser),
        **graph_actions(browser),
        "the table": lambda: click(browser, "#view-table"),
        "a function": lambda: click(browser, "#functions td button"),
        "choose a thread": lambda: choose(browser, "thread", "[thread worker 1]"),
        "all samples": lambda: click(browser, "#clear"),
    }


def browser_rows(browser: Browser, path: Path, actions: Dict[str, Callable[[], object]]) -> None:
    """A time ends once the result has been painted."""
    seconds: Dict[str, List[float]] = {}
    steps: Dict[str, Callable[[], object]] = {"open": lambda: browser.open(path), **actions}
    for _ in range(ROUNDS):
        for name, act in steps.items():
            begun = time.monotonic()
            act()
            browser.settle()
            seconds.setdefault(name, []).append(time.monotonic() - begun)
    for name, times in seconds.items():
        row(f"{STACKS:,} stacks, {path.suffix}: {name}", f"{median(times):.2f} s",
            "under 2 s" if name == "open" else "under 0.2 s")


def page() -> None:
    profile = rails_profile()
    with chromium() as browser:
        browser.reset(*WINDOW)
        for name, actions in ("rails.html", page_actions), ("rails.svg", graph_actions):
            path = SCRATCH / name
            whole_run("report", "-o", path, profile)
            row(f"{STACKS:,} stacks, {path.suffix}: size", f"{path.stat().st_size / 1e6:.1f} MB")
            browser_rows(browser, path, actions(browser))
