"""Commands about whole models."""

import contextlib
import gzip
import io
import os
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, cast

import click

from spamd.cli import options
from spamd.cli.common import Call, number_of, with_call
from spamd.errors import InputError, SpamdError

if TYPE_CHECKING:
    from spamd.admin.layers import Stores

_models_option = click.option(
    "--model", "models", multiple=True, metavar="NAME", help="Only this model; may be repeated."
)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@_models_option
@click.option("--recipient", help="Only this user's personal labels.")
@with_call()
def export(call: Call, file: Path, models: tuple[str, ...], recipient: str | None) -> None:
    """Write the models' settings and examples to FILE (gzipped if it ends in .gz; - for standard output)."""
    from spamd.admin import backup

    stores = _stores(call, models, recipient)
    with _written_whole(file) as out:
        counts = backup.export(stores, out)
    click.echo(f"Exported {_described(counts)} from {call.server}", err=True)


@click.command("import")
@click.argument("file", type=click.File("rb"))
@with_call(_models_option, options.yes, options.json)
def import_(call: Call, file: IO[bytes], models: tuple[str, ...]) -> None:
    """Replace models with those in an exported FILE (- for standard input)."""
    from spamd.admin import backup

    # What was verified is what is imported, even if the file changes meanwhile.
    with tempfile.TemporaryFile() as spool:
        with _unpacked(file) as source:
            found = backup.verify(source, spool)
        if missing := [name for name in models if name not in {part.model for part in found}]:
            raise InputError(f"The file has no model {missing[0]!r}.")
        parts, counts, lost = (
            [part for part in found if not models or part.model in models],
            Counter[str](),
            Counter[str](),
        )
        for part in parts:
            counts[part.model] += part.examples
            lost[part.model] += sum(call.database.model(part.model, part.recipient).state().examples.values())
        if lost := +lost:
            call.confirm(f"Replace {_described(lost)} on {call.server}?")
        call.expect_many_messages()
        backup.restore(call.database, parts, spool)
    _report(call, "imported", counts)


@click.command("rebuild")
@with_call(_models_option, options.json)
def rebuild_models(call: Call, models: tuple[str, ...]) -> None:
    """Count the examples again, and swap the result in whole."""
    from spamd.engine.rebuild import rebuild

    call.expect_many_messages()
    counts = Counter[str]()
    for store, shared in _stores(call, models):
        counts[store.name] += rebuild(store, shared)
    _report(call, "rebuilt", counts)


@click.command("check")
@with_call(_models_option, options.json)
def check_models(call: Call, models: tuple[str, ...]) -> None:
    """Check that the counts equal the sum of the examples. Exits with 1 if not."""
    from spamd.engine.migrations import is_outdated, migrated
    from spamd.engine.rebuild import check

    call.expect_many_messages()
    faults: dict[str, list[str]] = {}
    for store, shared in _stores(call, models):
        if shared and is_outdated(store.state()):
            migrated(store, shared)
        whose = f"In the layer of {store.recipient.decode(errors='replace')!r}: " if store.recipient else ""
        faults.setdefault(store.name, []).extend(whose + fault for fault in check(store, shared))
    texts = {name: [*found, "`spamd rebuild` mends this."] if found else ["exact"] for name, found in faults.items()}
    lines = [f"{name}: {' '.join(text)}" for name, text in texts.items()]
    call.show({"ok": not any(faults.values()), "faults": faults}, lines)
    sys.exit(any(faults.values()))


@click.command()
@with_call(options.model, options.yes, options.json)
def reset(call: Call, model: str) -> None:
    """Delete all examples and counts of one model, its personal layers included."""
    from spamd.admin.layers import erase_layer
    from spamd.store.model.lock import ModelLock
    from spamd.store.model.reported import Reported

    store = call.database.model(call.models(model)[0])
    counts = {model: sum(store.state().examples.values())}
    recipients = call.database.count_recipients(model)
    layers = f" and the labels of {number_of(recipients, 'recipient')}" if recipients else ""
    call.confirm(f"Delete {_described(counts)}{layers} on {call.server}? Only an export can bring them back.")
    with ModelLock(store) as lock:
        lock.swap(lock.state.settings)
    Reported(store).clear()
    for recipient in list(call.database.recipients(model)):
        erase_layer(call.database, model, recipient)
    call.rewrite_private_files()
    _report(call, "deleted", counts)


@click.command()
@click.argument("recipient", default="")
@click.option("--id", "identity", default="", help="The message with this id, in place of a recipient's.")
@click.option("--author", default="", metavar="NAME", help="All that this author wrote, in place of a recipient's.")
@with_call(_models_option, options.yes, options.json)
def erase(call: Call, recipient: str, identity: str, author: str, models: tuple[str, ...]) -> None:
    """Erase one RECIPIENT's messages and labels, or one id's or author's, from all that can be read back."""
    from spamd.admin.erasure import Eraser

    if sum(map(bool, (recipient, identity, author.strip()))) != 1:
        raise click.UsageError("Give either RECIPIENT, --id or --author.")
    call.models(*models)
    whose = f"with the id {identity!r}" if identity else f"of {recipient or author!r}"
    call.confirm(f"Erase the labels and messages {whose} on {call.server}?")
    erased = Eraser(call.database, models, os.fsencode(recipient), os.fsencode(identity), author).erase()
    entries = number_of(erased.entries, "retained entry", "retained entries")
    done = f"Erased {number_of(erased.examples, 'example')} and {entries}"
    call.report({"examples": erased.examples, "entries": erased.entries}, done)


def _stores(call: Call, models: tuple[str, ...], recipient: str | None = None) -> "Stores":
    from spamd.admin.layers import with_layers

    return with_layers(call.database, call.models(*models), None if recipient is None else os.fsencode(recipient))


def _described(counts: dict[str, int]) -> str:
    return ", ".join(f"{number_of(count, 'example')} of {name}" for name, count in counts.items()) or "no examples"


def _report(call: Call, verb: str, counts: dict[str, int]) -> None:
    call.report({verb: counts}, f"{verb.capitalize()} {_described(counts)}")


@contextlib.contextmanager
def _unpacked(file: IO[bytes]) -> Iterator[IO[bytes]]:
    source = io.BufferedReader(cast("io.RawIOBase", file))
    try:
        yield cast("IO[bytes]", gzip.GzipFile(fileobj=source)) if source.peek(1).startswith(b"\x1f") else source
    finally:
        source.detach()  # it may be standard input, which a question still reads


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
