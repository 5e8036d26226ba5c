"""The builds of Ruby that the tests run on, each with a stripped libruby."""

import atexit
import functools
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Dict, List, Optional, Tuple

import pytest

from . import packages
from .lspy import having, record_file
from .targets import Targets

PROGRAMS = Path(__file__).resolve().parents[2] / "targets/ruby"

# Followed by a number, this code uses that many seconds of CPU time.
SPIN = ("clock = -> { Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) }; start = clock.()\n"
        "(i = 0; i += 1 while i < 20000) while clock.() - start < ")

# Compile at the second call, so that short programs run as JIT code.
JIT_OPTIONS = {
    "interpreter": [],
    "yjit": ["--yjit", "--yjit-call-threshold=2"],
    "yjit-perf": ["--yjit", "--yjit-call-threshold=2", "--yjit-perf=fp"],
    "zjit": ["--zjit", "--zjit-call-threshold=2"],
    "rjit": ["--rjit", "--rjit-call-threshold=2"],
    "mjit": ["--mjit", "--mjit-wait", "--mjit-call-threshold=2"],
    "mjit-3.1": ["--mjit", "--mjit-wait", "--mjit-min-calls=2"],
    "mjit-2": ["--jit", "--jit-wait", "--jit-min-calls=2"],
}

# "host" is the distribution's own, "lto" is built from Debian 12's source, and numbers are
# conda-forge's.
JITS = {
    "host": ["yjit", "mjit-3.1"],
    "bookworm": ["yjit", "mjit-3.1"],
    "trixie": [],
    "lto": ["yjit"],
    "2.6.5": [],
    "2.6.6": ["mjit-2"],
    "2.7.2": ["mjit-2"],
    "3.2.2": ["mjit"],
    "3.3.6": ["yjit", "rjit"],
    "3.4.8": ["yjit", "yjit-perf", "rjit"],
    "4.0.5": ["yjit", "zjit"],
    "4.0.6": ["yjit", "zjit"],
}

# Fields are named after the members of these structs.
STRUCTS = {
    "ec": "rb_execution_context_struct",
    "thread": "rb_thread_struct",
    "vm": "rb_vm_struct",
    "ractor": "rb_ractor_struct",
    "control_frame": "rb_control_frame_struct",
    "iseq": "rb_iseq_struct",
    "body": "rb_iseq_constant_body",
    "method_entry": "rb_method_entry_struct",
    "method_definition": "rb_method_definition_struct",
}


@dataclass(frozen=True)
class Ruby:
    start: List[str]
    env: Dict[str, str]
    library: Path
    headers: List[Path]
    version: Tuple[int, ...]
    jit: str = "interpreter"

    def command(self, program: str) -> List[str]:
        return self.start + JIT_OPTIONS[self.jit] + [str(PROGRAMS / program)]

    def evaluate(self, code: str, *options: str) -> str:
        return subprocess.run(self.start + [*options, "-e", code], env=self.env, check=True,
                              capture_output=True, text=True).stdout

    def with_library(self, library: Path) -> "Ruby":
        return replace(self, library=library, env={**self.env, "LD_PRELOAD": str(library)})


def _host() -> Ruby:
    start = [packages.program("ruby"), "--disable-gems"]
    script = ("require 'rbconfig'; puts RUBY_VERSION, "
              "RbConfig::CONFIG.values_at('libdir', 'archlibdir', 'LIBRUBY_SO', 'rubyhdrdir', "
              "'rubyarchhdrdir')")
    version, *folders, library, headers, arch_headers = subprocess.check_output(
        start + ["-e", script], text=True).splitlines()
    path = next(path for folder in folders if (path := Path(folder, library)).exists())
    return Ruby(start, dict(os.environ), path, [Path(headers), Path(arch_headers)],
                _numbers(version))


def _debian(suite: str) -> Ruby:
    tree = packages.debian(suite, "ruby", "ruby-dev")
    library = max(tree.libraries.glob("libruby-*.so.*.*.*"))
    headers = [*tree.root.glob("usr/include/ruby-*"), *tree.root.glob("usr/include/*/ruby-*")]
    return Ruby(tree.command("ruby") + ["--disable-gems"], tree.env(), library, headers,
                _numbers(library.name.split(".so.")[1]))


# lspy reads nothing of these parts of Ruby, so optimising them would only slow the build.
UNREAD_PARTS = ("addr2line ast bignum complex dir file io_buffer marshal math node pack parse "
                "process random rational regcomp regexec regparse sprintf strftime time transcode "
                "util").split()


def _lto() -> Ruby:
    ruby = _debian("bookworm")
    name = ruby.library.name

    def build(folder: Path) -> None:
        source = folder / "source"
        shutil.copytree(packages.debian_source("bookworm", "ruby3.1"), source)
        # As in a cross build, Debian's Ruby stands in for miniruby, which saves a second long link.
        no_miniruby = ["cppflags=-DCROSS_COMPILING", "CROSS_COMPILING=yes", "PREP=",
                       f"MINIRUBY={shlex.join(ruby.start)} -I."]
        make = ["make", f"-j{os.cpu_count()}", *no_miniruby]
        # Given to configure, the flag would slow each of its hundreds of trial links.
        lto = "ARCH_FLAG=-flto=auto"
        for command in (["./configure", "--enable-shared", "--with-soname=ruby-3.1",
                         "optflags=-O2", "debugflags="],
                        [*make, "optflags=-O0", *(f"{part}.o" for part in UNREAD_PARTS)],
                        [*make, name, lto],
                        ["strip", "-o", f"../{name}", name]):
            subprocess.run(command, cwd=source, env=ruby.env, check=True, stdout=subprocess.DEVNULL)
        shutil.rmtree(source)

    return ruby.with_library(packages.cached("ruby/lto", build) / name)


