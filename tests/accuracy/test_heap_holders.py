"""`lspy heap` on a real application, and on heaps that change faster than they can be read."""
import json
import os
import signal
from collections import Counter

from support import redmine, rubies
from support.lspy import lspy
from support.packages import program
from support.profile import Profile
from support.targets import SOURCES, state, wait_until
from test_heap import PROGRAMS, check_each_leak_tops_its_own_diff, held_by, share_accounted_for

# Programs cannot hold these as data.
CODE = {"iseq", "ment", "cref"}


def bytes_from(objects, start, barriers, enough):
    """Of what the object leads to without passing through code or a barrier, or `enough`."""
    seen, left, size = set(), list(objects[start].get("references", ())), 0
    while left and size < enough:
        address = left.pop()
        line = objects.get(address)
        if line and not (address in seen or address in barriers or line.get("imemo_type") in CODE):
            seen.add(address)
            size += line.get("memsize", 0)
            left += line.get("references", ())
    return min(size, enough)


def test_redmines_holders_equal_those_of_dump_all(tmp_path):
    dump = tmp_path / "heap.json"
    env = {"HEAP_DUMP": str(dump), "RUBYOPT": f"-r{SOURCES}/heap/dumps.rb"}
    with redmine.serve(env=env) as server:
        server.check_pages()
        os.kill(server.pid, signal.SIGURG)
        wait_until(lambda: state(server.pid) == "T", "the dump")
        done = lspy("heap", "-o", tmp_path / "heap.pb.gz", server.pid)
        os.kill(server.pid, signal.SIGCONT)
    print(done.stderr)
    lines = map(json.loads, dump.read_text(errors="replace").splitlines())
    objects = {line["address"]: line for line in lines if "address" in line}
    held = Counter()
    for sample in Profile((tmp_path / "heap.pb.gz").read_bytes()).samples:
        held[sample.names[0]] += sample.nanoseconds

    # All has been collected, so the dump has only what is alive.
    alive = sum(line.get("memsize", 0) for line in objects.values())
    reached = sum(held.values()) - held["[garbage]"] - held["[holder unknown]"]
    print(f"reached {reached} of {alive} bytes: {reached / alive:.2%}")
    assert 0.995 <= reached / alive <= 1.005

    # The dump names no variables.  So a root is right if it is in a class from whose own references
    # the dump leads, through data alone, to as many bytes.
    classes = {address: line["name"] for address, line in objects.items()
               if line["type"] in ("CLASS", "MODULE") and line.get("name", "#")[0] != "#"}
    barriers = {*classes, *(address for address, line in objects.items()
                            if line.get("struct") == "VM/thread")}
    by_class = Counter()
    for root, size in held.items():
        if root[0] not in "[$":
            by_class[root.partition(".@")[0] if ".@" in root
                     else root.rpartition("::")[0] or "Object"] += size
    right = sum(bytes_from(objects, address, barriers, by_class[name])
                for name, address in {name: address for address, name in classes.items()}.items())
    named = sum(by_class.values())
    print(f"{right / named:.2%} of {named} bytes have such a root")
    assert right >= 0.99 * named


@rubies.each(*rubies.JITS, "3.3.6+yjit", "4.0.6+zjit")
def test_each_kind_of_leak_tops_its_own_diff(targets, tmp_path, ruby):
    check_each_leak_tops_its_own_diff(targets, tmp_path, ruby)


def test_a_heap_that_is_being_compacted_is_found(targets):
    """Objects that move during the reading may be missed, but never their root or their class."""
    process = targets.start(program("ruby"), PROGRAMS / "compacts.rb", ready="ready")
    shares = [held_by(process)["$kept > [*] > Kept"] / (50_000 * 40) for _ in range(20)]
    print(shares)
    assert max(shares) <= 1


def test_freed_coroutines_and_tables_get_no_size(targets):
    process = targets.start(program("lua5.4"), PROGRAMS / "drops_coroutines.lua", ready="ready")
    shares = [share_accounted_for(lspy("heap", process.pid).stdout) for _ in range(10)]
    print(shares)
    assert max(shares) <= 200
