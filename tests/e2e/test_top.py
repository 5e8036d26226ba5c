"""lspy top, in a terminal and into a pipe."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from support.lspy import LSPY, lspy, lspy_sampled
from support.targets import SOURCES, state, wait_until
from support.terminal import Terminal

QUICK = "-r 499 --max-overhead 100 --delay 0.1"
SPIN = r"lua +spin \(two_loops.lua:2\)"
FIRST_ROW = r"KIND.*\n.*"


@pytest.fixture
def target(targets):
    return targets.start("luajit", "-joff", "two_loops.lua", ready="ready", cwd=SOURCES)


@pytest.fixture
def shell(tmp_path):
    """dash, since bash would itself repair a terminal that lspy left in a bad state."""
    with Terminal(tmp_path, "env", "-u", "NO_COLOR", "PS1=ready> ", "sh", "-i") as terminal:
        terminal.keys("ulimit -c 0; stty -g >before; clear", "Enter")
        terminal.wait_for(r"\Aready>")
        yield terminal


def start(shell, arguments, prefix="", row=SPIN):
    shell.keys(f"{prefix} {LSPY} top {QUICK} {arguments}", "Enter")
    shell.wait_for(FIRST_ROW + row)
    assert shell.fact("alternate_on") == "1"


def assert_restored(shell):
    wait_until(lambda: shell.fact("pane_current_command") == "sh", "the shell")
    shell.keys('stty -g | cmp - before; echo "compared $?"', "Enter")
    assert shell.wait_for(r"compared (\d)")[1] == "0"
    assert shell.fact("alternate_on") == "0"
    assert shell.fact("cursor_flag") == shell.fact("wrap_flag") == "1"


def test_keys(shell, target):
    start(shell, f"--all-frames -p {target.pid}", row="")
    shell.keys("4")
    shell.wait_for("native +_start")
    shell.keys("n", "3")
    shell.wait_for(FIRST_ROW + SPIN + r"(.*\n)*.*n show native")
    assert "_start" not in shell.screen()
    shell.wait_for(r"VM state: .*interpreter \d+")
    shell.wait_for(r"memory: resident [\d.]+ MiB.*, VM heap [\d.]+ KiB")
    assert re.search(r"\x1b\[9\dmlua", shell.screen("-e"))
    shell.keys("l")
    shell.wait_for(FIRST_ROW + SPIN + r"  two_loops.lua:3\n.*two_loops.lua:4")
    shell.keys("4")
    shell.wait_for(FIRST_ROW + r"lua +<")
    shell.keys("?")
    shell.wait_for("reset the figures")
    shell.keys("x", "Up", "L", "3")
    shell.wait_for(FIRST_ROW + SPIN + "$")
    shell.wait_for(r"^\d{3,} samples")

    def was_reset():
        shell.keys("r")
        return re.search(r"^\d\d? samples", shell.screen(), re.M)

    wait_until(was_reset, "the figures to be reset")
    shell.keys("q")
    assert_restored(shell)
    assert target.poll() is None


def test_it_follows_a_resize_and_obeys_no_color(shell, target):
    start(shell, f"-p {target.pid} --no-native --delay 1h", prefix="NO_COLOR=1")
    assert not re.search(r"\x1b\[[39][0-7]m", shell.screen("-e"))
    shell.tmux("resize-window", "-x", 52, "-y", 9)
    shell.wait_for(r"\Alspy top: luajit(.*\n){4}.*lua +spin\n(.*\n){3}1-4 sort.*\n\Z")


@pytest.mark.parametrize("ending", ["C-c", "C-\\", "SIGTERM", "SIGABRT", "target"])
def test_the_terminal_is_restored(shell, target, ending):
    start(shell, f"-p {target.pid} --no-native")
    if ending.startswith("SIG"):
        pid = shell.fact("pane_pid")
        child = Path(f"/proc/{pid}/task/{pid}/children").read_text()
        os.kill(int(child), signal.Signals[ending])
    elif ending == "target":
        target.kill()
    else:
        shell.keys(ending)
    assert_restored(shell)


@pytest.mark.parametrize("attach", [True, False], ids=["attached", "command"])
def test_ctrl_z_and_fg(shell, request, attach):
    if attach:
        target = request.getfixturevalue("target")
        start(shell, f"--no-native -p {target.pid}")
    else:
        start(shell, "--no-native luajit -joff two_loops.lua", prefix=f"env -C {SOURCES}")
    shell.keys("C-z")
    assert_restored(shell)
    assert not attach or state(target.pid) == "R"
    shell.keys("clear; fg", "Enter")
    shell.wait_for(FIRST_ROW + SPIN)
    shell.keys("q")
    wait_until(lambda: shell.fact("pane_current_command") == "sh", "lspy to end")


def test_a_pipe_gets_plain_tables_until_it_closes(targets, target):
    top = targets.start(LSPY, "top", *QUICK.split(), "-p", target.pid, stderr=subprocess.PIPE)
    tables = []
    while sum(bool(re.search(SPIN, table)) for table in tables) < 3:
        tables.append("\n".join(top.read_until("")))
        assert len(tables) < 1000, tables[-1]
    top.stdout.close()
    assert top.wait(60) == 0
    assert "%SELF" in tables[-1] and "\x1b" not in "".join(tables)


def test_a_sleeper_and_bad_input(targets):
    sleeper = targets.start("sleep", "100")
    sleeper.wait_asleep()
    assert "--idle" in lspy("top", "-d", "0.2", "-p", sleeper.pid, status=5).stderr
    assert "nanosleep" in lspy_sampled("top", "-i", "-p", sleeper.pid).stdout
    assert "--delay" in lspy("top", "--delay", "soon", "-p", sleeper.pid, status=2).stderr
    lspy("top", "sh", "-c", "exit 7", status=7)
