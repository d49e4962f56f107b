"""Coverage-guided fuzzing of every input path: python -m benchmarks.fuzz [--seconds 600] [--jit]

Only InputError may come out, and a slow input counts as a hang. An input that fails is kept in the
temporary folder; give its path to run it again. Needs the extra: pip install '.[fuzz]'.
"""

import argparse
import base64
import gzip
import hashlib
import io
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

HANG_SECONDS, MEMORY_MB, INPUT_BYTES = 5, 1500, 2048
SUFFIXES = ("", ".csv", ".tsv", ".jsonl", ".mbox", ".eml", ".emlx")
# Low enough for a short input to pass them.
LOW_LIMITS = {
    "TEXT_CHARACTERS": 200,
    "MIME_PARTS": 6,
    "DASHED_LINES": 12,
    "HEADER_BYTES": 300,
    "HEADER_BYTES_PER_MAIL": 600,
    "SKIPPED_BYTES": 300,
    "BLANK_CHARACTERS": 300,
    "PART_BYTES": 300,
    "TEXT_BYTES_PER_MAIL": 500,
    "ENCODED_MESSAGE_BYTES": 500,
}

HTML = b"""<style>a{}</style><!-- x --><p>W&#105;n&nbsp;<a href="http://a.example/b">now</a>
<div style="display:none">a<div>b</div></div><td style='font-size:0'><b style="font-size:9px">c</b></td><i hidden>"""
MAIL = b"""From: =?koi8-r?B?0NLJ2g==?= =?utf-7?Q?a+AOk-?= <a@example.org>
Received: from a by b id 1; today
Subject: =?gb2312?q?=B7=A2?= =?iso-2022-jp?b?GyRCTDVOQRsoQg==?=
Content-Type: multipart/alternative; boundary="b"

--b
Content-Type: text/plain; charset=utf-16; name*0*=utf-8''%41; name*1=b
Content-Transfer-Encoding: quoted-printable

a=00b=
--b
Content-Type: message/rfc822
Content-Transfer-Encoding: base64

""" + base64.encodebytes(b"Content-Type: text/html; charset=hz-gb-2312\n\n<b>~{") + b"--b--\n"  # fmt: skip
PHISHING = b"""From: "a@bank.com" (b.org) <c@d.example>
Content-Type: multipart/alternative; boundary=b

--b
Content-Type: a/b; name=a.pdf.ics

DESCRIPTION;A="b":c\\n<a href=//e@\xc3\xbc.co.uk:1>ww
 w.f.com</a> http://%67.example
--b
Content-Type: image/svg+xml

<?xml encoding="koi8-r"?><svg><text fill=none>\xc1</text></svg>
"""
STYLED = b"""<style>:root{--c:#fefefe}@media (max-width:600px) and (min-width:20em){p>.a,#b~i{display:none!important}}
td.c:not(.d) [e^="f"]+b:first-child{color:var(--c,rgb(1 2 3/4%));font:0/0 a;margin:0 -99em}</style>
<body bgcolor=white><p dir=rtl><b class=a style="clip:rect(0,0,0,0);position:absolute;left:calc(1px - 9in)">a</b>
<font color=#fff size=1>b</font><bdo dir=rtl>c</bdo><i style="height:0;overflow:hidden;transform:scale(.1)">d</i>
<u style="background:url(a) hsl(0,0%,9%);text-indent:-9em;opacity:.1;clip-path:inset(50%)">e</u>"""
MAILBOX = b"""From 1@xxx Sat Jan 02 10:00:00 +0000 2027
X-Gmail-Labels: =?UTF-8?Q?Entw=C3=BCrfe?=,"a,b/c",Spam
X-Mozilla-Status: 0009
X-Status: D
Content-Length: 2

a
From \nSubject: b

c
"""
TEXTS = (
    "Win £150p f r e e",
    "сlаіm ᴘʀɪᴢᴇ c̷l̶a\u200bﬁ 무료 ฟรี ｶﾞ ١٢ İς",
    "a \u202eezirp (1\u202c \u2067שלום\u202d b\u2069\n\u202bمرحبا",
    "ƒяєє 𝓹𝓻𝓲𝔃𝓮 🅽🅾🆆 ⓦⓘⓝ ЩIП ᏟᎪᏚᎻ 🇫🇷 привет",
)
MILTER = [b"O\0\0\0\6\0\0\1\xff\0\x1f\xff\xff", b"DM{auth_authen}\0\0", b"M<a@b>\0", b"R<C+d@e>\0", b"T"]
MILTER += [b"LX-Spam-Flag\0 YES\0", b"LSubject\0 a\n b\0", b"N", b"Bc\r\n", b"E", b"A", b"Q"]
SEEDS = {
    "mail": [MAIL, b"Content-Type: multipart/digest; boundary=b\n\n" + b"--b\n\nSubject: a\n\nb\n" * 8, PHISHING],
    "html": [HTML, STYLED],
    "text": [each.encode() for each in TEXTS],
    "entry": [
        b'text\1hi\1features\1{"a": 1.5, "b": [null]}\1id\1x\1reply\1t\1explain\1true\1label\1spam',
        b"mail\1Subject: a\n\nb\1action\1forget\1model\1m\1recipient\1",
    ],
    "file": [
        b'\1\0Title\nid,label,text\n1,spam,"a, b"\n2,ham,c\n',
        b"\2\0spam\twin a prize right now\nham\tsee you\n",
        b"\0\2class;odor;size\ne;n;2.0\np;f;\n",
        b'\3\0{"label": 1, "text": "a", "id": 2}\n{"label": "ham", "mail": "a", "features": {"b": true}}\n',
        b"\0\1From a Sat Jan  2 10:00:00 2027\nSubject: a\n\n>From b\n",
        b"\0\0" + gzip.compress(b"label,text\nspam,a\n"),
        b"\4\1" + MAILBOX,
        b"\6\00114\nSubject: a\n\nb\n<plist><dict><key>flags</key><integer>2</integer></dict></plist>",
    ],
    "milter": [b"".join(len(each).to_bytes(4) + each for each in MILTER)],
    "folder_name": [b".INBOX.Entw&APw-rfe.a&-b", "Indésirables.sbd".encode()],
    "export": [
        b'{"spamd_export": 1}\n{"model": "m", "settings": {"labels": ["normal", "spam"], "alpha": 1.0}}\n'
        b'{"id": "a", "label": "spam", "weight": 2, "time": 1, "content": "#", "current_at": -1, '
        b'"earlier": [["normal", 0]], "text": "a", "features": {"a": "b"}}\n'
    ],
}
WORDS = r"""Content-Type: multipart/ message/rfc822 text/html boundary= charset= base64 quoted-printable =? ?= \x0a--
\x0d\x0a &# &#x <!-- --> <script opacity:0 \\ud800 \\u0000 1e999 NaN null label text features \xef\xbb\xbf""".split()


