"""Stored counts stay right only if a message gives the same features everywhere and always."""

import ast
import hashlib
import json
import re
import warnings
from base64 import encodebytes
from contextlib import suppress
from pathlib import Path

import msgspec

import spamd
from spamd import estimators
from spamd.features.version import VERSION
from spamd.message.document import read
from spamd.message.identity import content_id
from spamd.settings import ModelSettings

# Add a line for a new VERSION. Never change one, unless the samples changed.
DIGESTS = {"1/18.0.0": "f45cda83aab27229", "4/18.0.0": "c7beee830d9b4794"}

TEXTS = [
    "",
    "Hi, how are you? I'm at home: don't call +44 (0)20 7946-0958 before 9:30.",
    "WIN $1,000.50 NOW!!! https://www.gifts.example/claim?id=7&x=%20 or ann.lee@mail.example",
    "fr\u0435\u0435 v1agra c4$h p.r.i.z.e f r e e m-o-n-e-y wi\u200bnn\u00ader freeeeee",
    "𝐟𝐫𝐞𝐞 ｍｏｎｅｙ ⓒⓐⓢⓗ 🅵🆁🅴🅴 ꜰʀᴇᴇ z\u0336a\u0336l\u0336g\u0336o ﬁne ½ \u202eyenom\u202c",
    "Größe İstanbul cafe\u0301 café Привет, мир. Γειά σου ΚΟΣΜΟΣ שלום مرحبا ١٢٣ नमस्ते",
    "免费领取100元 こんにちは カタカナ 안녕하세요 สวัสดีครับ 🎉👍🏽 👨\u200d👩\u200d👧 \ufffd\x00\t\r\n",
    " ".join(f"word{n}" for n in range(5000)),
    "start " + "a" * 50_000 + " end",
    "".join(map(chr, range(32, 0x250))),
]
HTML = [
    "<html><head><title>T</title><style>p {color: red}</style></head><p>one<br>two</p><div>th<b>re</b>e</div>",
    '<a href="https://bad.example/a?b=1&amp;c">bank.example</a><img src=http://i.example/x.gif alt="Offer">',
    'a<span style="display: none">b</span><p hidden>c</p><i style="font-size:0">d</i><i style="opacity:0.5">e</i>',
    "fr<!-- x -->ee &euro;5 &#102;&#x72;ee&nbsp;&#0000000101; <script>no()</script><table><td>a<td>b</table> 1 < 2 <u",
    "<font color=white>salt</font><header>a</header><article>b</article><textarea><!--</textarea><p>after",
]
CHARSETS = {
    "shift_jis": ("cp932", "無料①㈱"),
    "euc-kr": ("cp949", "무료똠"),
    "gb2312": ("gb18030", "免费镕"),
    "big5": ("big5", "免費"),
    "iso-2022-jp": ("iso2022_jp", "無料"),
    "koi8-r": ("koi8-r", "даром"),
    "iso-8859-1": ("cp1252", "€5 café"),
    "utf-16": ("utf-16-le", "free"),
    "unknown": ("utf-8", "café"),
}
BASE64 = b"Content-Transfer-Encoding: base64\n\n"
PART = b"--b\nContent-Type: image/png; name=a.png\n" + BASE64 + b"AAAA\n"
MAILS = [
    b"From ann Mon Jan  1 00:00:00 2024\nReceived: from a.example ([192.0.2.1])\n\tby b.example id 12AB; Mon\n"
    b'From: "Ann" <ann@a.example>\nTo: bob@b.example\nReply-To: c@c.example\nX-Mailer: Post 1.0\nX-Spam-Flag: YES\n'
    b"Message-ID: <1@a.example>\nList-Id: <l.a.example>\nDate: Mon, 1 Jan 2024 00:00:00 +0000\n"
    b"Subject: =?utf-8?b?ZnLDqQ==?=\n =?latin1?q?_caf=E9?= now\n\nbody\n>From here",
    b"Subject: a\r\nstray line\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\nso=\r\nft caf=C3=A9",
    b"Subject: a\nno empty line before the body",
    BASE64 + b"Plain words, under a header that lied.",
    BASE64 + encodebytes(b"some text " * 9) + b"List footer: \xff\xfe leave here",
    b'Content-Type: multipart/mixed; boundary="b"\n\nbefore\n--b\n\nplain\n--b\nContent-Type: text/html\n\n<p>rich\n'
    b"--b\nContent-Type: application/pdf\nContent-Disposition: attachment; filename*=utf-8''a%C3%A9.pdf.exe\n\nx\n"
    b"--b\nContent-Type: message/rfc822\n\nSubject: inner\n\nnested\n--b--\nafter",
    b"Content-Type: multipart/mixed; boundary=b\n\n" + PART * 1500 + b"--b\n\nburied words\n--b--\n",
    *(b"Content-Type: text/html\n\n" + page.encode() for page in HTML),
    *(f"Content-Type: text/plain; charset={n}\n\n".encode() + text.encode(c) for n, (c, text) in CHARSETS.items()),
]
VALUES = {"country": "NZ", "new": True, "age": 2.0, "a=b": "c d\n", "long": "x" * 500}


def test_a_change_to_the_features_has_a_new_version():
    messages = [*map(spamd.Message, TEXTS), *(spamd.Message(mail=mail) for mail in MAILS)]
    messages.append(spamd.Message("text", features=VALUES))
    documents = [read(each.text, each.mail, each.features) for each in messages]
    # The fields that came after version 3 count only where they are set.
    stored = [[*each[:9], *filter(None, each[9:])] for each in msgspec.to_builtins(documents)]
    output = [stored, list(map(content_id, messages))]
    for name in "adaptive", "presence", "categorical":
        features = estimators.create(ModelSettings(estimator=name)).features(documents)
        output += [sorted(features.names(features.of_message(at))) for at in range(len(documents))]
    digest = hashlib.sha256(json.dumps(output).encode()).hexdigest()[:16]
    assert DIGESTS.get(VERSION) == digest, "Raise VERSION in features/version.py, and add its digest."


def repeats_a_plain_group(node):
    if not isinstance(node, list | tuple | re._parser.SubPattern):
        return False
    if len(node) == 2 and str(node[0]) == "POSSESSIVE_REPEAT":
        kinds = [str(kind) for kind, _ in node[1][2]]
        if kinds not in (["ATOMIC_GROUP"], ["IN"], ["LITERAL"], ["NOT_LITERAL"], ["ANY"], ["CATEGORY"]):
            return True
    return any(map(repeats_a_plain_group, node))


def patterns_in(path):
    """Every string that could be one, with a letter for each field of an f-string."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.JoinedStr):
            yield "".join(each.value if isinstance(each, ast.Constant) else "a" for each in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
            yield node.value


def test_no_pattern_repeats_a_plain_group_possessively():
    """Before 3.11.5, Python keeps what the last, failed round of (?:...)*+ consumed. (?>...)*+ is right on all."""
    found = []
    for path in Path(spamd.__file__).parent.rglob("*.py"):
        for pattern in patterns_in(path):
            with suppress(re.error), warnings.catch_warnings(action="ignore"):
                if repeats_a_plain_group(re._parser.parse(pattern)):
                    found.append((path.name, pattern))
    assert not found
