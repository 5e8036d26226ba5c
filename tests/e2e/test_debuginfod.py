"""Names from elfutils' debuginfod server.

It listens on every address, so it and lspy run in a network namespace that has only loopback."""
import json
import os
import socket
import subprocess

import pytest

from support.lspy import FAST, LSPY, having, lspy, record_enough, record_until
from support.packages import missing, program
from support.profile import Profile
from support.targets import PATIENCE, wait_until

URL = "http://127.0.0.1:8002"
SOURCE = """#include <stdio.h>
static volatile long sum;
__attribute__((noinline)) static void hidden_work(void) { for (;;) sum++; }
int main(void) { puts("ready"); fflush(stdout); hidden_work(); }
"""


@pytest.fixture
def stripped(targets, tmp_path, request):
    """A process whose debug file is in the folder `served`.  With the parameter "dwz", part of
    that is in a shared file, as in Debian's and Fedora's packages."""
    (tmp_path / "served").mkdir()
    (tmp_path / "work.c").write_text(SOURCE)
    share = "true"
    if getattr(request, "param", None) == "dwz":
        share = f"cp work twin && {program('dwz')} -m served/common -M /nowhere/common work twin"
    subprocess.run(f"cc -g -O1 -Wl,--build-id -o work work.c && {share} && "
                   "objcopy --only-keep-debug work served/work.debug && strip work",
                   shell=True, cwd=tmp_path, check=True)
    return targets.start(tmp_path / "work", ready="ready")


def client_env(folder, url, **more):
    return {**os.environ, "DEBUGINFOD_URLS": url, "DEBUGINFOD_CACHE_PATH": str(folder / "cache"),
            "no_proxy": "*", **more}


@pytest.fixture
def served(targets, stripped, tmp_path):
    """Options that let lspy reach the server."""
    if subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode:
        missing("needs a network namespace of its own")
    server = targets.start("unshare", "--net", "sh", "-c",
                           f'{program("ip")} link set lo up && echo ready && exec "$@" >/dev/null',
                           "sh", program("debuginfod"), "-p", 8002, "-d", tmp_path / "index", "-F",
                           tmp_path / "served", ready="ready", stderr=subprocess.DEVNULL,
                           env=client_env(tmp_path, ""))
    prefix = ["nsenter", "--net", "--target", str(server.pid)]
    for file in (tmp_path / "served").iterdir():
        notes = subprocess.run(["readelf", "-n", file], text=True, capture_output=True).stdout
        build_id = notes.split("Build ID: ")[1].split()[0]
        ask = [*prefix, program("curl"), "--noproxy", "*", "-sfo", os.devnull,
               f"{URL}/buildid/{build_id}/debuginfo"]
        wait_until(lambda: not subprocess.run(ask).returncode, "debuginfod to find the file")
    return {"prefix": prefix, "env": client_env(tmp_path, URL)}


def test_without_a_server_one_line_says_how_to_get_names(stripped, tmp_path):
    profile = record_until(stripped.pid, having(), env=client_env(tmp_path, ""))
    assert profile.hottest().names[-1].startswith("work+0x")
    assert profile.stderr.count("DEBUGINFOD_URLS") == 1 and not (tmp_path / "cache").exists()


@pytest.mark.full
@pytest.mark.parametrize("stripped", ["whole", "dwz"], indirect=True)
def test_a_stripped_binary_gets_its_names(stripped, served):
    profile = record_enough(stripped.pid, 10, **served)
    leaf = profile.hottest().frames[-1]
    assert (leaf.name, leaf.line) == ("hidden_work", 3) and "DEBUGINFOD" not in profile.stderr
    assert "hidden_work" in str(json.loads(lspy("dump", "-j", stripped.pid, **served).stdout))


def start_periods(targets, stripped, folder, env, prefix=()):
    return targets.start(*prefix, LSPY, "record", "-q", *FAST, "--every", 0.1, "-p",
                         stripped.pid, "-o", folder / "p.pb.gz", env=env)


def periods(folder):
    return [Profile(path.read_bytes()) for path in folder.glob("p*.pb.gz")]


@pytest.mark.full
def test_later_periods_get_the_names(targets, stripped, served, tmp_path):
    start_periods(targets, stripped, tmp_path, **served)
    wait_until(lambda: any(period.count(lambda sample: sample.has("main", "hidden_work"))
                           for period in periods(tmp_path)), "a period with the names")


@pytest.fixture
def silent():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE)
        yield server, f"http://127.0.0.1:{server.getsockname()[1]}"


def test_sampling_goes_on_while_a_server_is_silent(targets, stripped, silent, tmp_path):
    server, url = silent
    start_periods(targets, stripped, tmp_path, client_env(tmp_path, url, DEBUGINFOD_MAXTIME="600"))
    with server.accept()[0]:
        before = len(periods(tmp_path))
        wait_until(lambda: len(periods(tmp_path)) >= before + 5, "further periods")


def test_a_silent_server_is_given_up_and_named(stripped, silent, tmp_path):
    # libdebuginfod leaks a buffer of stdio's when a transfer times out.
    env = client_env(tmp_path, silent[1], DEBUGINFOD_MAXTIME="1",
                     ASAN_OPTIONS="exitcode=99:detect_leaks=0")
    assert "debuginfod" in record_enough(stripped.pid, 1, env=env).stderr
