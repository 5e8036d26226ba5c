"""Every kind of Ruby thread gets its own stack."""
import subprocess

import pytest

from support import packages, rubies
from support.lspy import having, record_all_of, record_until

WORKERS = {"Object#first_worker", "Object#second_worker", "Object#unlocked_worker",
           "Object#sleeper"}


def named(name):
    return lambda sample: sample.labels.get("thread_name") == name


def assert_stacks_are_their_threads(profile):
    for sample in profile.samples:
        assert WORKERS & set(sample.names) <= {"Object#" + sample.labels.get("thread_name", "")}


@rubies.each(jits=False)
def test_each_thread_has_its_own_stack_and_says_what_it_waits_for(targets, ruby):
    process = targets.start(*ruby.command("threads.rb"), env=ruby.env, ready="ready")

    def waits_for_gvl(sample):
        return sample.labels.get("wait") == "gvl"

    # The two workers take turns.
    turns = [lambda s, name=name, waits=waits: named(name)(s) and waits_for_gvl(s) == waits
             for name in ("first_worker", "second_worker") for waits in (False, True)]
    profile = record_until(process.pid, having(*turns, samples=1200), "--idle", rate=499,
                           seconds=0.5)

    assert_stacks_are_their_threads(profile)
    assert profile.share(lambda sample: sample.whole) > 0.99, profile
    for name in "first_worker", "second_worker", "sleeper", "unlocked_worker":
        assert profile.share(lambda sample: sample.has(f"Object#{name}"), named(name)) > 0.95
    assert profile.share(lambda sample: sample.has("Sandwich.unlocked", "sandwich_spin"),
                         named("unlocked_worker")) > 0.95
    assert profile.count(lambda sample: sample.has("sandwich_spin") and not sample.script)
    assert not profile.count(lambda sample: waits_for_gvl(sample) and named("sleeper")(sample))


@rubies.each("host", "trixie", "lto", "4.0.6")
def test_a_thread_has_its_name_though_the_collector_runs_when_lspy_comes(targets, ruby):
    name = "a name that is too long for the kernel"
    script = f"Thread.current.name = '{name}'; puts 'ready'; $stdout.flush; loop {{ GC.start }}"
    process = targets.start(*ruby.start, "-e", script, env=ruby.env, ready="ready")

    for _ in range(3):
        profile = record_all_of(process.pid, [lambda sample: sample.script])
        assert profile.count(named(name)), profile


@rubies.each("host", "2.7.2", "4.0.6+yjit")
def test_cpu_time_has_work_outside_the_gvl_and_no_sleeper(targets, ruby):
    process = targets.start(*ruby.command("threads.rb"), env=ruby.env, ready="ready")
    profile = record_all_of(process.pid, [lambda s: s.has("Sandwich.unlocked", "sandwich_spin")],
                            samples=300)

    assert_stacks_are_their_threads(profile)
    assert not profile.count(lambda sample: sample.has("Object#sleeper"))


@rubies.each("host", "2.6.6", "3.2.2", "4.0.6+yjit")
def test_nonblocking_finds_running_threads_by_their_ids(targets, ruby):
    process = targets.start(*ruby.command("threads.rb"), env=ruby.env, ready="ready")
    wanted = [lambda s: s.has("Object#unlocked_worker", "Sandwich.unlocked"),
              lambda s: s.has("Object#first_worker") or s.has("Object#second_worker")]
    profile = record_all_of(process.pid, wanted, "--nonblocking", samples=600)

    assert_stacks_are_their_threads(profile)


@pytest.mark.parametrize("many_to_many", ["0", "1"])
@rubies.each("host", "3.2.2", "3.3.6", "3.4.8+yjit", "4.0.6")
def test_ractors_and_threads_without_an_os_thread(targets, ruby, many_to_many):
    process = targets.start(*ruby.command("ractors.rb"), ready="ready",
                            env={**ruby.env, "RUBY_MN_THREADS": many_to_many})
    stacks = ["Jobs.compute"], ["Jobs.rest", "Kernel#sleep"], ["Jobs.doze", "Kernel#sleep"]
    each = having(*(lambda s, stack=stack: s.has(*stack) for stack in stacks), samples=400)
    profile = record_until(process.pid, each, "--idle", rate=499, seconds=0.3)

    assert profile.share(lambda sample: sample.whole) > 0.98, profile
    assert profile.share(named("dozing"), lambda sample: sample.has("Jobs.doze")) == 1


@rubies.each("host", "2.6.6", "2.7.2", "3.2.2", "3.4.8+yjit", "4.0.6+zjit")
def test_a_running_fiber_stands_on_its_resumers(targets, ruby):
    process = targets.start(*ruby.command("fibers.rb"), env=ruby.env, ready="ready")
    order = ["<main>", "Object#consume", "Object#relay", "Object#produce"]
    profile = record_all_of(process.pid, [lambda s: s.has(*order)], samples=1500, rate=4999)

    def is_right(sample):
        seen = [frame.label for frame in sample.script if frame.label in order]
        # A fiber that is yielding has already let go of its resumer.
        alone = len(seen) == 1 and sample.has("Fiber.yield")
        return sample.whole and seen and (seen == order[:len(seen)] or alone)

    assert profile.share(is_right) > 0.99, profile


@pytest.mark.full
def test_puma_under_load_shows_all_its_threads(targets):
    tree = packages.debian("bookworm", "puma", "ruby-oj", "ruby-sinatra")
    gems = ":".join(str(path) for path in tree.root.glob("usr/**/rubygems-integration/*"))
    server = targets.start(*tree.command("ruby"), rubies.PROGRAMS / "server.rb", ready="ready",
                           env={**tree.env(), "GEM_PATH": gems, "APP_ENV": "production"})
    targets.start(packages.program("wrk"), "-t1", "-c8", "-d120",
                  f"http://127.0.0.1:{server.preamble[-1]}/", stdout=subprocess.DEVNULL)

    def serves(sample):
        return sample.has("Puma::Request#handle_request", "Sinatra::Base#call", "Oj.dump",
                          "Item#to_hash")

    threads = [lambda s, number=number: serves(s) and named(f"puma srv tp 00{number}")(s)
               for number in range(1, 5)]
    profile = record_all_of(server.pid, threads, samples=3000)

    sound = profile.share(lambda sample: sample.whole and "[unknown]" not in sample.names)
    assert sound >= 0.995, profile
    for sample in filter(serves, profile.samples):
        between = sample.frames[sample.names.index("Oj.dump"):sample.names.index("Item#to_hash")]
        assert any(frame.mapping.endswith("oj.so") for frame in between), \
            ";".join(sample.names[-30:])
