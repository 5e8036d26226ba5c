"""Locked-down containers: each ends in a profile or in the right diagnosis."""
import errno
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import lspy as support
from support.lspy import LSPY, having, lspy, parked_stacks, record_enough, record_runs
from support.packages import missing, program
from support.profile import Profile
from support.targets import SOURCES, build, state, wait_until

DOCKER = ("chown dac_override fsetid fowner mknod net_raw setgid setuid setfcap setpcap "
          "net_bind_service sys_chroot kill audit_write").split()


def who(uid=0, *capabilities):
    """A command prefix: this user, with these capabilities and no others."""
    listed = ",".join(["-all"] + [f"+{name}" for name in capabilities])
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups",
            f"--bounding-set={listed}", f"--inh-caps={listed}", f"--ambient-caps={listed}"]


ALICE, BOB, CONTAINER_ROOT = who(4001), who(4002), who(0, *DOCKER)


@pytest.fixture(autouse=True)
def public(monkeypatch):
    """A folder that any user can use, with lspy and the targets in it."""
    if os.geteuid() != 0 or subprocess.run([*who(4001, "sys_ptrace"), "unshare", "--help"],
                                           capture_output=True).returncode:
        missing("needs root with all capabilities")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        for file in LSPY, build("shapes.c"), build("confine.c"), SOURCES / "calls.lua":
            shutil.copy(file, folder)
        monkeypatch.setattr(support, "LSPY", folder / "lspy")
        monkeypatch.chdir(folder)
        # LeakSanitizer traces its own process, which these sandboxes forbid.
        monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0:exitcode=99")
        yield folder


SPIN, UNDUMPABLE = ["./shapes", "spin"], ["./confine", "undumpable"]
FIB = {"luajit": (["calls.lua"], "fib"),
       "ruby": (["-e", "def fib(n) n < 2 ? n : fib(n - 1) + fib(n - 2) end; "
                 "puts :ready; $stdout.flush; fib(99)"], "Object#fib")}


def refusing(call, answer=errno.EPERM):
    return ["./confine", call, answer]


@pytest.mark.parametrize("profiler, target, notice", [
    (ALICE, ALICE + SPIN, None),
    (CONTAINER_ROOT, CONTAINER_ROOT + SPIN, None),
    (who(0, *DOCKER, "sys_ptrace"), CONTAINER_ROOT + UNDUMPABLE, None),
    (who(0, "sys_ptrace"), ALICE + SPIN, None),
    (who(4001, "sys_ptrace"), ALICE + UNDUMPABLE, None),
    (who(4002, "sys_ptrace", "dac_read_search"), ALICE + SPIN, None),
    (ALICE + refusing("process_vm_readv"), ALICE + SPIN, "/proc/PID/mem"),
    (ALICE + refusing("process_vm_readv", errno.ENOSYS), ALICE + SPIN, "/proc/PID/mem"),
    (ALICE + refusing("process_vm_readv", "kill"), ALICE + SPIN, "/proc/PID/mem"),
], ids=["same-user", "container-root", "undumpable-with-capability", "root-with-only-ptrace",
        "user-with-only-ptrace", "other-user-with-capabilities", "readv-refused", "readv-missing",
        "readv-kills"])
def test_it_profiles(targets, profiler, target, notice):
    process = targets.start(*target, ready="ready")
    profile = record_enough(process.pid, 100, prefix=profiler)
    assert profile.share(lambda s: s.has("_start", "main", "spin")) > 0.97, profile
    assert (notice or "samples") in profile.stderr
    assert "whole stack" in lspy("doctor", "-p", process.pid, prefix=profiler).stdout


@pytest.mark.parametrize("profiler, target, cause, fix", [
    (BOB, ALICE + SPIN, "it runs as user 4001", "sudo -u '#4001'"),
    (CONTAINER_ROOT, who(65534) + SPIN, "it runs as nobody", "sudo -u nobody"),
    (CONTAINER_ROOT, who(0, *DOCKER, "net_admin") + SPIN, "capabilities that you lack",
     "--cap-add SYS_PTRACE"),
    (ALICE, ALICE + UNDUMPABLE, "not dumpable", "--cap-add SYS_PTRACE"),
    (who(0, "sys_ptrace") + refusing("process_vm_readv"), ALICE + SPIN,
     "seccomp refuses process_vm_readv", "CAP_DAC_READ_SEARCH"),
], ids=["other-user", "container-root", "fewer-capabilities", "undumpable", "no-way-to-read"])
def test_it_diagnoses(targets, profiler, target, cause, fix):
    process = targets.start(*target, ready="ready")
    inline = lspy("record", "-p", process.pid, prefix=profiler, status=3).stderr
    doctor = lspy("doctor", "-p", process.pid, prefix=profiler, status=3).stdout
    for text in inline, doctor:
        assert all(part in text for part in (cause, fix, "Docker:", "Kubernetes:")), text


