"""Changing the code that lspy reads, behind the back of the process that runs it."""
import re
import subprocess

from support import packages

TRAP = b"\xcc\xcc\x20\xd4"  # on either CPU


def disassemble(binary, *options):
    return subprocess.check_output([packages.program("objdump"), "-F", *options, binary], text=True)


def gut(binary, functions, code=TRAP):
    """Puts a file in its place in which those functions start with `code`.  A process that has
    mapped the old one runs on, and lspy reads the new one, since it has the same build id."""
    data = bytearray(binary.read_bytes())
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", binary], text=True)
    for function in functions:
        address = int(re.search(rf"^(\w+) T {function}(@|$)", symbols, re.M)[1], 16)
        listing = disassemble(binary, "-d", f"--start-address={address}",
                              f"--stop-address={address + 4}")
        at = int(re.search(r"File Offset: (\w+)\):", listing)[1], 16)
        data[at:at + len(code)] = code
    binary.unlink()
    binary.write_bytes(data)
