"""The LuaJIT builds and hosts that the tests run, each fetched or compiled on first use."""

import os
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Dict, List

import pytest

from support import packages

SCRIPTS = Path(__file__).resolve().parents[2] / "targets" / "luajit"


@dataclass
class Build:
    """`command` runs the Lua file that replaces the `{}` in one of its words."""

    binary: Path
    command: List[str]
    env: Dict[str, str] = field(default_factory=lambda: dict(os.environ))

    def running(self, script: Path) -> List[str]:
        return [word.replace("{}", str(script)) for word in self.command]


def _standalone(binary: Path) -> Build:
    modules = [binary.parent, *binary.parents[1].glob("share/luajit*")]
    path = "".join(f"{folder}/?.lua;" for folder in modules) + ";"
    return Build(binary, [str(binary), "{}"], {**os.environ, "LUA_PATH": path})


def system() -> Build:
    return _standalone(Path(packages.program("luajit")))


def _debian(suite: str, package: str, program: str, *arguments: str) -> Build:
    tree = packages.debian(suite, package)
    return Build(tree.binary(program), tree.command(program) + list(arguments), tree.env())


def _neovim() -> Build:
    build = _debian("bookworm", "neovim", "nvim", "--headless", "-u", "NONE", "-i", "NONE", "-n",
                    "-c", "luafile {}", "-c", "quit")
    build.env["VIMRUNTIME"] = str(build.binary.parents[1] / "share/nvim/runtime")
    return build


def source_tree(name: str, *variables: str) -> Path:
    """The src folder of Debian's source package, built with debug information."""

    def fill(folder: Path) -> None:
        shutil.copytree(packages.debian_source("bookworm", "luajit"), folder / "luajit")
        subprocess.run(["make", "-C", folder / "luajit/src", f"-j{os.cpu_count()}", "luajit",
                        "BUILDMODE=static", "CCDEBUG=-g", "HOST_CFLAGS=-O0 -g0 -fno-lto",
                        *variables], check=True, capture_output=True)

    return packages.cached(f"luajit/{name}", fill) / "luajit/src"


SOURCE_BUILDS = {
    "O0": ["CCOPT=-O0"],
    "Os": ["CCOPT=-Os"],
    "lto": ["CCOPT=-O2", "TARGET_FLAGS=-flto"],
    "clang": ["CCOPT=-O1", "CC=clang", "TARGET_CFLAGS=-gdwarf-4"],
    "no-gc64": ["CCOPT=-O1", "XCFLAGS=-DLUAJIT_DISABLE_GC64"],
}


def with_symbols(name: str) -> Path:
    return source_tree(name, *SOURCE_BUILDS[name]) / "luajit"


def _stripped(name: str) -> Build:
    binary = with_symbols(name)

    def fill(folder: Path) -> None:
        subprocess.run(["strip", "-o", folder / "luajit", binary], check=True)
        shutil.copytree(binary.parent / "jit", folder / "jit")

    return _standalone(packages.cached(f"luajit/{name}-stripped", fill) / "luajit")


BUILDS: Dict[str, Callable[[], Build]] = {
    "system": system,
    "debian11": lambda: _debian("bullseye", "luajit", "luajit", "{}"),
    "debian12": lambda: _debian("bookworm", "luajit", "luajit", "{}"),
    "debian12-luajit2": lambda: _debian("bookworm", "luajit2", "luajit", "{}"),
    "debian13": lambda: _debian("trixie", "luajit", "luajit", "{}"),
    "conda": lambda: _standalone(packages.conda("luajit") / "bin/luajit"),
    "conda-openresty": lambda: _standalone(packages.conda("luajit-openresty") / "bin/luajit"),
    "tarantool": lambda: _debian("bookworm", "tarantool", "tarantool", "{}"),
    "neovim": _neovim,
    **{name: (lambda name=name: _stripped(name)) for name in SOURCE_BUILDS},  # type: ignore[misc]
}

# To try the suite on another build, give its program here.
if os.environ.get("LSPY_TEST_LUAJIT"):
    BUILDS["other"] = lambda: _standalone(Path(os.environ["LSPY_TEST_LUAJIT"]))

EVERY_BUILD = [pytest.param(name, marks=[] if name in ("system", "other") else pytest.mark.full)
               for name in BUILDS]
