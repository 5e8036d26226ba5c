"""No reader and no server that stalls can stop the sampling, or keep lspy from ending."""
import contextlib
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from support.lspy import LSPY, lspy, wait_for_ticks
from support.packages import missing, program
from support.profile import Profile
from support.targets import PATIENCE, wait_until

NOBODY = 65534


@pytest.fixture
def target(targets):
    return targets.start(program("lua5.4"), "-e",
                         "print('ready') io.flush() while true do end", ready="ready").pid


@pytest.fixture(params=["pipe", "socket"])
def full(request):
    """The two ends of a stream that takes nothing more."""
    ends = os.pipe() if request.param == "pipe" else [end.detach() for end in socket.socketpair()]
    os.set_blocking(ends[1], False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(ends[1], b"\n" * 4096)
    os.set_blocking(ends[1], True)
    with open(ends[0], "rb", buffering=0) as reader, open(ends[1], "wb", buffering=0) as writer:
        yield reader, writer


def rescued(message):
    return Profile(Path(re.search(r"saved in (\S+) instead", message)[1]).read_bytes())


def start_recording(targets, target, output, folder, **options):
    recorder = targets.start(LSPY, "record", "-r", 499, "-p", target, "-o", output,
                             stderr=subprocess.PIPE, env={**os.environ, "TMPDIR": str(folder)},
                             **options)
    wait_for_ticks(recorder)
    return recorder


def test_sigterm_ends_the_wait_for_a_fifos_reader(targets, target, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    recorder = start_recording(targets, target, tmp_path / "fifo", tmp_path)
    recorder.terminate()
    message = recorder.communicate(timeout=PATIENCE)[1].decode()
    assert recorder.returncode == 1 and "fifo: nothing reads it" in message
    assert rescued(message).count()


def test_a_fifos_reader_may_come_late(targets, target, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    recorder = targets.start(LSPY, "record", "--idle", "-d", 0.5, "-p", target, "-o",
                             tmp_path / "fifo", stderr=subprocess.STDOUT)
    assert "samples" in recorder.read_line()
    assert Profile((tmp_path / "fifo").read_bytes()).count() and recorder.wait(PATIENCE) == 0


def test_sampling_goes_on_after_a_save_to_a_fifo_that_nobody_reads(targets, target, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    recorder = start_recording(targets, target, tmp_path / "fifo", tmp_path)
    counts = []
    while len(set(counts)) < 2:
        recorder.send_signal(signal.SIGUSR1)
        counts.append(rescued(next(line.decode() for line in recorder.stderr
                                   if b"saved in" in line)).count())


def test_sigterm_ends_a_write_to_a_full_standard_output(targets, target, full, tmp_path):
    recorder = start_recording(targets, target, "-", tmp_path, stdout=full[1])
    recorder.terminate()
    message = recorder.communicate(timeout=PATIENCE)[1].decode()
    assert "cannot write to standard output: nothing reads it" in message
    assert rescued(message).count() and os.get_blocking(full[1].fileno())


def test_periods_go_on_while_standard_error_is_full(targets, target, full, tmp_path):
    recorder = targets.start(LSPY, "record", "--every", 0.1, "-p", target, "-o", tmp_path,
                             stderr=full[1])
    wait_until(lambda: len(list(tmp_path.glob("*.pb.gz"))) >= 3, "three periods")
    recorder.terminate()
    assert recorder.wait(PATIENCE) == 0


def test_messages_wait_for_a_reader_that_comes_back(targets, target, full, tmp_path):
    recorder = targets.start(LSPY, "record", "--idle", "-d", 0.5, "-p", target, "-o",
                             tmp_path / "p.pb.gz", stderr=full[1])
    full[1].close()
    wait_until((tmp_path / "p.pb.gz").exists, "the profile")
    assert f"lspy: wrote {tmp_path}/p.pb.gz\n".encode() in full[0].read()
    assert recorder.wait(PATIENCE) == 0


def test_top_samples_on_and_ends_though_nothing_reads_it(targets, target, full):
    top = targets.start(LSPY, "top", "-r", 499, "--delay", 0.1, "-p", target, stdout=full[1],
                        stderr=subprocess.PIPE)
    wait_for_ticks(top, 300)
    top.terminate()
    assert b"cannot write to standard output" in top.communicate(timeout=PATIENCE)[1]


def test_root_keeps_the_owner_and_mode_of_a_file_that_it_replaces(target, tmp_path):
    if os.geteuid():
        missing("needs root")
    output = tmp_path / "p.pb.gz"
    output.write_text("old")
    os.chown(output, NOBODY, NOBODY)
    output.chmod(0o640)
    lspy("heap", "-o", output, target)
    status = output.stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (NOBODY, NOBODY, 0o640)
    assert Profile(output.read_bytes()).samples


@pytest.fixture
def silent_debuginfod(tmp_path):
    if "debuginfod: yes" not in lspy("--version").stdout:
        missing("needs a build with debuginfod")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        # libdebuginfod leaks a buffer of stdio's when a transfer is given up.
        yield server, {**os.environ, "no_proxy": "*", "DEBUGINFOD_CACHE_PATH": str(tmp_path),
                       "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.getsockname()[1]}",
                       "ASAN_OPTIONS": "exitcode=99:detect_leaks=0"}


def test_a_dump_does_not_wait_long_for_a_silent_debuginfod(target, silent_debuginfod):
    server, env = silent_debuginfod
    # A download that makes progress is given 30 seconds.
    done = lspy("dump", target, env=env, timeout=25)
    assert "gave up waiting for debuginfod" in done.stderr and "<main>" in done.stdout
    server.accept()[0].close()


@pytest.mark.parametrize("command", [("dump",), ("top", "--idle", "-d", 0.5),
                                     ("record", "--idle", "-d", 0.5, "-o", os.devnull)],
                         ids=lambda command: command[0])
def test_no_server_is_asked_with_no_debuginfod(target, silent_debuginfod, command):
    server, env = silent_debuginfod
    assert "debuginfod" not in lspy(*command, "--no-debuginfod", "-p", target, env=env).stderr
    with pytest.raises(BlockingIOError):
        server.accept()
