"""The listeners: thin adapters on the engine, and the one table of them."""

from typing import NamedTuple


class Listener(NamedTuple):
    module: str
    """Its ``prepare(settings)`` runs once, in the supervisor, and gives a ``serve.Serving``."""
    help: str


LISTENERS = {
    "spamc": Listener("spamd.listeners.spamc", "Speak SpamAssassin's protocol here, or on a unix socket's path."),
    "milter": Listener("spamd.listeners.milter", "Be a milter for Postfix or Sendmail here, or on a socket's path."),
    "http": Listener("spamd.listeners.web.server", "Serve the HTTP API, the review page and the metrics here."),
}
"""The name is also a section of the settings with ``listen``, a flag of ``spamd run``, and ``via`` in the metrics."""
