"""A VM whose frames form cycles and whose lengths are huge must not make lspy run wild."""
import json
import os
import random
import re
import signal
import struct

import pytest

from support.lspy import FAST, LSPY, lspy, wait_for_ticks
from support.packages import program
from support.targets import SOURCES, state, wait_for_cpu, wait_until

ROUNDS = int(os.environ.get("LSPY_CORRUPTION_ROUNDS", 30))
EXTRA_ROUNDS_MAX = 1000
OUTCOMES = 4


def words_that_lspy_reads(pid, memory, log):
    lspy("dump", pid, prefix=[program("strace"), "-f", "-v", "-s0", "-o", log, "-e",
                              "process_vm_readv"],
         env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
    words = {}
    for start, size in re.findall(r"iov_base=0x(\w+), iov_len=(\d+)", log.read_text()):
        start, size = int(start, 16), int(size)
        # Larger reads are searches, in which few words matter.
        if start and start % 8 == 0 and size % 8 == 0 and size <= 32768:
            try:
                values = struct.unpack(f"{size // 8}Q", os.pread(memory, size, start))
            except (OSError, OverflowError, struct.error):
                continue
            words.update((start + 8 * i, value) for i, value in enumerate(values) if value)
    return words


@pytest.mark.parametrize("runtime, script", [("luajit", "steady.lua"), ("lua5.1", "steady.lua"),
                                             ("lua5.4", "steady.lua"), ("ruby", "steady.rb")])
def test_a_corrupted_vm(targets, tmp_path, runtime, script):
    target = targets.start(program(runtime), SOURCES / script, ready="ready")
    target.send_signal(signal.SIGSTOP)
    wait_until(lambda: state(target.pid) == "T")
    memory = targets.enter_context(open(f"/proc/{target.pid}/mem", "r+b", buffering=0)).fileno()
    words = words_that_lspy_reads(target.pid, memory, tmp_path / "log")
    healthy = lspy("dump", "--no-native", target.pid).stdout
    dice, addresses, outcomes = random.Random(1), sorted(words), set()

    def write(address, value):
        try:
            os.pwrite(memory, struct.pack("Q", value % 2 ** 64), address)
        except OSError:
            pass

    # Which damage shows depends on the addresses, which differ from run to run.
    for turn in range(ROUNDS + EXTRA_ROUNDS_MAX):
        if turn >= ROUNDS and len(outcomes) >= OUTCOMES:
            break
        chosen = dice.sample(addresses, len(addresses) // dice.choice([10, 50, 200, 500]))
        for address in chosen:
            write(address, dice.choice([
                address - 8 * dice.randrange(8), words[dice.choice(addresses)], 0, -1, 2 ** 63,
                0x7fffffff7fffffff, words[address] + 8 * dice.randrange(-9, 9),
                words[address] ^ 1 << dice.randrange(64)]))
        done = lspy("dump", "--no-native", target.pid, status=None, timeout=30)
        assert done.returncode in (0, 1, 5), done.stderr
        outcomes.add(done.stdout)
        heap = lspy("heap", target.pid, status=None, timeout=30)
        if heap.returncode == 1:
            assert re.search("seems to be damaged|not as lspy expects", heap.stderr)
        else:
            assert heap.returncode == 5 or re.search("accounts for|total could not", heap.stdout)
        for address in chosen:
            write(address, words[address])

    assert len(outcomes) >= OUTCOMES
    assert lspy("dump", "--no-native", target.pid).stdout == healthy and "descend" in healthy


def test_a_cycle_of_c_calls_that_left_no_native_frames(targets, tmp_path):
    script = ("print(coroutine.running()) print('ready') io.flush() "
              "pcall(string.find, ('a'):rep(99999), '.-.-.-b')")
    target = targets.start(program("lua5.4"), "-e", script, ready="ready")
    # A VM that is corrupt from the start would just fail validation.
    recorder = targets.start(LSPY, "record", *FAST, "-r", 199, "-f", "folded", "-o",
                             tmp_path / "out", "-p", target.pid)
    wait_for_ticks(recorder)
    wait_for_cpu(target.pid, 0.1)
    found, = json.loads(lspy("inspect", "-j", program("lua5.4")).stdout)["runtimes"]
    offsets = {field["name"]: field["value"] for field in found["fields"]}
    lua_state = int(re.search(r"0x\w+", target.preamble[0])[0], 16)
    with open(f"/proc/{target.pid}/mem", "r+b", buffering=0) as memory:
        def pointer(address):
            return struct.unpack("Q", os.pread(memory.fileno(), 8, address))[0]

        # After the first round, pcall's native frame is used up.
        link = offsets["CallInfo.previous"]
        pcall = pointer(pointer(lua_state + offsets["lua_State.ci"]) + link)
        os.pwrite(memory.fileno(), struct.pack("Q", pcall), pcall + link)

    wait_for_cpu(target.pid, 0.3)
    recorder.terminate()
    assert recorder.wait() == 0 and "[truncated: too deep]" in (tmp_path / "out").read_text()
