"""`record --requests` and its reports.  Each request is held until lspy has seen it."""
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import services
from support.lspy import Recording, lspy, record_all_of
from support.made_up import MS, SHOP, WALL, recorded
from support.profile import Profile
from support.report import message, pprof, report, run_report
from support.targets import wait_until

REQUESTS = 2
HELD_MS = 60
# A duration is rounded to steps of 5%, and nginx's start to a millisecond.
ROUNDING = 1.1


def endpoints(*arguments):
    done = run_report("--requests", "-j", *arguments)
    return {row["name"]: row for row in json.loads(done.stdout or '{"endpoints": []}')["endpoints"]}


def age_ms(sample):
    return float(sample.labels.get("request_age", "0ms")[:-2])


class Follower:
    """A recording beside requests that last until they are let go."""

    def __init__(self, targets, folder, service):
        self.service, self.gate = service, folder / "gate"
        self.recording = Recording(targets, "-q", "-r", 199, "--requests", "-p", service.pid)
        self.pool = ThreadPoolExecutor(1)
        targets.callback(self.pool.shutdown, wait=False)

    def saved(self):
        self.recording.wait_for(lambda _: True)
        return Profile(self.recording.path.read_bytes())

    def oldest_ms(self):
        return max([HELD_MS, *map(age_ms, self.saved().samples)])

    def hold_one(self, ended):
        """Each is held for longer than the last, so its age shows that it has been seen."""
        oldest = self.oldest_ms()
        call = self.pool.submit(self.service.call, "hold", self.gate)
        wait_until(lambda: self.oldest_ms() > oldest, "its age")
        self.service.open_gate(self.gate)
        call.result()
        wait_until(lambda: seen_to_end(self.saved()) >= ended, "its end")


def seen_to_end(profile):
    return sum(map(int, re.findall(r"(\d+) requests? seen to end", str(profile.comments))))


def check_counted(targets, tmp_path, service, endpoint):
    start = time.monotonic()
    follower = Follower(targets, tmp_path, service)
    each = 2 if endpoint == "/proxied" else 1  # The upstream is the same process.
    for number in range(1, REQUESTS + 1):
        follower.hold_one(each * number)
    profile = follower.recording.finish()
    rows = endpoints(follower.recording.path)
    (row,) = [rows[endpoint]] if endpoint else rows.values()

    assert seen_to_end(profile) == each * REQUESTS
    # Only gaps that are longer than the requests could make the estimate more than was seen.
    assert row["count"] == REQUESTS or row["count_is"] == "estimated"
    assert 0 < row["mean"] / 1e9 <= (time.monotonic() - start) * ROUNDING
    return row


@pytest.mark.full
@pytest.mark.parametrize("host", services.HOSTS)
def test_each_request_counts_once(targets, tmp_path, host):
    service = services.HOSTS[host](targets, tmp_path)
    row = check_counted(targets, tmp_path, service, service.endpoint)

    has_start = host not in ("bare_rack", "active_job", "tarantool")
    # A starved nginx starts its requests by a stale clock, which lspy then doubts.
    assert (row["count_is"] != "minimum") == has_start or host in ("nginx", "proxy_pass")


@pytest.mark.full
def test_a_request_with_light_threads_counts_once(targets, tmp_path):
    service = services.in_nginx(targets, tmp_path, "/threads")
    check_counted(targets, tmp_path, service, "/threads")


@pytest.mark.full
def test_a_request_that_is_seen_in_middleware_gets_its_endpoint(targets, tmp_path):
    service = services.in_puma(targets, tmp_path, "rails", "no-gc", early=True)
    check_counted(targets, tmp_path, service, "CartsController#show")


@pytest.mark.full
@pytest.mark.parametrize("option", ["--tasks", "--requests"])
@pytest.mark.parametrize("suite", ["bullseye", "trixie"])
def test_a_request_in_proxy_pass_is_a_task(targets, tmp_path, option, suite):
    service = services.in_nginx(targets, tmp_path, "/proxied", suite=suite)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(service.call, "hold", tmp_path / "gate")
        try:
            record_all_of(service.pid, [lambda sample: sample.names == ["[upstream]"]
                                        and sample.labels.get("endpoint") == "/proxied"
                                        and (option == "--tasks" or age_ms(sample))], option)
        finally:
            (tmp_path / "gate").touch()


