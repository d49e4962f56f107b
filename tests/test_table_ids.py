import gzip
import hashlib
import json
from collections import Counter

import pytest

import spamd
from spamd.message.identity import content_id


def table(shared, own):
    """60 sorted rows, of which the first ``shared`` are in every such table."""
    return [("a", "cold")] * shared + [(own, "cold")] * (45 - shared) + [("z", "warm")] * 15


@pytest.fixture
def train(cli, tmp_path):
    def train(**tables):
        for name, rows in tables.items():
            text = "x,w,y\n" + "".join(f"{value},1,{label}\n" for value, label in rows)
            (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name == "packed" else text.encode())
        files = [tmp_path / name for name in tables]
        return json.loads(cli("train", *files, "--table", "--model", "t", "--json").stdout)["learned"]

    return train


@pytest.mark.parametrize("shared", [1, 19, 30])
def test_tables_with_equal_first_rows_all_count(train, shared):
    jan, feb, mar = (table(shared, own) for own in "bcd")
    assert train(jan=jan, feb=feb, copy=jan) == 120
    assert train(jan=mar) == 60
    assert train(moved=feb, packed=jan, mar=mar) == 0


@pytest.mark.parametrize("repeats", [1, 300])
def test_a_table_that_grows_adds_its_new_rows(train, repeats):
    rows = [("a", "cold"), ("b", "warm"), ("a", "cold"), ("c", "warm")] * repeats
    assert train(old=rows, new=rows + rows[:1]) == len(rows) + 1
    assert train(new=rows + rows[:3]) == 2
    assert train(new=rows + rows[:3], old=rows) == 0


@pytest.mark.parametrize("rows", [table(30, "b"), table(30, "b")[40:50]], ids=["long", "short"])
def test_a_table_learnt_under_the_old_ids_is_not_doubled(server, cli, train, rows):
    train(first=[("q", "cold"), ("r", "warm")])
    head, times = "", Counter()
    with spamd.Filter(server.url, model="t") as old:
        for place, (value, label) in enumerate(rows):
            features = {"x": value, "w": "1"}
            name = hashlib.sha256(f"{head}{content_id(spamd.Message(features=features))}{label}".encode())
            name = name.hexdigest()[:24]
            head = name if place < 20 else head
            times[name] += 1
            old.learn(spamd.Message(features=features, id=f"#{name}.{times[name]}"), label)
    assert train(jan=rows) == 0
    assert [train(jan=rows + rows[:3]) for _ in range(2)] == [3, 0]
    assert train(feb=table(30, "c")) == 60
