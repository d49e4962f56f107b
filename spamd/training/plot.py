"""The ROC and learning curves of a trial. Needs the extra ``plot``."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from spamd.errors import InputError
from spamd.training.evaluation import Report, Trial, TwoLabels

_PERCENT = FuncFormatter(lambda share, _: f"{100 * share:g}%")
_POINTS = 40


def draw(trial: Trial, report: Report, path: Path) -> None:
    panels = 2 if report.two_labels else 1
    figure = Figure(figsize=(5.5 * panels, 4.2), dpi=130, layout="constrained")
    if report.two_labels:
        _roc(figure.add_subplot(1, panels, 1), trial, report.two_labels, report.labels[report.two_labels.negative])
    _learning(figure.add_subplot(1, panels, panels), trial)
    for axes in figure.axes:
        axes.yaxis.set_major_formatter(_PERCENT)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.3)
        axes.legend(frameon=False)
    try:
        figure.savefig(path)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot write the plot {path}: {getattr(error, 'strerror', None) or error}.") from None


def _roc(axes: Axes, trial: Trial, two: TwoLabels, negatives: int) -> None:
    _, false, true = trial.roc()
    chosen = two.threshold
    axes.plot(false, true)
    axes.plot(two.false_positive_rate, 1 - two.false_negative_rate, "o", label="the model's verdicts")
    axes.plot(chosen.false_positive_rate, 1 - chosen.false_negative_rate, "s", label=f"score above {chosen.score:+.2f}")
    axes.set_xscale("symlog", linthresh=10 ** -np.floor(np.log10(negatives + 10)), linscale=0.5)
    axes.xaxis.set_major_formatter(_PERCENT)
    axes.set(title=f"ROC: (1−ROCA) = {two.one_minus_roca_percent:.3g}%", xlim=(0, 1), ylim=(0, 1.02))
    axes.set_xlabel(f"{two.negative} taken for {two.positive}", parse_math=False)
    axes.set_ylabel(f"{two.positive} caught", parse_math=False)


def _learning(axes: Axes, trial: Trial) -> None:
    for name, flags in (("wrong", trial.wrong()), ("unsure", trial.unsure())):
        edges = np.linspace(0, len(flags), min(_POINTS, len(flags) // 50 + 1) + 1).astype(int)
        axes.stairs(np.add.reduceat(flags.astype(int), edges[:-1]) / np.diff(edges), edges, baseline=None, label=name)
    axes.set(title="Learning curve", xlabel="messages learnt", ylabel="share of verdicts", ylim=(0, None))
