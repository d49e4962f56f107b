"""Speed beside the peers that are installed: python -m benchmarks.speed [PART...] [--corpus FILE]"""

import argparse
import statistics
import tempfile

from benchmarks.speed import contestants, corpus, features, sizes
from spamd.engine.warm_up import warm_up

RATIOS = {
    "stream to stream, to bogofilter": ("spamd", "stream /s", "bogofilter", "stream /s"),
    "classify_many, to scikit-learn": ("spamd.Filter", "library /s", "scikit-learn", "library /s"),
    "learning, to rspamd": ("spamd", "learn /s", "rspamd", "learn /s"),
    "spamc, to rspamd": ("spamd", "spamc /s", "rspamd", "HTTP /s"),
    "HTTP, to rspamd": ("spamd", "HTTP /s", "rspamd", "HTTP /s"),
    "round trip p50, to rspamd": ("rspamd", "p50 ms", "spamd", "p50 ms"),
    "round trip p99, to rspamd": ("rspamd", "p99 ms", "spamd", "p99 ms"),
    "learning, to bogofilter": ("spamd", "learn /s", "bogofilter", "learn /s"),
    "learn_many, to bogofilter": ("spamd.Filter", "learn /s", "bogofilter", "learn /s"),
    "learn_many, to scikit-learn": ("spamd.Filter", "learn /s", "scikit-learn", "learn /s"),
}


def in_scratch(measure, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        return measure(folder, *arguments)


def show(title, figures):
    print(title)
    for name, value in figures.items():
        numbers = value if isinstance(value, list) else [value]
        print(f"  {name:<48}", *(f"{each:>9,.0f}" if each >= 100 else f"{each:>9.2f}" for each in numbers), flush=True)


def race(name, pairs, runs, only):
    """Each contestant in turn, several times over. Gives how many times faster spamd is, by the medians."""
    taught, unseen = pairs[: len(pairs) // 2], pairs[len(pairs) // 2 :]
    field = {who: measure for who, measure in contestants.installed().items() if not only or who in only}
    rounds = [{who: in_scratch(measure, taught, unseen) for who, measure in field.items()} for _ in range(runs)]
    medians = {
        who: {key: statistics.median(each[who][key] for each in rounds) for key in rounds[0][who]} for who in field
    }
    for who, figures in medians.items():
        show(f"{name}: {who}", figures)
    ratios = {title: medians[a][x] / medians[b][y] for title, (a, x, b, y) in RATIOS.items() if {a, b} <= field.keys()}
    show(f"{name}: times faster", ratios)
    return ratios


def draw(results, path):
    from matplotlib.figure import Figure

    titles, height = list(next(iter(results.values()))), 0.8 / len(results)
    axes = Figure(figsize=(8, 4.6), layout="constrained").subplots()
    for number, (name, ratios) in enumerate(results.items()):
        places = [row + number * height for row in range(len(titles))]
        bars = axes.barh(
            places, [ratio - 1 for ratio in ratios.values()], height, left=1, label=name, color=f"C{number}"
        )
        axes.bar_label(bars, [f"{ratio:.2g}×" for ratio in ratios.values()], padding=3, fontsize=8)
    axes.set_yticks([row + 0.4 - height / 2 for row in range(len(titles))], titles)
    axes.set(xscale="log", xlabel="times faster than the peer (left of the line: slower)")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.margins(x=0.12)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    axes.figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ", ".join([*sizes.ALL, "features"])
    parser.add_argument("parts", nargs="*", help=f"of peers, {parts}; the first four by default")
    parser.add_argument("--corpus", action="append", default=[], help="a labelled file, in place of generated messages")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", nargs="+", help=f"these contestants, or features: {', '.join(features.ALL)}")
    parser.add_argument("--chart", help="draw the ratios into this file")
    given = parser.parse_args()
    warm_up()
    for part in given.parts or ["peers", "large-model", "tools", "others"]:
        if part == "features":
            in_scratch(features.features, given.only)
            continue
        if part != "peers":
            show(part, in_scratch(sizes.ALL[part]))
            continue
        corpora = {path: corpus.from_file(path) for path in given.corpus}
        corpora = corpora or {
            "short text": corpus.generated("text", 40_000),
            "raw mail": corpus.generated("mail", 6000),
        }
        results = {name: race(name, pairs, given.runs, given.only) for name, pairs in corpora.items()}
        if given.chart:
            draw(results, given.chart)


main()
