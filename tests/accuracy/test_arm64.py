"""The splits and the timeouts, in both emulated guests."""
import subprocess
from pathlib import Path

RUN = Path(__file__).resolve().parents[1] / "arm64/run.py"
TESTS = [
    "test_splits.py::test_lua_by_function_and_by_line[lua5.4]",
    "test_splits.py::test_luajit[on]",
    "test_splits.py::test_ruby[host]",
    "test_timing.py::test_blocking_calls_end_in_time[wall]",
    "test_timing.py::test_a_socket_that_times_out_does_not_wait_again[wall]",
]


def test_in_the_guests():
    listed = " ".join(f"'tests/accuracy/{test}'" for test in TESTS)
    assert subprocess.run([RUN, "--tests", listed]).returncode == 0
