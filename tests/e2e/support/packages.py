"""Runtimes from Debian releases and conda-forge, unpacked by name into a cache folder.

Nothing is installed system-wide and no package script runs.  Each function fetches on first use,
and is safe to call from parallel test workers.  LSPY_CACHE moves the cache, and
LSPY_DEBIAN_MIRROR names the mirror on a machine whose apt knows none.
"""

import contextlib
import fcntl
import functools
import hashlib
import math
import os
import re
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Dict, Iterator, List, NoReturn, Optional, Sequence, Tuple

import pytest

CACHE = Path(os.environ.get("LSPY_CACHE") or Path(__file__).resolve().parents[3] / ".cache")
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
GLIBC = {"bullseye": (2, 31), "bookworm": (2, 36), "trixie": (2, 41)}
TRIPLETS = {"amd64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu"}


def missing(reason: str) -> NoReturn:
    """Ends a test that cannot get what it needs: a skip, but a failure under --all."""
    if os.environ.get("LSPY_TEST_ALL") == "1":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def program(name: str) -> str:
    """The path of a program that should be on PATH."""
    return shutil.which(name) or missing(f"{name} is not installed; run scripts/install-deps all")


def _run(*command: object, cwd: Optional[Path] = None, stdin: Optional[bytes] = None) -> bytes:
    words = [program(str(command[0]))] + [str(word) for word in command[1:]]
    done = subprocess.run(words, cwd=cwd, input=stdin or b"", capture_output=True, timeout=900)
    if done.returncode:
        output = (done.stdout + done.stderr).decode(errors="replace")
        missing(f"{' '.join(words)} failed:\n{output[-2000:]}")
    return done.stdout


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name: str, fill: Callable[[Path], object], max_age: float = math.inf) -> Path:
    """A folder of the cache.  `fill` gets it empty, unless an earlier call has completed it."""
    folder = CACHE.resolve() / re.sub(r"[^\w./+-]", "_", name)
    stamp = Path(f"{folder}.done")
    with _locked(folder):
        if not (stamp.exists() and folder.exists()
                and time.time() - stamp.stat().st_mtime < max_age):
            stamp.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            stamp.touch()
    return folder


@functools.lru_cache(maxsize=None)
def host_architecture() -> str:
    return _run("dpkg", "--print-architecture").decode().strip()


def debian_mirror() -> str:
    if os.environ.get("LSPY_DEBIAN_MIRROR"):
        return os.environ["LSPY_DEBIAN_MIRROR"]
    sources = _run("apt-get", "indextargets", "--format", "$(LABEL)|$(REPO_URI)").decode()
    found = re.search(r"^Debian\|(\S+)", sources, re.M)
    # Ubuntu knows Debian's address only through the templates of its software-sources dialog.
    template = Path("/usr/share/python-apt/templates/Debian.info")
    if not found and template.exists():
        found = re.search(r"^BaseURI: (\S+/debian/?)$", template.read_text(), re.M)
    if not found:
        missing("apt knows no Debian mirror; run apt-get update, or set LSPY_DEBIAN_MIRROR")
    return found[1]


def _apt(suite: str, architecture: str, kind: str = "deb") -> List[str]:
    """An apt-get command that sees one Debian release and nothing installed."""

    def command(state: Path) -> List[str]:
        options = {
            "Dir::State": state,
            "Dir::State::status": state / "status",
            "Dir::Cache": state,
            "Dir::Cache::pkgcache": state / "pkgcache.bin",
            "Dir::Etc::sourcelist": state / "sources.list",
            "Dir::Etc::sourceparts": state / "empty",
            "Dir::Etc::preferences": state / "status",
            "Dir::Etc::preferencesparts": state / "empty",
            "APT::Architecture": architecture,
            "APT::Architectures": architecture,
            "APT::Install-Recommends": "false",
            "Acquire::Languages": "none",
            "Acquire::Retries": 3,
            "Debug::NoLocking": "true",
        }
        return ["apt-get", "-qq"] + [f"-o{key}={value}" for key, value in options.items()]

    def update(state: Path) -> None:
        if not KEYRING.exists():
            missing("debian-archive-keyring is not installed; run scripts/install-deps all")
        for folder in "lists/partial", "archives/partial", "empty":
            (state / folder).mkdir(parents=True)
        (state / "status").touch()
        (state / "sources.list").write_text(
            f"{kind} [arch={architecture} signed-by={KEYRING}] {debian_mirror()} {suite} main\n")
        _run(*command(state), "update", "--error-on=any")

    # Old lists name files that the mirror has since replaced.
    return command(cached(f"apt/{suite}-{architecture}-{kind}", update, max_age=24 * 3600))


