"""Profiles of applications that do not exist, for the tests of reports."""
import random

from support.report import message, pprof

MS = 1_000_000
WALL = (("samples", "count"), ("wall", "nanoseconds"))
GEMS = "/usr/lib/ruby/gems/3.1.0/gems"


def recorded(classes, line=10):
    """A file with `count` requests of `ms` for each class, of which `extra` ms are at another line.

    Its looks are 10 ms apart.
    """
    samples = [([["[lspy]", ("idle", "", 0)]], (900, 9000 * MS), {"wait": "sleep-or-io"})]
    for name, count, ms, extra in classes:
        for number in range(count):
            labels = {"endpoint": name, "request_age": f"{ms}ms", "request": f"{ms}-{number}"}
            samples += [([["[ruby]", (function, "/shop/cart.rb", at)]], (1, part * MS), labels)
                        for function, at, part in [("total", line, ms - extra), ("tax", 30, extra)]]
    file = pprof(samples, WALL, "#lspy-waits") + message((1002, message((1, 10 * MS), (2, 1000))))
    first = sum(number == 6 for number in field_numbers(file))
    file += message(*((6, name.encode()) for name, *_ in classes))
    return file + message(*(
        (1003, message((1, first + index), (2, ms * MS), (3, ms * MS), (4, 1), (5, count)))
        for index, (_, count, ms, _) in enumerate(classes)))


def field_numbers(file):
    def varint():
        nonlocal at
        number = shift = 0
        while file[at] & 128:
            number, shift, at = number | (file[at] & 127) << shift, shift + 7, at + 1
        at += 1
        return number | file[at - 1] << shift

    at = 0
    while at < len(file):
        tag, value = varint(), varint()
        yield tag >> 3
        at += value if tag & 7 == 2 else 0


SHOP = [("Carts#show", 98, 30, 0), ("Carts#show", 2, 300, 270), ("Home#index", 20, 50, 0)]


def ruby(name, file, line=1):
    return ["[ruby]", (name, file, line)]


TRUNK = [ruby(f"Layer{number}#call", f"{GEMS}/rack-2.2.4/lib/rack/a.rb") for number in range(30)]
QUERY = ruby("Relation#load", f"{GEMS}/activerecord-6.1.7/lib/active_record/relation.rb")
SQLITE = ["/usr/lib/libsqlite3.so", ("step", "", 0)]
GC = ["[lspy]", ("[gc]", "", 0)]


def busy_shop(seed, is_wall=False, gc_share=0.1):
    """A Rails application with a timeline of 6 s, in which chance has mixed a little of everything:
    recursion, namesakes in two files, builtins, native code, finalizers and threads that wait."""
    dice = random.Random(seed)
    calls = [("Cart#total", "/srv/shop/app/models/cart.rb"), QUERY[1][:2], ("Array#each", ""),
             ("helper", "/srv/shop/app/helpers/a.rb"), ("helper", "/srv/shop/app/helpers/b.rb")]
    samples, moments = [], []
    for number in range(300):
        action = dice.choices(["index", "show", "pay"], [12, 7, 1])[0]
        stack = [ruby(name, file, dice.randint(1, 3) if file else 0)
                 for name, file in dice.choices(calls, k=dice.randrange(4))]
        stack += [ruby(f"Carts#{action}", "/srv/shop/app/controllers/carts_controller.rb", 9)]
        stack += TRUNK[:12]
        labels = {"endpoint": f"Carts#{action}", "tid": str(7 + number % 2), "thread_name": "puma",
                  "vm_state": "interpreter"}
        leaf = dice.random()
        if leaf < gc_share:
            stack, labels["vm_state"] = [GC, *stack], "gc"
        elif leaf < gc_share + 0.03:
            stack = [ruby("Tempfile#unlink", "/usr/lib/ruby/3.1.0/tempfile.rb"), GC, *stack]
        elif leaf > 0.8:
            stack, labels["vm_state"] = [SQLITE, *stack], "native"
        elif is_wall and leaf > 0.7:
            labels["wait"] = "gvl"
        elif is_wall and leaf > 0.5:
            stack, labels = [ruby("Queue#pop", "", 0)], {"tid": "9", "wait": "sleep-or-io"}
        count = dice.randint(1, 9)
        samples.append((stack, (count, count * 10 * MS), labels))
        # A step is a zigzag number, which doubles it.
        moments.append(message((1, number + 1), (2, 2 * 20 * MS), (3, count), (4, count * 10 * MS)))
    kinds = {"types": WALL, "comment": "#lspy-waits"} if is_wall else {}
    return pprof(samples, **kinds) + message((1000, b"".join(moments)))
