import gzip
import json
import shutil
import unicodedata
from pathlib import Path

import lz4.frame
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamd import InputError, limits
from spamd.training.files import input_file
from spamd.training.files.input_file import zstd
from spamd.training.files.reading import opened, read_with_skipped
from spamd.training.files.rows import UNCLEAR, Options

CASES = Path(__file__).parent / "mailboxes"
SEPARATOR = b"From - Tue Mar 11 09:30:00 2025\n"


def mail(subject, headers=""):
    return f"{headers}From: a@example.org\nSubject: {subject}\n\nabout {subject}\n".encode()


def mbox(*mails):
    return b"".join(SEPARATOR + each + b"\n" for each in mails)


def emlx(content, flags=0):
    return b"%-10d\n%b<plist><key>flags</key>\n<integer>%d</integer></plist>" % (len(content), content, flags)


def fates(*paths, **options):
    """Each message's label, or why it is skipped."""
    with opened(list(map(str, paths))) as files:
        return [row.source.skipped or row.label for row in read_with_skipped(files, Options(**options))]


@pytest.fixture
def tree(tmp_path):
    def write(files):
        for name, content in files.items():
            (path := tmp_path / "top" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return tmp_path / "top"

    return write


@pytest.fixture
def train(cli):
    return lambda *arguments: json.loads(cli("train", *arguments, "--json").stdout)


def table(result):
    return {(each["folder"], each["label"]): (each["learnt"], each["skipped"]) for each in result["folders"]}


@pytest.mark.parametrize("label", [None, "normal"])
@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("outlook", ["normal", "spam"]),
        ("mbox-files", ["normal", "spam"]),
        ("apple", ["normal", "spam"]),
        ("takeout", ["normal", "spam"]),
        ("thunderbird", ["deleted", "normal", "deleted", "spam"]),
        ("dovecot-zstd", ["spam"]),
        ("bare-separator", ["spam"] * 3),
    ],
)
def test_exports_whole_and_folder_by_folder(case, expected, label):
    assert fates(CASES / case, label=label) == fates(*sorted((CASES / case).iterdir()), label=label) == expected


NAMES = {
    "spam": "INBOX.Spam|Spamverdacht|Junk E-mail|Courrier ind&AOk-sirable|&BCEEPwQwBDw-|&j,dg0TDhMPww6w-|Junk.2024|"
    "Bulk Mail|[Gmail].Spam|Archive.Junk|Junk.Archive|Wiadomości-śmieci|" + unicodedata.normalize("NFD", "Skräppost"),
    "normal": "Sent|Gesendete Elemente|&AMk-l&AOk-ments envoy&AOk-s|Archive.2023|Junk.Not spam|Junko|R&-D|&broken-",
    "trash": "Trash|Deleted Items|Papierkorb.Old|Trash.Junk|Корзина",
    "drafts": "Drafts|Entw&APw-rfe|Outbox",
    UNCLEAR: "Quarantine|Maybe spam|Lists.spamassassin|Junk.Inbox",
}


@pytest.mark.parametrize("fate", NAMES)
def test_folder_names_in_each_layout(tree, fate):
    for name in NAMES[fate].split("|"):
        nested = name.replace(".", "/")
        top = tree(
            {
                **dict.fromkeys(["plus/cur/1", "plus/.Spam/cur/1", "fs/cur/1", "fs/Spam/cur/1"], b""),
                **dict.fromkeys(
                    ["bird/Inbox", "bird/Spam", "bird/Inbox.msf", "eml/Inbox/.keep", "eml/Spam/.keep"], b""
                ),
                **dict.fromkeys([f"plus/.{name}/cur/2:2,S", f"fs/{nested}/new/2", f"eml/{nested}/2.eml"], mail("a")),
                f"fs/{nested}/cur/.keep": b"",
                f"bird/{name.replace('.', '.sbd/')}": mbox(mail("a")),
            }
            if name != "INBOX.Spam"
            else {f"plus/.{name}/cur/2": mail("a"), "plus/cur/1": b""}
        )
        for layout in top.iterdir():
            for label in (None, "ham"):
                assert [each for each in fates(layout, label=label) if each != "empty"] == [fate], (name, layout)
        shutil.rmtree(top)


