"""Following Maildirs. tests/mail_loop.py has IMAP and the real servers."""

import gzip
import json
import os
import random
import time
from itertools import count

import numpy as np
import pytest

from spamd import Message
from spamd.follow import maildir
from spamd.follow.votes import Votes
from spamd.message.identity import content_id
from spamd.settings import Settings
from spamd.store import followed
from spamd.store.database import Database

FLAG = "X-Spam-Flag: YES\n"
PEOPLE = ("ann", "bob", "cy", "dee")
CAMPAIGN = """Dear {}, our orchard cooperative has reserved a share of this autumn's harvest in your name.
Confirm the reservation before Friday and the first crate of heritage apples travels to your door, with a booklet
of recipes from the growers and a voucher for the cider press weekend."""
_numbers = count()


def mail(text="Minutes of the garden club", head="", subject="News"):
    head += f"From: club@example.org\nSubject: {subject}\nMessage-ID: <{next(_numbers)}@example.org>"
    return f"{head}\n\n{text}\n".encode()


def labels(database, who=""):
    """Each example's label and who gave it, by id."""
    store = database.model("default", who.encode())
    ids = database.redis.call("HKEYS", store.keys.examples)
    stored = store.examples(ids)[0] if ids else []
    return {i.decode(): (each.example.label, each.example.by) for i, each in zip(ids, stored, strict=True)}


class Site:
    def __init__(self, root, cli, server):
        self.root, self.cli, self.database = root, cli, Database(Settings(redis_url=server.url))
        for who in PEOPLE:
            self.folder(who, "")

    def folder(self, who, name):
        for part in ("new", "cur", "tmp"):
            (self.root / who / name / part).mkdir(parents=True, exist_ok=True)
        return self.root / who / name

    def put(self, who, folder, content, age=0):
        file = self.folder(who, folder) / "new" / f"{next(_numbers)}.host"
        file.write_bytes(content)
        os.utime(file, (time.time() - age,) * 2)
        return file

    def move(self, file, folder, flags="S"):
        who = file.relative_to(self.root).parts[0]
        return file.rename(self.folder(who, folder) / "cur" / f"{file.name.partition(':')[0]}:2,{flags}")

    def look(self, **options):
        return self.cli("follow", "--once", "--maildir", self.root / "{user}", **options)

    def labels(self, who=""):
        return sorted(label for label, _ in labels(self.database, who).values())


@pytest.fixture
def site(tmp_path, cli, server, monkeypatch):
    monkeypatch.setattr("spamd.logs.configure", lambda _: None)  # it would keep this test's standard error
    site = Site(tmp_path / "mail", cli, server)
    site.look()
    return site


@pytest.mark.parametrize(
    ("head", "way", "taught"),
    [
        ("", ["", ".Archive", ".Trash"], []),
        ("", ["", ".Junk"], ["spam"]),
        ("", ["", ".INBOX.Courrier ind&AOk-sirable"], ["spam"]),
        ("", ["", "Spam/2026"], ["spam"]),
        ("", ["", ".Junk", ".Trash"], ["spam"]),
        ("", ["", ".Junk", ""], ["normal"]),
        ("", ["", ".Junk", "", ".Junk"], ["spam"]),
        ("", ["", ".Not spam"], ["normal"]),
        ("", [".Sent"], ["normal"]),
        ("", [".Drafts"], []),
        (FLAG, [".Junk", ".Junk", ".Junk.Old", ".Trash"], []),
        ("X-Spam: Yes\n", [".Junk"], []),
        (FLAG, [".Junk", ".Projects"], ["normal"]),
        (FLAG, [".Junk", ".Trash", ""], ["normal"]),
        (FLAG, [".Junk", ".Quarantine"], []),
        (FLAG, [".Junk", "", ".Junk"], ["spam"]),
        (FLAG, [""], []),
        (FLAG, ["", ".Junk"], ["spam"]),
    ],
)
def test_what_a_move_means(site, head, way, taught):
    file = site.put("ann", way[0], content := mail(head=head))
    for folder in way[1:]:
        site.look()
        file = site.move(file, folder)
    site.look()
    assert labels(site.database, "ann") == {content_id(Message(mail=content)): (each, "ann") for each in taught}
    assert (site.labels(), file.read_bytes()) == ([], content)


