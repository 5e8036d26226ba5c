"""Debian's Redis, and its Sidekiq on top of that, on loopback."""
import subprocess
from dataclasses import dataclass

from support import packages
from support.targets import Process, free_port, is_listening, wait_until


@dataclass
class Redis:
    process: Process
    port: int
    tree: packages.Tree

    def client(self, program, *arguments):
        """The command line of redis-cli or redis-benchmark."""
        return [*self.tree.command(program), "-h", "127.0.0.1", "-p",
                *map(str, (self.port, *arguments))]

    def ask(self, *command):
        return subprocess.run(self.client("redis-cli", *command), env=self.tree.env(), check=True,
                              capture_output=True, text=True).stdout.strip()


def redis(targets, folder, suite="bookworm"):
    tree = packages.debian(suite, "redis-server")
    port = free_port()
    process = targets.start(*tree.command("redis-server"), "--bind", "127.0.0.1", "--port", port,
                            "--save", "", cwd=folder, env=tree.env(), stdout=subprocess.DEVNULL)
    wait_until(lambda: process.poll() is not None or is_listening(port), "Redis to listen")
    assert process.poll() is None, "Redis did not start"
    return Redis(process, port, tree)


def ruby_with_gems():
    """The tree, and an environment in which its Ruby finds Sidekiq, Active Job and Async."""
    tree = packages.debian("bookworm", "ruby-sidekiq", "ruby-activejob", "ruby-async")
    return tree, tree.gem_env()


def serve(targets, folder, application, threads=2):
    """`application` defines jobs and queues the first.  It prints "ready" once one has run."""
    server = redis(targets, folder)
    tree, env = ruby_with_gems()
    return targets.start(*tree.command("ruby"), tree.binary("sidekiq"), "-r", application, "-c",
                         threads, "-e", "production", cwd=folder, ready="ready",
                         env={**env, "REDIS_URL": f"redis://127.0.0.1:{server.port}"})
