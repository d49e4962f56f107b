"""Moments on the command line."""

import re
import time
from datetime import datetime

import click

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def _moment(given: str) -> int:
    """Microseconds since 1970, from an age such as 90m or an ISO date and time."""
    try:
        if age := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", given):
            return max(int((time.time() - float(age[1]) * _UNITS[age[2]]) * 1e6), 0)
        return max(int(datetime.fromisoformat(given).timestamp() * 1e6), 0)
    except (ValueError, OverflowError):
        raise click.BadParameter("give an age such as 30m, 2h or 7d, or a time such as 2027-01-31T14:00.") from None


since_option = click.option(
    "--since", type=_moment, metavar="WHEN", help="From this age (30m, 2h, 7d) or local time (ISO 8601)."
)
until_option = click.option("--until", type=_moment, metavar="WHEN", help="Up to this age or time.")


def local_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds")
