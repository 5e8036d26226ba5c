"""The commands of docs/walkthrough.md, and what they must find."""
import re
from pathlib import Path

PAGE = Path(__file__).resolve().parents[3] / "docs/walkthrough.md"
COMMANDS = {"ruby": "ruby examples/invoices.rb", "lua": "luajit examples/invoices.lua"}


def script(language):
    """For a shell that stands beside the folder `examples`."""
    page = PAGE.read_text()
    assert all(command in page for command in COMMANDS.values())
    steps = re.findall(r"^\$ (lspy .*)$", page, re.M)
    return "\n".join(steps).replace(COMMANDS["ruby"], COMMANDS[language])


def check(output, folder):
    assert re.search(r"customer_of.*invoices\.(rb|lua):1\d\b", output), output
    assert "customer_of" in (folder / "invoices.html").read_text()
