"""Commands that learn from files, measure on them, and show what was learnt."""

import importlib.util
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from spamd.cli import options
from spamd.cli.common import Call, printable, progress, warning, with_call

if TYPE_CHECKING:
    from spamd.engine.top import Top
    from spamd.store.database import Database
    from spamd.training.corpus import Corpus
    from spamd.training.evaluation import Report
    from spamd.training.tally import Line
    from spamd.training.teaching import Taught

_files_argument = click.argument("names", nargs=-1, required=True, type=click.Path(), metavar="FILE...")


@click.command()
@_files_argument
@click.option("--model", metavar="NAME", help="Made if it is new.  [default: default; for a table, the file's name]")
@click.option("--dry-run", is_flag=True, help="Show what would be learnt, and change nothing.")
@with_call(options.recipient, options.labelled_file_reading, options.json)
def train(
    call: Call, names: tuple[str, ...], model: str | None, dry_run: bool, recipient: str | None, **given: Any
) -> None:
    """Learn from labelled files or mail folders (- for standard input).

    Reads CSV, TSV, JSON Lines, plain lines, .eml, .emlx, mbox, Maildirs and folders named by label, compressed or not.
    In a mailbox, junk is spam, trash and drafts are skipped, and the rest is normal; --map FOLDER=LABEL says otherwise,
    and --map FOLDER=skip leaves one out. Running it again counts nothing twice.
    """
    from msgspec.structs import asdict

    from spamd.engine.configure import store_settings
    from spamd.errors import InputError
    from spamd.message.identity import id_bytes
    from spamd.settings import is_model_name
    from spamd.training.corpus import NO_MESSAGE, Corpus, settings_by_model
    from spamd.training.files.reading import is_mail_folder, opened
    from spamd.training.learner import LearnerProcess
    from spamd.training.teaching import teach

    if model is not None and not is_model_name(model):
        raise click.BadParameter("A name is 1 to 64 of A-Z a-z 0-9 _ . -", param_hint="--model")
    if recipient == "":  # as from an unset variable, which must not teach everyone's model
        raise click.BadParameter("It is empty.", param_hint="--recipient")
    database = _existing_database(call) if dry_run else call.database
    models, layer = settings_by_model(call.settings, database), id_bytes(recipient or "", "recipient")
    with ExitStack() as stack:
        learner = None if dry_run else stack.enter_context(LearnerProcess(call.settings))
        files = stack.enter_context(opened(names))
        corpus = Corpus(files, models, model, progress, database=database, recipient=layer, lenient=True, **given)
        if not (corpus.total or corpus.tally.lines() or all(map(is_mail_folder, files))):
            raise InputError(NO_MESSAGE)
        learn = None
        if learner:
            corpus.refuse_unclear()
            if corpus.total:
                store_settings(call.database, {**call.settings.models, corpus.model: corpus.settings}, overwrite=False)
                learn = partial(learner.learn, corpus.model)
        pairs = progress(corpus.in_order(), "Learning" if learn else "Comparing", corpus.total)
        taught = teach(learn, corpus, pairs, recipient)
    server = call.server if database else None
    where = {"model": corpus.model, "recipient": recipient, "redis": server, "dry_run": dry_run}
    read = {"messages": corpus.total, "labels": corpus.counts, "folders": corpus.tally.lines()}
    target = f"model {corpus.model}" + (f" for {printable(recipient)}" if recipient else "")
    lines = _taught_lines(corpus, taught, f"{target} on {server}" if server else target, dry_run)
    call.show(where | {"created": corpus.is_new and learn is not None} | read | asdict(taught), lines)
    corpus.refuse_unclear()


def _existing_database(call: Call) -> "Database | None":
    """Without making a private Redis only to find it empty."""
    from spamd.store.redis.private import own_server

    has_server = call.settings.redis_url or (call.settings.private_redis and own_server().folder.exists())
    return call.database if has_server else None


def _table(lines: list["Line"]) -> Iterator[str]:
    rows = [("folder", "label", "learnt", "skipped", "why")]
    for line in lines:
        name = printable(line.folder)
        name = (name if len(name) <= 50 else f"…{name[-49:]}") + (f" ×{line.folders:,}" if line.folders > 1 else "")
        why = ", ".join(f"{count:,} {reason}" for reason, count in line.skipped.most_common())
        rows.append((name, printable(line.label or "-"), f"{line.learnt:,}", f"{line.skipped.total():,}", why))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (f"{cell:{side}{width}}" for cell, side, width in zip(row, "<<>><", widths, strict=True))
        yield "  ".join(cells).rstrip()


def _taught_lines(corpus: "Corpus", taught: "Taught", target: str, dry_run: bool) -> Iterator[str]:
    yield f"Read {_counted(corpus.counts)}." if corpus.total else "There is no message to learn."
    if lines := corpus.tally.lines():
        yield from ("", *_table(lines), "")
    outcomes = {name: getattr(taught, name) for name in ("learned", "relabelled", "unchanged", "repeats")}
    done = ", ".join(f"{count:,} {name}" for name, count in outcomes.items() if count) or "0 learned"
    yield f"Dry run, so nothing changed. It would be {done}: {target}" if dry_run else f"{done}: {target}"
    if taught.conflicts:
        first = printable(taught.first_conflict or "")
        yield warning(f"Skipped {taught.conflicts:,} that came before with another label, the first at {first}.")
    if corpus.is_new and corpus.total and not dry_run:
        ask = f"spamd classify --model {corpus.model} {'--features JSON' if corpus.summary.is_table else 'TEXT'}"
        yield f"The {corpus.settings.estimator} model {corpus.model} is new. Ask it:  {ask}"


