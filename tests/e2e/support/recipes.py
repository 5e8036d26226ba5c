"""The commands of docs/recipes.md, and the recordings of Redmine that they read."""
import json
import os
import re
import shlex
import shutil
from collections import Counter
from pathlib import Path

from support import redmine
from support.lspy import LSPY, Recording, having, record_file
from support.profile import Profile
from support.report import report
from support.targets import SOURCES, Targets
from support.terminal import Terminal

RECIPES = Path(__file__).resolve().parents[3] / "docs/recipes.md"
RATE = ("-r", 499, "--max-overhead", 100)


def is_in_a_request(sample):
    return sample.has("Puma::Request#handle_request")


def waits_for_gvl(sample):
    return sample.labels.get("wait") == "gvl"


def record_redmine(folder, samples, rounds):
    """Leaves the files that the recipes read in `folder`, and top's screen.

    Those of a diff each hold `rounds` requests for every page.
    """
    fault = {"RUBYOPT": f"-r{SOURCES}/ruby/slow_redmine.rb", "SLOW_FLAG": str(folder / "flag")}

    def record(name, options, *tests):
        record_file(folder / name, having(*tests, samples=samples), *RATE, *options, "-p",
                    server.pid, seconds=samples / 400)

    def record_equal_work(name):
        with Targets() as targets:
            recording = Recording(targets, "-q", *RATE, "-p", server.pid)
            for _ in range(rounds):
                server.check_pages()
            recording.finish()
            shutil.copy(recording.path, folder / name)

    with redmine.serve((LSPY, "record", *RATE, "-o", folder / "boot.pb.gz", "--"), env=fault):
        pass
    with redmine.serve(env=fault) as server:
        with redmine.load(server):
            record("wall.pb.gz", ["--idle"], lambda s: is_in_a_request(s) and waits_for_gvl(s))
            record("requests.pb.gz", ["--tasks"], lambda s: s.has("IssuesController#index"),
                   lambda s: any("app/views/issues/show" in frame.file for frame in s.script[-3:]))
            record("cpu.pb.gz", [], lambda s: is_in_a_request(s) and s.has("[gc]"),
                   lambda s: s.has("sqlite3_step"), lambda s: s.has("String#gsub"))
            with Terminal(folder, LSPY, "top", "-p", server.pid, *RATE) as terminal:
                terminal.wait_for(rf"^\d{{{len(str(samples))},}} samples")
                (folder / "top").write_text(terminal.screen())
        server.check_pages()
        record_equal_work("after.pb.gz")
        record_equal_work("again.pb.gz")
        (folder / "flag").touch()
        record_equal_work("before.pb.gz")
    return folder


def answer(folder, question, *options, step=0):
    recipe = re.search(rf"^## {re.escape(question)}$(.*?)(^## |\Z)", RECIPES.read_text(),
                       re.M | re.S)[1]
    command = re.findall(r"^lspy report (.*?)(?: +# .*)?$", recipe, re.M)[step]
    return report(*shlex.split(command), *options, cwd=folder)


def table(folder, question, step=0):
    return json.loads(answer(folder, question, "-j", step=step))


def summed(samples, key):
    sums = Counter()
    for sample in samples:
        sums[key(sample)] += sample.nanoseconds
    del sums[None]
    return sums


def gvl_wait_share(folder):
    """By the tests' own reader."""
    return Profile((folder / "wall.pb.gz").read_bytes()).time_share(waits_for_gvl, is_in_a_request)


def boot_files(folder):
    """The time under each file, by the recipe."""
    return {os.path.basename(row["file"]): row["total"]
            for row in reversed(table(folder, "Which file slows the boot?")["rows"])
            if row["role"] == "function"}
