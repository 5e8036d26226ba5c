"""Help, the manual and completion."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from support.lspy import LSPY, lspy
from support.packages import program
from support.terminal import Terminal

ROOT = Path(__file__).resolve().parents[2]
COMMANDS = ["ps", "record", "dump", "top", "heap", "jit", "stalls", "report", "inspect",
            "doctor"]


def options_of(command):
    return set(re.findall(r"^ +(?:-\w, )?(--[a-z-]+)", lspy(command, "--help").stdout, re.M))


def test_version_and_commands():
    assert re.fullmatch(r"lspy \d+\.\d+\.\d+\ncommit: (\w{7,})\npush: .*curl.*\ndebuginfod: yes\n",
                        lspy("--version").stdout)
    assert re.findall(r"^  ([a-z]+)  ", lspy("--help").stdout, re.M) == COMMANDS
    assert "Usage" in lspy(status=2).stderr
    assert "unknown command 'profile'" in lspy("profile", status=2).stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_and_fits_a_terminal(command):
    text = lspy(command, "--help").stdout
    assert text == lspy("help", command).stdout == lspy(command, "-h").stdout
    assert f"Examples:\n  lspy {command}" in text
    assert max(map(len, text.splitlines())) <= 90


def test_help_is_found_among_options_but_not_in_a_command():
    assert lspy("record", "-p", "1", "--help").stdout.startswith("Usage: lspy record")
    done = lspy("record", "-o", os.devnull, "printf", "%s", "--help")
    assert done.stdout == "--help"


def test_the_manual_has_every_option():
    done = subprocess.run([program("man"), "--warnings", "-l", ROOT / "docs/lspy.1"], text=True,
                          capture_output=True, check=True, env={**os.environ, "LC_ALL": "C"})
    source = (ROOT / "docs/lspy.1").read_text().replace("\\-", "-")
    assert done.stderr == ""
    assert re.findall(r"^\\fBlspy ([a-z]+)", source, re.M) == [
        "ps", "record", "top", "dump", *COMMANDS[4:]]
    assert set(re.findall(r"--[a-z][a-z-]*", source)) - {"--help", "--version", "--native"} == (
        set().union(*map(options_of, COMMANDS)))


def bash_offers(*words):
    script = ('source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1));'
              '_lspy "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[*]}"')
    return subprocess.check_output(["bash", "-c", script, ROOT / "completions/lspy.bash", LSPY,
                                    *words], text=True).split()


def test_bash_completion():
    assert bash_offers("re") == ["record", "report"]
    assert bash_offers("record", "-f", "f") == ["flamegraph", "folded", "firefox"]
    assert bash_offers("record", "--format", "=", "sp") == ["speedscope"]
    assert bash_offers("report", "--by", "p") == ["package", "pid"]
    assert bash_offers("top", "--sort", "") == ["self", "total"]
    assert str(os.getpid()) in bash_offers("top", "-p", "")
    assert "luajit" in bash_offers("record", "--", "luaji")
    for command in COMMANDS:
        assert set(bash_offers(command, "--")) == options_of(command)


def test_zsh_completion(tmp_path):
    (tmp_path / ".zshrc").write_text(f"fpath=({ROOT}/completions $fpath); PS1='ready> '\n"
                                     f"path=({Path(LSPY).parent} $path)\n"
                                     "autoload -U compinit; compinit -u -D\n")
    with Terminal(tmp_path, "env", f"ZDOTDIR={tmp_path}", program("zsh"), "-d") as terminal:
        terminal.wait_for("ready>")
        terminal.keys("lspy rec", "Tab", "--form", "Tab", "fl", "Tab", "--subp", "Tab")
        terminal.wait_for("lspy record --format flamegraph --subprocesses")
