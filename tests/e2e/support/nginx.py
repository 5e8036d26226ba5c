"""Debian's nginx with its Lua module, on loopback."""
import subprocess
from dataclasses import dataclass

from support import packages
from support.targets import SOURCES, Process, free_port, is_listening, wait_until

# Debian 11 builds the module for upstream LuaJIT, and the later releases for OpenResty's.
PACKAGES = {
    "bullseye": ("nginx-light", "libnginx-mod-http-lua"),
    "bookworm": ("nginx", "libnginx-mod-http-lua", "lua-resty-core"),
    "trixie": ("nginx", "libnginx-mod-http-lua", "lua-resty-core"),
}

CONFIGURATION = """
load_module {root}/usr/lib/nginx/modules/ndk_http_module.so;
load_module {root}/usr/lib/nginx/modules/ngx_http_lua_module.so;
daemon off;
master_process {master};
pcre_jit on;
pid nginx.pid;
error_log stderr;
worker_rlimit_nofile {connections};
events {{ worker_connections {connections}; }}
http {{
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    lua_package_path "{scripts}/?.lua;{root}/usr/share/lua/5.1/?.lua;;";
    {http}
    server {{
        listen 127.0.0.1:{port} backlog=4096;
        {locations}
    }}
}}
"""


@dataclass
class Server:
    process: Process
    port: int

    @property
    def pid(self):
        return self.process.pid

    def url(self, path):
        return f"http://127.0.0.1:{self.port}{path}"


def configure(folder, port, locations, suite="bookworm", master=False, connections=1000,
              http=""):
    """Handlers can require the modules of tests/targets/luajit."""
    tree = packages.debian(suite, *PACKAGES[suite])
    (folder / "nginx.conf").write_text(CONFIGURATION.format(
        root=tree.root, scripts=SOURCES / "luajit", port=port, locations=locations,
        master="on" if master else "off", connections=connections, http=http))
    return tree


def serve(targets, folder, locations, **options):
    """One process, unless `master` asks for a master and one worker."""
    port = free_port()
    tree = configure(folder, port, locations, **options)
    process = targets.start(*tree.command("nginx"), "-p", folder, "-c", "nginx.conf",
                            env=tree.env())
    wait_until(lambda: process.poll() is not None or is_listening(port), "nginx to listen")
    assert process.poll() is None, "nginx did not start"
    return Server(process, port)


def load(targets, url, connections, *options):
    """wrk, until it is killed."""
    return targets.start(packages.program("wrk"), "-t1", f"-c{connections}", "-d600",
                         "--timeout=600", *options, url, stdout=subprocess.DEVNULL)
