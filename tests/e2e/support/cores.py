"""Core files of running processes."""
import subprocess

from support.packages import program


def gcore(process, folder, name="core"):
    subprocess.run([program("gdb"), "-nx", "-batch", "-readnever", "-p", str(process.pid),
                    "-ex", f"gcore {folder}/{name}"], check=True, capture_output=True)
    return folder / name
