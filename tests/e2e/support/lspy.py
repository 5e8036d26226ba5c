"""Running the lspy under test."""
import contextlib
import os
import subprocess
import tempfile
from pathlib import Path

from support.profile import Profile
from support.targets import build, wait_until

LSPY = os.environ.get("LSPY") or str(Path(__file__).resolve().parents[3] / "lspy")
SANITIZED = os.environ.get("LSPY_SANITIZED") == "1"

# A high rate keeps tests short, and the budget must not lower it on a loaded machine.
FAST = ("-r", "1999", "--max-overhead", "100")
# An emulated guest has one slow CPU for both lspy and its target.
GUEST = os.environ.get("LSPY_GUEST") == "1"
FASTEST = ("-r", "1499" if GUEST else "4999")


def lspy(*arguments, status=0, prefix=(), timeout=120, **options):
    """Runs it to its end, and checks the exit status unless that is None."""
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE,
               "errors": "backslashreplace", **options}
    done = subprocess.run([str(word) for word in (*prefix, LSPY, *arguments)], timeout=timeout,
                          **options)
    assert status is None or done.returncode == status, (done.returncode, done.stderr)
    return done


def record(*arguments, **options):
    """`lspy record` at a high rate.  The profile also has the run's stdout and stderr."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        output = Path(folder) / "profile.pb.gz"
        done = lspy("record", *FAST, "-o", output, *arguments, **options)
        assert output.exists(), done.stderr
        profile = Profile(output.read_bytes())
    profile.stdout, profile.stderr = done.stdout, done.stderr
    return profile


def record_enough(pid, samples, *arguments, rate=1999, **options):
    """Attaches for as long as it takes to get that many samples, however loaded the machine is."""
    rate = min(rate, 1499) if GUEST else rate
    asked, arguments = 0, ("-r", rate, *arguments)

    def record_for(seconds):
        nonlocal asked
        seconds = max(0.2, seconds)
        asked += seconds
        return record("-p", pid, "-d", f"{seconds:.3f}", *arguments, **options)

    profile = record_for(1.1 * samples / rate)
    for _ in range(20):
        if profile.count() >= samples:
            return profile
        # The samples that are missing will come at the rate of those so far.
        more = min(1.15 * (samples - profile.count()) / max(profile.count(), 1), 2)
        profile.samples += record_for(min(more * asked, 20)).samples
    raise AssertionError(f"too few samples in\n{profile}")


def late_record(pid, samples, *arguments):
    """lspy shares one CPU with the target, which so runs on before its frames are named."""
    cpu = min(os.sched_getaffinity(0))
    os.sched_setaffinity(pid, {cpu})
    return record_enough(pid, samples, *arguments,
                         preexec_fn=lambda: os.sched_setaffinity(0, {cpu}))


def late_tracer(every, late_us):
    """An environment in which lspy pauses after it has released a thread."""
    library = build("late_tracer.c", "-shared", "-fPIC", f"-DLATE_EVERY={every}",
                    f"-DLATE_US={late_us}")
    return {**os.environ, "LD_PRELOAD": str(library),
            "ASAN_OPTIONS": "verify_asan_link_order=0:exitcode=99"}


def parked_stacks(process, *arguments, **options):
    """The wall-time profile of a process that has gone to sleep."""
    process.wait_asleep()
    return record("--idle", "-d", "0.15", "-p", process.pid, *arguments, **options)


def wait_for_ticks(recorder, ticks=30):
    """Until a running lspy has woken that many times in one stretch of sampling."""
    def has_ticked():
        assert recorder.poll() is None, "lspy ended early"
        with contextlib.suppress(OSError):
            return any(int(file.read_text().split()[2]) > ticks
                       for file in Path(f"/proc/{recorder.pid}/task").glob("*/schedstat")
                       if file.parent.name != str(recorder.pid))

    wait_until(has_ticked, "lspy to start sampling")
