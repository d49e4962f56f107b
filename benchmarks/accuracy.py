"""Accuracy on labelled corpora: python -m benchmarks.accuracy FILE.jsonl.xz...

Each line of a file is a JSON object with a label, and text or mail (its bytes as latin-1).
"""

import argparse
import json
import lzma
import random
import string
import tempfile
from collections import defaultdict
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import MultinomialNB

import spamd
from spamd import logs
from spamd.admin.doubts import doubts
from spamd.settings import ModelSettings, Settings
from tests.rig import FEEDBACK, Daemon, Server

OTHER = {"spam": "normal", "normal": "spam"}
WAVES = (
    "Hey {name} I just made {sum} dollars last week working from home, message me on {app} {junk} and I will show you",
    "thanks for sharing this lovely video, my friend {name} told me about coach Melissa, find her on {app} {junk}",
    "Is anyone else going to the meeting tonight? {name} said we should all check {junk} first",
)


def load(path, limit=10_000):
    with lzma.open(path, "rt", encoding="utf-8") as lines:
        rows = [json.loads(line) for line in islice(lines, limit)]
    return [(row["mail"].encode("latin-1") if "mail" in row else row["text"], row["label"]) for row in rows]


def named(pairs, prefix=""):
    """With ids, so that a repeated text is another example, as it is in live traffic."""
    kind = "text" if isinstance(pairs[0][0], str) else "mail"
    return [(spamd.Message(id=f"{prefix}{n}", **{kind: body}), label) for n, (body, label) in enumerate(pairs)]


def wave(template, size, chance, mutation=0.1):
    """The slots vary, and a share of all words is dropped, misspelt or replaced."""

    def junk():
        return "".join(chance.choices(string.ascii_lowercase, k=chance.randint(4, 8)))

    def member():
        slots = {"name": chance.choice(["Ann", "Bob", "Kim", "Lee", "Max", "Eve"]), "sum": chance.randrange(9000)}
        words = template.format(**slots, app=chance.choice(["telegram", "whatsapp", "signal"]), junk=junk()).split()
        return " ".join(chance.choice(["", w + w[-1], junk()]) if chance.random() < mutation else w for w in words)

    return named([(member(), "spam") for _ in range(size)], "wave")


def online(spam_filter, pairs, chance=None, wrong=0.0, of_mistakes=1.0, of_the_rest=1.0, late=0):
    """Each message's verdict, given before any label for it. The first 20 are always labelled, at once."""
    verdicts, arriving, chance = [], defaultdict(list), chance or random.Random(0)
    for n, (message, label) in enumerate(pairs):
        verdicts.append(spam_filter.classify(message))
        told, draw = OTHER[label] if chance.random() < wrong else label, chance.random()
        if n < 20 or draw < (of_the_rest if verdicts[-1].label == label else of_mistakes):
            arriving[n if n < 20 else n + late].append((message, told))
        spam_filter.learn_many(arriving.pop(n, []))
    return verdicts


def misranked(verdicts, pairs):
    return 100 * (1 - roc_auc_score([label == "spam" for _, label in pairs], [each.score for each in verdicts]))


def sure_spam(verdicts, pairs, label):
    return 100 * np.mean([each.is_sure_spam for each, pair in zip(verdicts, pairs, strict=True) if pair[1] == label])