def test_the_report_gives_percentiles_and_the_cause_of_the_tail(save):
    path = save(recorded(SHOP))
    cart, home = endpoints(path).values()
    (slow,) = cart["slow"]

    assert (cart["name"], cart["count"], home["count"], home["slow"]) == ("Carts#show", 100, 20, [])
    assert [cart[figure] for figure in ("p50", "p90", "p99", "mean", "cpu")] == pytest.approx(
        [30 * MS, 30 * MS, 300 * MS, 35.4 * MS, 35.4 * MS], rel=0.025)
    assert (slow["name"], slow["line"], slow["requests"], slow["extra"]) == ("tax", 30, 2, 270 * MS)
    assert re.search(r"270 ms +2 of 2 +tax +\S*cart.rb:30", report("--requests", path))
    assert report(path).index("P99") < report(path).index("FUNCTION")


def test_counts_add_up_and_survive_a_slice(save, tmp_path):
    path = save(recorded(SHOP))
    report("-o", tmp_path / "sum.pb.gz", "--where", "endpoint!=Home#index", path, path)
    (cart,) = endpoints(tmp_path / "sum.pb.gz").values()
    plain = save(pprof([([[("main", "", 0)]], (1, MS), {})], WALL), "plain")

    assert (cart["count"], cart["p99"]) == (200, endpoints(path)["Carts#show"]["p99"])
    assert b"only some of the files" in run_report("--requests", path, plain).stderr
    assert b"record it with --requests" in run_report("--requests", plain).stderr
    assert run_report("--requests", "--where", "wait=gvl", path).returncode == 2


def test_slower_than_slices_every_view(save):
    path = save(recorded(SHOP))
    too_slow = run_report("--slower-than", "1s", path)

    assert json.loads(report("-j", "--slower-than", "100ms", path))["total"] == 600 * MS
    assert [line.split()[-1] for line in
            report("-f", "folded", "--slower-than", "100ms", path).splitlines()] == ["2", "2"]
    assert endpoints("--slower-than", "40ms", path)["Carts#show"]["count"] == 2
    assert too_slow.returncode == 5 and b"the slowest took 299ms" in too_slow.stderr


def test_a_diff_per_request_names_what_got_slower_though_its_share_fell(save):
    before = save(recorded([("Carts#show", 100, 30, 0), ("Home#index", 20, 50, 0)]), "before")
    after = save(recorded([("Carts#show", 20, 70, 40), ("Home#index", 90, 50, 0)], 12), "after")
    cart, home = json.loads(report("-j", "--per-request", "--diff", before, after))["endpoints"]
    (place,) = cart["where"]

    assert (cart["name"], cart["significant"], home["significant"]) == ("Carts#show", True, False)
    assert cart["change"] == pytest.approx(40 * MS, rel=0.05)
    assert (place["name"], place["line"], place["change"]) == ("tax", 30, 40 * MS)
    assert "slower per request" in report("--per-request", "--diff", before, after)
    assert run_report("--per-request", after).returncode == 2


def test_a_wall_summary_leaves_out_what_is_idle(save):
    path = save(recorded(SHOP))

    assert "Idle: 66.5% slept outside any request" in report(path)
    assert re.search(r"FUNCTION\n +88.1% .* total", report(path))
    assert "Idle" not in report("--by", "endpoint", path)
    assert json.loads(report("-j", path))["rows"][0]["name"] == "idle"


@pytest.mark.parametrize("requests", [
    [(1, 99999), (5, 1)], [(5, -1)], [(2, 5 * MS), (3, MS), (5, 1)], [(5, 2**62)]])
def test_damaged_counts_are_refused(save, requests):
    done = run_report(save(recorded(SHOP) + message((1003, message(*requests)))))

    assert done.returncode == 1 and b"damaged" in done.stderr


def test_requests_need_endpoints():
    assert "not both" in lspy("record", "--requests", "--no-endpoints", "true", status=2).stderr
