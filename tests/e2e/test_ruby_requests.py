"""Routes, tests, queries, peers and chosen labels, in real Ruby frameworks."""
import re
import socket

import pytest

from support import nginx, rubies, shop
from support.endpoints import SECRET, dump, label_values
from support.lspy import having, lspy, record_file, record_until
from support.packages import program
from support.recipes import table
from support.targets import SOURCES, Targets, wait_until

each_suite = pytest.mark.parametrize("suite", shop.PACKAGES)


def has(**labels):
    return lambda sample: labels.items() <= sample.labels.items()


@pytest.fixture(scope="module", params=shop.PACKAGES)
def server(request, tmp_path_factory):
    """It has two requests that never end."""
    with Targets() as targets:
        started = shop.serve(targets, tmp_path_factory.mktemp("shop"), request.param)
        started.suite = request.param
        shop.hold(targets, started, f"GET /shop/users/{SECRET}", f"X-Plan: {'gold' * 30}\r\n")
        shop.hold(targets, started, f"POST /orders/{SECRET}/pay")
        yield started


@pytest.mark.full
def test_a_route_is_named_by_its_pattern(server):
    pay = "POST /orders/:number/pay" if server.suite == "bookworm" else "OrdersController#pay"
    routes = {"GET /users/:name": "/shop/users/:name", pay: "/orders/:number/pay"}
    profile = record_until(server.pid, having(*(has(endpoint=name) for name in routes)), "--idle",
                           "--paths")

    assert {(sample.labels.get("endpoint"), sample.labels.get("path"))
            for sample in profile.samples if sample.has("Object#hold")} == set(routes.items())


@pytest.mark.full
def test_chosen_labels_come_from_env_and_the_thread(server):
    paths = ("tenant=Thread.current[:tenant].@name", 'burst=Thread.current[:limits]["burst"][1]',
             'plan=env["HTTP_X_PLAN"]', "whole=Thread.current[:tenant]")
    profile = record_until(server.pid, having(has(tenant="acme")), "--idle",
                           *(f"--label-from={path}" for path in paths))
    plain = record_until(server.pid, having(has(endpoint="GET /users/:name")), "--idle")

    assert profile.share(has(tenant="acme", burst="0", plan="gold" * 16 + "..."),
                         has(endpoint="GET /users/:name")) == 1
    assert profile.share(has(endpoint="GET /users/:name"), has(tenant="acme")) == 1
    assert not label_values(profile, "whole") and "label whole" in profile.stderr
    assert not re.search(f"acme|gold|{SECRET}", str([sample.labels for sample in plain.samples]))


@rubies.each(jits=False)
def test_a_fiber_local_is_found_in_every_ruby(targets, ruby):
    process = targets.start(*ruby.start, "-e", """
        class Job; def initialize; 20.times { |i| instance_variable_set("@v#{i}", i) } end end
        20.times { |i| Thread.current["key#{i}"] = i }
        Thread.current[:job] = Job.new
        puts "ready"; $stdout.flush; loop {}""", env=ruby.env, ready="ready")

    record_until(process.pid, having(has(key="17", last="19")), "--label-from",
                 "key=Thread.current[:key17]", "--label-from", "last=Thread.current[:job].@v19")


@pytest.mark.full
def test_an_n_plus_one_query_is_told_from_a_slow_one(server, targets, tmp_path):
    lookup = 'SELECT "customers".* FROM "customers" WHERE (email = ?)'
    report = ("WITH RECURSIVE days(day) AS (SELECT ? UNION ALL SELECT day + ? FROM days "
              "WHERE day < ?) SELECT count(*) FROM days")
    for path in "/shop/customers", "/shop/report":
        nginx.load(targets, server.url(path), 1)
    profile = record_file(tmp_path / "requests.pb.gz",
                          having(has(query=lookup, query_runs="repeated"),
                                 has(query=report, query_runs="single")),
                          "--requests", "-p", server.pid, seconds=0.5)
    plain = record_until(server.pid, having(has(endpoint="GET /report")), "--idle")

    assert not profile.count(has(query=report, query_runs="repeated"))
    assert not re.search(f"{SECRET}|277777", str([sample.labels for sample in profile.samples]))
    assert table(tmp_path, "Is there an N+1 query?")["rows"][0]["name"] == lookup
    assert not label_values(plain, "query")


