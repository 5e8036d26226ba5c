"""Counts, percentiles and the cause of a tail, against each server's own clock."""
import json
import time
import urllib.request

import pytest

from support import redmine, services
from support.lspy import LSPY, wait_for_ticks
from support.report import report
from support.targets import PATIENCE

SECONDS = 30
USUAL, PLANTED = 0.025, 0.275


def follow(targets, path, pid, work):
    """At the default rate and budget."""
    recorder = targets.start(LSPY, "record", "-q", "--requests", "-o", path, "-p", pid)
    wait_for_ticks(recorder, 5)
    work()
    time.sleep(0.1)
    recorder.terminate()
    assert recorder.wait(PATIENCE) == 0
    return {row["name"]: row for row in json.loads(report("--requests", "-j", path))["endpoints"]}


def assert_figures(row, log, figures):
    log = sorted(log)
    truth = {"count": len(log), "p50": 1e9 * log[len(log) // 2],
             "p99": 1e9 * log[len(log) * 99 // 100], "mean": 1e9 * sum(log) / len(log)}
    errors = {figure: row[figure] / truth[figure] - 1 for figure in figures}
    print(row["name"], len(log), {figure: f"{error:+.1%}" for figure, error in errors.items()})
    assert max(map(abs, errors.values())) <= 0.1


@pytest.mark.parametrize("host", services.HOSTS)
def test_requests_of_25_ms_with_a_tail(targets, tmp_path, host):
    service, log = services.HOSTS[host](targets, tmp_path), []

    def work():
        end = time.monotonic() + SECONDS
        while time.monotonic() < end:
            log.append(service.call("work", USUAL, PLANTED if len(log) % 50 == 25 else 0))

    rows = follow(targets, tmp_path / "requests.pb.gz", service.pid, work)
    row = rows[service.endpoint] if service.endpoint else next(iter(rows.values()))
    cause = row["slow"][0]

    print(f"{cause['name']}:{cause['line']} {cause['extra'] / 1e9 / PLANTED - 1:+.1%}")
    assert_figures(row, log, ("count", "p50", "p99"))
    assert cause["line"] == (None if host == "proxy_pass" else service.line_of("planted"))
    assert cause["extra"] / 1e9 == pytest.approx(PLANTED, rel=0.15)
    assert cause["requests"] == row["slow_requests"]


def test_requests_of_redmine_against_its_runtime_header(targets, tmp_path):
    log, opener = [], urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def work():
        end = time.monotonic() + SECONDS / 2
        while time.monotonic() < end:
            with opener.open(server.address + "/projects/shop/issues") as answer:
                log.append(float(answer.headers["X-Runtime"]))

    with redmine.serve() as server:
        server.check_pages()
        rows = follow(targets, tmp_path / "requests.pb.gz", server.pid, work)
    assert_figures(rows["IssuesController#index"], log, ("count", "p50", "mean"))
