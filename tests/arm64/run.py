#!/usr/bin/python3
"""Cross-builds lspy, and runs end-to-end tests on an emulated arm64 machine.

  tests/arm64/run.py                                 the checks below, in both guests
  tests/arm64/run.py trixie -t 'tests/e2e/test_lua.py -k split'
  tests/arm64/run.py trixie -c 'lspy record -f summary -o - -- luajit examples/access_log.lua 1'
"""
import argparse
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from guest import GUESTS, export_sources  # noqa: E402

CHECKS = Path(__file__).with_name("checks.txt")
PYTEST = ("PYTHONPATH=tests/e2e python3 -m pytest -v -rfEs --tb=short --color=no "
          "-p no:cacheprovider --assert=plain --durations=8")


def check(guest, arguments):
    """Returns how many tests passed and failed.  A guest that ends badly is one more failure."""
    outcomes = []

    def show(line):
        print(f"{guest.suite}: {line}", flush=True)
        outcomes.extend(re.findall(r"^\S+::.* (PASSED|FAILED|ERROR|SKIPPED)\b", line))

    listed = [line for line in CHECKS.read_text().splitlines() if line and line[0] != "#"]
    tests = arguments.tests or " ".join(f"'tests/{line}'" for line in listed)
    status = guest.run(arguments.command or f"{PYTEST} {tests}", show, arguments.add)
    passed = outcomes.count("PASSED")
    if status is None:
        show("the guest ended without a result")
    return passed, max(len(outcomes) - passed, status != 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("guests", nargs="*", metavar="GUEST", help=" or ".join(GUESTS))
    parser.add_argument("-t", "--tests", help="arguments for pytest, instead of checks.txt")
    parser.add_argument("-c", "--command", help="a shell command, instead of pytest")
    parser.add_argument("-a", "--add", action="append", default=[], metavar="PATH",
                        help="copy this into the guest's working folder")
    arguments = parser.parse_args()
    if set(arguments.guests) - set(GUESTS):
        parser.error(f"the guests are {' and '.join(GUESTS)}")
    guests = [GUESTS[name] for name in arguments.guests or GUESTS]

    export_sources()
    runs = []
    with ThreadPoolExecutor() as pool:
        for guest in guests:
            guest.build()
            runs.append(pool.submit(check, guest, arguments))
    passed, failed = map(sum, zip(*(run.result() for run in runs)))
    print(f"{passed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
