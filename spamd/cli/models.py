"""Commands about whole models."""

import contextlib
import gzip
import os
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, cast

import click

from spamd.cli.common import (
    confirm,
    json_option,
    known_models,
    model_option,
    print_json,
    rewrite_private_files,
    server_of,
    with_settings,
    yes_option,
)
from spamd.errors import InputError, SpamdError

if TYPE_CHECKING:
    from spamd.admin.parts import Part
    from spamd.settings import Settings
    from spamd.store.database import Database

_models_option = click.option(
    "--model", "models", multiple=True, metavar="NAME", help="Only this model; may be repeated."
)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@_models_option
@click.option("--recipient", help="Only this user's personal labels.")
@with_settings()
def export(settings: "Settings", file: Path, models: tuple[str, ...], recipient: str | None) -> None:
    """Write the models' settings and examples to FILE (gzipped if it ends in .gz; - for standard output)."""
    from spamd.admin import backup
    from spamd.store.database import Database

    database = Database(settings)
    with _written_whole(file) as out:
        counts = backup.export(_parts(database, models, recipient), out)
    click.echo(f"Exported {_described(counts)} from {server_of(settings)}", err=True)


@click.command("import")
@click.argument("file", type=click.File("rb"))
@_models_option
@yes_option
@json_option
@with_settings()
def import_(settings: "Settings", file: IO[bytes], models: tuple[str, ...], yes: bool, as_json: bool) -> None:
    """Replace models with those in an exported FILE (- for standard input)."""
    from spamd.admin import backup
    from spamd.store.database import Database

    # A copy of our own, so that the file that was verified is the file that is read.
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(file, copy)
        copy.seek(0)
        source = cast("IO[bytes]", gzip.GzipFile(fileobj=copy, mode="rb")) if copy.read(2) == b"\x1f\x8b" else copy
        copy.seek(0)
        found, database, counts, lost = backup.verify(source), Database(settings), Counter[str](), Counter[str]()
        if missing := [name for name in models if name not in {model for model, _ in found}]:
            raise InputError(f"The file has no model {missing[0]!r}.")
        for (name, recipient), count in found.items():
            if not models or name in models:
                counts[name] += count
                lost[name] += sum(database.model(name, recipient).state().examples.values())
        if lost := +lost:
            confirm(f"Replace {_described(lost)} on {server_of(settings)}?", yes)
        source.seek(0)
        backup.restore(database, list(counts), source)
    _report("imported", counts, settings, as_json)


@click.command()
@_models_option
@json_option
@with_settings()
def rebuild(settings: "Settings", models: tuple[str, ...], as_json: bool) -> None:
    """Count the examples again, and swap the result in whole."""
    from spamd.engine.rebuild import rebuild
    from spamd.store.database import Database

    counts = Counter[str]()
    for store, shared in _parts(Database(settings), models):
        counts[store.name] += rebuild(store, shared)
    _report("rebuilt", counts, settings, as_json)


@click.command()
@_models_option
@json_option
@with_settings()
def check(settings: "Settings", models: tuple[str, ...], as_json: bool) -> None:
    """Check that the counts equal the sum of the examples. Exits with 1 if not."""
    from spamd.engine.rebuild import check
    from spamd.store.database import Database

    faults: dict[str, list[str]] = {}
    for store, shared in _parts(Database(settings), models):
        whose = f"In the layer of {store.recipient.decode(errors='replace')!r}: " * bool(store.recipient)
        faults.setdefault(store.name, []).extend(whose + fault for fault in check(store, shared))
    if as_json:
        print_json({"ok": not any(faults.values()), "faults": faults})
    else:
        for name, found in faults.items():
            click.echo(f"{name}: " + (" ".join([*found, "`spamd rebuild` mends this."]) if found else "exact"))
    sys.exit(any(faults.values()))


@click.command()
@model_option
@yes_option
@json_option
@with_settings()
def reset(settings: "Settings", model: str, yes: bool, as_json: bool) -> None:
    """Delete all examples and counts of one model, its personal layers included."""
    from spamd.admin.parts import erase_layer
    from spamd.store.database import Database
    from spamd.store.model.lock import ModelLock

    database = Database(settings)
    store = database.model(known_models(database, [model])[0])
    counts = {model: sum(store.state().examples.values())}
    layers = f" and the labels of {(recipients := database.count_recipients(model)):,} recipients" * bool(recipients)
    confirm(f"Delete {_described(counts)}{layers} on {server_of(settings)}? Only an export can bring them back.", yes)
    with ModelLock(store) as lock:
        lock.swap(lock.state.settings)
    for recipient in list(database.recipients(model)):
        erase_layer(database, model, recipient)
    rewrite_private_files(settings)
    _report("deleted", counts, settings, as_json)


@click.command()
@click.argument("recipient", default="")
@click.option("--id", "identity", default="", help="The message with this id, in place of a recipient's.")
@_models_option
@yes_option
@json_option
@with_settings()
def erase(
    settings: "Settings", recipient: str, identity: str, models: tuple[str, ...], yes: bool, as_json: bool
) -> None:
    """Erase one RECIPIENT's messages and labels, or one id's, from all that can be read back."""
    from spamd.admin.erasure import Eraser
    from spamd.store.database import Database

    if bool(recipient) == bool(identity):
        raise click.UsageError("Give either RECIPIENT or --id.")
    database = Database(settings)
    known_models(database, models)
    whose = f"of {recipient!r}" if recipient else f"with the id {identity!r}"
    confirm(f"Erase the labels and messages {whose} on {server_of(settings)}?", yes)
    erased = Eraser(database, models, os.fsencode(recipient), os.fsencode(identity)).erase()
    if as_json:
        print_json({"examples": erased.examples, "entries": erased.entries, "redis": server_of(settings)})
    else:
        click.echo(
            f"Erased {erased.examples:,} examples and {erased.entries:,} retained entries on {server_of(settings)}"
        )


def _parts(database: "Database", models: tuple[str, ...], recipient: str | None = None) -> Iterator["Part"]:
    from spamd.admin.parts import parts_of

    return parts_of(database, known_models(database, models), None if recipient is None else os.fsencode(recipient))


def _described(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} examples of {name}" for name, count in counts.items()) or "no examples"


def _report(verb: str, counts: dict[str, int], settings: "Settings", as_json: bool) -> None:
    if as_json:
        print_json({verb: counts, "redis": server_of(settings)})
    else:
        click.echo(f"{verb.capitalize()} {_described(counts)} on {server_of(settings)}")


@contextlib.contextmanager
def _written_whole(path: Path) -> Iterator[IO[bytes]]:
    """A file that only its owner can read, and that replaces an earlier one only when it is complete."""
    try:
        if str(path) == "-":
            with tempfile.TemporaryFile() as spool:  # so that a slow reader does not keep the model locked
                yield spool
                spool.seek(0)
                shutil.copyfileobj(spool, sys.stdout.buffer)
            return
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a regular file. To write to a pipe or a device, give - and redirect.")
        with tempfile.TemporaryDirectory(dir=(target := path.resolve()).parent) as folder:
            with open(os.open(draft := Path(folder, path.name), os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                packing = gzip.GzipFile(fileobj=file, mode="wb", compresslevel=3) if path.suffix == ".gz" else None
                with packing or contextlib.nullcontext(file) as out:
                    yield cast("IO[bytes]", out)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
    except OSError as error:
        raise SpamdError(f"Cannot write {path}: {error.strerror}.") from None


COMMANDS = (export, import_, rebuild, check, reset, erase)
