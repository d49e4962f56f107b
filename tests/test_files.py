import bz2
import csv
import gzip
import io
import json
import lzma

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamd import InputError
from spamd.training.files.reading import opened, read_rows
from spamd.training.files.rows import Options
from tests.rig import corpus, shared_file

PAIRS = [("Win cash, now", "spam"), ("see you at five", "ham"), ("thanks", "ham")]
CLEAN = 'label,text\nspam,"Win cash, now"\nham,see you at five\nham,thanks\n'
MAIL = b"From: a@example.com\nSubject: hi\n\nFrom here on\nFrom 10:30 too\n"
SEPARATOR = b"From a@example.com Mon Jun 24 17:48:36 2002\n"


def pairs_in(path, **options):
    with opened([str(path)]) as sources:
        rows = list(read_rows(sources, Options(**options)))
    return [(row.message.mail or row.message.features or row.message.text, row.label) for row in rows]


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return pairs_in(tmp_path / name, **options)

    return read


@pytest.mark.parametrize("name", ["a.csv", "a.TSV", "a"])
@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "My export\n\n" + CLEAN.replace("\nham", "\n,\n\nham"),
        CLEAN.partition("\n")[2],
        CLEAN.replace("label,text", "Kategorie,Nachricht"),
        "sep=;\n Text ; LABEL\nWin cash, now;spam\nsee you at five;ham\nthanks;ham",
        "spam\tWin cash, now\t\nham\tsee you at five\t\nham\tthanks\t\n",
        "spam\tWin cash, now\nham\tsee you at five\nham\tthanks\n",
        'v1,v2,,,\nspam,Win cash," now",,\nham,see you at five,,,\nham,thanks,,,\n',
        'COMMENT_ID,AUTHOR,CONTENT,CLASS\na,b,"Win cash, now",spam\nc,d,see you at five,ham\ne,f,thanks,ham\n',
        "".join(json.dumps({"Text": text, "label": label}) + "\n\n" for text, label in PAIRS),
    ],
)
def test_a_file_as_people_save_it(read, name, content):
    if content.startswith("{") and name != "a":
        name = "a.jsonl"
    assert read(name, content) == PAIRS


@pytest.mark.parametrize("packer", [gzip, bz2, lzma])
def test_compressed_files(read, packer):
    packed = packer.compress(CLEAN.encode())
    assert read("a.csv.gz", packed) == PAIRS
    with pytest.raises(InputError, match="Cannot read"):
        read("a.csv.gz", packed[:-12])


texts = st.text(st.sampled_from(list("ab é中,;|\"\n'")), min_size=1).map(str.strip).filter(bool)


@given(st.lists(st.tuples(texts, st.sampled_from(["spam", "ham"])), min_size=1), st.sampled_from(",;\t|"))
def test_what_a_spreadsheet_writes_is_read_back(tmp_path, pairs, separator):
    written = io.StringIO()
    csv.writer(written, delimiter=separator).writerows([("message", "label"), *pairs])
    (tmp_path / "a.csv").write_text(written.getvalue(), newline="")
    assert pairs_in(tmp_path / "a.csv") == pairs


def test_a_stray_quote_between_tabs_swallows_no_row(read):
    assert read("a.tsv", 'ham\t"so\nspam\tb\nham\tend"\n') == [('"so', "ham"), ("b", "spam"), ('end"', "ham")]


def test_a_long_field(read):
    assert read("a.csv", f"label,text\nspam,{'a' * 200_000}") == [("a" * 200_000, "spam")]


def test_plain_lines_keep_their_commas(read):
    assert read("a.txt", "hi, you\n\nbye, you\n", label="ham") == [("hi, you", "ham"), ("bye, you", "ham")]


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.csv", CLEAN + "ham,one, two\n", "a.csv, line 5: .*quotes"),
        ("a.csv", CLEAN + 'ham,"open\nham,b\n', "a.csv, line 5: .*quotes"),
        ("a.csv", CLEAN.encode() + b"spam,\xa3100\n", "a.csv, line 5: .*--encoding"),
        ("a.csv", CLEAN.encode("utf-16-le"), "--encoding"),
        ("a.csv", "label,one,two\nspam,a b c d,e f g h\n", "--text-column"),
        ("a.csv", "id,label\n1,spam\n", "no column beside"),
        ("a.csv", "label,text\nspam,\nham,\n", "is empty"),
        ("a.csv", "a,b,c\nx,y,z\n", "--label-column"),
        ("a.jsonl", '{"text": "a"}\n{"text": ', "a.jsonl, line 2"),
        ("a.jsonl", '{"words": "a"}', "--text-column"),
        ("a.jsonl", '{"features": {"a": []}}', "a.jsonl, line 1"),
    ],
)
def test_a_fault_is_named(read, name, content, said):
    with pytest.raises(InputError, match=said):
        read(name, content)


def test_mail_files(read):
    assert read("a.eml", MAIL) == read("a", MAIL) == [(MAIL, None)]
    mbox = SEPARATOR + MAIL + SEPARATOR + MAIL.replace(b"From here", b">From here")
    assert read("Junk", mbox) == [(MAIL, "spam")] * 2


def test_folders_name_their_labels(tmp_path):
    for name in ("easy_ham/2024/a", "spam/b.txt", "spam/.DS_Store", "sport/c.txt"):
        (tmp_path / "all" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "all" / name).write_text("two\nlines")
    assert pairs_in(tmp_path / "all") == [("two\nlines", label) for label in ("normal", "spam", "sport")]


@pytest.mark.parametrize("name", ["sms", "mushroom", "sa"])
def test_the_corpora_are_read_as_they_are(name):
    assert pairs_in(shared_file(f"{name}.jsonl.xz")) == corpus(name)
