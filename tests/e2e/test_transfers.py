"""No transfer comes back short because of a stop, and no repair makes a call of its own."""
import array
import fcntl
import os
import random
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest

from support import kernels, nginx
from support.kernels import simulated
from support.lspy import FAST, LSPY, having, lspy, record_enough, record_runs, wait_for_ticks
from support.packages import program
from support.targets import SOURCES, build, figures, state, wait_until

OFTEN = ("-r", 999, "--max-overhead", 100)
MARKER = "[large transfer]"
KINDS = """getrandom read_urandom readv_urandom pread_zero preadv2_zero write_urandom write_pipe
write_fifo write_terminal writev_pipe pwritev2_pipe send_unix send_tcp sendmsg_unix sendmmsg_packets
sendfile_unix sendfile_file copy_file_range splice_unix recv_unix recv_tcp recvmsg_unix
recvmmsg_packets""".split()
counts = pytest.mark.parametrize("count", [500, pytest.param(10000, marks=pytest.mark.full)])


def sampled(*command, **options):
    return lspy("record", *OFTEN, "-o", "/dev/null", *command, **options).stdout


def test_every_kind_is_tried():
    assert subprocess.check_output([build("transfers.c")], text=True).split() == KINDS


@counts
@pytest.mark.parametrize("kind", KINDS)
def test_no_transfer_from_c_is_short(kind, count):
    kilobytes = 16 if "random" in kind or "terminal" in kind else 96
    seen = figures(sampled(build("transfers.c"), kind, count, kilobytes))
    assert seen == {"transfers": count, "short": 0, "damaged": 0}


@counts
@pytest.mark.parametrize("kind", ["syswrite", "send", "sendmsg", "sysread", "recv"])
def test_no_transfer_from_ruby_is_short(kind, count):
    seen = figures(sampled(program("ruby"), SOURCES / "transfers.rb", kind, count))
    assert seen == {"transfers": count, "short": 0}


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
@pytest.mark.parametrize("kind", ["read_urandom", "write_pipe", "recv_unix"])
def test_a_repair_needs_no_capability_but_sys_ptrace(targets, kind):
    """/proc then hides the descriptors of another user's process."""
    program_file = targets.enter_context(open(build("transfers.c")))
    target = targets.start("setpriv", "--reuid=65534", "sh", "-c",
                           f'echo ready; read go; exec /proc/self/fd/{program_file.fileno()} "$@"',
                           "sh", kind, 2000, 64, pass_fds=[program_file.fileno()], ready="ready")
    recorder = targets.start("setpriv", "--bounding-set=-all,+sys_ptrace", LSPY, "record", *OFTEN,
                             "-o", "/dev/null", "-p", target.pid)
    wait_for_ticks(recorder)
    target.send_line()
    assert figures(target.read_line()) == {"transfers": 2000, "short": 0, "damaged": 0}


def test_a_call_that_is_short_by_nature_is_left_so():
    assert figures(sampled(build("transfers.c"), "natural", 10000, 64))["wrong"] == 0


def test_a_read_that_takes_many_ticks_still_ends():
    seen = figures(sampled(build("transfers.c"), "read_urandom", 2, 64 << 10))
    assert seen == {"transfers": 2, "short": 0, "damaged": 0}


def test_dd_writes_its_whole_file(tmp_path):
    sampled("dd", "if=/dev/urandom", f"of={tmp_path}/random", "bs=1M", "count=50")
    assert (tmp_path / "random").stat().st_size == 50 << 20


def test_a_repaired_call_is_then_sampled_without_a_stop():
    def is_avoided(sample):
        return sample.has("_start", "descend", MARKER)

    record_runs(having(is_avoided), build("transfers.c"), "getrandom", 50, 1024,
                env={**os.environ, "ONE_DEPTH": "1"})


def test_script_frames_stand_above_the_marker():
    code = ("def noise(source) = source.sysread(1 << 20); source = File.open('/dev/urandom')\n"
            "50.times { noise(source) }")
    record_runs(having(lambda sample: sample.whole and sample.has("Object#noise", MARKER)),
                program("ruby"), "--disable-gems", "-e", code)


