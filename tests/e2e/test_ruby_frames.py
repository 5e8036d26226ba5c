"""Ruby frames against Ruby's own backtraces, on every build and with each of its JITs."""
import re
from collections import defaultdict

from support import rubies
from support.graphs import is_wrong_in_ruby as is_wrong
from support.lspy import (having, late_tracer, many, parked_stacks, record_all_of, record_enough,
                          record_runs)

PARK = ["Object#park", "IO#sysread"]
JOB_DEPTHS = 31  # as in generations.rb

# The frames of each thread of parked.rb above the two blocks that start it.
NAMES = {
    "blocks": ["Shop::Cart#total", "Array#each", "block in Shop::Cart#total", "Array#each",
               "block (2 levels) in Shop::Cart#total", "Shop::Priced#price", *PARK],
    "singleton": ["Shop::Cart.build", "Shop::Cart#initialize", *PARK],
    "module function": ["Shop.open", *PARK],
    "two classes with call": ["Shop::Cart#call", "Shop::Checkout#call", *PARK],
    "escaped": ["Shop::Cart#escaped", "block in Shop::Cart#escaped", *PARK],
    "rescue": ["Shop::Cart#recover", "rescue in Shop::Cart#recover", *PARK],
    "alias": ["Shop::Cart#original", *PARK],
    "define_method": ["Shop::Cart#discount", "Array#each", "block in Shop::Cart#discount", *PARK],
    "utf-8": ["Shop::Cart#größe", *PARK],
    "latin-1": ["Object#caf\\xe9", *PARK],
    "anonymous": ["#<Class>#run", *PARK],
    "instance": ["#<Shop::Cart>.special", *PARK],
    "long": ["Object#long", *PARK],
    "deep": ["Object#descend"] * 301 + PARK,
    "sandwich": ["Sandwich.protect", "block (2 levels) in <main>", "Sandwich.relay",
                 "Object#relayed", *PARK],
    "c calls c": ["Sandwich.relay", "Thread::Queue#pop"],
    "fibers": ["Fiber#resume", "block (2 levels) in <main>", "Fiber#resume",
               "block (3 levels) in <main>", "Shop.open", *PARK],
}


def places(locations):
    """Files and lines.  Ruby gives C methods and its own Ruby code their caller's, or not."""
    kept = []
    for place in locations:
        if place[0] and not place[0].startswith("<internal:") and place not in kept[-1:]:
            kept.append(place)
    return kept


@rubies.each()
def test_parked_threads_match_backtrace_locations(targets, ruby):
    process = targets.start(*ruby.command("parked.rb"), env=ruby.env, ready="ready")
    oracle = defaultdict(list)
    for line in process.preamble:
        thread, _, path, number = line.split("\t")
        oracle[thread].insert(0, (path, int(number)))
    profile = parked_stacks(process)
    seen = {name: profile.hottest(lambda sample: sample.labels.get("thread_name") == name)
            for name in NAMES}

    for name, sample in seen.items():
        frames = sample.script
        assert sample.whole, (name, sample.names)
        # Ruby 4 has no frame for Class#new.
        assert [frame.label.replace("\\xE9", "\\xe9") for frame in frames[2:]
                if frame.name != "Class#new"] == NAMES[name], name
        if name == "fibers":
            frames = frames[-4:]  # Ruby's backtrace stops at the running fiber
        if name == "rescue" and ruby.version >= (3, 4):
            del frames[2]  # Ruby shows the method and its rescue clause as one
        assert places((frame.file, frame.line) for frame in frames) == places(oracle[name]), name

    assert seen["sandwich"].has(
        "Sandwich.protect", "sandwich_protect", "rb_protect", "sandwich_inner", "rb_yield",
        "block (2 levels) in <main>", "Sandwich.relay", "sandwich_relay", "Object#relayed")
    assert seen["c calls c"].has("Sandwich.relay", "sandwich_relay", "Thread::Queue#pop")
    assert not any(name.startswith(("[generated code]", "_mjit"))
                   for sample in profile.samples for name in sample.names)
    assert "is missing" not in profile.stderr


