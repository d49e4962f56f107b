"""Authentication-Results: what counts, and what a forger gains."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import spamd
from spamd.message.authentication import authenticate
from spamd.message.document import read
from spamd.settings import Mail, Settings
from tests.test_moderation import SURE, ordinary

OURS = "Authentication-Results: mx.corp.example; "
DKIM = "dkim=pass header.d=bank.example"
PASS = f"{OURS}{DKIM}\n"
HOP = "Received: from out.example (out.example [203.0.113.9])\n\tby mx.corp.example (Postfix) with ESMTPS id 1; Mon\n"
LMTP = "Received: from mx.corp.example by mx.corp.example with LMTP id 2; Mon\n"
ANN = "Ann <ann@bank.example>"


def mail(top, sender=ANN, text=SURE):
    return f"{top}From: {sender}\n\n{text}".encode()


def checked(raw, author=None):
    authenticate(document := read(None, raw, None, author), {"mx.corp.example"})
    return document


GENUINE = [
    mail(PASS + HOP),
    mail(LMTP + PASS + HOP),
    mail("Authentication-Results: inner.example; dkim=fail\n" + PASS + HOP),
    mail(PASS + HOP, '"Lee, ann@bank.example" <Ann@Bank.example> (a, b)'),
    mail(f"{OURS}spf=pass (ok; really) smtp.mailfrom=b+x=y@bounce.bank.example\n{HOP}"),
    mail(f'{OURS}dkim=fail header.d=x.example;\r\n\tdkim=pass header.i=@bank.example header.b="a/;b"\n{HOP}'),
    mail(f"Authentication-Results: MX.corp.example 1; dmarc = pass action=none header.from=bank.example\n{HOP}"),
]
FORGED = [
    mail(HOP),
    mail(HOP + PASS),
    mail(HOP + PASS + HOP),
    mail(LMTP + HOP + LMTP + PASS + HOP),
    mail(HOP.replace("from out.example", "from x with LMTP (") + PASS + HOP),
    mail(f"{OURS}dkim=none\n{PASS}{HOP}"),
    mail(f"{OURS}none\n{PASS}{HOP}"),
    mail(PASS.replace("mx.corp.example", "mx.corp.example.evil.example") + HOP),
    mail(PASS.replace("mx.corp.example", "(mx.corp.example) evil.example") + HOP),
    mail("ARC-" + PASS + HOP),
    mail(f"{OURS}spf=fail (a (b); {DKIM} ) smtp.mailfrom=evil.example\n{HOP}"),
    mail(f"{OURS}spf=fail (never closed; {DKIM}\n{HOP}"),
    mail(f'{OURS}spf=pass smtp.mailfrom="a\\"; {DKIM} "@evil.example\n{HOP}'),
    mail(f'{OURS}spf=pass smtp.mailfrom="a@bank.example"@evil.example\n{HOP}'),
    mail(f'{OURS}dkim=pass reason="header.d=bank.example " header.d=evil.example\n{HOP}'),
    mail(f"{OURS}spf=pass smtp.helo=bank.example\n{HOP}"),
    mail(f"{OURS}{DKIM}; dmarc=fail header.from=bank.example\n{HOP}"),
    mail(f"{OURS}dmarc=pass header.from=evil.example\n{HOP}"),
    *(mail(f"{OURS}dkim=pass header.d={d}\n{HOP}") for d in ("example", "evilbank.example", "bank.example.evil.com")),
    mail(f"{OURS}{' ' * (4000 - len('mx.corp.example; ' + DKIM))}{DKIM}.evil.com\n{HOP}"),
    mail(PASS + HOP, f"{ANN}, eve@evil.example"),
    mail(PASS + HOP, f"{ANN}\nFrom: eve@evil.example"),
    mail(PASS + HOP, "ann@ban\u212a.example"),
    mail(HOP + "Content-Type: message/rfc822\n", text=mail(PASS + HOP).decode()),
]


@pytest.fixture
def trusting(taught, server):
    with spamd.Filter(Settings(redis_url=server.url, mail=Mail(authentication_hosts=("MX.corp.example",)))) as own:
        yield own


@pytest.mark.parametrize("rule", ["--author ann@bank.example", "--domain bank.example"])
def test_only_a_proven_sender_gains_from_an_allow_rule(trusting, taught, cli, rule):
    before = trusting.classify_many(FORGED)
    cli("allow", *rule.split())
    assert [(each.label, each.reason) for each in trusting.classify_many(GENUINE)] == [("normal", "rule")] * 7
    assert trusting.classify_many(FORGED) == before
    assert not any(each.reason for each in taught.classify_many(GENUINE))  # it names no host


def test_no_phrase_link_or_given_author_allows_a_mail(trusting, cli):
    cli("allow", "--phrase", "gift", "--domain", "gifts.example", "--author", "boss@bank.example")
    assert not trusting.classify(GENUINE[0]).reason
    assert not trusting.classify(spamd.Message(mail=GENUINE[0], author="boss@bank.example")).reason


def test_results_are_evidence_and_a_proven_sender_earns_a_record(trusting, taught, server, cli, tmp_path):
    before, mails = server.counts(), [mail(PASS + HOP, text=text) for text in ordinary(12)]
    trusting.learn_many((each, "normal") for each in mails)
    posing = mail(HOP + PASS + "X-Mailer: auth:dkim=pass\n", text="auth:dkim=pass")
    trusting.learn(posing, "spam")
    counts = server.counts()
    assert (counts["counts:normal"]["auth:dkim=pass"], counts["counts:spam"].get("auth:dkim=pass")) == (12, None)
    shouting = [mail(top, text=f"{SURE} {ordinary(0)}") for top in (PASS + HOP, HOP + PASS)]
    genuine, forged = trusting.classify_many(shouting)
    assert not genuine.is_sure_spam
    assert genuine.score < forged.score == taught.classify(shouting[1]).score
    # Without the setting, the examples still count as they were learnt.
    cli("export", tmp_path / "all")
    cli("import", tmp_path / "all", "--yes")
    cli("rebuild")
    assert server.counts() == counts
    for each in posing, *reversed(mails):
        taught.forget(each)
    assert server.counts() == before


@given(st.lists(st.sampled_from([*'";()\\ =@', DKIM, "\n ", "spf=pass"])))
def test_nothing_within_a_quoted_string_counts(pieces):
    quoted = "".join(pieces).replace("\\", "\\\\").replace('"', '\\"')
    document = checked(mail(f'{OURS}spf=fail smtp.mailfrom="{quoted}"@evil.example\n{HOP}'))
    assert (document.is_forgeable, document.checks) == (True, ("spf=fail",))
