"""The README's commands and the packages, each on a Debian that has nothing installed."""
import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.lspy import lspy
from support.roots import Root

SOURCE = Path(__file__).resolve().parents[2]
RECORD = """lspy record -q -d 1 -f folded -o - -- luajit -joff -e \
    'local function spin() while os.clock() < 0.5 do end end spin()'"""

pytestmark = pytest.mark.full


@pytest.fixture
def root_of(tmp_path):
    yield lambda suite: Root(suite, tmp_path)
    shutil.rmtree(tmp_path / "root", ignore_errors=True)


def package(kind):
    return subprocess.check_output([SOURCE / "scripts/package", kind], text=True).strip()


def commit_line():
    return lspy("--version").stdout.splitlines()[1]


def test_the_readmes_commands_on_debian_13(root_of):
    root = root_of("trixie")
    subprocess.run(["make", "-s", "distdir", f"distdir={root.path}/lspy"], cwd=SOURCE, check=True)

    # A clone has no configure.
    assert "count_pages" in root.run("cd /lspy; rm configure; scripts/demo")
    assert re.search(r"\n\d+ passed, 0 failed\n$", root.run("/lspy/scripts/test", timeout=2400))


def test_the_deb_installs_and_records(root_of):
    root = root_of(platform.freedesktop_os_release()["VERSION_CODENAME"])
    shutil.copy(package("deb"), root.path / "lspy.deb")
    root.run("apt-get -qq update; apt-get -qq install --no-install-recommends /lspy.deb luajit")

    assert re.search(r"^_start;.*;spin ", root.run(RECORD), re.M)
    assert commit_line() in root.run("lspy --version")
    for name in ("man/man1/lspy.1.gz", "bash-completion/completions/lspy.bash",
                 "zsh/vendor-completions/_lspy", "doc/lspy/copyright"):
        assert (root.path / "usr/share" / name).stat().st_size


def test_the_static_tarball_unpacks_and_records(root_of):
    root = root_of("trixie")
    shutil.copy(os.environ.get("LSPY_TARBALL") or package("static"), root.path / "lspy.tar.gz")
    root.run("apt-get -qq update; apt-get -qq install --no-install-recommends luajit;"
             "tar -xf /lspy.tar.gz -C /opt --strip-components=1; cp /opt/lspy /usr/local/bin")

    assert re.search(r"^_start;.*;spin ", root.run(RECORD), re.M)
    assert commit_line() in root.run("lspy --version")
    assert "install curl" in root.run("! lspy record --push http://127.0.0.1:1 -p 1")
    notices = {path.name for path in (root.path / "opt/licences").iterdir()}
    assert {"libc6-dev", "libdw-dev", "libcapstone-dev", "zlib1g-dev", "common-licenses"} <= notices
