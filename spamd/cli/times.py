"""Moments on the command line."""

import re
import time
from datetime import datetime
from typing import Any

import click

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


class Moment(click.ParamType[int]):
    """Microseconds since 1970, from an age such as 90m or an ISO date and time."""

    name = "when"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            if age := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", value):
                return max(int((time.time() - float(age[1]) * _UNITS[age[2]]) * 1e6), 0)
            return max(int(datetime.fromisoformat(value).timestamp() * 1e6), 0)
        except (ValueError, OverflowError):
            self.fail("give an age such as 30m, 2h or 7d, or a time such as 2027-01-31T14:00.", param, ctx)


since_option = click.option("--since", type=Moment(), help="From this age (30m, 2h, 7d) or local time (ISO 8601).")
until_option = click.option("--until", type=Moment(), help="Up to this age or time.")


def local_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds")