def targets(folder):
    """The functions to fuzz, by the names of their seeds."""
    from spamd import limits
    from spamd.admin.backup import verify
    from spamd.daemon import entries
    from spamd.errors import InputError
    from spamd.features.tokenizer import tokenize
    from spamd.listeners.milter_protocol import Conversation
    from spamd.message.document import Message, read
    from spamd.results import Verdict
    from spamd.settings import Settings
    from spamd.store.body import Body
    from spamd.training.files.input_file import InputFile
    from spamd.training.files.reading import read_rows
    from spamd.training.files.roles import folder_names, role_of
    from spamd.training.files.rows import Options

    usual = {name: getattr(limits, name) for name in LOW_LIMITS}
    options = [Options(), Options(label="spam"), Options(table=True), Options(labelled=False, encoding="utf-16")]
    options += [Options(header=False, text_column="2"), Options(header=True, label_column="3", encoding="cp1252")]

    def mail(data):
        tokenize([Body.of(Message(mail=data)).document])
        vars(limits).update(LOW_LIMITS)
        try:
            assert len(read(None, data).text) <= limits.TEXT_CHARACTERS
        finally:
            vars(limits).update(usual)

    def text(data):
        words = data[:200].decode(errors="surrogateescape")
        features = tokenize([read(words), read(None, b"Subject: " + data[:40], {words[:9]: words[-9:]})])
        assert len(features.names(features.of_message(0))) == features.offsets[1]

    def entry(data):
        values = data.split(b"\1")
        fields = dict(zip(values[::2], values[1::2], strict=False))
        for content in (entries._job, entries._feedback):
            with suppress(InputError):
                content(b"1-1", b"1-1", None, fields)

    def file(data):
        suffix, chosen = data[:2].ljust(2)
        (path := folder / "input").write_bytes(data[2:])
        source = InputFile(path, "input" + SUFFIXES[suffix % len(SUFFIXES)])
        for row in read_rows([source], options[chosen % len(options)]):
            Body.of(row.message)

    def milter(data):
        conversation = Conversation(Settings())
        conversation.unread += data
        conversation.read()
        while conversation.mail.is_whole:
            Body.of(Message(mail=bytes(conversation.mail.content)))
            conversation.answer(Verdict("spam", 9.0, 1.0, False, "default", "#1"))
            conversation.read()

    def folder_name(data):
        for name in folder_names(os.fsdecode(data[:255])):
            role_of(name)

    def export(data):
        verify(io.BytesIO(data + b'{"sha256": "%s"}\n' % hashlib.sha256(data).hexdigest().encode()), io.BytesIO())

    def html(data):
        mail(b"Content-Type: text/html\n\n" + data)

    return {each.__name__: each for each in (mail, html, text, entry, file, milter, folder_name, export)}


