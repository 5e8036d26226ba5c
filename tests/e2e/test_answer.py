"""How `record` ends: the answer on a terminal, and no notice that needs no action."""
import os
import pty
import re
import shlex

import pytest

from support.lspy import FAST, lspy, lspy_sampled, lspy_until, record_enough
from support.packages import program

SPIN = "local function spin() print('ready') io.stdout:flush()\n while true do end end spin()"


@pytest.fixture
def spinner(targets, tmp_path):
    (tmp_path / "spin.lua").write_text(SPIN)
    return targets.start(program("luajit"), "-joff", "spin.lua", cwd=tmp_path, ready="ready")


def on_a_terminal(folder, pid, *options, until=""):
    """What lspy says there, once that has `until` in it, and what it prints into a pipe."""
    reader, terminal = pty.openpty()
    said = b""

    def is_enough(_):
        nonlocal said
        os.write(terminal, b"END")
        said = b""
        while not said.endswith(b"END"):
            said += os.read(reader, 4096)
        return until.encode() in said

    try:
        done = lspy_until(is_enough, "record", *FAST, "--idle", *options, "-p", pid, cwd=folder,
                          stderr=terminal)
    finally:
        os.close(reader)
        os.close(terminal)
    return said.decode().replace("\r", "").removesuffix("END"), done.stdout


def test_the_rows_and_the_next_command(tmp_path, spinner):
    said, printed = on_a_terminal(tmp_path, spinner.pid, "-o", "#ann's profile.pb.gz",
                                  until="spin.lua:2")
    step = re.search(r"^lspy: next: lspy (.*)", said, re.M)[1]
    full = lspy(*shlex.split(step, comments=True), cwd=tmp_path).stdout
    share, name = re.search(r"FUNCTION\n +([\d.]+%) +\S+ \S+  (\S+)", said).groups()
    assert re.search(rf"FUNCTION\n +{share} .* {re.escape(name)}", full), (said, full)
    assert re.search(r"YOUR LINE.*\n(.*\n)*.*  spin.lua:2$", said, re.M)
    assert not printed and "go tool" not in said


def test_who_gets_no_rows(tmp_path, spinner):
    assert "SELF%" not in on_a_terminal(tmp_path, spinner.pid, "-q")[0]
    said, printed = on_a_terminal(tmp_path, spinner.pid, "-f", "summary", "-o", "-")
    assert "SELF%" in printed and "SELF%" not in said
    script = lspy_sampled("record", *FAST, "--idle", "-p", spinner.pid, cwd=tmp_path)
    assert "SELF%" not in script.stderr and "view it with: lspy report " in script.stderr


def test_nameless_code_below_a_script_needs_no_notice(targets):
    target = targets.start(program("luajit"), "-e", """
        local text = ("a"):rep(1e6) print("ready") io.stdout:flush()
        while true do text:find("a*b", 999000) end""", ready="ready")
    profile = record_enough(target.pid, 50, "--all-frames",
                            among=lambda sample: sample.script and "+0x" in sample.names[-1])
    assert "without a name" not in profile.stderr
