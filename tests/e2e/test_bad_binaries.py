"""Small binaries that would cost their reader hours or gigabytes.  Fuzzing seldom makes them."""
import json
import os
import shutil
import struct
import subprocess
import tempfile
import threading
import zlib

import pytest

from support.lspy import LSPY
from support.targets import build

MEGABYTE = 1 << 20


@pytest.fixture
def names(targets):
    """The frames of a program, leaf first, from a dump that must be quick and small."""
    def names(binary, then=lambda: None):
        target = targets.start(binary, ready="ready")
        target.wait_asleep()
        then()
        with tempfile.TemporaryFile() as output:
            dumper = targets.start(LSPY, "dump", "--json", target.pid, stdout=output)
            deadline = threading.Timer(30, dumper.kill)
            deadline.start()
            _, status, usage = os.wait4(dumper.pid, 0)
            deadline.cancel()
            assert status == 0 and usage.ru_maxrss * 1024 < 600 * MEGABYTE
            output.seek(0)
            return [frame["name"] for frame in json.load(output)[0]["threads"][0]["frames"]]
    return names


def with_sections(folder, *flags, **sections):
    binary = shutil.copy(build("unsound.c", *flags), folder)
    for name, content in sections.items():
        (folder / name).write_bytes(content)
        subprocess.run(["objcopy", f"--add-section=.{name}={folder / name}", binary], check=True)
    return binary


@pytest.mark.parametrize("cfi", [
    ".cfi_undefined 100000000",
    ".cfi_undefined 250; .rept 600000; .cfi_escape 0x0a; .endr",  # states to remember
], ids=["huge-register", "many-states"])
def test_cfi(names, cfi):
    found = names(build("unsound.c", f'-DCFI="{cfi}"'))
    assert found[found.index("park") + 1].startswith(("[truncated", "main"))


def unit(entries):
    """DWARF 4.  Its first entry covers all addresses, and those given start at offset 28."""
    body = struct.pack("<HIBBQQ", 4, 0, 8, 1, 1, 1 << 40) + entries + bytes(200)
    return struct.pack("<I", len(body)) + body


ABBREVIATIONS = bytes([
    1, 0x11, 1, 0x11, 0x01, 0x12, 0x07, 0, 0,  # a unit, with an address and a size
    2, 0x39, 1, 0x01, 0x13, 0, 0,  # a namespace, with children and a sibling
    3, 0x2e, 0, 0x55, 0x17, 0, 0,  # a function, with a list of ranges
    0])


def test_dwarf_whose_children_are_also_siblings(names, tmp_path):
    entries = b"".join(struct.pack("<BI", 2, 28 + 5 * (i + 1)) for i in range(100))
    assert "park" in names(with_sections(tmp_path, debug_abbrev=ABBREVIATIONS,
                                         debug_info=unit(entries)))


@pytest.mark.parametrize("size", [0, 1])
def test_dwarf_whose_functions_share_a_long_list_of_ranges(names, tmp_path, size):
    assert "park" in names(with_sections(
        tmp_path, debug_abbrev=ABBREVIATIONS,
        debug_info=unit(struct.pack("<BI", 3, 0) * (500 if size else 200000)),
        debug_ranges=struct.pack("<QQ", 8, 8 + size) * 50000 + bytes(16)))


def packed_zeroes(megabytes):
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    return b"".join(packer.compress(bytes(MEGABYTE)) for _ in range(megabytes)) + packer.flush()


def flag_as_compressed(binary, content):
    """objcopy has no name for this flag."""
    with open(binary, "r+b") as file:
        place = struct.pack("<QQ", (whole := file.read()).index(content), len(content))
        file.seek(whole.rindex(place) - 16)
        file.write(struct.pack("<Q", 0x800))


def test_dwarf_that_unpacks_to_a_thousand_times_its_size(names, tmp_path):
    size, packed = 700 * MEGABYTE, packed_zeroes(700)
    standard = struct.pack("<IIQQ", 1, 0, size, 1) + packed
    binary = with_sections(tmp_path, debug_info=standard)
    flag_as_compressed(binary, standard)
    assert "park" in names(binary)
    os.unlink(binary)
    assert "park" in names(with_sections(tmp_path,
                                         zdebug_info=b"ZLIB" + struct.pack(">Q", size) + packed))


def make_huge(path):
    with open(path, "wb") as file:
        file.write(b"\x7fELF")
        file.truncate(1 << 40)


@pytest.mark.parametrize("make", [os.mkfifo, make_huge])
def test_a_debug_link_to_a_file_without_end(names, tmp_path, make):
    make(tmp_path / "far")
    try:
        assert "park" in names(with_sections(tmp_path, "-Wl,--build-id=none",
                                             gnu_debuglink=b"far\0sum!"))
    finally:
        os.unlink(tmp_path / "far")


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: os.symlink("/dev/zero", path)],
                         ids=["fifo", "folder", "device"])
def test_a_mapped_path_that_is_no_file_now(names, tmp_path, make):
    binary = with_sections(tmp_path)
    assert names(binary, lambda: (os.unlink(binary), make(binary)))[-1] == "_start"