@pytest.mark.parametrize("answer", [errno.EPERM, "kill"])
def test_without_ptrace_it_does_not_stop_threads(targets, answer):
    profiler = ALICE + refusing("ptrace", answer)
    sleeper = targets.start(*ALICE, "./shapes", "epoll", ready="ready")
    sleeper.wait_asleep()
    profile = parked_stacks(sleeper, prefix=profiler)
    assert profile.share(lambda s: s.has("_start", "wait_in_epoll")) == 1
    assert "using --nonblocking" in profile.stderr

    lua = targets.start(*ALICE, program("luajit"), "calls.lua", ready="ready")
    profile = record_enough(lua.pid, 20, among=lambda s: s.script, prefix=profiler)
    assert {sample.names[0] for sample in profile.samples} == {"[truncated: thread not stopped]"}
    assert "seccomp refuses ptrace" in lspy("doctor", prefix=profiler).stdout


def test_sleepers_with_only_the_ptrace_capability(targets):
    """/proc does not show where they are, so they are stopped, but only where it is harmless."""
    for mode, wanted in [("alloca", "wait_in_variable_frame"),
                         ("epoll", "[truncated: thread not stopped]")]:
        target = targets.start(*ALICE, "./shapes", mode, ready="ready")
        profile = parked_stacks(target, prefix=who(0, "sys_ptrace"))
        assert profile.share(lambda s: s.has(wanted)) == 1, profile
        assert target.poll() is None


def test_launching_needs_no_capability():
    script = "local t = os.clock() + .2 while os.clock() < t do end"
    record_runs(having(lambda s: s.script), program("luajit"), "-e", script, prefix=ALICE)
    assert "whole stack" in lspy("doctor", prefix=ALICE).stdout


def test_already_traced(targets):
    target = targets.start(*SPIN, ready="ready")
    tracer = targets.start(program("strace"), "-qq", "-p", target.pid)
    status = Path(f"/proc/{target.pid}/status")
    wait_until(lambda: f"TracerPid:\t{tracer.pid}" in status.read_text())
    assert f"already traced by {tracer.pid} (strace)" in lspy("record", "-p", target.pid,
                                                              status=3).stderr
    record_enough(target.pid, 1, "--nonblocking")


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="assembles i386 code")
def test_a_32_bit_target(targets):
    subprocess.run(["cc", "-m32", "-nostdlib", "-static", "-xassembler", "-", "-o", "old"],
                   input=b".globl _start\n_start: jmp _start\n", check=True)
    try:
        target = targets.start("./old")
    except OSError:
        pytest.skip("this kernel runs no 32-bit programs")
    assert "32-bit" in lspy("record", "-p", target.pid, status=1).stderr


def only_child(pid):
    return int(wait_until(lambda: Path(f"/proc/{pid}/task/{pid}/children").read_text()))


def test_other_namespaces_with_another_binary_at_the_same_path(targets, public):
    shutil.copy(build("mangled.c"), "inside")
    outer = targets.start("unshare", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child",
                          "sh", "-c", "mount --bind inside shapes && exec ./shapes", ready="ready")
    profile = record_enough(only_child(outer.pid), 20)
    assert profile.hottest().has("main", "shop::Cart::total")
    assert "from memory" not in profile.stderr


@pytest.mark.parametrize("is_relative", [False, True])
def test_a_containers_absolute_link_leads_to_its_own_source(targets, public, is_relative):
    """Only the module's source shows that the key is a word of the program, and not data."""
    os.mkdir("release")
    os.symlink(public / "release", "current")
    module = SOURCES / "lua/names/dispatch.lua"
    script = f"""package.path = "{'.' if is_relative else public}/current/?.lua"
        local module = require "dispatch"
        collectgarbage() print("ready") io.flush()
        while true do for key in pairs(module) do module[key]() end end"""
    target = targets.start("unshare", "--mount", "sh", "-c",
                           'mount -t tmpfs none release && cp "$0" release && exec "$@"', module,
                           program("lua5.4"), "-e", script, ready="ready")

    profile = record_enough(target.pid, 50, among=lambda sample: any(
        frame.first_line == 5 for frame in sample.script))
    assert "dispatch.user.deleted (" in str([sample.names for sample in profile.samples])


def test_a_loaders_program_is_found_behind_a_containers_absolute_link(targets, public):
    os.mkdir("release")
    os.symlink(public / "release", "current")
    loader = next(Path("/usr/lib").glob("*/ld-linux-*.so.*"))
    target = targets.start("unshare", "--mount", "sh", "-c",
                           'mount -t tmpfs none release && cp "$0" release/app && exec "$@"',
                           program("lua5.4"), loader, public / "current/app", "-e",
                           'print("ready") io.flush() while true do end', ready="ready")

    [process] = json.loads(lspy("dump", "-j", target.pid).stdout)
    assert process["name"] == "app"


