"""What a reader sees of HTML."""

import html as standard
import random

import numpy as np
import pytest

from spamd.message import html as reader
from spamd.message.document import read
from spamd.message.html import Link, Rendered, read_html
from spamd.text.direction import as_shown
from tests.test_mail import part


def test_html_gives_what_is_seen_its_links_and_its_hidden_text():
    html = b"""<style>p {color: red}</style><table><tr><td>Buy</td><td>vi<!-- x --><b>ag</b><span
        style="DISPLAY: none">zz<span>padding</span></span>ra&nbsp;&amp; <a title="a>b" href='http://pills.example/x'>more</a>
        <div style="font-size:0"><p style="font-size:14px">shown</p></div>"""
    document = read(None, part("Content-Type: text/html", html))
    assert document.text == "Buy\nviagra & more\nshown"
    assert "link: http://pills.example/x" in document.envelope
    assert "hidden:" in document.envelope.split("\n")


@pytest.mark.parametrize(
    "html",
    [
        "<!-->the secret<!-- -->",
        "<!-- a --!>the secret<!-- -->",
        "<style-x>the secret",
        "<s\u0174yle>the secret",
        "<style\x01>the secret",
        '<a title="><!--">the secret</a><!-- -->',
        "<a title='<style '>the secret<style>a {}</style>",
        '<p title="display:none">the secret</p>',
        '<p class="not hidden here">the secret</p>',
        '<p style="mso-display:none">the secret</p>',
        '<p style="display:none; display:block">the secret</p>',
        "the &#" + "0" * 5000 + "115;ecret",
        "the secret<i hidden>&#" + "0" * 5000 + ";</i>",
    ],
    ids=lambda html: html[:30],
)
def test_html_that_only_seems_to_hide_is_read(html):
    assert read_html(html).text == "the secret"


HIDING_STYLES = r"""display:none | DISPLAY : NONE | dis\70 lay:n\6f ne | display:/**/none | display&#58;none
    | display:none!important;display:block | display:none;display:nonsense | visibility:hidden | visibility:collapse
    | opacity:0 | opacity:.02 | opacity:3% | filter:opacity(0) | filter:blur(20px) | font-size:0 | font-size:1px
    | font-size:.1em | font-size:5% | font-size:.02in | font-size:10e-1px | font-size:.1vw | font:0/0 a
    | font:bold 1px Arial | font-size:calc(10px - 9px) | font-size:min(1px,2em) | --a:0;font-size:var(--a)
    | display:var(--a,none) | color:#fff | color:#fefefe | color:ffffff | color:snow | color:Canvas
    | color:#fff;background:window | background:#000;color:#fff;color:windowtext | color:rgb(255 255 250)
    | color:hsl(0,0%,100%) | color:rgba(0,0,0,.01) | color:#0000 | color:transparent | color:oklch(1 0 0)
    | background:#000 | color:red;background:#f00 | color:red;background:currentcolor | color:#fff;x:';color:#000;'
    | background:linear-gradient(#000,#000) | -webkit-text-fill-color:#fff | height:0;overflow:hidden
    | max-height:0;overflow:hidden | width:1px;height:1px;overflow:auto | max-width:0;overflow-x:clip
    | line-height:0;overflow:hidden | position:absolute;left:-9999px | position:fixed;top:-50em
    | position:relative;right:200vw | margin-left:-9999px | margin:0 0 0 -100in | text-indent:-9999px
    | position:absolute;clip:rect(0,0,0,0) | clip-path:inset(50%) | clip-path:circle(0) | transform:scale(0)
    | clip-path:polygon(0 0,0 0,0 0) | transform:scaleY(0) | transform:translateX(-9999px) | scale:0 | zoom:.01
    | transform:matrix(0,0,0,0,0,0) | content-visibility:hidden | mso-hide:all"""
HIDING_RULES = """.x{display:none} | #y{color:#fff} | div{font-size:0} | [title^=z]{opacity:0} | body .x{display:none}
    | p+div.x{display:none} | body>div:last-child{display:none} | div:not(.z){display:none} | .X{display:none}
    | #y{display:none}.x{display:block} | .x{display:none!important}#y{display:block} | <!-- .x{display:none} -->
    | @media screen{.x{display:none}} | @media (min-width:1px){.x{display:none}} | @media not print{.x{display:none}}
    | @media (1px<=width){.x{display:none}} | @supports (color:red){.x{display:none}} | div{background:#000}
    | .x{display:none}@media (max-width:1px){.x{display:block}} | .x{display:none}.x:hover{display:block}
    | :root{--a:#fff}:root{--b:var(--a)}.x{color:var(--b)} | .x{color:#123}#y{background:#123}"""