class Trial:
    """Each measurement starts from an empty model. Most learn the first half, and score the second."""

    def __init__(self, server, spam_filter, pairs, seed):
        self.server, self.filter, self.pairs, self.chance = server, spam_filter, pairs, random.Random(seed)
        self.first, self.second = pairs[: len(pairs) // 2], pairs[len(pairs) // 2 :]
        self.spam, self.normal = ([pair for pair in self.first if pair[1] == label] for label in OTHER)

    def judge(self):
        return self.filter.classify_many(message for message, _ in self.second)

    def after(self, examples, by_stream=False):
        self.server.client.flushall()
        if by_stream:
            bodies = [({"mail": m.mail} if m.text is None else {"text": m.text}, m.id, y) for m, y in examples]
            self.server.add_many(FEEDBACK, [{**body, "id": name, "label": label} for body, name, label in bodies])
            with Daemon(self.server.url, self.server.folder, workers=2):
                self.server.drain(600)
        else:
            self.filter.learn_many(examples)
        return self.judge()

    def taught(self, **teacher):
        verdicts = online(self.filter, self.pairs, self.chance, **teacher)
        sure = {f"{label}_sure_spam%": sure_spam(verdicts, self.pairs, label) for label in OTHER}
        return {
            "1-ROCA%": misranked(verdicts, self.pairs),
            **sure,
            "unsure%": 100 * np.mean([v.unsure for v in verdicts]),
        }

    def lopsided(self):
        few, result = self.normal[::20], defaultdict(float)
        draws = [("", few, 1), *(("random_", self.chance.sample(self.normal, len(few)), 1 / 3) for _ in range(3))]
        for name, normal, share in draws:
            chosen = {message.id for message, _ in self.spam + normal}
            verdicts = self.after([pair for pair in self.first if pair[0].id in chosen])
            for label in OTHER:
                result[f"{name}{label}_sure_spam%"] += share * sure_spam(verdicts, self.second, label)
        return result

    def bulk(self):
        online(self.filter, self.first)
        one_at_a_time, shuffled = misranked(self.judge(), self.second), self.chance.sample(self.first, len(self.first))
        orders = {"shuffled": shuffled, "spam_first": self.spam + self.normal, "normal_first": self.normal + self.spam}
        return {
            name + way: misranked(self.after(examples, by_stream=bool(way)), self.second) / one_at_a_time
            for name, examples in orders.items()
            for way in ("", "_by_stream")
        }

    def waves(self):
        caught, cost = [], []
        for template in WAVES:
            members, before = wave(template, 2300, self.chance), sure_spam(self.after(self.first), self.second, "spam")
            for message, label in members[:3]:
                self.filter.learn(message, label)
            caught.append(sure_spam(self.filter.classify_many(m for m, _ in members[2000:]), members[2000:], "spam"))
            self.filter.learn_many(members[3:2000])
            cost.append(before - sure_spam(self.judge(), self.second, "spam"))
        return {
            "least_sure_spam_after_3%": min(caught),
            "mean_sure_spam_after_3%": np.mean(caught),
            "most_points_lost_after_2000": max(cost),
        }

    def hostile(self):
        """One labeller calls 100 messages the opposite of what they are."""
        before = self.after(self.first[:-100])
        online(self.filter, self.first[-100:], wrong=1)
        return {
            f"{name}_{when}": measure(verdicts, self.second)
            for name, measure in (("1-ROCA%", misranked), ("normal_sure_spam%", partial(sure_spam, label="normal")))
            for when, verdicts in (("before", before), ("after", self.judge()))
        }

    def doubts(self):
        flipped = {message.id for message, _ in self.pairs if self.chance.random() < 0.03}
        self.filter.learn_many((m, OTHER[label] if m.id in flipped else label) for m, label in self.pairs)
        listed = [each.id.decode() for each in doubts(self.filter._engine.model("default"))]
        return {"flipped": len(flipped), "found%": 100 * len(flipped & set(listed[: 2 * len(flipped)])) / len(flipped)}


MEASURES = {
    "perfect": Trial.taught,
    "careless": partial(Trial.taught, wrong=0.03),
    "reporting": partial(Trial.taught, wrong=0.03, of_mistakes=0.5, of_the_rest=0.05, late=50),
    **{name: getattr(Trial, name) for name in ("lopsided", "bulk", "waves", "hostile", "doubts")},
}


def topics(server, pairs):
    labels, truth = sorted({label for _, label in pairs}), np.array([label for _, label in pairs])
    with spamd.Filter(Settings(server.url, models={"default": ModelSettings(labels=tuple(labels))})) as own:
        ours = [verdict.label for verdict in online(own, pairs)]
    counts, peer, theirs = CountVectorizer().fit_transform([message.text for message, _ in pairs]), MultinomialNB(), []
    for n in range(len(pairs)):
        with np.errstate(divide="ignore"):
            theirs.append(peer.predict(counts[n])[0] if n else labels[0])
            peer.partial_fit(counts[n], truth[n : n + 1], classes=labels)
    return {"accuracy%": 100 * np.mean(ours == truth), "MultinomialNB%": 100 * np.mean(theirs == truth)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    logs.configure("critical")  # each emptied model would be reported as lost
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        for path in options.files:
            pairs = named(load(path))
            for name in options.only if {label for _, label in pairs} == OTHER.keys() else ["topics"]:
                server.client.flushall()
                with spamd.Filter(server.url) as own:
                    trial = Trial(server, own, pairs, options.seed)
                    result = topics(server, pairs) if name == "topics" else MEASURES[name](trial)
                figures = {key: round(float(value), 4) for key, value in result.items()}
                print(json.dumps({"corpus": path.name.partition(".")[0], "measure": name, **figures}), flush=True)


if __name__ == "__main__":
    main()
