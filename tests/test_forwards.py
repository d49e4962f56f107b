"""Forwarded reports teach what they forward, and nothing about the reporter."""

import pytest

import spamd
from benchmarks.reports import INLINE, NOTE, attached, inline, own_mail
from spamd import Message
from spamd.message.document import read
from spamd.store.body import storable
from tests.rig import FEEDBACK, MESSAGES
from tests.test_moderation import ordinary

OFFER = "Cheap zorblax pills, order today at http://pills.example/buy"
TO_ANN = "ann@corp.example"


def spam(number=0):
    return f"From: Eve <eve{number}@evil.example>\nSubject: Offer {number}\n\n{OFFER} lot{number}x".encode()


def forwarded(raw):
    return storable(Message(mail=raw)).forwarded


def words(server, label):
    return server.counts().get(f"counts:{label}", {})


STYLES = [
    *INLINE.values(),
    "Phone: 555.01.00\nMail: {3}\nFrom: {0}\nTo: staff@corp.example\nSent: {2}\nSubject: {1}\n",
    "-----Ursprüngliche Nachricht-----\nVon: Eve [mailto:{0}]\nGesendet: 4. Januar 2027\nAn: {3}\nBetreff: {1}\n",
    "*De :* Eve <\n{0}>\n*Envoyé :* lundi 4 janvier 2027 09:30\n*À :* {3}\n*Objet :* {1}\n",
    "发件人：{0}\n发送时间：2027年1月4日 9:30\n收件人：{3}\n主题：{1}\n",
    "Lähettäjä: {0}\nLähetetty: 4.1.2027 9.30\nVastaanottaja: {3}\nAihe: {1}\n",
    "प्रेषक: {0}\nभेजा गया: 4 जनवरी 2027 09:30\nप्रति: {3}\nविषय: {1}\n",
    "จาก: {0}\nส่ง: 4 มกราคม 2570 9:30\nถึง: {3}\nชื่อเรื่อง: {1}\n",
    "\u200fמאת: {0}\n\u200fנשלח: 04 ינואר 2027 09:30\n\u200fאל: {3}\n\u200fנושא: {1}\n",
    "From: {0}\nDate: {2}\nSubject: {1}\nTo: {3}, Bob <\nbob@corp.example>, Cy\nLee <cy@corp.example>\n",
    "From: bob@corp.example\nDate: {2}\nSubject: Fwd: {1}\n\nFrom corp's Bob\n\nFrom: {0}\nDate: {2}\nSubject: {1}\n",
]


@pytest.mark.parametrize("as_html", [False, True])
@pytest.mark.parametrize("style", STYLES)
def test_an_inline_forward_gives_the_original(style, as_html):
    (found,) = forwarded(inline(spam(), style, as_html=as_html))
    assert (found.text, found.subject, found.author) == (f"{OFFER} lot0x", "Offer 0", "eve0@evil.example")
    assert "corp" not in repr(found).lower()


def test_quotes_tables_and_signatures_are_left_out():
    fields = {"Subject": "Offer", "Date": "4 Jan 2027", "From": "eve@evil.example", "To": TO_ANN}
    quoted = "".join(f"> {name}: {value}\n" for name, value in fields.items())
    plain = own_mail(TO_ANN, "Fwd: Offer", f"> Begin forwarded message:\n> \n{quoted}> \n> {OFFER}\n\n-- \n{NOTE}")
    rows = "".join(f"<tr><th>{name}: </th><td>{value}</td></tr>" for name, value in fields.items())
    page = own_mail(TO_ANN, "look at this", "")
    link = '<a href="https://social.example/ann">My profile</a>'
    page.set_content(f'{link}<table>{rows}</table><a href="http://pills.example">{OFFER}</a>', subtype="html")
    (one,), (two,) = forwarded(plain.as_bytes()), forwarded(page.as_bytes())
    assert [(each.text, each.subject, each.author) for each in (one, two)] == [(OFFER, "Offer", "eve@evil.example")] * 2
    assert two.hosts == ("pills.example",)


def test_a_signature_gives_no_link_whatever_it_shows():
    own = '<p><a href="https://icon.example"><img src="cid:a"></a><a href="https://social.example">order</a></p>'
    block = 'From: <a href="mailto:eve@evil.example">eve@evil.example</a><br>Date: 4 Jan 2027<br>Subject: Offer'
    offer = f'<a href="http://banner.example"><img src="cid:b"></a><a href="http://pills.example">{OFFER}</a>'
    page = own_mail(TO_ANN, "Fwd: Offer", "")
    below = '<p>--</p><p><a href="https://blog.example">today</a><a href="https://logo.example"><img src="cid:c"></a>'
    page.set_content(f"{own}<p>{block}</p>{offer}{below}", subtype="html")
    assert forwarded(page.as_bytes())[0].hosts == ("banner.example", "pills.example")


def test_attached_mails_are_read_as_they_are_alone():
    originals = [spam(1), attached([spam(2)]).replace(b"report", b"report2"), spam(3).replace(b"\n", b"\r\n")]
    files = own_mail(TO_ANN, "three", NOTE)
    for each in originals:
        files.add_attachment(each, "application", "octet-stream", filename="a.eml")
    alone = [read(None, each) for each in originals]
    assert list(forwarded(attached(originals))) == list(forwarded(files.as_bytes())) == alone
    assert forwarded(attached([spam(1)], "kim@home.example", "Spam!")) == (alone[0],)