SHOWING_STYLES = """color:#fff;background:#06c | color:#fff;background:url(a.png) | color:#999 | opacity:.5 | height:0
    | font-size:9px | font-size:-1px | line-height:0 | overflow:hidden | left:-9999px | clip:rect(0,0,0,0)
    | margin:-10px auto | height:0;padding-bottom:50%;overflow:hidden | color:#fff;text-shadow:0 0 2px #000
    | color:transparent;background:linear-gradient(red,blue);background-clip:text | --a:var(--a);display:var(--a)
    | font:700 14px/0 Arial | height:0;min-height:2em;overflow:hidden | color:#fff;color:#000
    | color:oklch(1e999 0 0);text-shadow:0 0 red"""
SHOWING_RULES = """@media print{.x{display:none}} | @media (prefers-color-scheme:dark){.x{color:#fff}}
    | @media (max-width:600px){.x{display:none}} | .x{display:none}@media (max-width:600px){.x{display:block}}
    | .x:hover{display:none} | .x::before{display:none} | .x,:nonsense{display:none} | p .x{display:none}
    | .x{display:none}#y{display:block} | .x{color:#fff}div{background:#000} | /* .x{display:none} */"""


def styled(styles, rules, word):
    return [f'<p>seen</p><div style="{each.strip()}">{word}</div>' for each in styles.split("|")] + [
        f"<style>{each.strip()}</style><p>seen</p><div class='w x' id=y title=zz>{word}</div>"
        for each in rules.split("|")
    ]


HIDDEN = [
    *styled(HIDING_STYLES, HIDING_RULES, "salt"),
    "seen<div hidden>salt",
    "<p hidden>salt<p>seen",
    "<ul><li hidden>salt<li>seen</ul>",
    "<table><tr><td hidden>salt<td>seen</table>",
    "<table hidden>seen<tr><td>salt</table>",
    "seen<div hidden/>salt",
    "seen<span hidden><div></span>salt",
    "<p>seen <font color=white></p><p>salt",
    "<font color=white><p>salt </font>seen",
    "<font color=ffffff><span color=black>salt</span></font>seen",
    "seen <font color='#fffffg0' style='background:#fff;color:#fff'>salt</font>",
    "seen <font size=0>salt</font>",
    "<body text=white>salt <font color=red>seen",
    "<body bgcolor=black>salt <a href=x>seen</a>",
    "<body link=white>seen <a href=x>salt</a>",
    "seen<table bgcolor=navy><tr><td><font color=#000085>salt</table>",
    "seen " + "<span style='font-size:.7em'>" * 6 + "salt",
    "<details><summary>seen</summary>salt<p>salt</details>",
    "seen<dialog>salt</dialog>",
    "seen<template><style>body{display:none}</style>salt</template>",
    "<select size=1><option>salt<option selected>seen<option>salt</select>",
    "<div style='visibility:hidden'>salt <b style='visibility:visible'>seen</b></div>",
    "<div style='font-size:0'><b style='font-size:2em'>salt</b><font size=3>seen</font></div>",
    *[
        f"<svg><text y='20'>seen</text>{each}</svg>"
        for each in (
            "<text y='50' fill='white'>salt</text>",
            "<text y='50' fill='none'>salt</text>",
            "<text y='50' font-size='1'>salt</text>",
            "<text x='-9999'>salt</text>",
            "<g opacity='0'><text y='50'>salt</text></g>",
            "<g display='none'><text y='50'>salt</text></g>",
            "<defs><text>salt</text></defs><title>salt</title>",
            "<style><![CDATA[.x{fill-opacity:0}]]></style><text y='50' class='x'>salt</text>",
        )
    ],
]
SHOWN = [
    *styled(SHOWING_STYLES, SHOWING_RULES, "too"),
    "<svg><title/></svg><p>seen too",
    "<svg><style/></svg><p>seen too",
    *[f"<{name}><!--</{name}><p>seen too" for name in ("iframe", "noembed", "noframes", "title", "script")],
    "<style></styles><!--</style>seen too",
    "<![CDATA[>seen too",
    "<header>seen</header><article>too</article>",
    "seen<span style='display:block'>too</span>",
    "se<div style='display:inline'>e</div></div>n too",
    "<td hidden>seen too",
    "<body background=a.png text=white>seen too",
    "<p style='background-image:url(a.png);color:#fff'>seen too",
    "seen <span style='height:0;overflow:hidden'>too</span>",
    "<font color=white><table><tr><td>seen too</table>",
    "<table><tr><td bgcolor=#0066cc><a href=x style='color:#fff;mso-hide:all'>seen too</a></table>",
    "<style media=print>p{display:none}</style><p>seen too",
    "<svg><rect width='99' height='99'/><text y='20' fill='#fff'><![CDATA[seen]]></text><text y='50'>too</text></svg>",
]


