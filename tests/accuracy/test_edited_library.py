"""After an edit of a real library, only the function that became slower is significant."""
import re
import subprocess
from pathlib import Path

from support.lspy import lspy
from support.packages import program
from support.report import rows

# Branchy code with dozens of functions: LuaJIT's disassembler, at work on its own program.
DRIVER = """
local library = require("library")
local file = assert(io.open("/proc/self/exe", "rb"))
file:seek("set", math.floor(file:seek("end") / 4))
local code, size = file:read(8000), 0
while os.clock() < 15 do
  ROUND_BEGAN = os.clock()
  library.disass64(code, 0, function(line) size = size + #line end)
  library.regname64(1)
end
"""
# It adds 3%, by which every other share falls too little to count.
SLOWER = """local now, sum = os.clock(), 0
  while os.clock() - now < 0.03 * (now - ROUND_BEGAN) do for i = 1, 3000 do sum = sum + i end end
"""


def edit(source):
    moved = re.search(r"^local function getmrm.*?^end\n", source, re.M | re.S)[0]
    first, slower = "local function putop", "local function regname64(r)\n"
    source = source.replace(moved, "").replace(first, moved + first)
    source = source.replace(slower, slower + SLOWER)
    return re.sub("^local function", "-- One more line.\nlocal function", source, flags=re.M)


def test_only_the_slower_function_is_significant(tmp_path):
    path = subprocess.check_output(
        [program("luajit"), "-e", "io.write(package.searchpath('jit.dis_x86', package.path))"])
    original = Path(path.decode()).read_text()
    (tmp_path / "driver.lua").write_text(DRIVER)
    for name, source in ("before", original), ("after", edit(original)):
        (tmp_path / "library.lua").write_text(source)
        lspy("record", "-r", 499, "-o", f"{name}.pb.gz", "luajit", "-joff", "driver.lua",
             cwd=tmp_path)

    table = rows("--app", "--diff", tmp_path / "before.pb.gz", tmp_path / "after.pb.gz")
    assert [row["name"].split()[0] for row in table if row["significant"]] == ["library.regname64"]
    assert any("getmrm" in row["name"] and row["self"] and row["base_self"] for row in table)
