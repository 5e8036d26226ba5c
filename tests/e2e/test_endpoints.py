"""Which request or job a stack belongs to, in Redis, Tarantool, Rails and Sidekiq."""
import os
import re
import socket
import subprocess

import pytest

from support import redmine, sidekiq
from support.cores import gcore
from support.endpoints import SECRET, check_endpoints, dump, label_values, record_requests
from support.lspy import having, lspy, record_all_of, record_file, record_until
from support.luajit_builds import BUILDS, SCRIPTS
from support.packages import program
from support.report import report
from support.targets import SOURCES, build, wait_until
from test_tasks import without_repeats

COUNT = "for i = 1, 1000 do redis.call('{0}', 'n') end"
SCRIPT = f"local function {{0}}_all() {COUNT} end {{0}}_all()"
LIBRARY = f"#!lua name=shop\nredis.register_function('restock', function() {COUNT} end)"


@pytest.mark.full
@pytest.mark.parametrize("suite", ["bookworm", "trixie"])
def test_redis_samples_carry_their_script_or_function(targets, tmp_path, suite):
    server = sidekiq.redis(targets, tmp_path, suite)
    shas = {verb: server.ask("script", "load", SCRIPT.format(verb)) for verb in ("incr", "decr")}
    server.ask("function", "load", LIBRARY.format("get"))
    for command in (("eval", SCRIPT.format("incr"), 0), ("evalsha", shas["decr"], 0),
                    ("fcall", "restock", 0), ("ping",)):
        targets.start(*server.client("redis-cli", "-r", -1, *command), env=server.tree.env(),
                      stdout=subprocess.DEVNULL)

    def script_of(sample):
        if sample.has("fcallCommandGeneric") and sample.script:
            return "restock"
        return next((sha for verb, sha in shas.items() if sample.has(f"{verb}_all")), None)

    profile = record_requests(server.process.pid, script_of)

    check_endpoints(profile, script_of)
    assert label_values(profile, "endpoint") == {*shas.values(), "restock"}
    assert not profile.count(lambda s: "endpoint" in s.labels and not s.has("processCommand"))


def start_tarantool(targets, **variables):
    tarantool = BUILDS["tarantool"]()
    return targets.start(*tarantool.running("workers.lua"), env={**tarantool.env, **variables},
                         cwd=SCRIPTS, ready="ready")


@pytest.mark.full
def test_tarantool_samples_carry_their_fiber(targets):
    def fiber_of(sample):
        return next((name for name in ("billing", "mailing") if sample.has(name)), None)

    check_endpoints(record_requests(start_tarantool(targets, BUSY="1").pid, fiber_of), fiber_of)


@pytest.mark.full
def test_tarantool_fibers_equal_fiber_info(targets, tmp_path):
    process = start_tarantool(targets)
    process.wait_asleep()
    expected = dict(line.split(":") for line in process.preamble)
    # Tarantool's own backtrace leaves out the frames of a nested coroutine.
    nested = expected.pop("nested")

    for source in [process.pid], ["--core", gcore(process, tmp_path)]:
        tasks = {task["name"]: task for task in dump("--tasks", *source)["tasks"] if task["name"]}
        lines = {name: " ".join(str(frame["line"]) for frame in task["frames"]
                                if frame["file"] == "workers.lua") for name, task in tasks.items()}

        assert len(expected) > 60
        assert {name: lines.get(name) for name, stack in expected.items() if stack} == {
            name: stack for name, stack in expected.items() if stack}
        assert lines["nested"] == f"14 16 {nested}"
        assert not [name for name in tasks if name.startswith("ended")]
        assert "lbox_fiber_sleep" in [frame["name"] for frame in tasks["nap 1"]["frames"]]
        assert all(task["endpoint"] == name for name, task in tasks.items())


ACTIONS = {"IssuesController#index", "IssuesController#show", "ProjectsController#show",
           "ActivitiesController#index"}


def action_of(sample):
    return next((name for name in sample.names if name in ACTIONS), None)


@pytest.fixture(scope="module")
def busy_redmine():
    with redmine.serve() as server, redmine.load(server):
        yield server


@pytest.mark.full
def test_rails_samples_carry_their_action(busy_redmine):
    profile = record_requests(busy_redmine.pid, action_of, "--idle")

    check_endpoints(profile, action_of)
    assert label_values(profile, "endpoint") == ACTIONS
    assert profile.share(lambda sample: "endpoint" in sample.labels,
                         lambda sample: sample.has("ActionController::Metal#dispatch")) >= 0.99
    assert not profile.count(lambda s: "endpoint" in s.labels and not s.has("Rails::Engine#call"))


