"""What every command shares: its settings, its output, and the exit code of an error."""

import functools
import json
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import click

import spamd
from spamd.cli.options import Decorator, stacked
from spamd.errors import InputError, SpamdError, interruptible

if TYPE_CHECKING:
    from spamd.settings import Settings
    from spamd.store.database import Database

T = TypeVar("T")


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
        with interruptible():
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


def with_settings(**keys: str) -> Decorator:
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


def with_call(*options: Decorator) -> Decorator:
    """Add these options and those of the settings, and pass a command its ``Call`` first."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def run(settings: "Settings", as_json: bool = False, yes: bool = False, **given: Any) -> Any:
            return command(Call(settings, as_json, yes), **given)

        return run

    return stacked(*options, with_settings(), decorate)


class Call:
    """One run of a command: its settings, its Redis, and how it asks and answers."""

    def __init__(self, settings: "Settings", as_json: bool, yes: bool) -> None:
        self.settings, self.as_json, self._yes = settings, as_json, yes

    @functools.cached_property
    def database(self) -> "Database":
        from spamd.store.database import Database

        return Database(self.settings)

    @property
    def server(self) -> str:
        from spamd.store.redis import private, topology

        if self.settings.redis_url:
            return topology.without_secrets(self.settings.redis_url)
        return f"the private Redis ({private.own_server().cli_line})"

    def filter(self, model: str) -> "spamd.Filter":
        return spamd.Filter(self.settings, model=model, preload=False)

    def expect_many_messages(self) -> None:
        """Spares the second that the inner loops would first be interpreted for."""
        from spamd.compiled import stop_interpreting

        stop_interpreting()

    def models(self, *names: str) -> list[str]:
        """These models, which must exist, or all if none is named."""
        known = self.database.model_names()
        if unknown := [name for name in names if name not in known]:
            raise InputError(f"There is no model {unknown[0]!r}. There is {', '.join(known)}.")
        return list(names or known)

    def rewrite_private_files(self) -> None:
        """An append-only file keeps what was forgotten."""
        if self.database.private:
            self.database.private.rewrite_files()

    def confirm(self, question: str) -> None:
        if not self._yes:
            click.confirm(f"{question} (--yes skips this question)", abort=True, err=True)

    def show(self, value: object, lines: Iterable[str]) -> None:
        """The value as JSON, or else the lines."""
        import msgspec

        click.echo(json.dumps(msgspec.to_builtins(value)) if self.as_json else "\n".join(lines))

    def report(self, fields: dict[str, Any], done: str) -> None:
        """Show what was done, and on which server."""
        self.show({**fields, "redis": self.server}, [f"{done} on {self.server}"])


def local_time(microseconds: float) -> str:
    return datetime.fromtimestamp(microseconds / 1e6).astimezone().isoformat(timespec="seconds")


def number_of(count: int, one: str, many: str = "") -> str:
    return f"1 {one}" if count == 1 else f"{count:,} {many or one + 's'}"


def warning(text: str) -> str:
    return click.style(f"! {text}", fg="yellow")


def printable(text: str, width: int | None = None) -> str:
    """Users' text on one line, with nothing in it that a terminal would obey."""
    line = _escaped(" ".join(text[: width and 4 * width].split()))
    return line if width is None or len(line) <= width else line[: width - 1] + "…"


def _escaped(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def verdict_line(verdict: "spamd.Verdict") -> str:
    colour = "yellow" if verdict.unsure else "red" if verdict.label == "spam" else "green"
    label = f"{verdict.label} (unsure)" if verdict.unsure else verdict.label
    reason = f"  by a {verdict.reason}" if verdict.reason else ""
    shown = click.style(f"{label:<15}", fg=colour, bold=True)
    return f"{shown} score {verdict.score:+6.2f}  probability {verdict.probability:.3f}{reason}"


def progress(items: Iterable[T], doing: str, total: int | None = None) -> Iterator[T]:
    """The same items, with a bar if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield from items
        return
    steps = 1000 if total is None else total // 500 + 1
    with click.progressbar(items, total, doing, show_pos=True, file=sys.stderr, update_min_steps=steps) as bar:
        yield from bar
