"""`lspy heap` against the VMs' own figures."""
import json
import os
import re

import pytest

from support import luas, rubies
from support.cores import gcore
from support.lspy import lspy
from support.luajit_builds import BUILDS, EVERY_BUILD
from support.packages import program
from support.profile import Profile
from support.report import report, rows
from support.targets import SOURCES

PROGRAMS = SOURCES / "heap"
SECRET = "s3cr3t"


def start(targets, *command, env=os.environ):
    process = targets.start(*command, ready="ready", cwd=PROGRAMS,
                            env={**env, "LUA_PATH": "./?.lua;;"})
    process.wait_asleep()
    return process


def share_accounted_for(text):
    return float(re.search(r"accounts for ([\d.]+)% of", text)[1])


def check_holders(process, *source):
    planted = {path: int(size) for path, size in (line.split("\t") for line in process.preamble)}
    done = lspy("heap", "-j", *source or [process.pid])
    table = json.loads(done.stdout)
    held = {row["name"]: row["total"] for row in table["rows"]}
    held |= {re.sub(r" \(.*(store|holders).lua\)$", "", name): held[name] for name in held}

    assert table["total"] == pytest.approx(planted.pop("total"), rel=0.01)
    assert share_accounted_for(done.stderr) == pytest.approx(100, abs=1)
    assert {path: held.get(path, 0) for path in planted} == pytest.approx(planted, rel=0.02)
    assert {"app.store.cache > [*] > string", "app.store.users > [*] > scores > table",
            "queue.next > body > string", "handlers > [*] > request > [*] > string",
            "workers > [*] > body > string", "app.tables.zones > [*] > string"} <= set(held)
    assert "index > [*]" not in held and SECRET not in done.stdout
    assert not re.search("changed|no object|limit", done.stderr), done.stderr


@pytest.mark.parametrize("name", luas.EVERY_LUA)
def test_lua_holders_equal_the_vms_own_count(targets, name):
    check_holders(start(targets, *luas.command(name), "holders.lua"))


@pytest.mark.parametrize("name", EVERY_BUILD)
def test_luajit_holders_equal_the_vms_own_count(targets, name):
    build = BUILDS[name]()
    check_holders(start(targets, *build.running("holders.lua"), env=build.env))


def check_classes(process, folder, *source):
    said = {(name, what): int(number) for name, what, number in map(str.split, process.preamble)}
    done = lspy("heap", "-o", folder / "heap.pb.gz", *source or [process.pid])
    profile = Profile((folder / "heap.pb.gz").read_bytes())

    assert profile.types == [("inuse_objects", "count"), ("inuse_space", "bytes")]
    for (name, what), number in said.items():
        found = [sample for sample in profile.samples if sample.names == [name]]
        if what == "count":
            assert sum(sample.count for sample in found) == number, name
        else:
            assert sum(sample.nanoseconds for sample in found) == pytest.approx(number, rel=0.02)
    assert share_accounted_for(done.stderr) == 100 and "garbage" in done.stderr
    assert profile.count(lambda sample: sample.names == ["[anonymous class]"]) >= 100


@rubies.each(jits=False)
def test_ruby_classes_equal_objectspace(targets, tmp_path, ruby):
    check_classes(start(targets, *ruby.command("../heap/classes.rb"), env=ruby.env), tmp_path)
