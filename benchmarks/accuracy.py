"""Accuracy on labelled corpora: python -m benchmarks.accuracy FILE.jsonl.xz...

Each line of a file is a JSON object with a label, and text or mail (its bytes as latin-1).
"""

import argparse
import json
import lzma
import random
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import MultinomialNB

import spamd
from spamd.settings import ModelSettings, Settings
from tests.rig import FEEDBACK, Daemon, Server


def load(path, limit=10_000):
    with lzma.open(path, "rt", encoding="utf-8") as lines:
        rows = [json.loads(line) for line in islice(lines, limit)]
    return [(row["mail"].encode("latin-1") if "mail" in row else row["text"], row["label"]) for row in rows]


def named(pairs):
    """With ids, so that a repeated text counts each time, as it does in live traffic."""
    kind = "text" if isinstance(pairs[0][0], str) else "mail"
    return [(spamd.Message(id=str(n), **{kind: body}), label) for n, (body, label) in enumerate(pairs)]


def online(spam_filter, pairs):
    verdicts = []
    for message, label in pairs:
        verdicts.append(spam_filter.classify(message))
        spam_filter.learn(message, label)
    return verdicts


def misranked(verdicts, pairs):
    return 100 * (1 - roc_auc_score([label == "spam" for _, label in pairs], [each.score for each in verdicts]))


def sure_spam(verdicts, pairs, label):
    return 100 * np.mean([each.is_sure_spam for each, pair in zip(verdicts, pairs, strict=True) if pair[1] == label])


def spam_corpus(server, pairs):
    first, second = pairs[: len(pairs) // 2], pairs[len(pairs) // 2 :]
    spam, normal = ([pair for pair in first if pair[1] == label] for label in ("spam", "normal"))
    with spamd.Filter(server.url) as spam_filter:

        def judge():
            return spam_filter.classify_many(message for message, _ in second)

        def after(examples, by_stream=False):
            server.client.flushall()
            if by_stream:
                bodies = [({"mail": m.mail} if m.text is None else {"text": m.text}, m.id, y) for m, y in examples]
                server.add_many(FEEDBACK, [{**body, "id": name, "label": label} for body, name, label in bodies])
                with Daemon(server.url, server.folder, workers=2):
                    server.drain(600)
            else:
                spam_filter.learn_many(examples)
            return judge()

        server.client.flushall()
        verdicts = online(spam_filter, first)
        one_at_a_time = misranked(judge(), second)
        verdicts += online(spam_filter, second)
        result = {
            "1-ROCA%": misranked(verdicts, pairs),
            "normal_sure_spam%": sure_spam(verdicts, pairs, "normal"),
            "unsure%": 100 * np.mean([each.unsure for each in verdicts]),
        }
        few = {message.id for message, _ in spam + normal[::20]}
        lopsided = after([pair for pair in first if pair[0].id in few])
        result |= {f"lopsided_{label}_sure_spam%": sure_spam(lopsided, second, label) for label in ("normal", "spam")}
        orders = {
            "shuffled": random.Random(0).sample(first, len(first)),
            "spam_first": spam + normal,
            "normal_first": normal + spam,
        }
        for name, examples in orders.items():
            result[name] = misranked(after(examples), second) / one_at_a_time
            result[f"{name}_by_stream"] = misranked(after(examples, by_stream=True), second) / one_at_a_time
    return result


def topic_corpus(server, pairs):
    labels, truth = sorted({label for _, label in pairs}), np.array([label for _, label in pairs])
    server.client.flushall()
    with spamd.Filter(Settings(server.url, models={"default": ModelSettings(labels=tuple(labels))})) as topics:
        ours = [verdict.label for verdict in online(topics, pairs)]
    counts, peer, theirs = CountVectorizer().fit_transform([message.text for message, _ in pairs]), MultinomialNB(), []
    for n in range(len(pairs)):
        with np.errstate(divide="ignore"):
            theirs.append(peer.predict(counts[n])[0] if n else labels[0])
            peer.partial_fit(counts[n], truth[n : n + 1], classes=labels)
    return {"accuracy%": 100 * np.mean(ours == truth), "MultinomialNB%": 100 * np.mean(theirs == truth)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        for path in parser.parse_args().files:
            pairs = named(load(path))
            measure = spam_corpus if {label for _, label in pairs} == {"spam", "normal"} else topic_corpus
            result = {name: round(float(value), 4) for name, value in measure(server, pairs).items()}
            print(json.dumps({"corpus": path.name.partition(".")[0], **result}), flush=True)


if __name__ == "__main__":
    main()
