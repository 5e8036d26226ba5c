"""The priority at which the end-to-end tests run."""
import contextlib
import os

NICENESS = -10


def pytest_configure():
    """A target spins on while its test reads a profile, and would take half of that CPU.

    What a test starts has the usual priority again.  Only root may do this.
    """
    with contextlib.suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_OTHER | os.SCHED_RESET_ON_FORK, os.sched_param(0))
        os.setpriority(os.PRIO_PROCESS, 0, NICENESS)
