"""What `lspy record COMMAND` shares with its command: the terminal and standard output."""
import pytest

from support.lspy import LSPY, lspy
from support.targets import wait_until
from support.terminal import Terminal

ASK = "until [ -e go ]; do sleep 0.05; done; printf 'Name? '; sleep 1.2; touch waited; read x"


def test_the_prompt_of_a_command_is_not_erased(tmp_path):
    with Terminal(tmp_path, LSPY, "record", "sh", "-c", ASK) as terminal:
        terminal.wait_for("Ctrl-C saves")
        (tmp_path / "go").touch()
        wait_until((tmp_path / "waited").exists)
        terminal.wait_for(r"^Name\?$")


def test_a_command_that_writes_elsewhere_leaves_room_for_progress(tmp_path):
    with Terminal(tmp_path, f"{LSPY} record sleep 60 >/dev/null") as terminal:
        terminal.wait_for(r"\d+ samples in [1-9]\d* s")


def test_a_profile_on_the_standard_output_of_a_command_is_warned_of(tmp_path):
    assert "shares standard output" in lspy("record", "-o", "-", "true").stderr
    assert "shares standard output" not in lspy("record", "true", cwd=tmp_path).stderr


@pytest.mark.parametrize("name", ["profile.pdf", "profile.PNG"])
def test_pprof_is_not_written_under_the_name_of_a_picture(tmp_path, name):
    assert ".svg" in lspy("record", "-o", name, "touch", "ran", status=2, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())