GMAIL = INLINE["gmail"].format("bob@b.example", "Lunch", "4 Jan 2027", "x@x.example")


@pytest.mark.parametrize(
    "raw",
    [
        attached([spam()], "MAILER-DAEMON@corp.example").replace(b"Fwd: spam", b"failure notice"),
        attached([spam()]).replace(b"multipart/mixed", b"multipart/report"),
        b"Return-Path: <>\n" + attached([spam()]),
        attached([spam()], "eve@evil.example", OFFER),
        attached([spam()], "eve@evil.example", "buy pills " * 50),
        attached([spam()], "spam@corp.example", OFFER),
        own_mail("eve@evil.example", "Fwd: Lunch", f"{OFFER}\n\n{GMAIL}\nSee you").as_bytes(),
        own_mail(TO_ANN, "Re: Lunch", f"Yes\n\n{GMAIL}\nSee you").as_bytes(),
        own_mail(TO_ANN, "Ответ: Lunch", f"Yes\n\n{GMAIL}\nSee you", to="bob@b.example").as_bytes(),
        own_mail(TO_ANN, "Fwd: Lunch", "Name: Ann\nPrice: 5\nColour: red\n\nno mail here").as_bytes(),
    ],
)
def test_a_bounce_a_reply_and_a_posing_spam_stay_whole(raw):
    assert not forwarded(raw)


def test_the_label_decides_what_is_learnt_and_all_is_undone_exactly(taught, server, cli, tmp_path):
    before, report = server.counts(), attached([spam(n) for n in range(3)])
    assert taught.learn(report, "normal") == "learned"
    as_normal = server.counts()
    assert words(server, "normal")["purchasing"] == 1
    assert [taught.learn(report, "spam", by="kim") for _ in range(2)] == ["relabelled", "unchanged"]
    assert "purchasing" not in words(server, "normal") | words(server, "spam")
    assert [words(server, "spam")[f"author:eve{n}@evil.example"] for n in range(3)] == [1, 1, 1]
    as_spam = server.counts()
    cli("export", tmp_path / "all")
    cli("import", tmp_path / "all", "--yes")
    cli("rebuild")
    assert server.counts() == as_spam
    cli("forget", "--since", "1d", "--by", "kim", "--yes")
    assert server.counts() == as_normal
    taught.learn(report, "spam")
    taught.forget(report)
    assert server.counts() == before


def test_a_report_is_labelled_by_its_id_and_undone_by_its_ticket(taught, listening, server):
    daemon, before, report = listening(), server.counts(), attached([spam(1), spam(2)])
    with spamd.Client(server.url) as client:
        client.classify(Message(mail=report, id="streamed"))
        daemon.http.post("/v1/classify", json={"id": "posted", "mail": report.decode()}).raise_for_status()
        for name in "streamed", "posted":
            for label in "spam", "normal", "spam":
                client.learn(Message(id=name), label)
                assert ("purchasing" in words(server, label)) == (label == "normal")
                assert ("author:eve2@evil.example" in words(server, "spam")) == (label == "spam")
            learnt = server.counts()["counts:spam"]
            ticket = daemon.http.post("/v1/feedback", json={"id": name, "action": "forget", "undoable": True}).json()[
                "undo"
            ]
            assert server.counts() == before
            daemon.http.post("/v1/feedback", json={"undo": ticket}).raise_for_status()
            assert words(server, "spam")["author:eve2@evil.example"] == learnt["author:eve2@evil.example"]
            client.forget(Message(id=name))
    assert server.counts() == before


def test_erasing_an_author_reaches_the_reports_of_their_mail(taught, listening, server, cli):
    listening()
    before = server.counts()
    with spamd.Client(server.url) as client:
        client.classify(Message(mail=inline(spam(2), STYLES[0]), id="report"))
        client.learn(attached([spam(1), spam(2)]), "spam")
        cli("erase", "--author", "eve2@evil.example", "--yes")
    assert server.counts() == before
    assert not server.entries(MESSAGES) + server.entries(FEEDBACK)


def test_after_50_reports_the_reporters_mail_scores_as_after_the_originals(taught):
    own = [own_mail(TO_ANN, "Plans", f"{text}\n{NOTE}", "bob@corp.example").as_bytes() for text in ordinary(10)]
    originals, scores = [spam(n) for n in range(50)], []
    taught.learn_many((each, "normal") for each in own[:5])
    for mails in originals, [attached([each]) for each in originals], [inline(n, STYLES[0]) for n in originals]:
        taught.learn_many((each, "spam") for each in mails)
        verdicts = taught.classify_many(own[5:])
        assert {(each.label, each.unsure) for each in verdicts} == {("normal", False)}
        scores.append([each.score for each in verdicts])
        for each in reversed(mails):
            taught.forget(each)
    assert scores[1] == scores[0]
    assert scores[2] == pytest.approx(scores[0], abs=1)