@pytest.mark.full
def test_rack_paths_and_the_table_of_endpoints(busy_redmine, tmp_path):
    each_action = [lambda sample, name=name: action_of(sample) == name for name in ACTIONS]
    profile = record_all_of(busy_redmine.pid, each_action, "--paths", "--idle", samples=2000)
    pairs = {(sample.labels.get("path"), action_of(sample)) for sample in profile.samples
             if action_of(sample)}
    record_file(tmp_path / "wall.pb.gz", having(action_of), "--idle", "-p", busy_redmine.pid)
    summary = report(tmp_path / "wall.pb.gz")

    assert label_values(profile, "method") == {"GET"}
    assert pairs == {("/projects/shop/issues", "IssuesController#index"),
                     ("/issues/:id", "IssuesController#show"),
                     ("/projects/shop", "ProjectsController#show"),
                     ("/projects/shop/activity", "ActivitiesController#index")}
    assert re.search(r"CPU +GC +QUEUE +GVL.*ENDPOINT\n.*%.* \w+Controller#", summary), summary


@pytest.mark.full
def test_sidekiq_samples_carry_their_job(targets, tmp_path):
    jobs = {"ThumbnailJob", "Billing::InvoiceJob", "MailJob"}

    def job_of(sample):
        return next((job for job in jobs if sample.has(f"{job}#perform")), None)

    process = sidekiq.serve(targets, tmp_path, SOURCES / "ruby/jobs.rb")
    profile = record_requests(process.pid, job_of, "--idle")

    check_endpoints(profile, job_of)
    assert label_values(profile, "endpoint") == jobs
    assert SECRET not in str([sample.labels for sample in profile.samples])


@pytest.mark.full
def test_async_tasks_equal_their_fibers_backtraces(targets):
    tree, env = sidekiq.ruby_with_gems()
    process = targets.start(*tree.command("ruby"), SOURCES / "ruby/reactor.rb", env=env,
                            ready="ready")
    process.wait_asleep()
    stacks = [without_repeats(frame["line"] for frame in task["frames"]
                              if (frame["file"] or "").endswith("ruby/reactor.rb"))
              for task in dump("--tasks", process.pid)["tasks"]]

    assert len(process.preamble) == 30
    assert sorted(stacks) == sorted(without_repeats(map(int, line.split()))
                                    for line in process.preamble)


def test_a_host_that_does_not_fit_loses_only_its_label(targets):
    library = build("unfit_host.c", "-shared", "-fPIC")
    process = targets.start(program("lua5.4"), "-e", "print('ready') io.flush() while true do end",
                            env={**os.environ, "LD_PRELOAD": str(library)}, ready="ready")
    profile = record_until(process.pid, having(), seconds=0.2)

    assert len(re.findall(r"Redis.*cannot find curr_run_ctx", profile.stderr)) == 1, profile.stderr
    assert profile.share(lambda sample: sample.script and "endpoint" not in sample.labels) == 1


def test_a_dump_says_what_a_sleeper_waits_for(targets, tmp_path):
    listener = targets.enter_context(socket.create_server(("127.0.0.1", 0)))
    port = listener.getsockname()[1]
    os.mkfifo(tmp_path / "queue")
    process = targets.start(program("ruby"), "--disable-gems", "-rsocket", "-e", f"""
        peer, queue = TCPSocket.new("127.0.0.1", {port}), File.open("queue", "r+")
        Thread.new {{ peer.read }}.name = "client"
        Thread.new {{ queue.sysread(1) }}.name = "reader"
        sleep""", cwd=tmp_path)

    def waits():
        threads = {thread["name"]: thread for thread in dump(process.pid)["threads"]}
        wanted = (threads.get(name, {}) for name in ("client", "reader"))
        return all(thread.get("waits_on") for thread in wanted) and threads

    threads = wait_until(waits, "both threads to wait")

    assert f"127.0.0.1:{port}" in str(threads["client"]["waits_on"])
    assert str(tmp_path / "queue") in str(threads["reader"]["waits_on"])
    assert {threads[name]["call"] for name in ("client", "reader")} <= {"read", "ppoll", "poll"}
    assert f"127.0.0.1:{port}" in lspy("dump", process.pid).stdout
