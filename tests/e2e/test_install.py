"""The README's commands and the packages, each on a Debian that has nothing installed."""
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import walkthrough
from support.lspy import lspy
from support.roots import Root

SOURCE = Path(__file__).resolve().parents[2]
RECORD = """lspy record -q -d 1 -f folded -o - -- luajit -joff -e \
    'local function spin() while os.clock() < 0.5 do end end spin()'"""

pytestmark = pytest.mark.full


@pytest.fixture
def root_of(tmp_path):
    yield lambda suite: Root(suite, Path(tempfile.mkdtemp(dir=tmp_path)))
    for root in tmp_path.glob("*/root"):
        shutil.rmtree(root, ignore_errors=True)


def static_package():
    return os.environ.get("LSPY_TARBALL") or subprocess.check_output(
        [SOURCE / "scripts/package", "static"], text=True).strip()


def commit_line():
    return lspy("--version").stdout.splitlines()[1]


def readelf(program, *options):
    return subprocess.check_output(["readelf", "--wide", *options, program], text=True)


def copy_sources(root):
    subprocess.run(["make", "-s", "distdir", f"distdir={root.path}/lspy"], cwd=SOURCE, check=True)


def check_walkthrough(root, folder):
    """With the page's Lua program, since LuaJIT installs far sooner than Ruby."""
    walkthrough.check(root.run(f"cd {folder}\n{walkthrough.script('lua')}"), root.path / folder[1:])


def test_the_readmes_commands_on_debian_13(root_of):
    root = root_of("trixie")
    copy_sources(root)

    # A clone has no configure.  The simulator's dice are fixed, and the first build has played all.
    flags = "CFLAGS='-O2 -g1' CPPFLAGS=-DSHORT_SIMULATION"
    assert "count_pages" in root.run(f"cd /lspy; rm configure; {flags} scripts/demo")
    assert re.search(r"\n\d+ passed, 0 failed\n$", root.run("/lspy/scripts/test", timeout=2400))


def test_debian_12_builds_the_deb_which_installs_and_records(root_of):
    builder, root = root_of("bookworm"), root_of("bookworm")
    copy_sources(builder)
    # The other tests run on these flags at -O2, which takes twice as long to compile.
    deb = builder.run("DEB_CFLAGS_APPEND='-Og -g0' /lspy/scripts/package deb",
                      timeout=2400).splitlines()[-1]
    # In the tree that the package was built in, which saves a second build.
    assert "count_pages" in builder.run("/lspy/build/packages/deb/scripts/demo")

    shutil.copy(builder.path / deb[1:], root.path / "lspy.deb")
    root.run("apt-get -qq update; apt-get -qq install --no-install-recommends /lspy.deb luajit")

    assert re.search(r"^_start;.*;spin ", root.run(RECORD), re.M)
    assert commit_line() in root.run("lspy --version")
    linking = readelf(root.path / "usr/bin/lspy", "--dynamic", "--dyn-syms")
    assert "Flags: NOW PIE" in linking
    assert "__stack_chk_fail" in linking and "__snprintf_chk" in linking
    for name in ("man/man1/lspy.1.gz", "bash-completion/completions/lspy.bash",
                 "zsh/vendor-completions/_lspy", "doc/lspy/copyright",
                 "doc/lspy/walkthrough.md", "lspy/examples/invoices.rb"):
        assert (root.path / "usr/share" / name).stat().st_size
    root.run("cp -r /usr/share/lspy/examples /root")
    check_walkthrough(root, "/root")


def test_the_static_tarball_unpacks_and_records(root_of):
    root = root_of("trixie")
    shutil.copy(static_package(), root.path / "lspy.tar.gz")
    root.run("apt-get -qq update; apt-get -qq install --no-install-recommends luajit;"
             "tar -xf /lspy.tar.gz -C /opt --strip-components=1; cp /opt/lspy /usr/local/bin")

    assert re.search(r"^_start;.*;spin ", root.run(RECORD), re.M)
    assert commit_line() in root.run("lspy --version")
    assert re.search(r"GNU_STACK .* RW .*GNU_RELRO", readelf(root.path / "opt/lspy", "-l"), re.S)
    assert (root.path / "opt/examples/invoices.rb").exists()
    check_walkthrough(root, "/opt")
    assert "install curl" in root.run("! lspy record --push http://127.0.0.1:1 -p 1")
    notices = {path.name for path in (root.path / "opt/licences").iterdir()}
    assert {"libc6-dev", "libdw-dev", "libcapstone-dev", "zlib1g-dev", "common-licenses"} <= notices
