"""No data of the target's users reaches a profile, a heap or a push by default."""
import gzip
import os
import re

import pytest

from support.lspy import having, lspy, record_file
from support.packages import program
from support.targets import SOURCES

PROGRAMS = SOURCES / "privacy"
DATA = {"TOKEN": "sk_live_9f8e7d6c5b4a", "WORD": "swordfish", "MAIL": "ann.lee@example.com"}
SECRETS = re.compile(r"9f8e7d|swordfish|ann\.lee|example\.com|90817263")
LUAS = pytest.mark.parametrize("lua", ["luajit", "lua5.1", "lua5.4"])
OWN_LABELS = ("pid tid thread_name process_title runtime vm_state wait inlining native_leaf task "
              "endpoint method path").split()


def start(targets, *command):
    return targets.start(*command, ready="ready", env={**os.environ, **DATA})


def recorded(process, folder, *tests):
    """A profile in which each test has passed, after a look at every byte of it."""
    profile = record_file(folder / "p.pb.gz", having(*tests), "--timeline", "-p", process.pid)
    assert not SECRETS.findall(gzip.decompress((folder / "p.pb.gz").read_bytes()).decode("latin1"))
    page = lspy("report", "-f", "html", folder / "p.pb.gz").stdout
    assert "<!DOCTYPE html>" in page and not SECRETS.findall(page)
    return profile


def named(pattern):
    return lambda sample: any(re.fullmatch(pattern, name) for name in sample.names)


@LUAS
def test_loaded_text_is_not_in_a_profile(targets, tmp_path, lua):
    process = start(targets, program(lua), PROGRAMS / "loads.lua")
    profile = recorded(process, tmp_path,
                       named(r"<main> \(\[string\]:0\) #[0-9a-f]{6}"),
                       named(r"<main> \(rule for :id:0\)"),
                       named(r'<main> \(\[string "pricing"\]:0\)'),
                       named(r".* \(\[string\]:1\) #[0-9a-f]{6}"),
                       named(r".*loads.lua:7\)"))
    assert {frame.file for sample in profile.samples for frame in sample.script if frame.file} == {
        "[string]", "rule for :id", '[string "pricing"]', str(PROGRAMS / "loads.lua")}


@LUAS
def test_the_constants_of_loaded_text_are_no_words_in_a_heap(targets, lua):
    process = start(targets, program(lua), PROGRAMS / "loads.lua")
    heap = lspy("heap", "-f", "folded", process.pid).stdout
    assert "\nsessions;[*];string " in "\n" + heap and not SECRETS.findall(heap)


def test_names_made_at_run_time_are_masked(targets, tmp_path):
    process = start(targets, program("ruby"), PROGRAMS / "names.rb")
    profile = recorded(process, tmp_path, named("Job#:id"), named("Job#check_sk_live_:id"),
                       named("Job#iso8601"),
                       lambda sample: "template of :id" in [frame.file for frame in sample.frames])
    labels = profile.hottest(named("Job#iso8601")).labels
    assert labels["thread_name"] == "worker-7 order :id for :id"
    assert labels["process_title"] == "mailer: sending to :id"


@pytest.mark.parametrize("key", OWN_LABELS)
def test_a_label_of_lspys_own_cannot_be_given(key):
    done = lspy("record", "--label", f"{key}=mine", "-o", os.devnull, "--", "true", status=2)
    assert f"the label {key} is already in use" in done.stderr
