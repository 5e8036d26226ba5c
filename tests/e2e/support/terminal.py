"""A command in a real terminal: a tmux server of the test's own."""

import re
import subprocess
import time

from support.packages import program
from support.targets import PATIENCE


class Terminal:
    def __init__(self, folder, *command):
        self.folder = folder
        self.tmux("new-session", "-d", "-x", 100, "-y", 24, "-c", folder, *command)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.tmux("kill-server")

    def tmux(self, *words):
        # A relative name, since the path of a socket must be short.
        command = [program("tmux"), "-u", "-f", "/dev/null", "-S", "tmux.socket", *map(str, words)]
        return subprocess.check_output(command, cwd=self.folder, encoding="utf-8")

    def keys(self, *keys):
        self.tmux("send-keys", "--", *keys)

    def screen(self, *options):
        return self.tmux("capture-pane", "-p", *options)

    def fact(self, name):
        return self.tmux("display-message", "-p", f"#{{{name}}}").strip()

    def wait_for(self, pattern):
        deadline = time.monotonic() + PATIENCE
        while not (found := re.search(pattern, screen := self.screen(), re.M)):
            assert time.monotonic() < deadline, f"no {pattern!r} in\n{screen}"
            time.sleep(0.02)
        return found
