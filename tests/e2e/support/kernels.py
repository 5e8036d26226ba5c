"""Other kernels to run lspy on: simulated ones, and gVisor."""
import functools
import io
import os
import shlex
import subprocess
import tarfile
import tempfile

import pytest

from support import packages
from support.lspy import LSPY
from support.profile import Profile
from support.targets import SOURCES, build

THIN = "schedstat sched syscall io NSpid"
thin_and_bare = pytest.mark.parametrize("hidden", [THIN, f"{THIN} wchan voluntary_ctxt_switches"],
                                        ids=["thin", "bare"])

GVISORS = "bookworm", "trixie"
RUNTIMES = {"luajit": ("luajit", "sandboxed.lua"), "lua": ("lua5.4", "sandboxed.lua"),
            "ruby": ("ruby", "--disable-gems", "sandboxed.rb")}


def simulated(**variables):
    """An environment for lspy; tests/targets/other_kernel.c lists the variables."""
    return {**os.environ, **{name: str(value) for name, value in variables.items()},
            "LD_PRELOAD": str(build("other_kernel.c", "-shared", "-fPIC")),
            "ASAN_OPTIONS": "detect_leaks=0:verify_asan_link_order=0:exitcode=99"}


def words(*command):
    return shlex.join(map(str, command))


def scene(runtime, *arguments):
    """The command of the program that plays the same scenes in each language."""
    interpreter, *options, script = RUNTIMES[runtime]
    return words(packages.program(interpreter), *options, SOURCES / script, *arguments)


def in_function(name):
    """A test of a sample of such a scene."""
    return lambda sample: sample.has(name) or sample.has(f"Object#{name}")


class Files(dict):
    """What a script has left in its folder, by name."""

    def text(self, name):
        return self[name].decode(errors="backslashreplace")

    def profile(self, name="profile"):
        assert name in self, self.text("log")
        profile = Profile(self[name])
        profile.stdout = self.text("out") if "out" in self else ""
        profile.stderr = self.text("log")
        return profile


class Gvisor:
    """A Debian release's runsc.  The sandbox has no network, and sees this machine's files."""

    # `ready FILE` waits until a target has printed that word to the file, and `asleep PID` until
    # it sleeps.
    PRELUDE = ('ready() { until grep -qs ready "$1"; do sleep 0.05; done; }\n'
               'asleep() { until grep -q "^State:.S" "/proc/$1/status"; do sleep 0.05; done; }\n')

    def __init__(self, suite):
        self.runsc = packages.debian(suite, "runsc", dependencies=False).binary("runsc")
        done = self._start("echo started")
        if done.stdout != b"started\n":
            packages.missing(f"runsc cannot start here: {done.stderr.decode()[-500:]}")

    def _start(self, script, lspy=LSPY):
        with tempfile.TemporaryDirectory() as state:
            command = ["timeout", "-s", "KILL", "120", self.runsc, f"--root={state}",
                       "--network=none", "--ignore-cgroups", "do", "bash", "-c", script]
            return subprocess.run(command, input=b"", capture_output=True, cwd="/",
                                  env={**os.environ, "LSPY": str(lspy)})

    def run(self, script, lspy=LSPY):
        """Runs bash in an empty folder, with $LSPY set, and its own output in the file "log".

        What the sandbox writes is thrown away with it, so the folder comes out as an archive.
        """
        archive = "import tarfile, sys; t = tarfile.open(mode='w|', fileobj=sys.stdout.buffer); " \
                  "t.add('.'); t.close()"
        done = self._start(f'cd "$(mktemp -d)"\n{self.PRELUDE}{{\n{script}\n}} >log 2>&1\n'
                           f"{words('/usr/bin/python3', '-S', '-c', archive)}", lspy)
        assert done.stdout, done.stderr
        with tarfile.open(fileobj=io.BytesIO(done.stdout)) as files:
            return Files({os.path.basename(entry.name): files.extractfile(entry).read()
                          for entry in files if entry.isfile()})


gvisor = functools.lru_cache(maxsize=None)(Gvisor)