@click.command("eval")
@_files_argument
@click.option("--model", metavar="NAME", help="Whose settings to use.  [default: default, if it fits the files]")
@click.option(
    "--false-positives",
    type=click.FloatRange(0, 100),
    default=0.1,
    show_default=True,
    metavar="PERCENT",
    help="The rate to find a threshold for.",
)
@click.option("--batch", type=click.IntRange(1), default=1, metavar="N", help="Score N, then learn them. Faster.")
@click.option("--plot", type=click.Path(dir_okay=False, path_type=Path), help="Draw the curves to a PNG, SVG or PDF.")
@with_call(options.labelled_file_reading, options.json)
def evaluate(
    call: Call,
    names: tuple[str, ...],
    model: str | None,
    false_positives: float,
    batch: int,
    plot: Path | None,
    **given: Any,
) -> None:
    """Measure on labelled files: score each message, then learn it.

    It starts from an empty model on a throwaway server. Your own model is not changed.
    """
    from spamd.engine.model import unknown_model
    from spamd.training.corpus import Corpus, settings_by_model
    from spamd.training.evaluation import score_then_learn
    from spamd.training.files.reading import opened

    if plot and not importlib.util.find_spec("matplotlib"):
        raise click.UsageError("--plot needs matplotlib. Install spamd's extra `plot`, or:  pip install matplotlib")
    models = settings_by_model(call.settings, _existing_database(call))
    if model is not None and model not in models:
        raise unknown_model(model)
    with opened(names) as files:
        corpus = Corpus(files, models, model, progress, any_labels=model is None, **given)
        trial = score_then_learn(progress(corpus.mixed(), "Scoring", corpus.total), corpus.settings, batch)
    report = trial.report(false_positives / 100, interleaved=corpus.summary.is_sorted)
    call.show(report, _report_lines(report))
    if plot:
        from spamd.training.plot import draw

        draw(trial, report, plot)


def _report_lines(report: "Report") -> Iterator[str]:
    yield f"Scored, then learnt, {_counted(report.labels)}."
    if report.interleaved:
        yield warning("They were sorted by label, which would give the labels away, so they were mixed.")
    if len(report.labels) == 1:
        yield warning("They all have one label, so these rates say little. Add files of the others.")
    rows = [("accuracy", f"{report.accuracy:.2%}"), ("unsure", f"{report.unsure_rate:.2%}")]
    if two := report.two_labels:
        rows += [
            (f"{two.negative} taken for {two.positive}", f"{two.false_positive_rate:.2%}"),
            ("  and sure of it", f"{two.sure_false_positive_rate:.2%}"),
            (f"{two.positive} missed", f"{two.false_negative_rate:.2%}"),
            ("(1-ROCA)", f"{two.one_minus_roca_percent:.4f}%"),
        ]
    else:
        rows += [(f"{label} missed", f"{rate:.2%}") for label, rate in report.error_rates.items()]
    yield ""
    for name, value in rows:
        yield f"{name:<{max(len(name) for name, _ in rows)}}  {value:>9}"
    if two:
        chosen = two.threshold
        yield (
            f"\nFor at most {100 * chosen.asked_rate:g}% false positives, act on a score above {chosen.score:+.3f} "
            f"(probability {chosen.probability:.6g}).\nThat misses {chosen.false_negative_rate:.2%} of {two.positive}."
        )
        if 0 < chosen.asked_rate * report.labels[two.negative] < 3:
            yield warning(f"There are too few {two.negative} messages to trust so low a rate.")


def _counted(labels: dict[str, int]) -> str:
    each = ", ".join(f"{count:,} {label}" for label, count in labels.items())
    total = sum(labels.values())
    return f"{total:,} {'message' if total == 1 else 'messages'} ({each})"


@click.command()
@options.model
@click.option("-n", "--count", type=click.IntRange(1), default=15, show_default=True, help="How many for each label.")
@click.option("--scan", type=click.IntRange(1), default=2_000_000, show_default=True, help="The most counts to read.")
@with_call(options.json)
def top(call: Call, model: str, count: int, scan: int) -> None:
    """Show the words that speak most for each label."""
    from spamd.engine.engine import Engine
    from spamd.engine.top import strongest

    found = strongest(Engine(call.database, copy=False).model(model), count, scan)
    call.show(found, _top_lines(found, model))


def _top_lines(found: "Top", model: str) -> Iterator[str]:
    if not any(found.labels.values()):
        yield f"The model {model} needs examples of every label first. Teach it with `spamd train`."
        return
    for label, features in found.labels.items():
        yield click.style(label, bold=True)
        for each in features:
            name = click.style(f"{printable(each.name, 40):<40}", fg="red" if label == "spam" else "green")
            examples = ", ".join(f"{number:,} {own}" for own, number in each.examples.items() if number)
            yield f"  {each.weight:6.2f}  {name}  in {examples}"
    if not found.complete:
        yield warning(f"Only {found.scanned:,} of the model's features were ranked. Raise --scan.")
