"""How `record` ends: the answer on a terminal, and no notice that needs no action."""
import os
import pty
import re
import shlex
import subprocess

from support.lspy import FAST, LSPY, lspy, record_enough
from support.packages import program
from support.targets import PATIENCE

SPIN = "local function spin()\n while os.clock() < 0.1 do for _ = 1, 1e5 do end end end spin()"


def on_a_terminal(folder, *options):
    """What lspy says there.  Standard output is a pipe, which must stay the command's."""
    (folder / "spin.lua").write_text(SPIN)
    reader, terminal = pty.openpty()
    try:
        done = subprocess.run([LSPY, "record", *FAST, "--idle", *options, program("luajit"),
                               "-joff", "spin.lua"], cwd=folder, stdout=subprocess.PIPE,
                              stderr=terminal, check=True, timeout=PATIENCE)
        os.write(terminal, b"END")
        said = b""
        while not said.endswith(b"END"):
            said += os.read(reader, 4096)
    finally:
        os.close(reader)
        os.close(terminal)
    return said.decode().replace("\r", "").removesuffix("END"), done.stdout.decode()


def test_the_rows_and_the_next_command(tmp_path):
    said, printed = on_a_terminal(tmp_path, "-o", "#ann's profile.pb.gz")
    step = re.search(r"^lspy: next: lspy (.*)", said, re.M)[1]
    full = lspy(*shlex.split(step, comments=True), cwd=tmp_path).stdout
    share, name = re.search(r"FUNCTION\n +([\d.]+%) +\S+ \S+  (\S+)", said).groups()
    assert re.search(rf"FUNCTION\n +{share} .* {re.escape(name)}", full), (said, full)
    assert re.search(r"YOUR LINE.*\n(.*\n)*.*spin.lua:2$", said, re.M)
    assert not printed and "go tool" not in said


def test_who_gets_no_rows(tmp_path):
    assert on_a_terminal(tmp_path, "-q") == ("", "")
    said, printed = on_a_terminal(tmp_path, "-f", "summary", "-o", "-")
    assert "SELF%" in printed and "SELF%" not in said
    script = lspy("record", *FAST, "--idle", program("luajit"), "spin.lua", cwd=tmp_path)
    assert "SELF%" not in script.stderr and "view it with: lspy report " in script.stderr


def test_nameless_code_below_a_script_needs_no_notice(targets):
    target = targets.start(program("luajit"), "-e", """
        local text = ("a"):rep(1e6) print("ready") io.stdout:flush()
        while true do text:find("a*b", 999000) end""", ready="ready")
    profile = record_enough(target.pid, 50, "--all-frames")
    assert profile.share(lambda s: "+0x" in s.names[-1]) > 0.5
    assert "without a name" not in profile.stderr
