"""`lspy stalls` on real loops.  A busy machine can add stalls, and lengthen them."""
import json
import re
import socket
import time

import pytest

from support import services, sidekiq
from support.lspy import LSPY, lspy, wait_for_ticks
from support.luajit_builds import BUILDS
from support.packages import program
from support.profile import Profile
from support.targets import PATIENCE, SOURCES, wait_until

# A length may be too long by a period at each end.
SLACK = 0.011


class Watcher:
    def __init__(self, targets, folder, pid, *options):
        self.log = folder / "stalls"
        with self.log.open("wb") as log:
            self.process = targets.start(LSPY, "stalls", "-q", "--max-overhead", 100, *options, pid,
                                         stdout=log)
        wait_for_ticks(self.process, 5)

    def stalls(self):
        """So far: each is a line of its own."""
        lines = self.log.read_text().split("\n")[1:-1]
        return [json.loads(line.lstrip(",")) for line in lines if line != "]}"]

    def provoke(self, action, is_wanted):
        """Repeats the action until it has given such a stall, which lies within its time."""
        def find():
            start = time.time()
            action()
            end = time.time()
            time.sleep(0.05)
            return next((stall for stall in self.stalls() if is_wanted(stall)
                         and start - SLACK <= stall["start"] / 1e9
                         and 0.05 < stall["duration"] / 1e9
                         and (stall["start"] + stall["duration"]) / 1e9 <= end + SLACK), None)

        return wait_until(find, "the stall")

    def finish(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0
        return self.log.read_text()


def has_frame(name):
    return lambda stall: any(name in frame["name"] for frame in stall["frames"])


def longest_with_a_cpu(stalls):
    return max(((stall["duration"] - stall["queued"]) / 1e9 for stall in stalls), default=0)


def is_at(service, comment):
    line = service.line_of(comment)
    return lambda stall: any(frame["line"] == line and "service." in frame["file"]
                             for frame in stall["frames"])


@pytest.mark.full
@pytest.mark.parametrize("host", ["nginx", "tarantool"])
def test_a_blocking_call_is_a_stall_and_yielding_is_none(targets, tmp_path, host):
    service = services.HOSTS[host](targets, tmp_path)
    watcher = Watcher(targets, tmp_path, service.pid, "-j", "-o", tmp_path / "stalls.pb.gz")
    shell = watcher.provoke(lambda: service.call("shell", 0.15), has_frame("os.execute"))
    watcher.provoke(lambda: service.call("spin", 0.15), is_at(service, "spin"))
    service.call("share", 0.6)
    stalls = json.loads(watcher.finish())["stalls"]
    profile = Profile((tmp_path / "stalls.pb.gz").read_bytes())

    assert (shell["pid"], shell["cause"]["line"]) == (service.pid, service.line_of("shell"))
    assert shell["endpoint"] and shell["endpoint"] == (service.endpoint or shell["endpoint"])
    assert longest_with_a_cpu(filter(is_at(service, "share"), stalls)) < 0.5
    assert sum(sample.nanoseconds for sample in profile.samples) == sum(
        stall["duration"] for stall in stalls)


@pytest.mark.full
def test_redis_stalls_in_a_script_and_in_a_command(targets, tmp_path):
    service = services.in_redis(targets, tmp_path)
    watcher = Watcher(targets, tmp_path, service.pid, "-j")

    def pad():
        with socket.create_connection(("127.0.0.1", service.port)) as client:
            client.sendall(b"mset a %s b %s\r\nlcs a b len\r\n" % (b"x" * 5000, b"y" * 5000))
            client.shutdown(socket.SHUT_WR)
            client.makefile("rb").read()

    # First, so that no script has been seen to run.
    watcher.provoke(pad, has_frame("lcsCommand"))
    watcher.provoke(lambda: service.call("spin", 0.15), lambda stall: stall["endpoint"] == "spin")


@pytest.mark.full
def test_neovim_stalls_while_it_is_deaf(targets, tmp_path):
    build = BUILDS["neovim"]()
    editor = targets.start(*build.command[:-4], "-c", f"luafile {SOURCES}/luajit/orders.lua",
                           "--listen", tmp_path / "socket", env=build.env, ready="ready")
    watcher = Watcher(targets, tmp_path, editor.pid, "-j")

    def order(command):
        editor.send_line(command)
        editor.read_until("done")

    watcher.provoke(lambda: order("call system('sleep 0.15')"), has_frame("system"))
    watcher.provoke(lambda: order("lua vim.wait(150)"), has_frame("wait"))
    # Each has ended, so an editor that waits is in none.
    assert any(stall["whole"] for stall in json.loads(watcher.finish())["stalls"])


def test_a_ruby_thread_that_keeps_the_gvl_stalls_the_others(targets, tmp_path):
    script = SOURCES / "ruby/hog.rb"
    process = targets.start(program("ruby"), script, ready="ready")
    watcher = Watcher(targets, tmp_path, process.pid, "-j")

    def order(name):
        process.send_line(name)
        process.read_until("done")

    watcher.provoke(lambda: order("in_ruby"), has_frame("in_ruby"))
    stall = watcher.provoke(lambda: order("in_c"), has_frame("in_c"))
    order("asleep")

    assert "Fiddle" in script.read_text().splitlines()[stall["cause"]["line"] - 1]
    assert longest_with_a_cpu(
        filter(has_frame("asleep"), json.loads(watcher.finish())["stalls"])) < 0.4


@pytest.mark.full
def test_the_text_has_a_line_for_each_stall_and_a_table(targets, tmp_path):
    server = sidekiq.redis(targets, tmp_path)
    watcher = Watcher(targets, tmp_path, server.process.pid, "--over", "20ms")
    server.ask("config", "set", "busy-reply-threshold", 200)
    targets.start(*server.client("redis-cli", "eval", "while true do end", 0),
                  env=server.tree.env())

    wait_until(lambda: "BUSY" in server.ask("ping") and server.ask("script", "kill") == "OK")
    wait_until(lambda: "user_script" in watcher.log.read_text())
    assert re.search(r"LENGTH.*CAUSE\n(.*\n)*\d\d:\d\d:\d\d.\d{3} .* \w{40} .*user_script:1.*\n"
                     r"(.*\n)* STALLS +TOTAL +LONGEST +CAUSE\n", watcher.finish())


def test_a_program_without_a_loop_is_refused(targets):
    sleeper = targets.start("sleep", PATIENCE)

    assert "no event loop" in lspy("stalls", sleeper.pid, status=5).stderr
    assert "needs a process" in lspy("stalls", status=2).stderr
    assert "-r 40" in lspy("stalls", "-r", 5, "--over", "100ms", sleeper.pid, status=2).stderr
