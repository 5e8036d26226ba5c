"""Programs are called what `ps` calls them, and workers by their titles."""
import json
import re
from pathlib import Path

from support import packages
from support.lspy import FAST, having, lspy, lspy_sampled, record_enough, record_file

SPIN = "print('ready') io.stdout:flush() while true do end"


def heading(*arguments, seconds=0.2):
    """The program's name in the summary."""
    summary = lspy_sampled("record", *FAST, "-q", "-f", "summary", "-o", "-", *arguments,
                           seconds=seconds).stdout
    return summary.partition(":")[0]


def dumped(pid):
    [process] = json.loads(lspy("dump", "-j", pid).stdout)
    return process


def test_a_program_has_the_name_of_the_link_that_started_it(targets, tmp_path):
    link = tmp_path / "a-server-with-a-long-name"
    link.symlink_to(packages.program("lua5.4"))
    target = targets.start(link, "-e", SPIN, ready="ready")
    record_file(tmp_path / "saved.pb.gz", having(), "-p", target.pid)

    assert lspy("report", tmp_path / "saved.pb.gz").stdout.startswith(link.name + ":")
    assert dumped(target.pid)["name"] == link.name


def test_a_program_behind_the_loader_has_its_own_name(targets):
    lua = Path(packages.program("lua5.4")).resolve()
    loader = re.search(rb"/lib[\w/-]*/ld-[\w.-]+", lua.read_bytes())[0].decode()
    target = targets.start(loader, "--library-path", "/nowhere", lua, "-e", SPIN, ready="ready")

    assert heading("-p", target.pid) == "lua5.4"
    assert dumped(target.pid)["program"] == str(lua)


def test_a_wrapper_gives_way_to_what_it_executes():
    script = 'i=0; while [ $i -lt 30000 ]; do i=$((i + 1)); done; exec "$0" -e "$1"'

    assert heading("--", "sh", "-c", script, packages.program("lua5.4"),
                   "while os.clock() < 0.3 do end", seconds=600) == "lua5.4"


def test_a_title_is_shown_without_the_options_that_it_repeats(targets):
    target = targets.start(packages.program("ruby"), "--disable-gems", "-e", """
        Process.setproctitle("shop: worker 3 --password=secret")
        puts "ready"; $stdout.flush; loop {}""", ready="ready")
    profile = record_enough(target.pid, 20)

    assert {sample.labels["process_title"] for sample in profile.samples} == {"shop: worker 3"}
    assert dumped(target.pid)["title"] == "shop: worker 3"
    assert '"shop: worker 3"' in lspy("dump", target.pid).stdout


def test_a_plain_command_line_is_no_title(targets):
    target = targets.start(packages.program("lua5.4"), "-e", SPIN, ready="ready")

    assert "process_title" not in record_enough(target.pid, 20).hottest().labels
