"""What a daemon does before it reads its settings. See ``forked.py``."""

import importlib

from spamd.engine.warm_up import warm_up

for module in ("spamd.cli", "spamd.daemon.supervisor", "spamd.listeners.serve", "tests.forked"):
    importlib.import_module(module)
warm_up()
