"""An emulated arm64 machine made of Debian's packages, and lspy cross-built for it."""
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support import packages

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build/arm64"
TRIPLET = packages.TRIPLETS["arm64"]
# The limit is on CPU time, because the emulator may run at the idle priority.
MAX_CPU_SECONDS = 1500
# A kernel at a random address changes page tables at each system call, and QEMU then forgets all
# that it has looked up.  On the Cortex-A72 that makes the checks take two fifths longer.
KERNEL_OPTIONS = "console=ttyAMA0 quiet panic=-1 nokaslr mitigations=off"

LIBRARIES = ("libc6-dev libcapstone-dev libdw-dev libelf-dev libiberty-dev libjansson-dev "
             "liblzma-dev libprotobuf-c-dev libunistring-dev libunwind-dev zlib1g-dev "
             "libzstd-dev libbz2-dev libcmocka-dev").split()
PROGRAMS = ("busybox-static coreutils dash gcc libluajit-5.1-dev lua5.4 luajit python3-pytest "
            "ruby ruby-dev util-linux").split()
# Unpacking the root takes the emulator longer than anything else in a boot.
LEFT_OUT = re.compile(r"/(lto1|lto-dump|lib[a-z]*san\.|libcapstone\.a|gconv|zoneinfo|without-glibc"
                      r"|usr/share/(info|ri|fonts)|ld\.gold|dwp$)|-(lto-dump|ld\.gold|dwp)")


def _archive(folder, output):
    """Appends to an initramfs, which may consist of several archives."""
    names = subprocess.check_output(["find", "."], cwd=folder, text=True).splitlines()
    subprocess.run([packages.program("cpio"), "--quiet", "-o", "-H", "newc", "-R", "0:0"],
                   input="".join(f"{name}\n" for name in names if not LEFT_OUT.search(name)),
                   text=True, cwd=folder, stdout=output, check=True)


def export_sources():
    """A tree that is configured in place allows no second build, so build what a tarball holds."""
    BUILD.mkdir(parents=True, exist_ok=True)
    subprocess.run(["make", "-s", "distdir", f"distdir={BUILD}/source"], cwd=ROOT, check=True)


@dataclass(frozen=True)
class Guest:
    suite: str
    cpu: str
    kernel_package: str
    configure_options: tuple = ()

    @property
    def tree(self):
        return packages.debian(self.suite, *LIBRARIES, *PROGRAMS, architecture="arm64")

    @property
    def folder(self):
        return BUILD / self.suite

    def kernel(self):
        meta = packages.debian_depends(self.suite, self.kernel_package, "arm64")[0]
        tree = packages.debian(self.suite, meta, architecture="arm64", dependencies=False)
        return next(tree.root.glob("boot/vmlinuz-*"))

    def build(self):
        """Against the release's own headers and libraries, not the cross compiler's."""
        root, libraries, compiler = self.tree.root, self.tree.libraries, f"{TRIPLET}-gcc"
        builtin = subprocess.check_output([packages.program(compiler), "-print-file-name=include"],
                                          text=True).strip()
        includes = (builtin, f"{root}/usr/include/{TRIPLET}", f"{root}/usr/include")
        self.folder.mkdir(exist_ok=True)
        if not (self.folder / "Makefile").exists():
            subprocess.run(["../source/configure", "--quiet", f"--host={TRIPLET}",
                            "--enable-werror", *self.configure_options,
                            f"CC={compiler} --sysroot={root} -B{libraries}", "CFLAGS=-O2",
                            "CPPFLAGS=-nostdinc " + " ".join(f"-isystem {i}" for i in includes),
                            f"LDFLAGS=-L{libraries} -Wl,-rpath-link,{libraries}"],
                           cwd=self.folder, check=True)
        subprocess.run(["make", "-s", f"-j{os.cpu_count()}"], cwd=self.folder, check=True)

    def _write_initramfs(self, command, extra, output):
        _archive(self.tree.root, output)
        with tempfile.TemporaryDirectory() as name:
            overlay = Path(name)
            overlay.chmod(0o755)
            for folder in "proc", "sys", "dev", "root", "tmp", "etc", "usr/bin":
                (overlay / folder).mkdir(parents=True)
            (overlay / "tmp").chmod(0o1777)
            (overlay / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
            # Package scripts would have made these.
            (overlay / "usr/bin/cc").symlink_to("gcc")
            for applet in "cat", "grep", "sed":
                (overlay / "usr/bin" / applet).symlink_to("busybox")
            shutil.copy(Path(__file__).with_name("init"), overlay)
            for folder in "tests", "examples":
                shutil.copytree(BUILD / "source" / folder, overlay / "lspy" / folder)
            for path in self.folder / "lspy", *extra:
                subprocess.run(["cp", "-a", path, overlay / "lspy"], check=True)
            (overlay / "lspy/command").write_text(command)
            _archive(overlay, output)

    def run(self, command, show, extra=()):
        """Boots and runs a shell command in /lspy, where the `extra` files are too.

        Gives each line of the console to `show`.  Returns the command's exit status, or None if
        the guest never reported one: QEMU's own status says nothing."""
        status = None
        with tempfile.NamedTemporaryFile(dir=self.folder) as initramfs:
            self._write_initramfs(command, extra, initramfs)
            # With -icount the guest's clock counts instructions, so the host's speed and load do
            # not show, and a timer interrupts any instruction, not only the first of a block.
            with subprocess.Popen(
                    ["prlimit", f"--cpu={MAX_CPU_SECONDS}",
                     packages.program("qemu-system-aarch64"), "-M", "virt", "-cpu", self.cpu,
                     "-icount", "shift=0,sleep=off", "-m", "3072", "-nodefaults", "-nic", "none",
                     "-display", "none", "-serial", "stdio", "-no-reboot", "-kernel", self.kernel(),
                     "-initrd", initramfs.name, "-append", KERNEL_OPTIONS],
                    stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, errors="replace") as qemu:
                try:
                    for line in qemu.stdout:
                        show(line.rstrip())
                        if marker := re.match(r"guest: exit status (\d+)", line):
                            status = int(marker[1])
                finally:
                    qemu.kill()
        return status


# They fail in different ways: only the first has signed returns, 16K pages and capstone 5.
# It is also the slower, so it starts while the second is being built.
GUESTS = {guest.suite: guest for guest in (
    Guest("trixie", "max,pauth-impdef=on", "linux-image-arm64-16k"),
    Guest("bookworm", "cortex-a72", "linux-image-cloud-arm64", ("--enable-static-binary",)),
)}