def test_ids_of_another_pid_namespace_are_explained(targets):
    # An id that is free out here.  The setting belongs to the new namespace alone.
    inner = next(pid for pid in range(300, 32000) if state(pid) == "gone")
    script = f"echo {inner - 1} > /proc/sys/kernel/ns_last_pid; ./shapes & wait"
    outer = targets.start("unshare", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-c",
                          script, ready="ready")
    pid = only_child(only_child(outer.pid))
    assert f"from here it is -p {pid}" in lspy("record", "-p", inner, status=4).stderr
    inside = lspy("record", "-p", pid, prefix=["unshare", "--pid", "--fork", "--mount-proc"],
                  status=4)
    assert "shareProcessNamespace" in inside.stderr
    assert "/proc" in lspy("doctor", prefix=["unshare", "--pid", "--fork"], status=1).stdout


def test_a_target_in_a_chroot(targets):
    os.mkdir("jail")
    shutil.copy(build("shapes.c", "-static"), "jail/program")
    target = targets.start("chroot", "jail", "/program", ready="ready")
    profile = record_enough(target.pid, 20)
    assert profile.hottest().has("_start", "main", "outer", "middle", "spin")


@pytest.mark.parametrize("runtime", ["luajit", "ruby"])
def test_deleted_and_replaced_binaries(targets, public, runtime):
    shutil.copy(program(runtime), "program")
    needed = subprocess.run(["ldd", "program"], capture_output=True, text=True).stdout.split()
    copies = [shutil.copy(path, public) for path in needed
              if "/libruby" in path or "/libc.so" in path]
    arguments, function = FIB[runtime]
    target = targets.start(*ALICE, "env", f"LD_LIBRARY_PATH={public}", "./program", *arguments,
                           ready="ready")
    for path in "program", *copies:
        os.unlink(path)
        shutil.copy(build("mangled.c"), path)
    profile = record_enough(target.pid, 300, prefix=ALICE)
    assert profile.share(lambda s: s.has("_start", "__libc_start_main", function)) > 0.97, profile
    assert not any("shop::" in name for sample in profile.samples for name in sample.names)
    assert "from memory" in profile.stderr


def test_a_library_overwritten_in_place_does_not_lose_the_profile(targets):
    shutil.copy(build("plugin.c", "-shared", "-fPIC", "-g"), "one.so")
    target = targets.start(build("lifecycle.c"), "dlopen", "./one.so", "./one.so", ready="ready")
    other = targets.start("./shapes", "epoll", ready="ready")
    recorder = targets.start("./lspy", "record", *support.FAST, "-p", target.pid, "-p", other.pid,
                             "-o", "out.pb.gz")
    support.wait_for_ticks(recorder)
    target.communicate(b"\n")
    os.truncate("one.so", 0)
    recorder.terminate()
    assert recorder.wait() == 0
    assert Profile(Path("out.pb.gz").read_bytes()).count(lambda s: s.has("plugin_entry", "work"))


def test_a_full_disk_leaves_no_half_written_file(targets, public):
    target = targets.start("./shapes", "sort", ready="ready")
    os.mkdir("small")
    script = f"""mount -t tmpfs -o size=4k none small && head -c 4096 /dev/zero > small/filler
        TMPDIR={public} ./lspy record -i -r 999 -d 0.5 -p {target.pid} -o small/out.pb.gz
        echo $?; ls -A small"""
    done = subprocess.run(["unshare", "--mount", "sh", "-c", script], capture_output=True,
                          text=True)
    assert done.stdout.split() == ["1", "filler"] and "No space left on device" in done.stderr
    assert "No space left" in lspy("record", "-i", "-d", 0.5, "-p", target.pid, "-o", "/dev/full",
                                   status=1).stderr


@pytest.mark.full
@pytest.mark.parametrize("runtime", ["luajit", "ruby"])
def test_the_static_binary_in_a_bare_root(targets, runtime):
    static = os.environ.get("LSPY_STATIC") or missing("LSPY_STATIC names no static lspy")
    os.makedirs("bare/proc")
    shutil.copy(static, "bare/lspy")
    arguments, function = FIB[runtime]
    target = targets.start(*ALICE, program(runtime), *arguments, ready="ready")
    script = f"""mount --bind /proc bare/proc && exec chroot --userspec=4001:4001 bare \
        /lspy record -i -r 999 --max-overhead 100 -d 0.5 -p {target.pid} -o -"""
    done = subprocess.run(["unshare", "--mount", "sh", "-c", script], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert Profile(done.stdout).share(lambda s: s.has("_start", function),
                                      lambda s: s.labels["tid"] == str(target.pid)) > 0.97