def test_label_is_for_the_rest(tree):
    top = tree({f"Maildir/{name}cur/1": mail("a") for name in ("", ".Junk/", ".Sent/", ".Trash/")}) / "Maildir"
    assert fates(top, label="spam") == ["spam", "normal", "trash", "spam"]
    for junk in (".Junk", ".Junk/cur", ".Junk/cur/1"):
        assert fates(top / junk, label="normal") == ["spam"]
    assert fates(top / ".Trash", label="spam") == ["spam"]
    assert fates(top / "cur") == ["normal"]


def test_a_users_name_is_no_folders(tree):
    top = tree({f"{user}/{name}cur/1": mail("a") for user in ("bin", "inbox") for name in ("", ".Junk/", ".Work/")})
    assert fates(top) == ["spam", "normal", "normal"] * 2


def test_other_files_in_a_mailbox(tree):
    assert fates(tree({"Inbox": mbox(mail("a")), "README": b"My mail"})) == ["normal", "not mail"]
    with pytest.raises(InputError, match="Junk is not a mail"):
        fates(tree({"Junk": b"\1\0\2"}))


def test_gmail_labels(tree):
    labels = {
        "Archived,Opened": "normal",
        "Sent": "normal",
        "Trash,Opened": "trash",
        "Drafts": "drafts",
        "Chat": "not mail",
        "Inbox,Notes": "normal",
        '"Bills, spam",Inbox': UNCLEAR,
        "Unread,Category Promotions,\n Spam": "spam",
        "=?UTF-8?B?0KHQv9Cw0Lw=?=": "spam",
        "=?UTF-8?Q?Ge=C3=B6ffnet,Papierkorb?=": "trash",
    }
    top = tree({"All.mbox": mbox(*(mail("a", f"X-GM-THRID: 1\nX-Gmail-Labels: {each}\n") for each in labels))})
    assert fates(top) == fates(top / "All.mbox", label="normal") == list(labels.values())
    assert fates(tree({"Junk/1.eml": mail("a", "X-Gmail-Labels: Inbox\n")}) / "Junk") == ["spam"]


def test_deleted_copies(tree):
    flags = ["X-Mozilla-Status: 000b", "X-Mozilla-Status2: 00200000", "X-Status: AD", "X-Status: Delivered"]
    quoted = mail("a") + b"X-Mozilla-Status: 0009\n"
    top = tree({"Inbox": mbox(*(mail("a", f"{each}\n") for each in flags), quoted), "Junk/cur/1:2,ST": mail("a")})
    assert fates(top) == ["deleted", "deleted", "deleted", "normal", "normal", "deleted"]


def test_apple_mails_own_folders(tree):
    data = "0A1B2C3D-0000-4000-8000-000000000000/Data/1"
    top = tree(
        {
            f"V10/me/INBOX.mbox/{data}/Messages/1.emlx": emlx(mail("a")),
            f"V10/me/INBOX.mbox/{data}/Messages/2.partial.emlx": emlx(mail("b"), flags=3),
            f"V10/me/INBOX.mbox/{data}/Attachments/2/2/photo.png": b"\x89PNG\0",
            f"V10/me/Junk.mbox/{data}/Messages/3.emlx": emlx(mail("c")),
            "V10/me/Junk.mbox/Info.plist": b"<plist/>",
            "V10/MailData/Envelope Index": b"SQLite format 3\0",
        }
    )
    assert fates(top) == ["normal", "deleted", "spam"]


