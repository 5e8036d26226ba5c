"""The walk-through finds its problem, away from the sources."""
import os
import shutil
import subprocess

import pytest

from support import walkthrough
from support.lspy import LSPY
from support.packages import program


@pytest.mark.parametrize("language", walkthrough.COMMANDS)
def test_the_walkthrough(tmp_path, language):
    program(walkthrough.COMMANDS[language].split()[0])
    shutil.copytree(walkthrough.PAGE.parents[1] / "examples", tmp_path / "examples")
    path = f"{os.path.dirname(LSPY)}:{os.environ['PATH']}"
    output = subprocess.check_output(["sh", "-ec", walkthrough.script(language)], cwd=tmp_path,
                                     env={**os.environ, "PATH": path}, text=True, timeout=300)
    walkthrough.check(output, tmp_path)