@rubies.each("host", "host+yjit", "3.4.8+yjit", "4.0.6+zjit")
def test_a_hot_loop_has_its_state_and_line(targets, ruby):
    def spins(sample):
        return sample.names[-1] == "Object#spin"

    process = targets.start(*ruby.command("split.rb"), env=ruby.env, ready="ready")
    callers = [lambda s, name=name: s.has(f"Object#{name}", "Object#spin")
               for name in ("heavy", "light")]
    profile = record_all_of(process.pid, callers, samples=600)

    assert profile.share(lambda sample: sample.names[0] == "_start",
                         among=lambda sample: sample.script) >= 0.99, profile
    usual = profile.hottest(spins)
    if ruby.jit == "interpreter":
        assert usual.labels["vm_state"] == "interpreter" and usual.frames[-1].line in {7, 8, 9}
    else:
        assert (usual.labels["vm_state"], usual.frames[-1].line) == ("jit", 0)


@rubies.each()
def test_no_impossible_edges(targets, ruby):
    process = targets.start(*ruby.command("graph.rb"), env=ruby.env, ready="ready")
    profile = record_all_of(process.pid, [lambda s: s.has("Array#sum", "block in Right#call")],
                            samples=many(3000), rate=4999)

    wrong = [(sample.count, sample.names[-8:]) for sample in profile.samples if is_wrong(sample)]
    assert profile.share(is_wrong) <= 0.001, wrong
    assert profile.share(lambda sample: sample.has("_start", "Object#drive")) >= 0.995, profile
    assert bool(profile.count(lambda sample: sample.labels.get("vm_state") == "jit")) == (
        ruby.jit != "interpreter")


@rubies.each("host", "2.7.2", "4.0.6+yjit")
def test_a_method_that_c_calls_never_stands_above_that_c(targets, ruby):
    script = """
        require 'sandwich'
        def callee; end
        puts 'ready'; $stdout.flush
        Sandwich.relay(self, :callee) while true
    """
    process = targets.start(*ruby.start, *rubies.JIT_OPTIONS[ruby.jit], "-e", script, env=ruby.env,
                            ready="ready")
    profile = record_all_of(process.pid, [lambda s: s.has("Sandwich.relay", "Object#callee")],
                            samples=1500, rate=4999)

    assert profile.share(lambda sample: sample.has("sandwich_relay", "Object#callee"),
                         lambda sample: sample.has("Sandwich.relay", "Object#callee")) == 1, profile


@rubies.each("host", "4.0.6")
def test_stacks_that_cannot_be_paired_are_both_kept_and_marked(targets, ruby):
    script = """
        require 'sandwich'
        def park; puts 'ready'; $stdout.flush; sleep; end
        Sandwich.mislead(1) { park }
    """
    process = targets.start(*ruby.start, "-e", script, env=ruby.env, ready="ready")
    sample = parked_stacks(process).hottest(lambda sample: sample.script)

    assert sample.names[0] == "[truncated: merge failed]"
    assert sample.has("<main>", "Sandwich.mislead", "block in <main>", "Object#park",
                      "Kernel#sleep")
    assert sample.has("_start", "ruby_run_node", "sandwich_mislead", "rb_yield")


@rubies.each("host", "host+yjit", "3.3.6+yjit", "3.4.8+yjit", "3.4.8+yjit-perf", "4.0.6+yjit",
             "4.0.6+zjit")
def test_real_workload_gives_whole_stacks(targets, ruby):
    process = targets.start(*ruby.command("documents.rb"), env=ruby.env, ready="ready")
    profile = record_all_of(process.pid, [lambda sample: sample.has("RDoc::Markdown.parse")],
                            samples=3000, rate=4999)

    assert profile.share(lambda sample: sample.names[0] == "_start" and sample.has("<main>")
                         and "[unknown]" not in sample.names) >= 0.995, profile
    states = {sample.labels.get("vm_state") for sample in profile.samples}
    assert {"native", "interpreter" if ruby.jit == "interpreter" else "jit"} <= states
    if ruby.jit != "interpreter" and ruby.version >= (3, 3):
        assert profile.share(lambda sample: "[jit compiler]" in sample.names,
                             lambda sample: sample.labels.get("vm_state") == "compiler") == 1