@pytest.mark.parametrize("pack", [zstd.compress, lz4.frame.compress, gzip.compress, emlx])
def test_packed_mail_is_unpacked(tree, pack):
    with opened([str(tree({"Junk/1": pack(mail("a"))}))]) as files:
        assert [row.message.mail for row in read_with_skipped(files, Options())] == [mail("a")]
    if pack is not emlx:
        with pytest.raises(InputError, match=r"Cannot read .*Junk/1"):
            fates(tree({"Junk/1": pack(mail("a"))[:6] + b"\xff" * 40}))


@given(st.lists(st.sampled_from([SEPARATOR, b"From \n", b"From \r\n", b"From -\n", b"From a@b 2025-03-11 09:30\n"])))
def test_any_separators_part_the_mails(tree, monkeypatch, separators):
    monkeypatch.setattr(input_file, "_BLOCK", 1 + 37 * len(separators) % 200)  # so that blocks end anywhere
    body = mail("a") + b"\nFrom here on\nNote: this\n\nFrom \nme\n\n"
    with opened([str(tree({"Junk": b"".join(each + body for each in separators)}))]) as files:
        found = [(row.line, row.message.mail) for row in read_with_skipped(files, Options())]
    assert found == [(1 + n * (1 + body.count(b"\n")), body) for n in range(len(separators))]


def test_a_fault_in_an_mbox_names_its_line(tree, monkeypatch):
    with pytest.raises(InputError, match="line 4: An mbox starts"):
        fates(tree({"a": b"\n\n \n  stray\nmore\n" + mbox(mail("a"))}) / "a", format="mbox")
    monkeypatch.setattr(input_file, "_BLOCK", 100)
    monkeypatch.setattr(input_file, "_LONGEST_LINE", 500)
    with pytest.raises(InputError, match="line 203: This line is past"):
        fates(tree({"b": SEPARATOR + b"To: a\n" + b"\n" * 200 + b"a" * 500 + b"\n"}) / "b")


