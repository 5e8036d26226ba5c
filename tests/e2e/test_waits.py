"""Each sample of wall time says what its thread waited for, as the kernel and the VM have it."""
import socket
from pathlib import Path

import pytest

from support import nginx, rubies
from support.lspy import having, lspy, record_enough, record_file, record_until
from support.packages import program
from support.targets import ON_FIRST_CPU, build

RELEASED = Path(__file__).resolve().parents[1] / "released"


def waits_for(what):
    return lambda sample: sample.labels.get("wait") == what


@pytest.mark.parametrize("options, many_to_many", [((), "0"), (("--no-native",), "1")],
                         ids=["plain", "no-native-m-n"])
@rubies.each(jits=False)
def test_a_wait_for_a_ruby_lock_is_told_from_other_sleep(targets, ruby, options, many_to_many):
    process = targets.start(*ruby.command("locks.rb"), ready="ready",
                            env={**ruby.env, "RUBY_MN_THREADS": many_to_many})

    def waits(profile):
        """By thread.  One may still have been on its way to sleep, in the run queue."""
        return {(sample.labels["thread_name"], sample.labels.get("wait"))
                for sample in profile.samples
                if sample.script and ": " in sample.labels["thread_name"]
                and sample.labels.get("wait") in ("lock", "sleep-or-io")}

    profile = record_until(process.pid, lambda profile: len(waits(profile)) / 7, "--idle", *options)
    assert all(name.startswith(f"{wait}: ") for name, wait in waits(profile)), waits(profile)


@pytest.mark.full
def test_a_wait_for_a_shared_dictionary_is_a_lock_wait(targets, tmp_path):
    server = nginx.serve(targets, tmp_path, """location /twice { content_by_lua_block {
        local ffi = require "ffi"
        ffi.cdef "long ngx_shmtx_create(void *, void *, void *); void ngx_shmtx_lock(void *);"
        local mutex, shared = ffi.new("long[32]"), ffi.new("long[2]")
        ffi.C.ngx_shmtx_create(mutex, shared, nil)
        ffi.C.ngx_shmtx_lock(mutex)
        ffi.C.ngx_shmtx_lock(mutex) } }""")
    with socket.create_connection(("127.0.0.1", server.port)) as client:
        client.sendall(b"GET /twice HTTP/1.0\r\n\r\n")
        profile = record_until(server.pid, having(waits_for("lock")), "--idle")
    assert profile.share(lambda s: s.labels.get("endpoint") == "/twice", waits_for("lock")) == 1


def test_a_loop_of_calls_that_never_sleep_is_not_waiting_for_io(targets):
    code = ("local ffi = require 'ffi'; ffi.cdef 'int open(const char *, int); "
            "long read(int, void *, size_t);'\n"
            "local zero, room = ffi.C.open('/dev/zero', 0), ffi.new('char[4000]')\n"
            "print 'ready'; io.stdout:flush(); while true do ffi.C.read(zero, room, 4000) end")
    process = targets.start(program("luajit"), "-e", code, ready="ready")
    profile = record_enough(process.pid, 100, "--idle", among=lambda sample: sample.has("read"))
    assert {sample.labels.get("wait") for sample in profile.samples} <= {None, "cpu"}


def test_a_thread_without_a_cpu_waits_in_the_run_queue(targets, tmp_path):
    spinners = [targets.start(*ON_FIRST_CPU, build("shapes.c"), ready="ready") for _ in range(2)]
    record_file(tmp_path / "wall.pb.gz", having(waits_for("cpu"), waits_for(None)), "--idle",
                "-p", spinners[0].pid)
    summary = lspy("report", tmp_path / "wall.pb.gz").stdout
    assert "run queue" in summary and "running" in summary and "sleep or I/O" not in summary


def test_cpu_time_has_no_waits(targets):
    process = targets.start(*rubies.get("host").command("threads.rb"), ready="ready",
                            env=rubies.get("host").env)
    assert not record_enough(process.pid, 200).count(lambda sample: "wait" in sample.labels)


def test_an_older_profile_does_not_pass_for_running(tmp_path):
    old, copy = RELEASED / "9422b46/lua-wall.pb.gz", tmp_path / "copy.pb.gz"
    lspy("report", "-o", copy, old)
    for path in old, copy:
        assert "Waiting: unknown 100.0%" in lspy("report", path).stdout
