"""Options, output and error handling that the commands share."""

import functools
import json
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import click

from spamd.errors import InputError, SpamdError

if TYPE_CHECKING:
    from spamd.results import Verdict
    from spamd.settings import Settings
    from spamd.store.database import Database

F = TypeVar("F", bound=Callable[..., Any])

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
recipient_option = click.option("--recipient", help="The user whose personal labels are meant.")
model_option = click.option("--model", default="default", show_default=True, metavar="NAME", help="The model to use.")


class Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _reporting_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _reporting_errors():
            return super().invoke(ctx)


@contextmanager
def _reporting_errors() -> Iterator[None]:
    """Click and Python would print file names raw, and exit with 1, which means sure spam."""
    try:
        yield
    except (click.exceptions.Exit, click.exceptions.NoArgsIsHelpError, click.Abort):  # Abort is a no to a question
        raise
    except click.ClickException as error:
        error.message, error.exit_code = printable(error.message), 2  # type: ignore[misc]
        raise
    except SpamdError as error:
        _fail(error.exit_code, f"Error: {printable(str(error))}")
    except KeyboardInterrupt:
        _fail(128 + signal.SIGINT, "", "Interrupted.")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit complains
        _fail(128 + signal.SIGPIPE)
    except OSError as error:
        _fail(os.EX_IOERR, f"Error: {printable(str(error))}")
    except Exception:
        _fail(os.EX_SOFTWARE, *traceback.format_exc().splitlines())


def _fail(code: int, *lines: str) -> NoReturn:
    with suppress(OSError):
        for line in lines:
            click.echo(_escaped(line), err=True)
    sys.exit(code)


def with_settings(**keys: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Pass a command ``settings``. ``keys`` maps more of its options to the settings they stand for."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @click.option("--redis", metavar="URL", help="The Redis server.  [default: a private one]")
        @click.option("--config", type=click.Path(dir_okay=False, path_type=Path), help="The TOML settings file.")
        @functools.wraps(command)
        def run(config: Path | None, **options: Any) -> Any:
            from spamd import settings

            flags = {key: options.pop(option) for option, key in {"redis": "redis_url", **keys}.items()}
            return command(settings=settings.load(config, flags), **options)

        return run

    return decorate


def server_of(settings: "Settings") -> str:
    from spamd.store.redis.private import own_server
    from spamd.store.redis.topology import without_secrets

    if settings.redis_url:
        return without_secrets(settings.redis_url)
    return f"the private Redis ({own_server().cli_line})"


def rewrite_private_files(settings: "Settings") -> None:
    """An append-only file keeps what was forgotten."""
    from spamd.store.redis.private import private_server

    if private := private_server(settings):
        private.rewrite_files()


def known_models(database: "Database", names: Sequence[str]) -> list[str]:
    """These models, or all if none is named."""
    known = database.model_names()
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"There is no model {unknown[0]!r}. There is {', '.join(known)}.")
    return list(names or known)


def confirm(question: str, yes: bool) -> None:
    if not yes:
        click.confirm(f"{question} (--yes skips this question)", abort=True, err=True)


def print_json(value: object) -> None:
    import msgspec

    click.echo(json.dumps(msgspec.to_builtins(value)))


def printable(text: str, width: int | None = None) -> str:
    """Users' text on one line, with nothing in it that a terminal would obey."""
    line = _escaped(" ".join(text[: width and 4 * width].split()))
    return line if width is None or len(line) <= width else line[: width - 1] + "…"


def _escaped(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def verdict_line(verdict: "Verdict") -> str:
    colour = "yellow" if verdict.unsure else "red" if verdict.label == "spam" else "green"
    label = click.style(f"{verdict.label + ' (unsure)' * verdict.unsure:<15}", fg=colour, bold=True)
    return f"{label} score {verdict.score:+6.2f}  probability {verdict.probability:.3f}"