def fuzz(folder, arguments):
    import atheris

    # Numba cannot compile instrumented code.
    root = Path(__file__).parents[1]
    files = [path.relative_to(root) for path in root.glob("spamd/**/*.py") if "from spamd.compiled" in path.read_text()]
    loops = [] if os.environ.get("NUMBA_DISABLE_JIT") else [".".join(path.with_suffix("").parts) for path in files]
    with atheris.instrument_imports(include=["spamd"], exclude=loops):
        from spamd.compiled import stop_interpreting
        from spamd.errors import InputError

        stop_interpreting()  # unless NUMBA_DISABLE_JIT is set
        by_name = targets(folder)
    chosen = [by_name[name] for name in SEEDS]
    for name in ("text", "html", "mail"):  # compiling must not count as a hang
        for seed in SEEDS[name]:
            by_name[name](seed)

    def run(data):
        with suppress(InputError):
            chosen[data[0] % len(chosen) if data else 0](data[1:])

    atheris.Setup([sys.argv[0], *arguments], run)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--jit", action="store_true", help="compile the inner loops with bounds checks; no coverage")
    parser.add_argument("failed", nargs="?", help="an input to run again")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="spamd-fuzz-") as folder:
        (corpus := Path(folder, "corpus")).mkdir()
        for target, seeds in enumerate(SEEDS.values()):
            for number, seed in enumerate(seeds):
                (corpus / f"{target}-{number}").write_bytes(bytes([target]) + seed)
        (words := Path(folder, "words")).write_text("".join(f'"{word}"\n' for word in WORDS))
        numba = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": folder} if given.jit else {"NUMBA_DISABLE_JIT": "1"}
        flags = [f"-max_total_time={given.seconds}", f"-timeout={HANG_SECONDS}", f"-rss_limit_mb={MEMORY_MB}"]
        flags += [f"-max_len={INPUT_BYTES}", f"-dict={words}", f"-artifact_prefix={tempfile.gettempdir()}/spamd-"]
        # In a child, since libFuzzer exits without unwinding and would leave the folder behind.
        code = "import sys, pathlib, benchmarks.fuzz as f; f.fuzz(pathlib.Path(sys.argv[1]), sys.argv[2:])"
        command = [sys.executable, "-W", "ignore::RuntimeWarning", "-c", code, folder, *flags, given.failed or corpus]
        return subprocess.run(command, env=os.environ | numba).returncode


if __name__ == "__main__":
    sys.exit(main())
