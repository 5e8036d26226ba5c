"""Ruby's layout comes from the binary: compared with the builds' own, and on unusual builds."""
import json
import os
import re
import struct
import subprocess
from pathlib import Path

import pytest

from support import packages, rubies
from support.lspy import Recording, having, lspy, parked_stacks, record_until
from support.targets import build


def validated_layout(pid):
    runtime, = json.loads(lspy("inspect", "-j", "-p", pid).stdout)["runtimes"]
    assert runtime["validated"]
    return {field["name"]: field["value"] for field in runtime["fields"]
            if field["value"] is not None}


def live_layout(targets, ruby):
    process = targets.start(*ruby.command("parked.rb"), env=ruby.env, ready="ready")
    return validated_layout(process.pid)


@rubies.each("host", "2.6.5", "2.6.6", "2.7.2", "3.2.2")
def test_offsets_equal_the_mjit_headers(targets, ruby):
    headers = [path for folder in ruby.headers for path in folder.glob("rb_mjit_min_*.h")]
    if not headers:
        pytest.skip("MJIT ended with Ruby 3.2")
    layout = live_layout(targets, ruby)
    wanted = rubies.offsets_in_c(layout)
    wanted["control_frame_size"] = "sizeof(rb_control_frame_t)"
    if ruby.version >= (3,):
        wanted["vm.main_thread"] = "__builtin_offsetof(rb_vm_t, ractor.main_thread)"

    rubies.assert_compiler_agrees("cc", headers[0], layout, wanted)
    assert len(wanted) > 25


@rubies.each("3.3.6", "3.4.8")
def test_offsets_equal_rjits_reflection(targets, ruby):
    layout = live_layout(targets, ruby)
    aliases = {"rb_control_frame_struct": "rb_control_frame_t",
               "rb_method_entry_struct": "rb_method_entry_t"}
    asked = [[name, aliases.get(struct, struct), member]
             for name, struct, member in rubies.members(layout)]
    script = f"""
        c = RubyVM::RJIT::C
        puts "control_frame_size #{{c.rb_control_frame_t.size}}"
        {json.dumps(asked)}.each do |name, struct, member|
          first, second = member.split('.').map(&:to_sym)
          next unless c.respond_to?(struct) && (!second || first == :location)
          inner = second ? c.rb_iseq_location_t.offsetof(second) : 0
          puts "#{{name}} #{{c.send(struct).offsetof(first) + inner}}"
        end
    """
    told = {name: int(value) for name, value in
            map(str.split, ruby.evaluate(script, "--rjit").splitlines())}
    assert told == {name: layout[name] for name in told}
    assert len(told) > 20


def patched(ruby, folder, change):
    library = folder / ruby.library.name
    library.write_bytes(change(ruby.library.read_bytes()))
    return ruby.with_library(library)


def script_stacks(targets, ruby):
    profile = parked_stacks(targets.start(*ruby.command("parked.rb"), env=ruby.env, ready="ready"))
    return {tuple(frame[:4] for frame in sample.script) for sample in profile.samples}


@rubies.each("host")
def test_an_unseen_version_gives_the_same_stacks(targets, ruby, tmp_path):
    version = ".".join(map(str, ruby.version)).encode()
    unseen = re.sub(rb"\d", b"9", version)
    copy = patched(ruby, tmp_path,
                   lambda data: data.replace(b"\0%s\0" % version, b"\0%s\0" % unseen))

    assert unseen.decode() in lspy("inspect", copy.library).stdout
    assert script_stacks(targets, copy) == script_stacks(targets, ruby)


@rubies.each("host")
def test_frames_that_return_while_they_are_checked_are_no_misfit(targets, ruby):
    """A running VM leaves lspy with a frame pointer that is out of date.  Here it stays so."""
    process = targets.start(*ruby.start, "-e", "puts :ready; $stdout.flush; sleep", env=ruby.env,
                            ready="ready")
    process.wait_asleep()
    at = validated_layout(process.pid)
    memory = targets.enter_context(open(f"/proc/{process.pid}/mem", "r+b", buffering=0)).fileno()
    maps = Path(f"/proc/{process.pid}/maps").read_text()
    library = int(re.search(r"^(\w+)-.*/libruby", maps, re.M)[1], 16)

    def pointer(address):
        return struct.unpack("Q", os.pread(memory, 8, address))[0]

    thread = pointer(pointer(library + at["current_vm"]) + at["vm.main_thread"])
    cfp_field = pointer(thread + at["thread.ec"]) + at["ec.cfp"]
    returned_frames = bytes(3 * at["control_frame_size"])
    stale_cfp = pointer(cfp_field) - len(returned_frames)
    os.pwrite(memory, returned_frames, stale_cfp)
    os.pwrite(memory, struct.pack("Q", stale_cfp), cfp_field)

    assert validated_layout(process.pid) == at


@rubies.each("host", "2.7.2")
def test_libruby_loaded_into_a_thread_after_attaching(targets, ruby):
    process = targets.start(build("ruby/embedder.c", "-ldl"), ruby.library, ready="ready")
    recording = Recording(targets, "-p", process.pid, stderr=subprocess.STDOUT)
    process.send_line()
    recording.wait_for(having(lambda s: s.whole and s.has("embedder_run", "Object#embedded")))
    recording.finish()

    assert b"does not fit" not in recording.process.stdout.read()


@rubies.each("host", "2.7.2", "4.0.6+yjit")
def test_a_crowd_of_sleepers_and_a_stack_that_is_too_deep(targets, ruby):
    process = targets.start(*ruby.command("crowd.rb"), env=ruby.env, ready="ready")
    process.wait_asleep()
    profile = record_until(process.pid, having(samples=600), "--idle", "--max-depth", 100, rate=20,
                           seconds=0.4)

    assert len({sample.labels["tid"] for sample in profile.samples
                if sample.whole and sample.has("Object#idle", "Kernel#sleep")}) == 200
    deep = profile.hottest(lambda sample: sample.has("Object#descend"))
    assert deep.names[0].startswith("[truncated")
    assert deep.has("Object#descend", "Array#each", "block in Object#descend", "Object#descend",
                    "Kernel#sleep")


@rubies.each("host")
def test_a_core_file_gives_the_live_stacks(targets, ruby, tmp_path):
    script = "def park; puts 'ready'; $stdout.flush; sleep; end; [1].each { park }"
    process = targets.start(*ruby.start, "-e", script, ready="ready", env=ruby.env)
    process.wait_asleep()
    subprocess.run([packages.program("gcore"), "-o", tmp_path / "core", str(process.pid)],
                   check=True, capture_output=True)
    core = tmp_path / f"core.{process.pid}"
    text = lspy("dump", "--no-native", "--core", core).stdout
    core.unlink()

    assert re.search(r"Kernel#sleep.*Object#park.*block in <main>.*Array#each.*<main>", text, re.S)