@pytest.mark.full
def test_a_dump_has_the_age_and_only_the_applications_frames(server):
    text = lspy("dump", "--app", server.pid).stdout
    whole = lspy("dump", server.pid).stdout
    (thread,) = (thread for thread in dump("--app", server.pid)["threads"]
                 if thread["endpoint"] == "GET /users/:name")

    assert {frame["file"] for frame in thread["frames"]} == {str(SOURCES / "ruby/shop_app.rb")}
    assert thread["frames"][0]["name"] == "Object#hold" and 0 < thread["age"] < 3600
    assert re.search(r"GET /users/:name, [\d.]+ s old", text), text
    assert "sinatra/base.rb:" in whole and "sinatra/base.rb:" not in text and "/gems/" not in whole
    assert "asleep with no request and no frame of the application" in text


def test_a_thread_names_its_peer_but_never_a_client(targets):
    listener = targets.enter_context(socket.create_server(("127.0.0.1", 0)))
    port = listener.getsockname()[1]
    process = targets.start(program("ruby"), "--disable-gems", "-rsocket", "-e", f"""
        own = TCPServer.new("127.0.0.1", 0)
        visitor = TCPSocket.new("127.0.0.1", own.addr[1])
        {{ upstream: TCPSocket.new("127.0.0.1", {port}), visitor: own.accept, pipe: $stdin }}
          .each {{ |name, io| Thread.new {{ io.read }}.name = name.to_s }}
        Thread.new {{ own.accept }}.name = "listener"
        Thread.pass until (Thread.list - [Thread.current]).all?(&:stop?)
        puts "ready"; $stdout.flush; sleep""", ready="ready")
    peers = (has(thread_name="upstream", peer=f"127.0.0.1:{port}"),
             has(thread_name="visitor", peer="client"))
    profile = record_until(process.pid, having(*peers), "--requests")

    assert label_values(profile, "peer") == {f"127.0.0.1:{port}", "client"}
    assert not profile.count(lambda sample: "peer" in sample.labels
                             and sample.labels["thread_name"] in ("pipe", "listener"))
    assert not label_values(record_until(process.pid, having(), "--idle"), "peer")


def test_a_new_connection_for_each_call_keeps_its_peer(targets):
    """After the first, addresses come from the socket itself, but never a client's."""
    process = targets.start(program("ruby"), "--disable-gems", "-rsocket", "-e", """
        own = TCPServer.new("127.0.0.1", 0)
        Thread.new { loop { own.accept.tap(&:read).close } }.name = "server"
        Thread.current.name = "caller"
        puts own.addr[1]; $stdout.flush
        loop { TCPSocket.open("127.0.0.1", own.addr[1]) { |io| IO.select([io], [], [], 0.01) } }""")
    peers = {"caller": f"127.0.0.1:{process.read_line()}", "server": "client"}
    profile = record_until(process.pid, lambda profile: min(
        profile.count(has(thread_name=name, peer=peer)) for name, peer in peers.items()) / 200,
        "--requests", seconds=0.3)
    assert label_values(profile, "peer") - {"unknown"} == set(peers.values())


@pytest.mark.full
@each_suite
@pytest.mark.parametrize("framework, names", [
    ("rspec", {"A cart totals its items (shop_spec.rb:12)", "A cart when empty (shop_spec.rb:15)"}),
    ("minitest", {"CartTest#test_totals", "A cart#test_0001_is empty"})])
def test_a_test_is_an_endpoint(targets, tmp_path, suite, framework, names):
    process = shop.start_ruby(targets, suite, "shop_spec.rb", framework, cwd=SOURCES / "ruby")
    found = set()
    for _ in names:
        process.read_until("held")
        name = wait_until(lambda: dump(process.pid)["threads"][0]["endpoint"], "the test's name")
        record_file(tmp_path / "suite.pb.gz", having(has(endpoint=name)), "--idle", "-p",
                    process.pid)
        assert table(tmp_path, "Which example is the slowest?")["rows"][0]["name"] == name
        found.add(name)
        process.send_line()

    assert found == names
