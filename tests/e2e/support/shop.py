"""Debian's Sinatra, Grape, Active Record and test frameworks, and a small shop on top of them."""
import socket

from support import packages
from support.nginx import Server
from support.targets import SOURCES, free_port

COMMON = ("puma", "ruby-sinatra", "ruby-rspec-core", "ruby-minitest", "ruby-activerecord",
          "ruby-sqlite3")
# Debian 13 has no Grape, and Debian 12's Rails does not keep a route's pattern.
PACKAGES = {"bookworm": (*COMMON, "ruby-grape"), "trixie": (*COMMON, "ruby-actionpack")}


def start_ruby(targets, suite, *arguments, **options):
    tree = packages.debian(suite, *PACKAGES[suite])
    return targets.start(*tree.command("ruby"), *arguments, env=tree.gem_env(), **options)


def serve(targets, folder, suite):
    port = free_port()
    process = start_ruby(targets, suite, "-rrack", "-rpuma", "-rpuma/server", "-r",
                         SOURCES / "ruby/shop_app.rb", "-e", f"""
        server = Puma::Server.new(Rack::Runtime.new(Rack::URLMap.new(APPLICATIONS)))
        server.add_tcp_listener("127.0.0.1", {port})
        puts "ready"
        server.run.join""", cwd=folder, ready="ready")
    return Server(process, port)


def hold(targets, server, request, headers=""):
    """Sends a request, such as "GET /", whose handler prints a line and never ends."""
    client = targets.enter_context(socket.create_connection(("127.0.0.1", server.port)))
    client.sendall(f"{request} HTTP/1.0\r\nContent-Length: 0\r\n{headers}\r\n".encode())
    server.process.read_line()
