"""Running the lspy under test."""
import contextlib
import functools
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from support.profile import Profile
from support.targets import PATIENCE, build, wait_until

LSPY = os.environ.get("LSPY") or str(Path(__file__).resolve().parents[3] / "lspy")
SANITIZED = os.environ.get("LSPY_SANITIZED") == "1"
NO_SAMPLES = 5  # lspy's exit status

# A high rate keeps tests short, and the budget must not lower it on a loaded machine.
FAST = ("-r", "1999", "--max-overhead", "100")
# An emulated guest has one slow CPU for both lspy and its target.
GUEST = os.environ.get("LSPY_GUEST") == "1"
FASTEST = ("-r", "1499" if GUEST else "4999")


def many(samples):
    """For a test that is the better for more samples.  Emulation makes each of them costly."""
    return samples // 3 if GUEST else samples


@functools.lru_cache(maxsize=None)
def punctual():
    """A prefix that raises lspy's priority, where that is allowed.  While lspy waits for a CPU
    behind other tests' targets, its own target spins and gives no samples."""
    prefix = ("nice", "-n", "-8")
    refused = GUEST or subprocess.run([*prefix, "true"], capture_output=True).stderr
    return () if refused else prefix


def lspy(*arguments, status=0, prefix=(), timeout=120, **options):
    """Runs it to its end, and checks the exit status unless that is None."""
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE,
               "errors": "backslashreplace", **options}
    done = subprocess.run([str(word) for word in (*prefix, LSPY, *arguments)], timeout=timeout,
                          **options)
    assert status is None or done.returncode == status, (done.returncode, done.stderr)
    return done


def _record(*arguments, **options):
    """The finished run, and its profile or None."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        output = Path(folder) / "profile.pb.gz"
        done = lspy("record", *FAST, "-o", output, *arguments, **options)
        if not output.exists():
            return done, None
        profile = Profile(output.read_bytes())
    profile.stdout, profile.stderr = done.stdout, done.stderr
    return done, profile


def record(*arguments, **options):
    """`lspy record` at a high rate.  The profile also has the run's stdout and stderr."""
    done, profile = _record(*arguments, **options)
    assert profile, done.stderr
    return profile


def gather(attempt, progress, seconds=0.1):
    """Adds up the profiles that attempt(seconds) gives, with what their runs printed.

    It ends when progress(profile) is true, or at least 1.  A fraction says how far there is to go.
    An attempt that got no sample gives None.  It fails only once the fraction has stopped growing,
    so a busy machine makes it slow and no more.
    """
    deadline = time.monotonic() + 3 * PATIENCE
    total, spent, furthest = None, 0, 0
    while True:
        profile = attempt(seconds)
        if total and profile:
            for part in "samples", "comments", "duration", "stdout", "stderr":
                setattr(total, part, getattr(total, part) + getattr(profile, part))
        total = total or profile
        reached = float(progress(total)) if total else 0
        if reached >= 1:
            return total
        if reached > furthest:
            furthest, deadline = reached, time.monotonic() + 3 * PATIENCE
        assert time.monotonic() < deadline, f"not enough was recorded:\n{total}"
        # The rest will come at the rate of what has come so far.
        spent += seconds
        seconds = min(max(spent * min(1.15 * (1 - reached) / max(reached, 0.01), 2), 0.1), 20)


def having(*tests, samples=1):
    """The progress towards that many samples, among which each of the tests passes for one."""
    def progress(profile):
        seen = all(profile.count(test) for test in tests)
        return min(profile.count() / samples, 1 if seen else 0.5)

    return progress


def record_runs(progress, *arguments, **options):
    """Runs a command again and again, until `progress` is content: see gather()."""
    return gather(lambda _: _record(*arguments, **options)[1], progress)


def record_until(pid, progress, *arguments, rate=1999, seconds=0.1, **options):
    """Attaches again and again, first for `seconds`, until `progress` is content: see gather()."""
    def attempt(seconds):
        done, profile = _record("-p", pid, "-d", f"{seconds:.3f}", "-r", rate, *arguments,
                                status=None, **options)
        assert done.returncode == (0 if profile else NO_SAMPLES), (done.returncode, done.stderr)
        return profile

    rate = min(rate, 1499) if GUEST else rate
    # A test that lowers the rate, or says how lspy is started, may be about how it is scheduled.
    if rate >= 1999 and not options:
        options = {"prefix": punctual()}
    return gather(attempt, progress, seconds)


def record_enough(pid, samples, *arguments, among=lambda sample: True, rate=1999, **options):
    """Attaches until that many samples pass the test `among`, however loaded the machine is."""
    return record_until(pid, lambda profile: profile.count(among) / samples, *arguments, rate=rate,
                        seconds=min(max(1.1 * samples / rate, 0.1), 20), **options)


def record_all_of(pid, tests, *arguments, samples=1, rate=1999, **options):
    """Attaches until there are that many samples, and each of the tests has passed for one."""
    return record_until(pid, having(*tests, samples=samples), *arguments, rate=rate,
                        seconds=max(1.1 * samples / rate, 0.1), **options)


def lspy_until(is_enough, command, *arguments, seconds=0.2, **options):
    """Runs a command with an ever longer -d, until one run has samples and is_enough(run)."""
    while True:
        done = lspy(command, "-d", seconds, *arguments, status=None, **options)
        assert done.returncode in (0, NO_SAMPLES), (done.returncode, done.stderr)
        if done.returncode == 0 and is_enough(done):
            return done
        assert seconds < PATIENCE / 2, (done.stdout, done.stderr)
        seconds *= 2


def lspy_sampled(command, *arguments, **options):
    """As lspy_until(), where any sample is enough."""
    return lspy_until(lambda _: True, command, *arguments, **options)


def record_file(path, progress, *arguments, **options):
    """Leaves one recording at `path`, long enough to content `progress`, and returns it."""
    lspy_until(lambda _: progress(Profile(path.read_bytes())) >= 1, "record", *FAST, "-o", path,
               *arguments, **options)
    return Profile(path.read_bytes())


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
    return record_enough(process.pid, 20, "--idle", *arguments, **options)


def wait_for_ticks(recorder, ticks=30):
    """Until a running lspy has woken that many times in one stretch of sampling."""
    def has_ticked():
        assert recorder.poll() is None, "lspy ended early"
        with contextlib.suppress(OSError):
            return any(int(file.read_text().split()[2]) > ticks
                       for file in Path(f"/proc/{recorder.pid}/task").glob("*/schedstat")
                       if file.parent.name != str(recorder.pid))

    wait_until(has_ticked, "lspy to start sampling")


class Recording:
    """An attached lspy that samples in the background while the test drives its target."""

    def __init__(self, targets, *arguments, **options):
        self.path = Path(targets.enter_context(tempfile.TemporaryDirectory())) / "profile.pb.gz"
        self.process = targets.start(LSPY, "record", *FAST, "-o", self.path, *arguments, **options)
        wait_for_ticks(self.process, 5)

    def wait_for(self, progress):
        """Has it save its profile from time to time, until that contents `progress`."""
        def is_enough():
            assert self.process.poll() is None, "lspy ended early"
            self.process.send_signal(signal.SIGUSR1)
            time.sleep(0.1)
            return self.path.exists() and progress(Profile(self.path.read_bytes())) >= 1

        wait_until(is_enough, "the samples")

    def result(self):
        """Once its targets have ended."""
        assert self.process.wait(PATIENCE) == 0
        return Profile(self.path.read_bytes())

    def finish(self):
        self.process.terminate()
        return self.result()