def _conda(version: str) -> Ruby:
    prefix = packages.conda(f"ruby={version}")
    original = prefix / f"lib/libruby.so.{version}"

    # libruby finds its standard library, and what it links to, relative to itself.
    def strip(folder: Path) -> None:
        (folder / "lib").mkdir()
        (folder / "include").symlink_to(prefix / "include")
        for entry in (prefix / "lib").iterdir():
            if not entry.name.startswith("libruby"):
                (folder / "lib" / entry.name).symlink_to(entry)
        copy = folder / "lib" / original.name
        subprocess.run(["strip", "-o", copy, original], check=True)
        # MJIT runs the compiler that built Ruby, by a path that only that machine had.
        compiler = packages.program("cc").encode()
        copy.write_bytes(re.sub(rb"(?<=\0)/[\w/.]+/bin/[\w-]+-linux-gnu-cc\0",
                                lambda path: compiler.ljust(len(path[0]), b"\0"),
                                copy.read_bytes()))

    library = packages.cached(f"ruby/conda-{version}", strip) / "lib" / original.name
    headers = [*prefix.glob("include/ruby-*"), *prefix.glob("include/ruby-*/*-linux*")]
    ruby = Ruby([str(prefix / "bin/ruby"), "--disable-gems"], dict(os.environ), original, headers,
                _numbers(version))
    return ruby.with_library(library)


def _numbers(version: str) -> Tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", version))


def _with_extension(ruby: Ruby, name: str) -> Ruby:
    source = PROGRAMS / "sandwich.c"

    def build(folder: Path) -> None:
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", folder / "sandwich.so", source,
                        *(f"-I{path}" for path in ruby.headers)], check=True)

    folder = packages.cached(f"ruby/sandwich-{name}-{source.stat().st_mtime_ns}", build)
    return replace(ruby, start=ruby.start + [f"-I{folder}"])


@functools.lru_cache(maxsize=None)
def get(name: str, jit: str = "interpreter") -> Ruby:
    if jit != "interpreter":
        ruby = get(name)
        question = f"print RubyVM::{jit[:4].upper()}.enabled?"
        answer = subprocess.run([*ruby.start, *JIT_OPTIONS[jit], "-e", question], env=ruby.env,
                                capture_output=True, text=True)
        if name == "host" and answer.stdout != "true":
            pytest.skip(f"this distribution's Ruby has no {jit}")
        assert answer.stdout == "true", answer.stderr
        # MJIT leaves large files behind when it is killed.
        scratch = tempfile.TemporaryDirectory()
        atexit.register(scratch.cleanup)
        return replace(ruby, jit=jit, env={**ruby.env, "TMPDIR": scratch.name})
    if name in ("host", "lto"):
        return _with_extension(_host() if name == "host" else _lto(), name)
    return _with_extension(_conda(name) if name[0].isdigit() else _debian(name), name)


def record_gvl_waits(path, *options):
    """The wall time of the distribution's Ruby, in which a query waits for threads that run."""
    def waits(sample):
        return sample.has("Object#query") and sample.labels.get("wait") == "gvl"

    with Targets() as targets:
        process = targets.start(packages.program("ruby"), "--disable-gems", PROGRAMS / "starved.rb")
        record_file(path, having(waits), "-r", 199, "--idle", *options, "-p", process.pid,
                    seconds=0.8)
    return path


def members(layout):
    for name in layout:
        struct, _, member = name.partition(".")
        if struct in STRUCTS:
            yield name, STRUCTS[struct], "body.cfunc" if member == "cfunc" else member


def offsets_in_c(layout):
    return {name: f"__builtin_offsetof(struct {struct}, {member})"
            for name, struct, member in members(layout)}


def assert_compiler_agrees(compiler, header, layout, wanted):
    """`wanted` has a C expression for some of the layout's fields."""
    source = f'#include "{header}"\n' + "".join(
        f'_Static_assert({value} == {layout[name]}, "{name}");\n' for name, value in wanted.items())
    done = subprocess.run([compiler, "-fsyntax-only", "-w", "-xc", "-"], input=source, text=True,
                          capture_output=True)
    assert done.returncode == 0, done.stderr


def _host_suite() -> Optional[str]:
    release = Path("/etc/os-release")
    found = re.search(r"^VERSION_CODENAME=(\w+)", release.read_text() if release.exists() else "",
                      re.M)
    return found and found[1]


def each(*wanted: str, jits: bool = True):
    """Runs a test on builds such as "3.4.8" or "3.4.8+yjit", by default on them all.

    The test gets the build as its argument `ruby`, fetched only when the test runs.
    """
    wanted = wanted or tuple(
        name + suffix for name in JITS if name != _host_suite()
        for suffix in [""] + [f"+{jit}" for jit in JITS[name] if jits])
    parametrize = pytest.mark.parametrize("ruby", [
        pytest.param(name, marks=[] if name in ("host", "host+yjit") else [pytest.mark.full])
        for name in wanted])

    def decorate(test):
        @functools.wraps(test)
        def run(ruby: str, **fixtures):
            test(ruby=get(*ruby.split("+")), **fixtures)

        return parametrize(run)

    return decorate