@dataclass(frozen=True)
class Tree:
    """Debian packages unpacked under `root`, with /bin and /lib merged into /usr.

    Run a program as `subprocess.Popen(tree.command("luajit") + arguments, env=tree.env())`.
    """

    root: Path
    suite: str
    architecture: str

    @property
    def libraries(self) -> Path:
        return self.root / "usr/lib" / TRIPLETS[self.architecture]

    @property
    def needs_own_loader(self) -> bool:
        host = re.findall(r"\d+", os.confstr("CS_GNU_LIBC_VERSION") or "")
        return GLIBC[self.suite] > tuple(int(part) for part in host[:2])

    @property
    def loader(self) -> Path:
        return next(self.libraries.glob("ld-linux-*.so.*"))

    def binary(self, name: str) -> Path:
        """A program by its name, or by a path under the root.  An absolute path is kept."""
        for folder in "usr/bin", "usr/sbin", ".":
            if (self.root / folder / name).is_file():
                return self.root / folder / name
        missing(f"{self.root} holds no program {name}")

    def command(self, name: str) -> List[str]:
        """Behind the release's own loader if this machine's glibc is too old for it."""
        loader = [self.loader, "--library-path", self.libraries] if self.needs_own_loader else []
        return [str(word) for word in loader + [self.binary(name)]]

    def env(self) -> Dict[str, str]:
        """Our environment, with the tree's libraries and its Lua and Ruby modules in front."""
        ruby = [*self.root.glob("usr/lib/ruby/[0-9]*"), *self.libraries.glob("ruby/[0-9]*"),
                *self.root.glob("usr/lib/ruby/vendor_ruby")]
        lua = [*self.root.glob("usr/share/luajit*"), *self.root.glob("usr/share/lua/5.*")]
        env = dict(os.environ)
        if not self.needs_own_loader:
            env["LD_LIBRARY_PATH"] = str(self.root / "without-glibc")
        if ruby:
            env["RUBYLIB"] = ":".join(str(folder) for folder in ruby)
        if lua:
            env["LUA_PATH"] = "".join(f"{folder}/?.lua;" for folder in lua) + ";"
        return env

    def gem_env(self) -> Dict[str, str]:
        """As env(), for a program that also needs the tree's gems."""
        env = self.env()
        gems = [*self.root.glob("usr/share/rubygems-integration/*"),
                *self.libraries.glob("rubygems-integration/*"),
                *self.root.glob("usr/lib/ruby/gems/*")]
        libraries = [env["RUBYLIB"], *self.libraries.glob("ruby/vendor_ruby/*")]
        return {**env, "GEM_PATH": ":".join(map(str, gems)),
                "RUBYLIB": ":".join(map(str, libraries)), "LANG": "C.UTF-8"}


def _unpack(archives: Sequence[Path], tree: Tree) -> None:
    for name in "bin", "sbin", "lib", "lib64":
        (tree.root / "usr" / name).mkdir(parents=True)
        (tree.root / name).symlink_to(f"usr/{name}")
    # A glibc works only with its own loader, so its libraries are not offered to another.
    glibc = set()
    for archive in archives:
        names = _run("tar", "-xv", "--keep-directory-symlink", "--no-same-owner", "-C", tree.root,
                     "--exclude=./usr/share/doc", "--exclude=./usr/share/man",
                     "--exclude=./usr/share/locale",
                     stdin=_run("dpkg-deb", "--fsys-tarfile", archive))
        if archive.name.startswith("libc6_"):
            glibc = {os.path.basename(name) for name in names.decode().split()}
    for link in tree.root.glob("usr/**/*"):
        if link.is_symlink() and os.path.isabs(target := os.readlink(link)):
            link.unlink()
            link.symlink_to(os.path.relpath(f"{tree.root}{target}", link.parent.resolve()))
    (tree.root / "without-glibc").mkdir()
    for library in tree.libraries.glob("*.so*"):
        if library.name not in glibc:
            (tree.root / "without-glibc" / library.name).symlink_to(library)


def debian(suite: str, *names: str, architecture: Optional[str] = None,
           dependencies: bool = True) -> Tree:
    """Packages of a Debian release, such as debian("trixie", "luajit")."""
    arch = architecture or host_architecture()

    def fill(root: Path) -> None:
        downloads = root / "downloads"
        (downloads / "partial").mkdir(parents=True)
        action: Tuple[str, ...] = ("download",)
        if dependencies:
            action = (f"-oDir::Cache::archives={downloads}", "install", "--download-only", "-y")
        _run(*_apt(suite, arch), *action, *names, cwd=downloads)
        _unpack(sorted(downloads.glob("*.deb")), Tree(root, suite, arch))
        shutil.rmtree(downloads)

    name = "+".join(sorted(names)) + ("" if dependencies else ".alone")
    if len(name) > 200:
        name = hashlib.sha256(name.encode()).hexdigest()[:16]
    return Tree(cached(f"debian/{suite}-{arch}/{name}", fill), suite, arch)


def debian_depends(suite: str, name: str, architecture: str) -> List[str]:
    """The names of the packages that one depends on."""
    text = _run("apt-cache", *_apt(suite, architecture)[2:], "depends", name).decode()
    return re.findall(r"^ *Depends: (\S+)", text, re.M)


def debian_source(suite: str, name: str) -> Path:
    """A source package, unpacked and patched.  It is shared: build in a copy, with cached()."""

    def fill(folder: Path) -> None:
        _run(*_apt(suite, host_architecture(), "deb-src"), "source", "--download-only",
             "--only-source", name, cwd=folder)
        _run("dpkg-source", "--no-check", "-x", next(folder.glob("*.dsc")), "source", cwd=folder)

    return cached(f"source/{suite}/{name}", fill) / "source"


def conda(*specs: str) -> Path:
    """The prefix of a conda-forge environment, such as conda("ruby=3.4"); programs are in bin/."""

    def fill(folder: Path) -> None:
        if not shutil.which("micromamba"):
            missing("micromamba is not on PATH; it fetches runtimes from conda-forge, and its "
                    "manual says how to install it")
        with _locked(folder.parent / "packages"):
            _run("micromamba", "create", "--yes", "--quiet", "--root-prefix",
                 folder.parent / "packages", "--prefix", folder / "env", "--override-channels",
                 "--channel", "conda-forge", *specs)

    return cached(f"conda/{'+'.join(specs)}", fill) / "env"


def npm(spec: str) -> Path:
    """The files of one npm package, such as npm("speedscope@1.25.0"), without what it needs."""

    def fill(folder: Path) -> None:
        _run("npm", "pack", "--ignore-scripts", "--silent", spec, cwd=folder)
        _run("tar", "-xf", next(folder.glob("*.tgz")), cwd=folder)

    return cached(f"npm/{spec}", fill) / "package"