@rubies.each("host", "2.6.6", "3.4.8+yjit", "4.0.6+zjit")
def test_exceptions_hooks_and_handlers_keep_the_stacks_paired(targets, ruby):
    process = targets.start(*ruby.command("control.rb"), env=ruby.env, ready="ready")
    profile = record_all_of(process.pid, [lambda s: s.has("Method#call", "Object#unwinding")],
                            samples=2000, rate=4999)

    assert profile.share(lambda sample: sample.whole and "[unknown]" not in sample.names) >= 0.99


def checked_job_numbers(profile):
    """A job's depth of recursion tells its number, so a name from an earlier one stands out."""
    numbers = set()
    for sample in profile.samples:
        if sample.has("Object#work", "Object#spin"):
            job = next(frame for frame in sample.script if frame.file.startswith("job"))
            number = int(re.fullmatch(r"job(\d+)\.rb", job.file)[1])
            assert sample.names.count("Object#work") == 1 + number % JOB_DEPTHS, sample.names
            assert (job.label, job.line) in [(f"Job{number}#run{number}", 3),
                                             ("block in <main>", 1)]
            numbers.add(number)
    return numbers


@rubies.each("host")
def test_a_method_that_is_collected_before_lspy_names_it_is_not_misnamed(targets, ruby):
    process = targets.start(*ruby.command("churn.rb"), env=ruby.env, ready="ready")
    profile = record_enough(process.pid, 200, rate=199, env=late_tracer(every=5, late_us=40000))

    assert len(checked_job_numbers(profile)) > 5


@rubies.each("host", "2.6.6", "4.0.6+yjit")
def test_young_and_old_methods_are_named_only_while_they_live(targets, ruby):
    process = targets.start(*ruby.command("ageing.rb"), env=ruby.env, ready="ready")
    profile = record_enough(process.pid, 3000)
    numbers = checked_job_numbers(profile)

    for residues in range(0, 8), range(8, 16):
        assert sum(number % 16 in residues for number in numbers) > 10


@rubies.each("host", "2.7.2", "3.4.8", "4.0.6+yjit")
def test_reused_and_moved_objects_leave_no_stale_name(targets, ruby):
    process = targets.start(*ruby.command("churn.rb"), env=ruby.env, ready="ready")
    profile = record_all_of(process.pid, [lambda s: s.has("sandwich_allocate", "[gc]")],
                            samples=2000)

    assert len(checked_job_numbers(profile)) > 10
    assert profile.share(lambda sample: "[unknown]" in sample.names) < 0.01, profile

    def collects(sample):
        return sample.labels.get("vm_state") == "gc"

    assert profile.share(lambda s: "[gc]" in s.names, lambda s: collects(s) and not s.given_up) == 1
    # The frames of libruby that allocate stand below the marker.
    assert profile.share(lambda sample: sample.names[sample.names.index("[gc]") - 1] !=
                         "sandwich_allocate", lambda s: s.has("sandwich_allocate", "[gc]")) > 0.95
    assert not profile.count(lambda sample: sample.has("Object#work", "[gc]"))


@rubies.each("host", "2.6.6", "4.0.6+yjit")
def test_a_command_is_followed_from_boot_to_exit_and_into_forks(ruby):
    script = """
        def spin; stop = Process.times.utime + 0.2; nil while Process.times.utime < stop; end
        def worker; spin; end
        Thread.new { Process.wait(fork { worker }) }.join
        spin
    """
    both = having(lambda sample: sample.has("Object#worker", "Object#spin"),
                  lambda sample: sample.has("_start", "<main>", "Object#spin"))
    profile = record_runs(both, "-s", "--", *ruby.start, *rubies.JIT_OPTIONS[ruby.jit], "-e",
                          script, env=ruby.env)
    assert "does not fit" not in profile.stderr
