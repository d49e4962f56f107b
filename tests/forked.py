"""spamd's commands, forked from a process that has imported everything and loaded the loops. It spares each 2 s."""

import multiprocessing
import os
import subprocess

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["tests.preloaded"])


class Forked(_context.Process):
    """With the methods of a ``Popen`` that tests use."""

    def __init__(self, arguments, stderr, env):
        super().__init__()
        self._given = [*map(str, arguments)], stderr.name, env
        self.start()

    def run(self):
        from spamd.cli import main

        arguments, stderr, env = self._given
        os.environ.clear()
        os.environ.update(env)
        os.dup2(os.open(stderr, os.O_WRONLY), 2)
        main(arguments, prog_name="spamd")

    def poll(self):
        return self.exitcode

    def wait(self, timeout):
        self.join(timeout)
        if self.exitcode is None:
            raise subprocess.TimeoutExpired(self._given[0], timeout)
        return self.exitcode