@pytest.mark.full
@pytest.mark.parametrize("suite", ["bookworm", "trixie"])
def test_gvisor_allows_the_repairs(suite):
    files = kernels.gvisor(suite).run(f"""
        for kind in write_pipe writev_pipe sendmsg_unix recv_unix sendfile_unix; do
            $LSPY record -r 999 --max-overhead 100 --idle -o /dev/null \
                {build("transfers.c")} $kind 400 >>counts || echo "$kind: exit status $?" >>counts
        done""")
    assert files.text("counts").splitlines() == ["transfers=400 short=0 damaged=0"] * 5


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="write() has the number 1 only there")
def test_a_read_of_one_byte_is_not_taken_for_a_write(targets, tmp_path):
    """To complete that write would be to send the program's buffer to its peer."""
    os.mkfifo(tmp_path / "fifo")
    fifo = targets.enter_context(open(tmp_path / "fifo", "r+b", buffering=0))
    reader = targets.start("dd", "bs=999", stdin=fifo)
    wait_until(lambda: Path(f"/proc/{reader.pid}/syscall").read_text().startswith("0 0x0 "))
    lspy("dump", reader.pid, env=simulated(HIDE="syscall wchan", RETURN=1))
    fifo.write(b"\n")
    assert 0 < len(reader.read_line()) < 999  # a byte for each stop


def tracer_of(pid):
    """The process that traces it, or 0."""
    def field(task, name):
        return int(Path(f"/proc/{task}/status").read_text().split(f"\n{name}:")[1].split()[0])

    try:
        return field(field(pid, "TracerPid"), "Tgid")
    except (FileNotFoundError, ProcessLookupError):
        return 0


