"""Debian's Redmine under puma: a real Rails application for the tests and the benchmark.

To run one by hand, in tests/e2e: /usr/bin/python3 -m support.redmine [--load] [PREFIX...]
It prints the pid and the URLs, and serves until it is interrupted.
"""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from typing import Dict, Iterator, List, Optional, Sequence

from . import packages

PAGES = ["/projects/shop/issues", "/issues/7", "/projects/shop", "/projects/shop/activity"]
PATIENCE = 120

DATABASE_YML = """
production:
  adapter: sqlite3
  database: db/redmine.sqlite3
  pool: 64
  timeout: 5000
"""

SEED = """
require "./config/environment"
ActiveRecord::Migration.verbose = false
ActiveRecord::Base.connection.migration_context.migrate
ActiveRecord::Base.descendants.each(&:reset_column_information)
Redmine::DefaultData::Loader.load("en")
Setting.notified_events = []
User.current = author = User.find_by!(login: "admin")
project = Project.create!(name: "Shop", identifier: "shop", is_public: true,
                          description: "The *shop* and its stock.")
60.times do |number|
  issue = Issue.create!(project: project, author: author, subject: "Order #{number} is late",
                        tracker: project.trackers[number % project.trackers.size],
                        description: "h2. Steps\\n\\n# Open the *basket*\\n# Pay, as in #1\\n")
  3.times do |note|
    issue.reload.init_journal(author, "Seen _again_ on day #{note}.")
    issue.update!(done_ratio: 10 * (note + 1))
  end
end
"""

WRK_SCRIPT = """
local pages, turn = { %s }, 0
function request()
  turn = turn %% #pages + 1
  return wrk.format(nil, pages[turn])
end
"""


@dataclass(frozen=True)
class Server:
    process: "subprocess.Popen[bytes]"  # puma, or the prefix's command
    pid: int  # puma's
    address: str  # such as "http://127.0.0.1:40123"
    log: Path  # what both have printed

    @property
    def urls(self) -> List[str]:
        return [self.address + page for page in PAGES]

    def check_pages(self) -> None:
        """The first call also compiles the pages' templates."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for url in self.urls:
            with opener.open(url, timeout=PATIENCE) as answer:
                # A page that needs a login redirects to one that answers 200.
                assert (answer.status, answer.url) == (200, url)


@dataclass
class Load:
    """wrk's figures, which are known once the load has ended."""

    requests: int = 0
    per_second: float = 0


def _tree() -> packages.Tree:
    return packages.debian("bookworm", "redmine", "redmine-sqlite", "puma")


def _environment() -> Dict[str, str]:
    return {**_tree().gem_env(), "RAILS_ENV": "production", "BUNDLE_WITHOUT": "test",
            "SECRET_KEY_BASE": "0" * 64}


def _install(folder: Path) -> None:
    """Does what the package's scripts would, inside `folder`."""
    tree = _tree()
    application = folder / "redmine"
    links_to_the_system = shutil.ignore_patterns("Gemfile.lock", "database.yml", "instances")
    shutil.copytree(tree.root / "usr/share/redmine", application, symlinks=True,
                    ignore=links_to_the_system)
    for name in "log", "tmp", "files":
        (application / "instances/default" / name).mkdir(parents=True)
    (application / "instances/default/config").mkdir()
    for config in "config", "instances/default/config":
        (application / config / "database.yml").write_text(DATABASE_YML)
    # Debian's Gemfile looks for the database's adapter at a fixed path.
    (application / "Gemfile.local").write_text('gem "sqlite3"\ngem "puma"\n')
    (folder / "seed.rb").write_text(SEED)
    subprocess.run([*tree.command("ruby"), folder / "seed.rb"], cwd=application,
                   env=_environment(), check=True)


@contextlib.contextmanager
def _ended(process: "subprocess.Popen[bytes]") -> Iterator[None]:
    """Asks first, so that a profiler in front of puma saves its profile."""
    try:
        yield
    finally:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(PATIENCE)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _await_address(process: "subprocess.Popen[bytes]", log: Path, workers: int) -> str:
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline and process.poll() is None:
        text = log.read_text(errors="replace")
        found = re.search(r"Listening on (\S+)\n.*Use Ctrl-C", text, re.S)
        if found and text.count(") booted") >= workers:
            return found[1]
        time.sleep(0.01)
    raise AssertionError(f"Redmine did not start:\n{log.read_text(errors='replace')}")


@contextlib.contextmanager
def serve(prefix: Sequence[object] = (), threads: int = 4, workers: int = 0,
          env: Optional[Dict[str, str]] = None) -> Iterator[Server]:
    """puma on loopback, with a database of its own.  It has served no page yet.

    `prefix` goes before the command, as in ("lspy", "record", "-o", "/tmp/boot.pb.gz", "--").
    """
    tree = _tree()
    installed = packages.cached("redmine/bookworm", _install) / "redmine"
    with tempfile.TemporaryDirectory() as scratch:
        application, log, pid_file = (Path(scratch, name) for name in ("redmine", "log", "pid"))
        shutil.copytree(installed, application, symlinks=True)
        command = [*prefix, *tree.command("ruby"), tree.binary("puma"), "--pidfile", pid_file,
                   "-t", f"{threads}:{threads}", "-e", "production", "-b", "tcp://127.0.0.1:0"]
        if workers:
            command += ["--preload", "-w", workers]
        with log.open("w") as output:
            process = subprocess.Popen([str(word) for word in command], cwd=application,
                                       env={**_environment(), **(env or {})},
                                       stdin=subprocess.DEVNULL, stdout=output, stderr=output,
                                       start_new_session=True)
        with _ended(process):
            address = _await_address(process, log, workers)
            yield Server(process, int(pid_file.read_text()), address, log)


@contextlib.contextmanager
def load(server: Server, connections: int = 4) -> Iterator[Load]:
    """Requests the pages in turn, as fast as they come.  Every answer must be a success."""
    server.check_pages()
    result = Load()
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(WRK_SCRIPT % ", ".join(f'"{page}"' for page in PAGES))
        script.flush()
        command = [packages.program("wrk"), "-t1", f"-c{connections}", "-d24h",
                   f"--timeout={PATIENCE}s", "-s", script.name, server.address]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as wrk:
            try:
                yield result
            finally:
                wrk.send_signal(signal.SIGINT)
            report = wrk.communicate()[0]
    figures = re.search(r"(\d+) requests in.*Requests/sec: *(\S+)", report, re.S)
    assert figures and "Non-2xx" not in report, report
    result.requests, result.per_second = int(figures[1]), float(figures[2])


def main(arguments: List[str]) -> None:
    loaded = arguments[:1] == ["--load"]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), serve(arguments[loaded:]) as server:
        with load(server) if loaded else contextlib.nullcontext():
            print(server.pid, *server.urls, sep="\n", flush=True)
            server.process.wait()


if __name__ == "__main__":
    main(sys.argv[1:])
