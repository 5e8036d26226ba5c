"""Yama's scopes.  They are system-wide, and the last one is for good: only a guest may run this."""
import shutil
import tempfile
from pathlib import Path

import pytest

from support.lspy import GUEST, lspy, record
from support.targets import Targets, build
from test_privilege import ALICE, who

pytestmark = pytest.mark.skipif(not GUEST, reason="changes a setting of the whole kernel")
SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")
CAPABLE = who(4001, "sys_ptrace")


def check(arguments, user, allowed, scope):
    if allowed:
        profile = record("-d", "0.1", *arguments, prefix=user)
        assert profile.count(lambda sample: sample.has("_start", "main", "work")), profile
    else:
        refusal = lspy("record", "-o", "/dev/null", *arguments, prefix=user,
                       status=125 if arguments[0] == "--" else 3).stderr
        assert f"ptrace_scope is {scope}" in refusal and "Kubernetes" in refusal, refusal


@pytest.mark.parametrize("scope, launch, attach, attach_with_capability", [
    (0, True, True, True),
    (1, True, False, True),
    (2, False, False, True),
    (3, False, False, False),
])
def test_scope(scope, launch, attach, attach_with_capability):
    SCOPE.write_text(str(scope))
    with tempfile.TemporaryDirectory() as folder, Targets() as targets:
        Path(folder).chmod(0o755)
        loop = shutil.copy(build("event_loop.c"), folder)
        check(["--", loop, 0.15, 5000, 0], ALICE, launch, scope)

        target = targets.start(*ALICE, loop, 600, 5000, 0)
        while Path(f"/proc/{target.pid}/comm").read_text() != "event_loop\n":
            assert target.poll() is None
        for user, allowed in (ALICE, attach), (CAPABLE, attach_with_capability):
            check(["-p", target.pid], user, allowed, scope)
            verdict = lspy("doctor", "-p", target.pid, prefix=user, status=0 if allowed else 3)
            assert ("whole stack" if allowed else f"ptrace_scope is {scope}") in verdict.stdout
