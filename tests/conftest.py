"""Options and fixtures for every test that pytest runs."""
import os
import signal

import pytest

from support.browser import chromium
from support.profile import Profile
from support.targets import Targets


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true",
                     help="also run slow tests and those that download runtimes")


def pytest_configure(config):
    config.addinivalue_line("markers", "full: runs only with --all")
    config.addinivalue_line("markers", "unsanitized: needs a build without sanitizers")
    # Distributions set this for every user, and tests must ask no server but their own.
    os.environ.pop("DEBUGINFOD_URLS", None)
    if config.getoption("--all", False):
        os.environ["LSPY_TEST_ALL"] = "1"
    # Under nohup or in a background job these are ignored, which lspy would inherit and respect.
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    # Targets would inherit a blocked signal too.  perf blocks SIGWINCH for its command.
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def pytest_collection_modifyitems(items):
    if os.environ.get("LSPY_TEST_ALL") == "1":
        return
    for item in items:
        if "full" in item.keywords:
            item.add_marker(pytest.mark.skip(reason="needs scripts/test --all"))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(call):
    """Shows a failed test's profiles whole: an assertion's message keeps only their ends."""
    report = (yield).get_result()
    if report.failed and call.excinfo:
        for name, value in call.excinfo.traceback[-1].locals.items():
            if isinstance(value, Profile):
                report.sections.append((name, repr(value)))


@pytest.fixture
def targets():
    """Starts processes, and ends them with the test."""
    with Targets() as started:
        yield started


@pytest.fixture
def save(tmp_path):
    """Writes text or bytes to a temporary file, and returns its path."""
    def save(content, name="input"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name
    return save


@pytest.fixture(scope="module")
def shared_browser():
    with chromium() as started:
        yield started


@pytest.fixture
def browser(shared_browser):
    """Chromium, with a window of 1280 by 800.  The tests of a module share one."""
    shared_browser.reset()
    return shared_browser
