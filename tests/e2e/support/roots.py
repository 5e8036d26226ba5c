"""A bare Debian system to run commands in, as a new container would be."""
import os
import shutil
import subprocess
from pathlib import Path

from support import packages

# The mounts and processes end with the command.
ENTER = """set -e
mount --bind "$0" "$0"
cd "$0"
mount -t proc proc proc
mount --rbind /dev dev
mount --rbind /sys sys
pivot_root . mnt
"$@"
"""
KEPT_VARIABLES = ("http_proxy", "https_proxy", "no_proxy")


class Root:
    def __init__(self, suite, folder: Path):
        """It has only what Debian calls essential, and apt."""
        if os.geteuid() != 0:
            packages.missing("needs root with all capabilities")

        def fill(cache):
            subprocess.run([packages.program("mmdebstrap"), "--quiet", "--variant=apt",
                            "--dpkgopt=force-unsafe-io",
                            f"--keyring={packages.KEYRING}", suite, cache / "root.tar",
                            f"deb {packages.debian_mirror()} {suite} main"], check=True)

        self.path = folder / "root"
        self.path.mkdir()
        archive = packages.cached(f"roots/{suite}", fill) / "root.tar"
        subprocess.run(["tar", "-xf", archive, "-C", self.path, "--exclude=./dev/?*"], check=True)
        for name in "resolv.conf", "hosts":
            shutil.copy(Path("/etc") / name, self.path / "etc")

    def run(self, script, timeout=600):
        """Returns the output of a shell script, which must succeed."""
        env = {name: os.environ[name] for name in KEPT_VARIABLES if name in os.environ}
        env |= {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root",
                "DEBIAN_FRONTEND": "noninteractive"}
        done = subprocess.run(["unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c",
                               ENTER, self.path, "bash", "-ec", script], env=env, text=True,
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT, timeout=timeout)
        assert done.returncode == 0, done.stdout[-8000:]
        return done.stdout
