"""The benchmark's rows for calls that a profile shows, and that its program cannot make."""
import os
from collections import Counter
from typing import Callable, Dict, Sequence

from harness import row
from support import graphs, packages, rubies
from support.lspy import FASTEST, record
from support.profile import Profile, Sample
from support.targets import SOURCES, Targets

SAMPLES = 50_000
GOAL = 0.0002


def is_wrong_in_lua(sample: Sample) -> bool:
    return "[unknown]" in sample.names or bool(graphs.lua_edges(sample) - graphs.LUA_EDGES)


def is_wrong_in_luajit(sample: Sample) -> bool:
    is_in_program = any(frame.file.endswith("states.lua") for frame in sample.script)
    return "[unknown]" in sample.names or is_in_program and not graphs.can_happen_in_luajit(sample)


def report(what: str, take: Callable[[], Profile], is_wrong: Callable[[Sample], bool]) -> bool:
    """A stack that is marked as truncated claims nothing, so it is counted apart."""
    whole = cut = 0
    wrong: Counter[str] = Counter()
    while whole < SAMPLES:
        for sample in take().samples:
            if not sample.whole:
                cut += sample.count
            elif sample.script:
                whole += sample.count
                if is_wrong(sample):
                    wrong[" > ".join(frame.label for frame in sample.script[-4:])] += sample.count
    share = sum(wrong.values()) / whole
    row(f"impossible edges, {what}", f"{share:.3%} of {whole:,}; {cut} cut", f"under {GOAL:.2%}")
    for stack, count in wrong.most_common(3 if share >= GOAL else 0):
        print(f"  {count} {stack}")
    return share < GOAL


def attached(what: str, command: Sequence[object], env: Dict[str, str],
             is_wrong: Callable[[Sample], bool]) -> bool:
    with Targets() as targets:
        pid = targets.start(*command, env=env, ready="ready").pid
        return report(what, lambda: record(*FASTEST, "-d", 4, "-p", pid), is_wrong)


def luajit(jit: str) -> bool:
    command = packages.program("luajit"), SOURCES / "luajit/states.lua"
    env = {**os.environ, "JIT": jit, "SECONDS_EACH": "0.3"}
    return report(f"luajit, JIT {jit}", lambda: record(*FASTEST, "--", *command, env=env),
                  is_wrong_in_luajit)


def edges() -> None:
    met = [luajit("on"), luajit("off")]
    for lua in "lua5.1", "lua5.4":
        command = packages.program(lua), SOURCES / "lua/graph.lua"
        met.append(attached(lua, command, dict(os.environ), is_wrong_in_lua))
    for jit in "interpreter", "yjit":
        ruby = rubies.get("host", jit)
        met.append(attached(f"ruby, {jit}", ruby.command("graph.rb"), ruby.env,
                            graphs.is_wrong_in_ruby))
    assert all(met), "too many impossible edges"