class BlockedWrite:
    """One write of a megabyte, which waits for its reader and which lspy has cut short.

    Where /proc hides a sleeper's call, lspy stops it.  That gives the cut without any race.
    """

    SIZE = 1 << 20

    def __init__(self, targets):
        self.writer = targets.start(build("transfers.c"), "once", 1, self.SIZE >> 10,
                                    stdin=subprocess.DEVNULL, stderr=subprocess.PIPE)
        self.room = fcntl.fcntl(self.writer.stdout, fcntl.F_GETPIPE_SZ)
        self.wait_until(lambda: True)
        self.lspy = targets.start(LSPY, "record", "--idle", "--max-overhead", 100,
                                  "-o", "/dev/null", "-p", self.writer.pid,
                                  env=simulated(HIDE="syscall wchan"))
        self.wait_until(lambda: tracer_of(self.writer.pid) == self.lspy.pid and self.is_in_rest())

    def wait_until(self, condition):
        wchan = Path(f"/proc/{self.writer.pid}/wchan")
        wait_until(lambda: condition() and "pipe_write" in wchan.read_text(), "a blocked write")

    def is_in_rest(self):
        call = Path(f"/proc/{self.writer.pid}/syscall").read_text().split()
        return call[3:4] == [hex(self.SIZE - self.room)]

    def outcome(self):
        """What the write has returned, and how many bytes have arrived."""
        arrived = self.writer.stdout.read()
        assert arrived == (bytes(range(251)) * (self.SIZE // 251 + 1))[:len(arrived)]
        return self.writer.stderr.read().decode().strip(), len(arrived)


@pytest.fixture
def blocked(targets):
    return BlockedWrite(targets)


WHOLE = (f"{BlockedWrite.SIZE} -", BlockedWrite.SIZE)


def test_sampling_goes_on_while_a_write_is_being_finished(blocked):
    wait_for_ticks(blocked.lspy)
    assert blocked.outcome() == WHOLE and blocked.lspy.wait() == 0


def test_a_real_signal_gives_the_count_that_the_kernel_would(blocked):
    blocked.writer.send_signal(signal.SIGUSR1)
    assert blocked.writer.wait() == 0
    assert blocked.outcome() == (f"{blocked.room} -", blocked.room)


def test_an_ignored_signal_cuts_nothing(blocked):
    for _ in range(3):
        blocked.writer.send_signal(signal.SIGWINCH)
        blocked.wait_until(lambda: "ShdPnd:\t0000000000000000" in Path(
            f"/proc/{blocked.writer.pid}/status").read_text())
    assert blocked.outcome() == WHOLE


def test_job_control_stops_a_thread_that_is_being_repaired(blocked):
    blocked.writer.send_signal(signal.SIGSTOP)
    wait_until(lambda: state(blocked.writer.pid) == "T")
    blocked.writer.send_signal(signal.SIGCONT)
    assert blocked.outcome() == (f"{blocked.room} -", blocked.room)


def test_a_closed_pipe_gives_its_signal(blocked):
    blocked.writer.stdout.close()
    assert blocked.writer.wait() == -signal.SIGPIPE


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["TERM", "KILL"])
def test_the_sentinel_finishes_what_lspy_leaves(blocked, number):
    blocked.lspy.send_signal(number)
    blocked.lspy.communicate()
    blocked.wait_until(lambda: tracer_of(blocked.writer.pid))
    assert blocked.outcome() == WHOLE


def test_a_write_ends_while_lspy_is_suspended(blocked):
    blocked.lspy.send_signal(signal.SIGSTOP)
    wait_until(lambda: state(blocked.lspy.pid) == "T")
    assert blocked.outcome() == WHOLE


class Checker(threading.Thread):
    """Reads a stream that repeats one block, until it ends or goes wrong."""

    BLOCK = array.array("I", range(24 << 10)).tobytes()

    def __init__(self, stream):
        super().__init__(daemon=True)
        self.stream, self.blocks = open(os.dup(stream.fileno()), "rb"), 0
        self.start()

    def run(self):
        with self.stream:
            while self.stream.read(len(self.BLOCK)) == self.BLOCK:
                self.blocks += 1


@pytest.mark.parametrize("rounds", [10, pytest.param(200, marks=pytest.mark.full)])
def test_killing_lspy_damages_no_stream_whose_writer_sends_the_rest_itself(targets, rounds):
    stdio = (build("transfers.c"), "stdio", 1, len(Checker.BLOCK) >> 10)
    source = targets.start(*stdio)
    writers = [targets.start(*stdio),
               targets.start(build("transfers.c", "-static", compiler="musl-gcc"), *stdio[1:]),
               targets.start(program("ruby"), SOURCES / "transfers.rb", "stream"),
               targets.start("cat", stdin=source.stdout)]
    fcntl.fcntl(source.stdout, fcntl.F_SETPIPE_SZ, 1 << 20)
    checkers = [Checker(writer.stdout) for writer in writers]
    wait_until(lambda: all(checker.blocks for checker in checkers))
    dice = random.Random(1)
    for _ in range(rounds):
        recorder = targets.start(LSPY, "record", "-r", 5000, "--max-overhead", 100, "-o",
                                 "/dev/null", *[f"-p{writer.pid}" for writer in writers])
        wait_for_ticks(recorder, 5)
        time.sleep(dice.random() / 100)
        recorder.kill()
        recorder.communicate()
    goals = [checker.blocks + 2 for checker in checkers]
    wait_until(lambda: all(one.blocks > goal or not one.is_alive()
                           for one, goal in zip(checkers, goals)))
    assert [checker.is_alive() for checker in checkers] == [True] * len(writers)


@pytest.mark.full
def test_a_server_with_a_pipe_for_its_output_has_whole_stacks(targets, tmp_path):
    server = nginx.serve(targets, tmp_path, """location /large { content_by_lua_block {
        page = page or string.rep("x", 2^20)  ngx.print(page) } }""")
    nginx.load(targets, server.url("/large"), 4)
    profile = record_enough(server.pid, 1000)
    assert profile.share(lambda sample: sample.whole) >= 0.99, profile
    assert not profile.count(lambda sample: MARKER in sample.names), profile
    assert profile.share(lambda s: s.labels.get("endpoint") == "/large", lambda s: s.script) >= 0.99


@pytest.mark.parametrize("mode", [(), ("--idle",)], ids=["cpu", "wall"])
@pytest.mark.parametrize("call, rounds", [
    ("poll", 500), ("nanosleep", 3000), ("futex", 3000), ("writev", 3000)])
def test_a_seccomp_allow_list_survives(mode, call, rounds):
    lspy("record", *FAST, *mode, "-o", "/dev/null", build("allow_list.c"), call, rounds)


@pytest.mark.parametrize("call", ["nanosleep", "futex"])
def test_a_sleeper_under_seccomp_is_not_given_its_timeout_again(targets, call):
    sleeper = targets.start(build("allow_list.c"), call, 1, 600_000_000, ready="ready")
    sleeper.wait_asleep()
    wakings = Path(f"/proc/{sleeper.pid}/schedstat").read_text()
    assert call in lspy("dump", sleeper.pid).stdout
    assert Path(f"/proc/{sleeper.pid}/schedstat").read_text() == wakings
