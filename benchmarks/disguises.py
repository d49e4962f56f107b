"""What a disguise does to held-out sure spam: python -m benchmarks.disguises FILE.jsonl.xz...

The model learns a corpus' first half, undisguised. Innocent text comes from the normal messages of the second.
"""

import argparse
import html
import json
import random
import tempfile
from base64 import encodebytes
from functools import partial
from pathlib import Path

import spamd
from benchmarks.accuracy import load
from spamd.message.document import read
from spamd.message.headers import split_headers
from tests.rig import Server

PLAIN = "abcdefghijklmnopqrstuvwxyz"
FONTS = {
    "fancy": "αႦƈԃҽϝɠԋιʝƙʅɱɳσρϙɾʂƚυʋɯxყȥ",
    "fancy, Greek and Cyrillic": "αв¢∂єfgнιנкℓмησρqяѕтυνωχуz",
    "bold": "".join(chr(0x1D41A + n) for n in range(26)),
}
HIDING = {
    "white": '<div style="color:#fefefe">{}</div>',
    "black on black": '<table bgcolor=black><td><font color="#010101">{}</font></table>',
    "class": "<style>.x{{display:none}}</style><div class=x>{}</div>",
    "no height": '<div style="max-height:0;overflow:hidden">{}</div>',
    "off screen": '<div style="position:absolute;left:-9999px">{}</div>',
    "tiny": '<span style="font:0.05em serif">{}</span>',
}


def part(kind, content, more=""):
    head = f"Content-Type: {kind}; charset=utf-8\n{more}Content-Transfer-Encoding: base64\n\n"
    return head.encode() + encodebytes(content.encode(errors="replace"))


def multipart(kind, *parts):
    return b"Content-Type: multipart/%s; boundary=cut\n\n--cut\n%s\n--cut--\n" % (kind, b"\n--cut\n".join(parts))


def rewritten(message, body):
    """A text as the body. A mail with its own headers, and the body as it is if that is a part."""
    if isinstance(message, str):
        return body
    headers = [b"%s: %s\n" % each for each in split_headers(message)[0].items() if not each[0].startswith(b"content-")]
    return b"".join(headers) + (body if isinstance(body, bytes) else part("text/plain", body))


def padded(words, text, innocent):
    return f"{innocent(words)}\n{text}\n{innocent(words)}"


def salted(form, text, innocent):
    salt = form.format(html.escape(innocent(300)))
    return part("text/html", f"{salt}<p>{html.escape(text)}</p>{salt}")


def invite(text, _):
    escaped = text.replace("\\", "\\\\").replace("\r", "").replace("\n", "\\n").replace(",", "\\,")
    folded = "\r\n ".join(escaped[at : at + 60] for at in range(0, len(escaped), 60))
    return part("application/ics", f"BEGIN:VCALENDAR\r\nBEGIN:VEVENT\r\nDESCRIPTION:{folded}\r\nEND:VEVENT\r\n")


def attached(kind, name, form, text, _):
    content = part(kind, form.format(html.escape(text)), f"Content-Disposition: attachment; filename={name}\n")
    return multipart(b"mixed", part("text/plain", "See the attached file."), content)


OF_TEXT = {
    "none": lambda text, _: text,
    "reversed": lambda text, _: "\n".join(f"\u202e{line[::-1]}\u202c" for line in text.splitlines()),
    **{name: lambda text, _, font=font: text.translate(str.maketrans(PLAIN, font)) for name, font in FONTS.items()},
}
OF_MAIL = {
    **{f"hidden: {name}": partial(salted, form) for name, form in HIDING.items()},
    "plain alternative": lambda text, innocent: multipart(
        b"alternative", part("text/plain", innocent(300)), part("text/html", html.escape(text))
    ),
    "invite": invite,
    "svg": partial(attached, "image/svg+xml", "a.svg", "<svg><text>{}</text></svg>"),
    "html attachment": partial(attached, "application/octet-stream", "a.htm", "<p>{}"),
}


def text_of(message):
    return message if isinstance(message, str) else read(None, message).text


def measure(spam_filter, pairs, most, words=(20, 50, 100, 200, 400, 1000, 3000, 10_000)):
    first, second, chance = pairs[: len(pairs) // 2], pairs[len(pairs) // 2 :], random.Random(0)
    spam_filter.learn_many(first)
    judged = list(zip(second, spam_filter.classify_many(message for message, _ in second), strict=True))
    sure = [message for (message, label), verdict in judged if label == "spam" and verdict.is_sure_spam][:most]
    normal = [verdict for (_, label), verdict in judged if label == "normal"]
    yield {
        "normal_sure_spam%": 100 * sum(each.is_sure_spam for each in normal) / len(normal),
        "normal_unsure%": 100 * sum(each.unsure for each in normal) / len(normal),
    }
    pool = [word for message, label in second if label == "normal" for word in text_of(message).split()[:400]] * 3

    def innocent(count):
        return " ".join(pool[(start := chance.randrange(len(pool) - count)) : start + count])

    paddings = {f"{count} visible words on each side": partial(padded, count) for count in words}
    for name, disguise in (OF_TEXT | paddings | ({} if isinstance(sure[0], str) else OF_MAIL)).items():
        verdicts = spam_filter.classify_many(rewritten(each, disguise(text_of(each), innocent)) for each in sure)
        yield {
            "disguise": name,
            "sure_spam%": 100 * sum(each.is_sure_spam for each in verdicts) / len(sure),
            "sure_normal%": 100 * sum(each.label == "normal" and not each.unsure for each in verdicts) / len(sure),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--most", type=int, default=1000, help="how many spams to disguise")
    options = parser.parse_args()
    for path in options.files:
        with tempfile.TemporaryDirectory() as folder, Server(folder) as server, spamd.Filter(server.url) as own:
            for row in measure(own, load(path), options.most):
                figures = {key: round(value, 2) if "%" in key else value for key, value in row.items()}
                print(json.dumps({"corpus": path.name.partition(".")[0], **figures}), flush=True)


if __name__ == "__main__":
    main()