def test_the_first_look_only_notes_what_is_there(site):
    old = site.put("eve", ".Junk", mail(), age=60)
    site.put("eve", ".Sent", mail(), age=60)
    kept = site.put("eve", "", mail(), age=60)
    site.put("eve", ".Junk", gzip.compress(mail("junked since following began")))
    site.look()
    assert site.labels("eve") == ["spam"]
    site.move(old, ""), site.move(kept, ".Junk")
    site.look()
    assert site.labels("eve") == ["normal", "spam", "spam"]


def test_copies_resends_links_and_renamed_folders_are_no_moves(site):
    file = site.put("ann", "", content := mail(head="Received: by one\n"))
    site.look()
    os.link(file, site.folder("ann", ".Junk") / "cur/copy:2,")
    (site.root / "ann/.Junk/cur/link:2,").symlink_to(site.put("bob", "", mail()))
    site.put("ann", ".Junk", mail(head=FLAG))
    site.look()
    site.move(file, "", "RS")
    site.put("ann", "", content.replace(b"by one", b"by two"))
    (site.root / "ann/.Junk").rename(site.root / "ann/.Spam")
    site.look()
    assert site.labels("ann") == ["spam"]


def test_a_rescue_between_two_looks_needs_the_setting(site, monkeypatch):
    monkeypatch.setenv("SPAMD_FOLLOW_FLAGGED_IS_FILED", "true")
    site.move(site.put("ann", ".Junk", mail(head=FLAG)), "")
    site.put("ann", "", mail(head="X-Spam: Yes\n"))
    site.look()
    assert site.labels("ann") == ["normal"]


def test_sent_mail_is_personal_and_a_forward_teaches_nothing(site):
    for who in PEOPLE:
        site.put(who, ".Sent", mail(head=f"Message-ID: <{who}@sent>\n"))
    site.put("ann", ".Sent", mail(mail().decode(), "Content-Type: message/rfc822\n", "Fwd: News"))
    quoted = "---------- Forwarded message ---------\nFrom: a@b.example\nDate: 2 Jan 2027 10:00\nSubject: Prize\n\nWin!"
    site.put("ann", ".Sent", mail(quoted, subject="Fwd: Prize"))
    site.put("ann", ".Sent", mail(f"Please block them. Ann, https://ann.example\n\n{quoted}", subject="VB: Prize"))
    site.look()
    assert (site.labels("ann"), site.labels()) == (["normal"], [])
    assert site.database.sent.among(["<ann@sent>", "<x@sent>"]) == {"<ann@sent>"}


def test_a_move_is_learnt_after_redis_was_full(site, server):
    site.put("ann", ".Junk", mail())
    with server.full():
        site.look(code=69)
    site.look()
    assert site.labels("ann") == ["spam"]


@pytest.mark.parametrize(("last", "taught"), [("", "normal"), (".Junk", "spam")])
def test_a_look_that_ends_between_learning_and_saving_hides_no_move(site, monkeypatch, last, taught):
    file = site.put("ann", "", mail())
    site.look()
    file = site.move(file, ".Junk")
    with monkeypatch.context() as patch:
        patch.delattr(followed.Place, "save")
        site.look(code=70)
    site.move(file, last)
    site.look()
    assert site.labels("ann") == [taught]


def test_a_quiet_folder_is_not_listed(site, monkeypatch):
    monkeypatch.setattr(maildir, "_SETTLED_SECONDS", 0)
    site.put("ann", "", mail())
    site.look()
    monkeypatch.delattr(maildir.Maildir, "_list")
    assert not site.look().output


@pytest.mark.parametrize("is_one_mail", [True, False])
def test_the_shared_model_has_what_enough_people_agree_on(site, is_one_mail):
    dice, one = random.Random(1), mail(CAMPAIGN.format("all"))
    files = {who: site.put(who, "", one if is_one_mail else mail(CAMPAIGN.format(who))) for who in PEOPLE}
    opinions = {}
    for who in [*PEOPLE[:3], *dice.choices(PEOPLE, k=12)]:
        opinions[who] = "normal" if opinions.get(who) == "spam" else "spam"
        files[who] = site.move(files[who], ".Junk" if opinions[who] == "spam" else "")
        site.look()
        agreed = [label for label in ("spam", "normal") if list(opinions.values()).count(label) >= 3]
        assert site.labels() == agreed * (1 if is_one_mail else 3)
        assert site.labels(who) == [opinions[who]]


