"""Which request a stack belongs to in nginx, and what its requests wait for."""
import re
import socket
import urllib.request

import pytest

from support import nginx
from support.cores import gcore
from support.endpoints import SECRET, check_endpoints, dump, label_values, record_requests
from support.lspy import having, lspy, record_enough, record_until

pytestmark = pytest.mark.full

# How each route of routes.lua is written in the configuration, and the endpoint that gives.
ROUTES = {
    "cart": ("/cart/", "/cart/"), "user": ("~ ^/users/[0-9]+$", "^/users/[0-9]+$"),
    "moved": ("= /moved", "/moved"), "archive": ("@archive", "@archive"),
    **{name: (f"/{name}", f"/{name}") for name in (
        "page", "part", "checkout", "backend", "account", "stuck", "nested", "quiet", "timer")},
}
LOCATIONS = "\n".join(
    f'location {location} {{ content_by_lua_block {{ require("routes").{name}() }} }}'
    for name, (location, _) in ROUTES.items())
# What a request for /checkout waits in.
WAITS = "nap", "ask_backend", "doze"


def route_of(sample):
    """A subrequest may start below its parent's frames, so the innermost route counts."""
    names = [found[1] for frame in sample.script
             if (found := re.match(r"routes\.(\w+) ", frame.name))]
    return ROUTES[names[-1]][1] if names else None


@pytest.fixture(params=nginx.PACKAGES)
def gateway(request, targets, tmp_path):
    return nginx.serve(targets, tmp_path, LOCATIONS, suite=request.param)


def get(server, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(server.url(path)) as answer:
        return answer.read().decode()


def test_nginx_samples_carry_their_location(targets, gateway):
    for path in f"/cart/7/items.json?token={SECRET}", "/users/1234", "/moved", "/page":
        nginx.load(targets, gateway.url(path), 4, "-H", f"Cookie: {SECRET}")
    profile = record_requests(gateway.pid, route_of)
    with_paths = record_until(gateway.pid, lambda found: len(label_values(found, "path")) / 5,
                              "--paths", seconds=0.3)
    without = record_enough(gateway.pid, 200, "--no-endpoints")

    check_endpoints(profile, route_of)
    assert label_values(profile, "endpoint") == {
        "/cart/", "^/users/[0-9]+$", "/moved", "@archive", "/page", "/part"}
    assert not profile.count(lambda s: s.has("epoll_wait") and "endpoint" in s.labels)
    assert not label_values(profile, "path") | label_values(without, "endpoint")
    assert label_values(with_paths, "method") == {"GET"}
    assert label_values(with_paths, "path") == {
        "/cart/:id/items.json", "/users/:id", "/moved", "/page", "/part"}


def is_checkout(sample):
    return sample.labels.get("task") and sample.labels.get("endpoint") == "/checkout"


def test_nginx_waits_carry_their_location(targets, gateway):
    nginx.load(targets, gateway.url("/checkout"), 100)
    waits = [lambda s, name=name: is_checkout(s) and s.has("routes.checkout", name)
             for name in WAITS]
    profile = record_until(gateway.pid, having(*waits), "--tasks", rate=199, seconds=1)

    assert not profile.count(lambda s: route_of(s) and s.labels.get("task")
                             and s.labels.get("endpoint") != route_of(s))


def send_request(targets, server, path, method="GET"):
    client = targets.enter_context(socket.create_connection(("127.0.0.1", server.port)))
    client.sendall(f"{method} {path} HTTP/1.0\r\n\r\n".encode())


def test_a_dump_lists_the_requests_that_nginx_is_stuck_in(targets, gateway, tmp_path):
    get(gateway, "/users/1")  # This leaves a finished thread in the module's pool.
    expected = {}
    for method, path in ("POST", "/stuck"), ("GET", "/nested"), (None, "/timer"):
        send_request(targets, gateway, f"{path}?{SECRET}", method or "GET")
        expected[path if method else "timer (routes.lua:77)", method] = gateway.process.read_line()
    gateway.process.wait_asleep()
    live = dump("--tasks", gateway.pid)["tasks"]
    saved = dump("--tasks", "--core", gcore(gateway.process, tmp_path))["tasks"]

    for tasks in live, saved:
        # The innermost line is that of the sleep itself.
        assert {(task["endpoint"], task.get("method")): " ".join(
                    [str(frame["line"]) for frame in task["frames"]
                     if (frame["file"] or "").endswith("routes.lua")][1:])
                for task in tasks} == expected
        assert len(tasks) == len(expected)
    text = lspy("dump", "--tasks", gateway.pid).stdout
    assert re.search(r"POST /stuck.* [\d.]+ ?m?s", text) and SECRET not in text, text


def test_an_event_loop_that_waits_gets_a_hint(targets, tmp_path):
    server = nginx.serve(targets, tmp_path, LOCATIONS)
    send_request(targets, server, "/stuck")
    server.process.read_line()
    server.process.wait_asleep()

    assert "--tasks" in record_enough(server.pid, 500, "--idle").stderr
    assert "--tasks" not in record_enough(server.pid, 500, "--tasks").stderr
