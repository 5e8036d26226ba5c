"""The builds of PUC Lua that the tests run on."""
import subprocess

import pytest

from support import packages

# Debian 11 has 5.4.2, whose lua_State is shorter than that of later 5.4 releases.
EVERY_LUA = ["lua5.1", "lua5.2", "lua5.3", "lua5.4",
             *(pytest.param(name, marks=pytest.mark.full)
               for name in ("bullseye-5.4", "conda-5.4.8", "conda-5.5"))]


def from_conda(version):
    def strip(into):
        subprocess.run(["strip", "-o", into / "lua", packages.conda(f"lua={version}") / "bin/lua"],
                       check=True)

    return ["env", f"LD_LIBRARY_PATH={packages.conda(f'lua={version}')}/lib",
            packages.cached(f"stripped/lua-{version}", strip) / "lua"]


def command(name):
    kind, _, version = name.partition("-")
    if kind == "conda":
        return from_conda(version)
    if kind == "bullseye":
        return packages.debian(kind, f"lua{version}", dependencies=False).command(f"lua{version}")
    return [packages.program(name)]