def test_a_rescue_holds_for_the_next_batch(train, tree, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_BYTES", 1)
    train(tree({"Junk": mbox(mail("a"))}) / "Junk")
    top = tree({"ann/.Not spam/cur/1": mail("a"), "ann/cur/1": mail("a")})
    assert table(train(top / "ann"))["Inbox", "normal"] == (0, {"repeated": 1})


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("Junk/cur/1", next(CASES.glob("dovecot-encrypted/.Junk/cur/*")).read_bytes(), "encrypted"),
        ("Junk/cur/1", bytes(range(256)), "not a mail"),
        ("Junk/1.msg", b"\xd0\xcf\x11\xe0\xa1\xb1", "Outlook"),
        ("Junk", mbox(mail("a")).replace(b"\n", b"\r"), "line ends"),
        ("a.pst", b"!BDN1234SM", "readpst"),
        ("Junk/u.1", b"2 M1e C5f000000\n\x01\x02N", "doveadm"),
        (
            "backup.txt",
            b"v\t3\tdb_version # this must be the first line!!!\nv\t9\tnum_spam\n",
            "SpamAssassin.*no messages",
        ),
        ("dump", b"0.000          0          3          0  non-token data: bayes db version\n", "no messages"),
        ("toks", b"\0" * 12 + b"\x61\x15\x06\0", "no messages"),
        ("words.gz", gzip.compress(b"$5 1 0 20250311\n$6 2 0 20250311\n$7 0 1 20250311\n"), "bogofilter.*no messages"),
        ("words.txt", b".ENCODING 2 0 20250311\n.MSG_COUNT 3 4 20250311\n", "bogofilter"),
        ("wordlist.db", b"\1\2", "no messages"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_mail_is_refused_by_name(tree, name, content, said):
    top = tree({name: content})
    for path in (top, top / name):
        with pytest.raises(InputError, match=f"{name} is .*{said}"):
            fates(path, label="spam")


def test_an_unclear_folder_stops_it_until_it_is_named(server, cli, train, tree):
    top = tree({"cur/1": mail("a"), ".Puxarra/cur/1": mail("b"), ".Quarantine/cur/1": mail("c")})
    assert "Puxarra" in cli("train", top, code=65).output
    assert "1 role unclear" in cli("train", top, "--label", "normal", "--dry-run", code=65).output
    assert not server.client.keys()
    assert table(train(top, "--map", "puxarra=spam", "--map", "Quarantine=skip")) == {
        ("Inbox", "normal"): (1, {}),
        ("Puxarra", "spam"): (1, {}),
        ("Quarantine", None): (0, {"by --map": 1}),
    }


def test_a_servers_table_is_short_and_a_dry_run_foretells_it(server, train, tree):
    folders = ["", ".Junk/", ".Trash/", ".Project {}/"]
    names = [f"example.org/u{n}/Maildir/{each.format(n)}cur/1" for n in range(30) for each in folders]
    top = tree({name: mail(name) for name in names} | {"example.org/u1/Maildir/dovecot.index": b"\0"})
    foretold = train(top, "--dry-run")
    assert not server.client.keys()
    assert train(top)["folders"] == foretold["folders"]
    lines = table(foretold)
    assert len(lines) == 20
    assert (lines["Junk", "spam"], lines["Trash", None]) == ((30, {}), (0, {"trash": 30}))
    assert sum(learnt for learnt, _ in lines.values()) == 90
    assert table(train(top, "--dry-run"))["Inbox", "normal"] == (0, {"learnt before": 30})


def test_a_report_outranks_an_inbox_until_its_reporter_rescues_it(server, cli, train, tree):
    top = tree({"ann/cur/1": mail("a"), "bob/.Junk/cur/1": mail("a"), "bob/cur/2": mail("b")})
    assert table(train(top))["Inbox", "normal"] == (1, {"reported as spam": 1})
    before = server.counts()
    for again in (["ann"], ["ann", "--label", "normal"], ["bob/cur"], ["bob"]):
        assert train(top / again[0], *again[1:])["relabelled"] == 0
    (top / "bob/.Junk/cur/1").unlink()  # expired
    train(top)
    assert server.counts() == before
    tree({"bob/cur/1": mail("a")})
    assert train(top / "bob", "--dry-run")["relabelled"] == train(top)["relabelled"] == 1
    assert train(top)["relabelled"] == 0
    assert train(tree({"cy/.Junk/cur/1": mail("a")}) / "cy/.Junk")["relabelled"] == 1
    assert train(top / "bob")["relabelled"] == 0
    assert train(tree({"ann/.Not spam/cur/1": mail("a")}) / "ann")["relabelled"] == 1
    cli("reset", "--yes")
    assert not server.client.keys("*reported")


def test_a_recipient_gets_a_layer(server, cli, train):
    assert train(CASES / "outlook", "--recipient", "sam")["learned"] == 2
    assert train(CASES / "outlook", "--recipient", "sam", "--dry-run")["unchanged"] == 2
    assert train(CASES / "outlook", "--dry-run")["learned"] == 2
    cli("train", CASES / "outlook", "--recipient", "", code=2)


def test_an_empty_folder_is_no_error(cli, train, tree):
    top = tree({"Maildir/.Junk/cur/.keep": b"", "Junk": b"", "a.csv": b""})
    for name in ("Maildir", "Maildir/.Junk", "Junk"):
        assert train(top / name)["messages"] == 0
    cli("train", top / "a.csv", code=65)
    cli("eval", top / "Maildir", code=65)


@pytest.mark.parametrize("settings", ["User Settings", "Nutzereinstellungen"])
def test_a_whole_takeout_is_read_without_its_settings(tree, settings):
    mails = mbox(mail("a", "X-Gmail-Labels: Spam\n"), mail("b", "X-GM-THRID: 1\n"))
    files = {"Mail/All mail Including Spam and Trash.mbox": mails, "Mail/more/a.json": b'{"label": 1, "text": "c"}\n'}
    files[f"Mail/{settings}/Blocked Addresses.json"] = b'{\n  "addresses": []\n}'
    files[f"Mail/{settings}/Filters.json"] = b'{"filter": []}'
    assert fates(tree(files), label="normal") == ["spam", "normal", "1"]
