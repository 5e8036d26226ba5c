"""The endpoints of Valkey, and of Rails' streaming actions."""
import subprocess

import pytest

from support import packages
from support.endpoints import label_values
from support.lspy import record_all_of, record_enough
from support.targets import SOURCES, wait_until

WORK = "local x = 0 for i = 1, 1e5 do x = x + i % 7 end return x"
LIBRARY = f"#!lua name=shop\nserver.register_function('tally', function() {WORK} end)"


def debians(name):
    tree = packages.debian("trixie", "valkey-server")
    return tree.command(name)


def condas(name):
    return [packages.conda("valkey-server=9.1.0") / "bin" / name]


@pytest.mark.full
@pytest.mark.parametrize("build", [debians, condas], ids=["8.1", "9.1"])
def test_valkey_samples_carry_their_script_or_function(targets, tmp_path, build):
    server = targets.start(*build("valkey-server"), "--port", 0, "--unixsocket", "socket",
                           "--save", "", cwd=tmp_path, stdout=subprocess.DEVNULL)
    wait_until((tmp_path / "socket").exists, "Valkey to listen")
    client = [*debians("valkey-cli"), "-s", tmp_path / "socket"]

    def ask(*words):
        return subprocess.check_output([*client, *words], text=True).strip()

    digest = ask("script", "load", WORK)
    ask("function", "load", LIBRARY)
    for command in ("evalsha", digest), ("fcall", "tally"):
        targets.start(*client, "-r", -1, *command, 0, stdout=subprocess.DEVNULL)

    def runs(file):
        return lambda sample: any(frame.file == file for frame in sample.script)

    profile = record_all_of(server.pid, [runs("user_script"), runs("user_function")], samples=200)
    for file, endpoint in ("user_script", digest), ("user_function", "tally"):
        assert profile.share(lambda sample: sample.labels.get("endpoint") == endpoint,
                             runs(file)) == 1
    assert label_values(profile, "endpoint") == {digest, "tally"}


@pytest.mark.full
def test_a_streaming_action_has_its_endpoint(targets):
    tree = packages.debian("bookworm", "puma", "redmine", "redmine-sqlite")
    process = targets.start(*tree.command("ruby"), SOURCES / "ruby/live_action.rb",
                            env=tree.gem_env(), ready="ready")
    profile = record_enough(process.pid, 100, among=lambda s: s.has("FeedsController#show"))

    assert profile.share(lambda sample: sample.labels.get("endpoint") == "FeedsController#show",
                         lambda sample: sample.has("FeedsController#show")) == 1
