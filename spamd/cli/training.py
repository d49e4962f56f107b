"""Commands that learn from files, measure on them, and show what was learnt."""

import importlib.util
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from spamd.cli.common import json_option, model_option, print_json, printable, server_of, with_settings
from spamd.cli.file_options import labelled_file_options, progress

if TYPE_CHECKING:
    from spamd.cli.lessons import Lessons
    from spamd.settings import Settings
    from spamd.training.evaluation import Report, Trial

_files_argument = click.argument("files", nargs=-1, required=True, type=click.Path(), metavar="FILE...")


@click.command()
@_files_argument
@click.option("--model", metavar="NAME", help="Made if it is new.  [default: default; for a table, the file's name]")
@labelled_file_options
@json_option
@with_settings()
def train(settings: "Settings", files: tuple[str, ...], model: str | None, as_json: bool, **given: Any) -> None:
    """Learn from labelled files or folders (- for standard input).

    Reads CSV, TSV, JSON Lines, plain lines, .eml, mbox, Maildir and folders named by label, compressed or not.
    Running it again counts nothing twice.
    """
    from msgspec.structs import asdict

    from spamd import Filter
    from spamd.cli.lessons import lessons_in, settings_by_model, teach
    from spamd.engine.configure import store_settings
    from spamd.settings import is_model_name
    from spamd.store.database import Database

    if model is not None and not is_model_name(model):
        raise click.BadParameter("A name is 1 to 64 of A-Z a-z 0-9 _ . -", param_hint="--model")
    database = Database(settings)
    with lessons_in(files, settings_by_model(settings, database), model, database=database, **given) as lessons:
        model = lessons.model
        store_settings(database, {**settings.models, model: lessons.settings}, overwrite=False)
        with Filter(settings, model=model) as learner:
            taught = teach(learner, progress(lessons.in_order(), "Learning", lessons.total))
    if as_json:
        read = {"messages": lessons.total, "labels": lessons.counts}
        print_json({"model": model, "created": lessons.is_new, "redis": server_of(settings), **read, **asdict(taught)})
        return
    click.echo(f"Read {_counted(lessons.counts)}.")
    outcomes = {name: getattr(taught, name) for name in ("learned", "relabelled", "unchanged", "repeats")}
    done = ", ".join(f"{count:,} {name}" for name, count in outcomes.items() if count)
    click.echo(f"{done}: model {model} on {server_of(settings)}")
    if taught.conflicts:
        click.secho(
            f"! Skipped {taught.conflicts:,} that came before with another label, "
            f"the first at {printable(taught.first_conflict or '')}.",
            fg="yellow",
        )
    if lessons.is_new:
        message = "--features JSON" if lessons.survey.is_table else "TEXT"
        click.echo(
            f"The {lessons.settings.estimator} model {model} is new. Ask it:  spamd classify --model {model} {message}"
        )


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
@labelled_file_options
@json_option
@with_settings()
def evaluate(
    settings: "Settings",
    files: tuple[str, ...],
    model: str | None,
    false_positives: float,
    batch: int,
    plot: Path | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Measure on labelled files: score each message, then learn it.

    It starts from an empty model on a throwaway server. Your own model is not changed.
    """
    from spamd.cli.lessons import lessons_in, settings_by_model
    from spamd.engine.model import unknown_model
    from spamd.store.database import Database
    from spamd.store.redis.private import own_server

    if plot and not importlib.util.find_spec("matplotlib"):
        raise click.UsageError("--plot needs matplotlib. Install spamd's extra `plot`, or:  pip install matplotlib")
    has_server = settings.redis_url or (settings.private_redis and own_server().folder.exists())
    models = settings_by_model(settings, Database(settings) if has_server else None)
    if model is not None and model not in models:
        raise unknown_model(model)
    with lessons_in(files, models, model, any_labels=model is None, **given) as lessons:
        trial = _score_then_learn(lessons, batch)
    report = trial.report(false_positives / 100, interleaved=lessons.survey.is_sorted)
    if as_json:
        print_json(report)
    else:
        _print_report(report)
    if plot:
        from spamd.training.plot import draw

        draw(trial, report, plot)


def _score_then_learn(lessons: "Lessons", batch: int) -> "Trial":
    from spamd import Filter
    from spamd.settings import DEFAULT_MODEL, Settings
    from spamd.store.redis.private import throwaway
    from spamd.training.evaluation import Trial
    from spamd.training.files.identity import Identities

    trial, pairs = Trial(lessons.settings.labels), progress(lessons.mixed(), "Scoring", lessons.total)
    with (
        throwaway() as server,
        Filter(Settings(redis_url=server.url, models={DEFAULT_MODEL: lessons.settings})) as learner,
        closing(Identities()) as identities,
    ):
        while step := list(islice(pairs, batch)):
            for (_, label), verdict in zip(step, learner.classify_many(row.message for row, _ in step), strict=True):
                trial.add(label, verdict)
            learner.learn_many(identities.examples(step))
    return trial


def _print_report(report: "Report") -> None:
    click.echo(f"Scored, then learnt, {_counted(report.labels)}.")
    if report.interleaved:
        click.secho("! They were sorted by label, which would give the labels away, so they were mixed.", fg="yellow")
    if len(report.labels) == 1:
        click.secho("! They all have one label, so these rates say little. Add files of the others.", fg="yellow")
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
    click.echo()
    for name, value in rows:
        click.echo(f"{name:<{max(len(name) for name, _ in rows)}}  {value:>9}")
    if two:
        chosen = two.threshold
        click.echo(
            f"\nFor at most {100 * chosen.asked_rate:g}% false positives, act on a score above {chosen.score:+.3f} "
            f"(probability {chosen.probability:.6g}).\nThat misses {chosen.false_negative_rate:.2%} of {two.positive}."
        )
        if 0 < chosen.asked_rate * report.labels[two.negative] < 3:
            click.secho(f"! There are too few {two.negative} messages to trust so low a rate.", fg="yellow")


def _counted(labels: dict[str, int]) -> str:
    each = ", ".join(f"{count:,} {label}" for label, count in labels.items())
    return f"{sum(labels.values()):,} message{'s' * (sum(labels.values()) != 1)} ({each})"


@click.command()
@model_option
@click.option("-n", "--count", type=click.IntRange(1), default=15, show_default=True, help="How many for each label.")
@click.option("--scan", type=click.IntRange(1), default=2_000_000, show_default=True, help="The most counts to read.")
@json_option
@with_settings()
def top(settings: "Settings", model: str, count: int, scan: int, as_json: bool) -> None:
    """Show the words that speak most for each label."""
    from spamd.engine.engine import Engine
    from spamd.engine.top import strongest
    from spamd.store.database import Database

    found = strongest(Engine(Database(settings), copy=False).model(model), count, scan)
    if as_json:
        print_json(found)
        return
    if not any(found.labels.values()):
        click.echo(f"The model {model} needs examples of every label first. Teach it with `spamd train`.")
        return
    for label, features in found.labels.items():
        click.secho(label, bold=True)
        for each in features:
            name = click.style(f"{printable(each.name, 40):<40}", fg="red" if label == "spam" else "green")
            examples = ", ".join(f"{number:,} {own}" for own, number in each.examples.items() if number)
            click.echo(f"  {each.weight:6.2f}  {name}  in {examples}")
    if not found.complete:
        click.secho(f"! Only {found.scanned:,} of the model's features were ranked. Raise --scan.", fg="yellow")


COMMANDS = (train, evaluate, top)
