"""What 50 forwarded reports do to their reporters' own mail: python -m benchmarks.reports"""

import tempfile
from email.message import EmailMessage
from html import escape
from pathlib import Path
from statistics import mean

import spamd
from spamd.message.document import read
from tests.rig import Server, corpus

NOTE = "Another one for the filter, thanks.\n\nAnn Lee\nPurchasing, Corp Ltd\nhttps://www.corp.example/team"
DATE = "Mon, 4 Jan 2027 at 09:30"
INLINE = {
    "gmail": "---------- Forwarded message ---------\nFrom: {0}\nDate: {2}\nSubject: {1}\nTo: <{3}>\n",
    "outlook": "________________________________\nFrom: {0}\nSent: {2}\nTo: Ann Lee <{3}>\nSubject: {1}\n",
    "apple": "Begin forwarded message:\n\nFrom: {0}\nSubject: {1}\nDate: {2}\nTo: {3}\n",
    "thunderbird": "-------- Forwarded Message --------\nSubject: \t{1}\nDate: \t{2}\nFrom: \t{0}\nTo: \t{3}\n",
}


def own_mail(sender: str, subject: str, text: str, to: str = "spam@corp.example") -> EmailMessage:
    mail = EmailMessage()
    mail["From"], mail["To"], mail["Subject"], mail["User-Agent"] = sender, to, subject, "CorpMail 7"
    mail.set_content(text)
    return mail


def attached(originals: list[bytes], sender: str = "ann@corp.example", note: str = NOTE) -> bytes:
    head = f"From: {sender}\nTo: spam@corp.example\nSubject: Fwd: spam\nUser-Agent: CorpMail 7\n"
    parts = [f"\n{note}".encode(), *[b"Content-Type: message/rfc822\n\n" + each for each in originals]]
    body = b"".join([b"\n--report\n" + each for each in parts])
    return f"{head}Content-Type: multipart/mixed; boundary=report\n".encode() + body + b"\n--report--\n"


def inline(original: bytes, style: str, sender: str = "ann@corp.example", as_html: bool = False) -> bytes:
    document = read(None, original)
    text = f"{NOTE}\n\n{style.format(document.author, document.subject, DATE, sender)}\n{document.text}"
    mail = own_mail(sender, "Fwd: " + " ".join(document.subject.split()), text)
    if as_html:
        mail.add_alternative(escape(text).replace("\n", "<br>"), subtype="html")
    return mail.as_bytes()


def main() -> None:
    pairs = corpus("sa", 2500)
    taught, later = pairs[:1500], pairs[1500:]
    originals = [mail for mail, label in later if label == "spam"][:50]
    others = [mail for mail, label in later if label == "spam"][50:]
    senders = [f"user{n % 10}@corp.example" for n in range(200)]
    normal = [read(None, mail) for mail, label in later if label == "normal"]
    own = [
        own_mail(sender, " ".join(each.subject.split()), f"{each.text}\n\n{NOTE}", "bob@corp.example").as_bytes()
        for sender, each in zip(senders, normal, strict=False)
    ]
    styles, reported = list(INLINE.values()), list(zip(originals, senders, strict=False))
    whole = [attached([mail], sender) for mail, sender in reported]
    ways = {
        "no reports": [],
        "the originals": originals,
        "attached": whole,
        "inline": [inline(mail, styles[n % 4], sender, n % 8 > 3) for n, (mail, sender) in enumerate(reported)],
        "attached, learnt whole": [b"Return-Path: <>\n" + each for each in whole],
    }
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server, spamd.Filter(server.url) as model:
        model.learn_many(taught)
        for name, mails in ways.items():
            model.learn_many((each, "spam") for each in mails)
            verdicts = model.classify_many(own)
            print(
                f"{name}: own mail scores {mean(each.score for each in verdicts):.2f},",
                f"{sum(each.label == 'spam' for each in verdicts)} of {len(own)} as spam;",
                f"{sum(each.is_sure_spam for each in model.classify_many(others))} of {len(others)} later spams sure",
            )
            for each in reversed(mails):
                model.forget(each)


if __name__ == "__main__":
    main()
