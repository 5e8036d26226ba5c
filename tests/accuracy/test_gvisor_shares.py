"""gVisor, as in docs/internals/platforms.md.  The sandbox needs a CPU beside its guest's."""
import pytest

from bounds import assert_time_share, seconds_for
from support.kernels import GVISORS, RUNTIMES, gvisor, in_function, scene
from support.targets import build, figures

CLAIM = 0.05
RATE = 299
RECORD = f"$LSPY record -r {RATE} --max-overhead 100 -o profile"
heavy, light, waits = map(in_function, ("heavy", "light", "wait"))

pytestmark = pytest.mark.parametrize("suite", GVISORS)
every_runtime = pytest.mark.parametrize("runtime", RUNTIMES)


@every_runtime
def test_a_split_is_true(suite, runtime):
    # CPU time has steps of 10 ms, and a thread is sampled only when its time has moved.
    seconds = seconds_for(CLAIM, 100, truth=0.75)
    profile = gvisor(suite).run(f"{RECORD} -- {scene(runtime, 'split', seconds)} >out").profile()

    assert_time_share(profile, heavy, figures(profile.stdout)["heavy"], claim=CLAIM,
                      among=lambda s: heavy(s) or light(s))


@every_runtime
def test_wall_time_tells_work_from_sleep(suite, runtime):
    """The shell waits by itself: starting `sleep` would take lspy's CPU just as the work begins."""
    # The sandbox is too slow for the whole rate.
    turns = round(seconds_for(CLAIM, RATE / 2) / 0.15)
    profile = gvisor(suite).run(f"""mkfifo turns never; {scene(runtime, "turns")} <turns >out &
        target=$!; exec 3>turns; ready out
        {RECORD} --idle -p $target 3>&- & sleep 0.3
        for _ in {{1..{turns}}}; do echo >&3; read -t 0.15 <>never; done
        exec 3>&-; wait""").profile()

    assert_time_share(profile, heavy, figures(profile.stdout)["working"] / profile.duration,
                      claim=CLAIM)
    assert profile.time_share(lambda s: s.whole and (heavy(s) or waits(s))) > 0.97


@pytest.mark.parametrize("mode", ["", "--idle"], ids=["cpu", "wall"])
def test_an_event_loop_has_whole_stacks(suite, mode):
    profile = gvisor(suite).run(
        f"{RECORD} -r 999 {mode} -- {build('event_loop.c')} 10 200 1").profile()

    assert profile.share(lambda sample: sample.whole) >= 0.99, profile
