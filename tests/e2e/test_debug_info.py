"""Files, lines and inlined functions of native frames, wherever the debug information is."""

import re
import shutil
import subprocess

import pytest

from support.lspy import having, parked_stacks, record_runs
from support.packages import program
from support.targets import SOURCES, build

SOURCE = SOURCES / "inlined.c"
LINES = {found[1]: number for number, line in enumerate(SOURCE.read_text().splitlines(), 1)
         if (found := re.search(r"/\* in (\w+) \*/", line))}
DETAILED = [(name, str(SOURCE), LINES[name]) for name in ("main", "outer", "middle", "inner")]
PLAIN = ("-g", "-U_FORTIFY_SOURCE")


@pytest.fixture
def own_frames(targets):
    def own_frames(binary, *options):
        profile = parked_stacks(targets.start(binary, ready="ready"), *options)
        return [(frame.name, frame.file, frame.line) for frame in profile.hottest().frames[1:]
                if frame.mapping == str(binary)]
    return own_frames


def run(folder, command):
    subprocess.run(command, shell=True, cwd=folder, check=True)


def split(folder, *flags):
    """Leaves a stripped `inlined`, and `inlined.debug`."""
    shutil.copy(build("inlined.c", *PLAIN, *flags), folder)
    run(folder, "objcopy --only-keep-debug --compress-debug-sections inlined inlined.debug &&"
                "strip inlined")
    return folder / "inlined"


def is_nameless(frames):
    return len(frames) == 2 and all("inlined+0x" in name and not file for name, file, _ in frames)


@pytest.mark.parametrize("compiler, flag", [
    ("gcc", "-gdwarf-4"), ("gcc", "-gdwarf-5"), ("gcc", "-flto"), ("gcc", "-no-pie"),
    pytest.param("clang", "-gdwarf-5", marks=pytest.mark.full),
])
def test_dwarf_in_the_binary(own_frames, compiler, flag):
    assert own_frames(build("inlined.c", *PLAIN, flag, compiler=compiler)) == DETAILED


@pytest.mark.parametrize("unlisted", ["inlined.o", "other.o"])
def test_a_unit_that_the_address_index_leaves_out(own_frames, tmp_path, unlisted):
    (tmp_path / "other.c").write_text("int other(int x) { return x + 1; }")
    run(tmp_path, f"cc -O2 {' '.join(PLAIN)} -c other.c {SOURCE} &&"
                  f"objcopy -R .debug_aranges -R .rela.debug_aranges {unlisted} &&"
                  "cc -o inlined other.o inlined.o")
    assert own_frames(tmp_path / "inlined") == DETAILED


def test_a_debug_file_by_build_id(own_frames, tmp_path):
    binary = split(tmp_path, "-Wl,--build-id=0xabcdef12")
    place = tmp_path / "debug/.build-id/ab/cdef12.debug"
    place.parent.mkdir(parents=True)
    (tmp_path / "inlined.debug").rename(place)
    assert is_nameless(own_frames(binary))
    assert own_frames(binary, "--debug-dir", tmp_path / "debug") == DETAILED


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_debug_link_is_followed_only_to_the_same_build(own_frames, tmp_path, build_id):
    binary = split(tmp_path, f"-Wl,--build-id={build_id}")
    run(tmp_path, "objcopy --add-gnu-debuglink=inlined.debug inlined &&"
                  "mkdir .debug && mv inlined.debug .debug")
    assert own_frames(binary) == DETAILED
    shutil.copy(build("inlined.c", *PLAIN, f"-Wl,--build-id={build_id}", "-Douter=impostor"),
                tmp_path / ".debug/inlined.debug")
    assert is_nameless(own_frames(binary))


def test_mini_debug_info(own_frames, tmp_path):
    binary = split(tmp_path)
    run(tmp_path, "objcopy --strip-debug inlined.debug mini && xz mini && rm inlined.debug &&"
                  "objcopy --add-section .gnu_debugdata=mini.xz inlined")
    assert own_frames(binary) == [("main", "", 0), ("outer", "", 0)]


@pytest.mark.full
def test_dwarf_shared_through_dwz(own_frames, tmp_path):
    for name in "inlined", "twin":
        shutil.copy(build("inlined.c", *PLAIN), tmp_path / name)
    (tmp_path / "debug/.dwz").mkdir(parents=True)
    run(tmp_path, f"{program('dwz')} -m debug/.dwz/common -M /usr/lib/debug/.dwz/common "
                  "inlined twin")
    assert own_frames(tmp_path / "inlined") == [("main", "", 0), ("outer", "", 0)]
    assert own_frames(tmp_path / "inlined", "--debug-dir", tmp_path / "debug") == DETAILED


@pytest.mark.parametrize("command", [
    "objcopy --only-keep-debug inlined debug && objcopy --strip-all --keep-section='.debug_*' debug"
    " && objcopy --strip-debug --add-gnu-debuglink=debug inlined",
    "echo ZLIB_VERSION is new enough > text && objcopy --add-section .about=text inlined",
    pytest.param("cp inlined twin && dwz -5 -m $PWD/shared inlined twin", marks=pytest.mark.full),
], ids=["no symbol table", "text like a header", "debug_sup"])
def test_unusual_dwarf_is_read(own_frames, tmp_path, command):
    shutil.copy(build("inlined.c", *PLAIN), tmp_path)
    run(tmp_path, command)
    assert own_frames(tmp_path / "inlined") == DETAILED


@pytest.mark.parametrize("command, cause", [
    ("objcopy --compress-debug-sections=zstd inlined", "zstd"),
    pytest.param("cp inlined twin && dwz -m $PWD/shared inlined twin && rm shared", "not found",
                 marks=pytest.mark.full),
], ids=["zstd", "missing part"])
def test_dwarf_is_read_or_named_in_a_notice(targets, tmp_path, command, cause):
    shutil.copy(build("inlined.c", *PLAIN), tmp_path)
    run(tmp_path, command)
    profile = parked_stacks(targets.start(tmp_path / "inlined", ready="ready"))
    is_read = profile.hottest().has(*(name for name, _, _ in DETAILED))
    assert is_read != ("inlined has no source lines" in profile.stderr and cause in profile.stderr)


def test_damaged_dwarf_costs_only_the_detail(own_frames, tmp_path):
    shutil.copy(build("inlined.c", *PLAIN), tmp_path)
    (tmp_path / "noise").write_bytes(bytes(i * 37 % 251 for i in range(900)))
    run(tmp_path, "objcopy --update-section .debug_abbrev=noise inlined")
    assert [name for name, _, _ in own_frames(tmp_path / "inlined")] == ["main", "outer"]


def test_an_early_child_keeps_its_lines_however_many_binaries_follow(tmp_path):
    for number in range(40):
        shutil.copy(program("sleep"), tmp_path / f"sleep{number}")
    script = 'sleep 0.2 | "$0"; for i in $(seq 0 39); do ./sleep$i 0.03; done'
    profile = record_runs(having(lambda sample: sample.has("outer")), "-s", "--idle", "--", "sh",
                          "-c", script, build("inlined.c", *PLAIN), cwd=tmp_path)

    assert profile.count(lambda sample: sample.has("main", "outer", "middle", "inner")), profile
