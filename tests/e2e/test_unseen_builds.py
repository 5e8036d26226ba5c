"""Runtimes that are built, mapped or accompanied in unusual ways."""
import os
from pathlib import Path

import pytest

from support import packages
from support.lspy import record_enough
from support.targets import build

LUA = "local function spin() print('ready') io.stdout:flush() while true do end end spin()"
RUBY = "def spin; puts 'ready'; $stdout.flush; loop {}; end; spin"


@pytest.mark.parametrize("program, binary, script, name", [
    ("luajit", "the program", LUA, "spin"),
    ("lua5.4", "the program", LUA, "spin"),
    ("ruby", "libruby", RUBY, "Object#spin"),
])
def test_a_vm_whose_header_was_moved_to_anonymous_memory(targets, program, binary, script, name):
    mover = build("huge_pages.c", "-shared", "-fPIC")
    target = targets.start(packages.program(program), "-e", script, ready="ready",
                           env={**os.environ, "LD_PRELOAD": str(mover), "MOVE": binary})
    left = [line.split() for line in Path(f"/proc/{target.pid}/maps").read_text().splitlines()
            if ("libruby" if program == "ruby" else program) in line]
    profile = record_enough(target.pid, 100)

    assert left and all(int(fields[2], 16) and "x" not in fields[1] for fields in left)
    assert profile.share(lambda sample: sample.whole and sample.has(name)) > 0.95, profile
