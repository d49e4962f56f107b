"""The command line. Commands import what they need when they run, so that ``--help`` is quick."""

import atexit
import gc
import os

import click

from spamd.cli import demo, examples, follow, messages, models, moderation, rejects, service, status, training
from spamd.cli.common import Commands
from spamd.logs import COMPILING, before_compiling

_EPILOG = """\b
Exit codes: 0 done, 2 usage, 65 bad input, 69 Redis unavailable, 70 a crash,
74 a failed read or write, 76 the stored model cannot be used, 78 bad settings.
"""


@click.group(cls=Commands, epilog=_EPILOG, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="spamd")
def main() -> None:
    """An online spam filter on Redis. Start with `spamd demo`."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # spamd never uses the threads that NumPy would start
    # Imports and batches make many objects and few cycles, so frequent collections only cost time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)  # nor need the last ones look through every module
    before_compiling[:] = [lambda: click.echo(f"spamd is {COMPILING}.", err=True)]


for module in (service, follow, status, messages, training, examples, moderation, rejects, models, demo):
    for name, command in vars(module).items():
        if isinstance(command, click.Command) and not name.startswith("_"):
            main.add_command(command)
