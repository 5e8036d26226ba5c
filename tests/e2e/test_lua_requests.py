"""Peers, phases, timers, procedures and chosen labels, in nginx, Tarantool and plain Lua."""
import socket

import pytest

from support import nginx
from support.endpoints import SECRET, dump, label_values
from support.lspy import having, lspy, record_until
from support.luajit_builds import BUILDS, SCRIPTS
from support.packages import program
from support.shop import hold


def has(**labels):
    return lambda sample: labels.items() <= sample.labels.items()


def handler(phase, name):
    return f'{phase}_by_lua_block {{ require("upstreams").{name}() }}'


@pytest.fixture(params=nginx.PACKAGES)
def gateway(request, targets, tmp_path):
    """Its upstream, at `silent`, never answers."""
    silent = targets.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
    server = nginx.serve(targets, tmp_path, f"""
        proxy_read_timeout 1h;
        location /fresh {{ {handler("rewrite", "route")} {handler("access", "fresh")} }}
        location /pooled {{ {handler("content", "pooled")} }}
        location /nested {{ {handler("content", "nested")} }}
        location /after {{ {handler("content", "after")} }}
        location /quiet {{ content_by_lua_block {{ ngx.sleep(3600) }} }}
        location /timer {{ {handler("content", "timer")} }}
        location /spin {{ {handler("content", "spin")} }}
        location /group {{ {handler("rewrite", "route")} {handler("access", "announce")}
                           proxy_pass http://stock; }}
        location /direct {{ {handler("access", "announce")} proxy_pass http://127.0.0.1:{silent}; }}
        """, suite=request.param, http=f"upstream stock {{ server 127.0.0.1:{silent}; }}")
    server.silent = silent
    return server


@pytest.mark.full
def test_a_waiting_request_has_its_peer_and_phase(targets, gateway):
    peer = f"127.0.0.1:{gateway.silent}"
    for path in "fresh", "pooled", "nested", "after", "timer", "group", "direct":
        hold(targets, gateway, f"GET /{path}?port={gateway.silent}")
    gateway.process.wait_asleep()
    expected = {
        ("/fresh", "access", peer, "fresh"), ("/pooled", "content", peer, None),
        ("/nested", "content", peer, None), ("/after", "content", None, None),
        ("timer (upstreams.lua:44)", "timer", None, None),
        ("/group", "content", f"stock ({peer})", "group"), ("/direct", "content", peer, None)}

    def waits(profile):
        return {tuple(map(sample.labels.get, ("endpoint", "phase", "peer", "route")))
                for sample in profile.samples if "task" in sample.labels}

    arguments = "--requests", "--label-from", "route=ngx.ctx.route.id"
    record_until(gateway.pid, lambda profile: len(waits(profile) & expected) / len(expected),
                 *arguments)
    found = waits(record_until(gateway.pid, having(has(endpoint="/direct")), *arguments))
    # A subrequest has its own location until its request is being followed.
    assert found <= expected | {("/quiet", "content", None, None)}
    plain = record_until(gateway.pid, having(has(endpoint="timer (upstreams.lua:44)")), "--tasks")
    assert not label_values(plain, "peer") | label_values(plain, "phase")
    assert f"/fresh, phase access, peer {peer}" in lspy("dump", "--tasks", gateway.pid).stdout


@pytest.mark.full
def test_a_running_request_has_its_own_route(targets, gateway):
    for path in "/spin/a", "/spin/b":
        nginx.load(targets, gateway.url(path), 2)
    progress = having(has(route="spin/a"), has(route="spin/b"), samples=300)
    profile = record_until(gateway.pid, progress, "--paths", "--label-from=route=ngx.ctx.route.id",
                           "--label-from=weight=ngx.ctx['route'].weights[1]")

    assert {(sample.labels["route"], sample.labels.get("weight"), sample.labels["path"])
            for sample in profile.samples if "route" in sample.labels} == {
        ("spin/a", "0", "/spin/a"), ("spin/b", "0", "/spin/b")}


@pytest.mark.parametrize("command", ["luajit", "lua5.1", "lua5.4"])
def test_a_label_comes_from_a_global_and_its_values_are_capped(targets, command):
    process = targets.start(program(command), "-e", """
        app = { stages = { "load" }, count = 0, on = true, off = false }
        print("ready") io.flush()
        while true do app.count = app.count + 1 os.getenv("HOME"):gsub(".", "") end""",
                            ready="ready", env={"HOME": "/nowhere"})
    paths = "stage=app.stages[1]", "count=app.count", "on=app.on", "off=app.off"
    capped = {"count": "other"} if command == "luajit" else {}
    profile = record_until(process.pid, having(has(stage="load", on="true", **capped)),
                           *(f"--label-from={path}" for path in paths), seconds=0.4)

    assert label_values(profile, "count") and not label_values(profile, "off")


@pytest.mark.parametrize("argument, cause", [
    ("route", "NAME=PATH"), ("endpoint=app.x", "already in use"), ("a=", "must begin"),
    ("a=ngx.var.host", "without a call"), ("a=app.get()", "'()' is no key"),
    ("a=Thread.current[:user].name", "'.name' is no key"), ("a=env['x", "is no key"),
    ("a=Thread.current", "brackets"), ("a=b" + ".c" * 8, "8 keys")])
def test_a_bad_path_gets_an_example(argument, cause):
    message = lspy("record", "--label-from", argument, "--", "true", status=2).stderr
    assert cause in message and "route=ngx.ctx.route.id" in message and "Thread.current[" in message


@pytest.fixture
def tarantool(targets, tmp_path):
    build = BUILDS["tarantool"]()
    return lambda mode: targets.start(*build.running(SCRIPTS / "procedures.lua"), ready="ready",
                                      env={**build.env, "MODE": mode}, cwd=tmp_path)


@pytest.mark.full
def test_a_running_procedure_is_an_endpoint(tarantool):
    """Each leaves a frame that tells, though the first has only the one of its tail call."""
    frames = {"scan": "monthly_report", "registered": "registered", "stock.count": "stock.count",
              "stock.price": "stock.price"}

    def procedure(sample):
        return next((name for frame, name in frames.items() if sample.has(frame)), None)

    profile = record_until(tarantool("busy").pid,
                           having(*(has(endpoint=name) for name in frames.values()), samples=300))

    # One that has yielded is "main" until its name is certain.
    assert all(sample.labels.get("endpoint") in (procedure(sample), "main", None)
               for sample in profile.samples if procedure(sample))
    assert SECRET not in str(label_values(profile, "endpoint"))


@pytest.mark.full
def test_a_waiting_procedure_is_never_named_by_a_later_call(tarantool):
    names = [task["endpoint"] for task in dump("--tasks", tarantool("waiting").pid)["tasks"]
             if any((frame["file"] or "").endswith("procedures.lua") and frame["line"] == 8
                    for frame in task["frames"])]

    assert names == ["stock.await"]
