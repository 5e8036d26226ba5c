"""Stalls planted in a saturated loop: all are found, none is false, and their lengths are right."""
import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support import nginx, services
from support.lspy import LSPY, wait_for_ticks
from support.targets import PATIENCE

CLIENTS = 400
PLANTED = [(handler, seconds) for seconds in (0.06, 0.1, 0.2, 0.3) for handler in ("shell", "spin")]

# Keeps a batch of short calls on its way, which one fiber serves without a switch.
TARANTOOL_LOAD = f"""
import sys
from support import services
streams = [services.tarantool_connection(int(sys.argv[1])) for _ in range(2)]
def send(stream):
    stream.write(services.tarantool_message("quick") * {CLIENTS // 2})
    stream.flush()
list(map(send, streams))
print("ready", flush=True)
while True:
    for stream in streams:
        for _ in range({CLIENTS // 2}):
            services.tarantool_answer(stream)
        send(stream)
"""


def saturate(targets, host, service):
    if host == "nginx":
        nginx.load(targets, f"http://127.0.0.1:{service.port}/quick", CLIENTS)
    else:
        targets.start(sys.executable, "-c", TARANTOOL_LOAD, service.port, ready="ready",
                      cwd=Path(services.__file__).parents[1])


@pytest.mark.parametrize("host", ["nginx", "tarantool"])
def test_stalls_of_a_saturated_loop(targets, tmp_path, host):
    service = services.HOSTS[host](targets, tmp_path)
    saturate(targets, host, service)
    watcher = targets.start(LSPY, "stalls", "-q", "-j", service.pid, stdin=subprocess.DEVNULL)
    wait_for_ticks(watcher, 5)
    log = []
    for handler, seconds in PLANTED:
        time.sleep(0.7)
        log.append(service.call(handler, seconds))
    time.sleep(0.7)
    watcher.terminate()
    found = json.loads(watcher.stdout.read())["stalls"]
    lengths = [stall["duration"] / 1e9 for stall in found]

    print([f"{1000 * (length - truth):+.1f} ms" for length, truth in zip(lengths, log)])
    assert watcher.wait(PATIENCE) == 0
    assert lengths == pytest.approx(log, abs=0.015), [stall["cause"] for stall in found]