@pytest.mark.parametrize("html", HIDDEN)
def test_hidden_text_is_set_apart(html):
    rendered = read_html(html)
    assert (rendered.text, set(rendered.hidden.split())) == ("seen", {"salt"})


@pytest.mark.parametrize("html", SHOWN)
def test_shown_text_is_read(html):
    rendered = read_html(html)
    assert (rendered.text.split(), rendered.hidden) == (["seen", "too"], "")


@pytest.mark.parametrize("opening", ["<textarea><!--</textarea>", "<xmp><!--</xmp>", "<plaintext><!-- "])
def test_raw_text_is_shown_as_it_is(opening):
    assert read_html(opening + "seen").text.split() == ["<!--", "seen"]


@pytest.mark.parametrize("style", ["color:#fff;background:#fff", "max-height:0;overflow:hidden"])
def test_hidden_text_does_not_speak_for_a_mail(style):
    html = f'<style>.x{{display:none}}</style><div class="x">kernel</div><div style="{style}">build</div>prize'
    document = read(None, part("Content-Type: text/html", html.encode()))
    assert document.text == "prize"
    assert "hidden:" in document.envelope


def test_white_letters_part_words():
    assert read_html("buy<font color=white>x</font>now").text == "buy now"


def test_links_come_with_their_shown_text():
    html = """<meta http-equiv=refresh content="0; URL='https://a.example/'"><form action=ftp://b.example></form>
        <a title=http://no.example href=" h&#116;tp://c.example/?a&amp;b&copy=1">bank<b>.example</b></a> after
        <a hidden href=http://no.example>x</a><a href=http://no.example style=color:#fff>salt</a>
        <a href=tel:1 style=color:#fff><img src=http://d.example/i.png></a>"""
    assert read_html(html).links == [
        Link("https://a.example/", ""),
        Link("ftp://b.example", ""),
        Link("http://c.example/?a&b&copy=1", "bank.example"),
        Link("tel:1", ""),
        Link("http://d.example/i.png", ""),
    ]
    links = read_html("".join(f"<a href={n}{'x' * 600}>{'y.' * 200}</a>" for n in range(150))).links
    assert [(len(each.target), len(each.shown)) for each in links] == [(500, 200)] * 100


def test_references_are_read_as_the_standard_library_reads_them():
    references = [f"&{name}x" for name in standard.entities.html5]
    references += "&#1 &#0; &#65 &#x41; &#150; &#xD800; &#99999999999; &#; &#x &amp;lt; &notit; &nothing &".split()
    assert read_html(" ".join(references)).text.split() == standard.unescape(" ".join(references)).split()


def test_rules_past_the_limit_are_evidence_and_simple_ones_still_hold():
    rules = "i " * 30 + "{opacity:1} u " + "i " * 30 + "{opacity:0}" + "".join(f".x{{top:{n}px}}" for n in range(500))
    rendered = read_html(f"<style>{rules}.x{{display:none}}</style><u></u>{'<i>' * 99}seen<b class=x>salt")
    assert (rendered.text, rendered.hidden, rendered.is_cut) == ("seen", "salt", True)


def test_a_value_past_the_limit_is_evidence():
    assert read_html(f"<p style='opacity:calc({'0 + ' * 99}1)'>seen") == Rendered("seen", "", [], True)


def test_what_is_past_the_limit_on_styles_or_may_fade_in_is_not_taken_as_read():
    assert read_html("<b style=display:inline>a</b>" * 9000).is_cut
    assert read_html("<p style='opacity:0;animation:a 1s forwards'>spam").is_cut
    assert not read_html("<p style='opacity:1;animation:a 1s forwards'>a</p>" + "<b>a</b>" * 9000).is_cut


@pytest.mark.parametrize(
    "tag", ["bdo dir=RTL", "bdo style='direction:rtl;unicode-bidi:bidi-override'", "bdo class=r dir=rtl"]
)
def test_an_override_in_markup_is_read_as_shown(tag):
    assert as_shown(read_html(f"get <{tag}>yenom eerf</bdo> now").text) == ("get free money now", True)


def test_the_hints_miss_nothing_in_any_mix_of_these_pages(monkeypatch):
    rng, parsed = random.Random(1), reader._parsed
    pages = [
        "".join(each[rng.choice([0, rng.randrange(len(each))]) :][: rng.randrange(20, 200)] for each in mix)
        for mix in (rng.choices(HIDDEN + SHOWN, k=rng.randint(1, 3)) for _ in range(1500))
    ]

    def unhinted(tags, elements, *_):
        return tags, elements, reader.folded(tags, elements), True, True, np.ones(len(elements), bool)

    hinted = [read_html(page) for page in pages]
    monkeypatch.setattr(reader, "_parsed", lambda *arguments: unhinted(*parsed(*arguments)))
    assert [page for page, rendered in zip(pages, hinted, strict=True) if read_html(page) != rendered] == []
