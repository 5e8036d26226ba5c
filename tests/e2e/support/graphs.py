"""The calls that the test programs can make, for the tests and the benchmark."""
import re


def _short(frame):
    return frame.name.partition(" (")[0]


# Who can call whom in states.lua.  The collector and hooks may come in anywhere.
LUAJIT_CALLS = {
    "<main>": {"run"},
    "scenes.recursion": {"fib"},
    "fib": {"fib"},
    "scenes.sandwich": {"compare_slowly"},
    "compare_slowly": {"sort_ints"},
    "sort_ints": {"compare_ints"},
    "scenes.reentry": {"compare_quickly"},
    "scenes.coroutines": {"outer_body"},
    "outer_body": {"inner_body"},
    "scenes.metamethods": {"variadic"},
    "variadic": {"Meter.__index", "Meter.__add"},
    "scenes.errors": {"thrower"},
    "thrower": {"on_error"},
    "scenes.garbage": {"keep"},
    "keep": {"make_pair"},
    "scenes.hooks": {"hooked", "on_count"},
    "hooked": {"on_count"},
    "scenes.compiler": {"branchy"},
    "scenes.tail_calls": {"tail_caller", "tail_target"},
    **{caller: {"spin"} for caller in ("compare_ints", "inner_body", "Meter.__index", "Meter.__add",
                                       "on_error", "finalize", "on_count", "tail_target")},
}


def can_happen_in_luajit(sample):
    names = [_short(frame) for frame in sample.frames
             if frame.file.endswith("states.lua") or frame.name == "[gc]"]
    return all(callee in LUAJIT_CALLS.get(caller, ()) or callee == "[gc]"
               or caller == "[gc]" and callee == "finalize"
               or caller == "run" and callee.startswith("scenes.")
               for caller, callee in zip(names, names[1:])) and names[0] == "<main>"


# For lua/graph.lua.
LUA_CALLS = {
    "<main>": {"round"},
    "round": {"lost", "leaf", "table.sort", "string.gsub", "pcall", "next_value", "Money.__add"},
    "table.sort": {"compare"}, "string.gsub": {"shout"}, "fail": {"error"},
    "pcall": {"fail", "string.rep", "produce"}, "next_value": {"guarded"},
    "guarded": {"pcall", "produce"}, "produce": {"leaf", "coroutine.yield"},
}
LUA_EDGES = {(caller, callee) for caller, callees in LUA_CALLS.items() for callee in callees}
# The closure next_value has no name until the budget allows a search, which takes time under load.
LUA_EDGES |= {("round", "<C function>"), ("<C function>", "guarded")}


def lua_edges(sample):
    names = [_short(frame) for frame in sample.script]
    names = names[names.index("<main>"):] if "<main>" in names else names
    return set(zip(names, names[1:]))


def _is_possible_in_ruby(names):
    """For graph.rb, whatever has been inlined."""
    sides = {match[0] for name in names if (match := re.search("Left|Right", name))}
    calls = {
        "Object#drive": {"Left#call", "Right#call"},
        "Left#call": {"Left#leaf", "Left#yielder"},
        "Left#yielder": {"block in Left#call"},
        "block in Left#call": {"Left#leaf"},
        "Left#leaf": {"Integer#pred"},
        "Right#call": {"Right#leaf", "Array#sum"},
        "Array#sum": {"block in Right#call"},
        "block in Right#call": {"Right#leaf"},
        "Right#leaf": {"Integer#bit_length"},
        "<main>": {"Object#drive", "Class#new"},
        "Class#new": {"BasicObject#initialize"},
    }
    return len(sides) < 2 and all(callee in calls.get(caller, ())
                                  for caller, callee in zip(names, names[1:]))


def is_wrong_in_ruby(sample):
    names = [frame.label for frame in sample.script]
    compiling = any(name.startswith("RubyVM::RJIT") for name in names)  # it is Ruby code
    return "[unknown]" in sample.names or not (compiling or _is_possible_in_ruby(names))
