"""Profiles that released versions wrote stay whole in every format.

tests/released/ has a folder for each version of the format, named after the commit that wrote its
files.  What a file holds is taken from the tests' own pprof reader.
"""
import json
import re
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.profile import Profile
from support.report import folded, report

FILES = sorted((Path(__file__).resolve().parents[1] / "released").glob("*/*.pb.gz"))
TIMELINES = [path for path in FILES if "timeline" in path.name]
# In nanoseconds, bytes or objects.
UNITS = {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9, "B": 1, "KiB": 2**10, "MiB": 2**20, "": 1}


def name_of(path):
    return f"{path.parent.name}-{path.name}"


@pytest.fixture(params=FILES, ids=name_of)
def path(request):
    return request.param


@pytest.fixture
def released(path):
    return Profile(path.read_bytes())


def summed(pairs):
    sums = Counter()
    for key, value in pairs:
        sums[key] += value
    return sums


def test_the_files_cover_both_languages_and_both_clocks():
    profiles = [Profile(path.read_bytes()) for path in FILES if path.parent.name == "9422b46"]
    covered = {(sample.labels.get("runtime"), profile.types[1][0])
               for profile in profiles for sample in profile.samples}
    assert covered >= {("luajit", "cpu"), ("lua", "wall"), ("ruby", "cpu"), ("ruby", "wall")}


def test_the_second_releases_files_cover_what_it_added():
    profiles = [Profile(path.read_bytes()) for path in FILES if path.parent.name == "1e75fed"]
    with_tasks = {sample.labels["runtime"] for profile in profiles for sample in profile.samples
                  if sample.labels.get("task") == "suspended"}
    assert with_tasks == {"luajit", "ruby"} and len(TIMELINES) >= 2
    assert Counter(profile.types[1][0] for profile in profiles) >= Counter(
        inuse_space=2, alloc_space=1, alloc_objects=1)


def is_timed(profile):
    return profile.types[1][1] == "nanoseconds"


def test_pprof_keeps_every_frame_label_and_value(path, released, tmp_path):
    def contents(profile, value):
        return summed(((*sample.frames, *sorted(sample.labels.items())), getattr(sample, value))
                      for sample in profile.samples)

    report("-o", tmp_path / "again.pb.gz", path)
    again = Profile((tmp_path / "again.pb.gz").read_bytes())
    for value in "count", "nanoseconds":
        assert contents(again, value) == contents(released, value)
    assert (again.types, again.duration) == (released.types, released.duration)
    assert (again.comments, again.mappings[0]) == (released.comments, released.mappings[0])


def test_folded_text_has_every_stack(path, released):
    value = "count" if is_timed(released) else "nanoseconds"
    assert folded(path) == +summed((";".join(sample.names), getattr(sample, value))
                                   for sample in released.samples)


def test_speedscope_has_every_stack(path, released):
    document = json.loads(report("-f", "speedscope", path))
    names = [frame["name"] for frame in document["shared"]["frames"]]
    shown = summed((tuple(names[index] for index in stack), weight)
                   for thread in document["profiles"]
                   for stack, weight in zip(thread["samples"], thread["weights"]))
    assert shown == summed((tuple(sample.names), sample.nanoseconds) for sample in released.samples)


def script_totals(profile):
    """The time under each script function, in percent."""
    return summed((name, 100 * sample.nanoseconds / 1e9 / profile.seconds())
                  for sample in profile.samples
                  for name in {frame.name for frame in sample.script})


def test_the_flame_graph_has_all_the_time_and_every_wide_script_frame(path, released):
    titles = ElementTree.fromstring(report("-f", "flamegraph", path)).findall(".//{*}g/{*}title")
    bars = [re.fullmatch(r"(.*) \(([\d.]+) ?(\w*), [\d.]+%\)", title.text) for title in titles]
    widest = max(float(bar[2]) * UNITS[bar[3]] for bar in bars if bar)
    assert widest / 1e9 == pytest.approx(released.seconds(), rel=0.005)
    wide = {name for name, percent in script_totals(released).items() if percent > 1}
    assert wide and wide <= {bar[1] for bar in bars if bar}


@pytest.mark.parametrize("path", [path for path in FILES if "heap" in path.name], ids=name_of)
def test_a_heaps_table_has_every_path_or_class_with_its_bytes(path, released):
    found = json.loads(report("-j", "--limit", 0, path))
    assert found["total"] == sum(sample.nanoseconds for sample in released.samples)
    assert +summed((row["name"], row["self"]) for row in found["rows"]) == +summed(
        (" > ".join(sample.names), sample.nanoseconds) for sample in released.samples)


@pytest.mark.parametrize("path", TIMELINES, ids=name_of)
def test_a_timeline_has_every_sample_in_its_order(path, released, tmp_path):
    threads = json.loads(report("-f", "firefox", path))["threads"]
    times = [thread["samples"]["time"] for thread in threads]
    assert all(moments == sorted(moments) for moments in times)
    assert sum(map(len, times)) >= released.count()

    middle = f"{released.duration / 2:.3f}"
    halves = [Counter(folded(option, middle, path)) for option in ("--to", "--from")]
    assert all(halves) and halves[0] + halves[1] == folded(path)

    report("-o", tmp_path / "again.pb.gz", path)
    assert folded("--to", middle, tmp_path / "again.pb.gz") == halves[0]


@pytest.mark.parametrize("path", [path for path in FILES if "heap" not in path.name], ids=name_of)
def test_the_summary_has_every_script_function_with_its_share(path, released):
    text = report("--limit", 0, path)
    assert f"{released.count()} samples" in text.splitlines()[0] or not is_timed(released)
    rows = re.findall(r"^ *[\d.]+% .*? ([\d.]+)% .*?  (?:lua|ruby) +(.*)$", text, re.M)
    for name, percent in script_totals(released).items():
        shares = [float(share) for share, label in rows if label.split("  ")[0] == name]
        assert shares, name
        # Functions that share a name but not a file have a row each.
        assert max(shares) - 0.051 <= percent <= sum(shares) + 0.051 * len(shares), name
