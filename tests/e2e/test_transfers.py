"""Large transfers, which a stop would cut short: avoided where foreseen, and counted otherwise."""
import re

import pytest

from support.lspy import lspy, record
from support.packages import program
from support.targets import build

DEFAULT_RATE = ("-r", 99)
MARKER = "[large transfer]"


def transfers(*arguments):
    """The profile, how many transfers were short, and how many lspy owns up to."""
    profile = record(*DEFAULT_RATE, build("transfers.c"), *arguments)
    admitted = re.search(r"a stop cut (\d+) large transfer", profile.stderr)
    return profile, int(profile.stdout.split("short=")[1]), int(admitted[1]) if admitted else 0


@pytest.mark.alone
@pytest.mark.parametrize("runs", [3, pytest.param(20, marks=pytest.mark.full)])
def test_dd_writes_its_whole_file(tmp_path, runs):
    for _ in range(runs):
        lspy("record", "-o", "/dev/null", "dd", "if=/dev/urandom", f"of={tmp_path}/random", "bs=1M",
             "count=100")
        assert (tmp_path / "random").stat().st_size == 100 << 20


@pytest.mark.parametrize("device", ["urandom", "zero"])
def test_reads_of_a_device_are_foreseen_and_their_time_is_kept(device):
    profile, short, admitted = transfers(device)
    assert short == admitted == 0
    assert profile.time_share(lambda sample: sample.names[-1] == MARKER) > 0.8, profile


@pytest.mark.parametrize("arguments", [("getrandom",), ("pipe",), ("urandom", "late")],
                         ids=" ".join)
def test_what_cannot_be_foreseen_is_learnt_and_counted(arguments):
    profile, short, admitted = transfers(*arguments)
    assert short == admitted <= 3, profile
    assert profile.count(lambda sample: sample.names[-1] == MARKER), profile
    if "late" in arguments:
        assert profile.count(lambda sample: sample.has("_start", "compute")), profile


def test_a_transfer_that_was_once_cut_has_its_whole_stack():
    profile, _, _ = transfers("getrandom", "late")
    assert profile.share(lambda sample: sample.has("_start", "is_short", "syscall", MARKER),
                         among=lambda sample: MARKER in sample.names) > 0.9, profile


def test_a_server_that_takes_a_seed_at_its_start_keeps_its_stacks():
    profile = record(build("transfers.c"), "seed")
    assert profile.count(lambda sample: MARKER in sample.names) == 0, profile
    assert profile.count(lambda sample: sample.has("_start", "compute")), profile


def test_a_whole_write_is_not_taken_for_a_cut_one_when_its_vector_changes():
    profile = record(build("transfers.c"), "vector")
    assert profile.count(lambda sample: sample.has("_start", "writev")), profile
    assert "a stop cut" not in profile.stderr


def test_script_frames_stand_above_the_marker():
    code = ("def noise(source) = source.sysread(1 << 20); source = File.open('/dev/urandom')\n"
            "200.times { noise(source) }")
    profile = record(*DEFAULT_RATE, program("ruby"), "--disable-gems", "-e", code)
    assert profile.share(lambda sample: sample.has("Object#noise", "IO#sysread", MARKER),
                         among=lambda sample: MARKER in sample.names) > 0.8, profile


def test_reading_a_regular_file_keeps_its_stacks(tmp_path):
    profile, short, _ = transfers("file")
    assert short == 0 and profile.share(lambda s: s.has("_start", "main")) > 0.95, profile

    with open(tmp_path / "sparse", "w") as file:
        file.truncate(1 << 30)
    copy = record(*DEFAULT_RATE, "dd", f"if={file.name}", "of=/dev/null", "bs=1M")
    assert copy.share(lambda sample: sample.whole and MARKER not in sample.names) == 1, copy