@pytest.mark.parametrize("label", ["spam", "normal"])
def test_one_person_is_one_vote_and_an_admins_label_stays(site, spam_filter, label):
    spam_filter.learn(content := mail(CAMPAIGN.format("all")), label, by="admin")
    for who in ("ann", "Ann+lists", "bob"):
        site.put(who, ".Junk", mail(CAMPAIGN.format(who)))
    site.put("cy", ".Junk", mail("Quite another text, about the price of watches and nothing else"))
    site.look()
    assert site.labels() == [label]
    file = site.put("dee", ".Junk", content)
    site.look()
    assert site.labels() == ["spam"] * 3
    site.move(file, "")
    site.look()
    assert list(labels(site.database).values()) == [(label, "admin")]


def test_erasing_removes_a_persons_part_for_good(site, server, cli):
    for who in PEOPLE[:3]:
        site.put(who, ".Junk", mail(CAMPAIGN.format(who)))
    site.look()
    cli("erase", "bob", "--yes")
    assert not server.client.keys("spamd:follow:*bob*")
    site.look()
    votes = followed.StoredVotes(site.database.redis, site.database.keys, "default").all()
    assert ({vote.person for vote in votes}, site.labels("bob")) == ({b"ann", b"cy"}, [])
    assert "bob" not in json.dumps(labels(site.database))


def test_votes_in_memory_are_those_in_redis_whoever_changes_them(server, monkeypatch):
    for name, most in (("_VOTES_A_PERSON", 4), ("_VOTES", 9)):
        monkeypatch.setattr(f"spamd.follow.votes.{name}", most)
    database, chance = Database(Settings(redis_url=server.url)), random.Random(1)
    stored = followed.StoredVotes(database.redis, database.keys, "default")
    followers = [Votes(stored), Votes(stored)]
    for _ in range(300):
        who, number = chance.choice(PEOPLE).encode(), chance.randrange(12)
        if chance.random() < 0.05:
            followed.erase_followed(database.redis, database.keys, "default", chance.choice(PEOPLE).encode())
        (votes,), bins = chance.choices(followers, [20, 1]), np.full(64, 1 + number % 3, np.uint8)
        groups = votes.cast(who, [(b"#%d" % number, chance.choice(["spam", "normal"]), bins)])
        assert groups == [[each for each in stored.all() if each.sketch == bins.tobytes()]]
        votes.trim(who)
        assert len(stored.all()) <= 9


def test_what_is_kept_is_bounded(site, server, monkeypatch):
    for name, most in (("_MAILS_A_PERSON", 3), ("_SENT_A_PERSON", 2)):
        monkeypatch.setattr(followed, name, most)
    for name, most in (("_VOTES_A_PERSON", 2), ("_VOTES", 3)):
        monkeypatch.setattr(f"spamd.follow.votes.{name}", most)
    for who in ["ann"] * 5 + ["bob"] * 5:
        site.put(who, ".Junk", mail())
        site.put("cy", ".Sent", mail())
    site.look()
    assert site.labels("cy") == ["normal"] * 2
    votes = followed.StoredVotes(site.database.redis, site.database.keys, "default").all()
    assert [vote.person for vote in votes] == [b"ann", b"bob", b"bob"]
    assert server.client.hlen("spamd:follow:{default:ann}:sides") == 3


@pytest.mark.parametrize(
    ("options", "code", "cause"),
    [
        ([], 78, "--maildir or --imap"),
        (["--maildir", "Maildir"], 78, "Whose Maildir"),
        (["--maildir", "nowhere/{user}"], 69, "No Maildir"),
        (["--imap", "imaps://ann:secret@127.0.0.1"], 78, "no user or password"),
        (["--imap", "imaps://127.0.0.1", "--user", "ann"], 78, "SPAMD_FOLLOW_PASSWORD"),
    ],
)
def test_bad_settings_are_named(site, cli, options, code, cause):
    output = cli("follow", "--once", *options, code=code).output
    assert cause in output
    assert "secret" not in output
