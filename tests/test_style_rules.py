"""The CSS code gets only the elements and rules that may matter, and gives what it would with all of them."""

import random

import numpy as np
import pytest

from spamd.message import html as reader
from spamd.message.css import page
from spamd.message.css.selectors import Element
from spamd.message.html import read_html

SELECTORS = r"""p div a td * body html :root .a .B #c .k p.a .a.b [class=a] [class~="b"] [title] [title^=z]
    [title="z,]"] :not(.a) :is(.a,#c) a:hover a:link p::before p:first-child .\61 ./**/a .é
    .absent :nonsense *|p""".split()
DECLARATIONS = """color:#fff color:#000 color:fff color:red!important color:inherit background:#000 background:#fff
    background:red background:none background:url(a;b{.png) background:url("a}") display:none display:block
    display:inline font-size:0 font-size:12px height:0 overflow:hidden --v:#fff color:var(--v) x:y a{b:c}""".split()
STRAY = r"""; } { ( ) [ ] " ' /* */ \ <!-- --> @ @import @x{ url( , @media{ @media/**/print{""".split()
ATTRIBUTES = """class=a class=b class='b\ta' class=&#97; class=\u212a class=é id=c title=z title='z,]' href=x
    style=color:#fff style=background:#000 style=overflow:hidden style=background:none""".split(" ")
TAGS = "p|div|a|b|table><tr><td|table bgcolor=black><tr><td|font color=white".split("|")


def random_page(rng):
    def rule():
        selector = "".join(rng.choice(SELECTORS) + rng.choice(" ,,>+") for _ in range(rng.choice([1, 1, 2, 3])))[:-1]
        own = f"{selector}{{{';'.join(rng.choices(DECLARATIONS, k=rng.randint(1, 2)))}}}"
        at = rng.randrange(len(own))
        return rng.choice([own] * 6 + [f"@media screen{{{own}}}", own[:at] + rng.choice(STRAY) + own[at:]])

    def element(n):
        tag = rng.choice(TAGS)
        return f"<{tag} {rng.choice(ATTRIBUTES)}>w{n} " + rng.choice(["", f"</{tag.split()[0]}>"])

    start = rng.choice(["", "<!doctype html>"]) + rng.choice(["", "<body class=a>", "<body bgcolor=black text=white>"])
    sheet = "".join(rule() for _ in range(rng.randint(1, 4)))
    return f"{start}<style>{sheet}</style>" + "".join(map(element, range(rng.randint(1, 5))))


def test_no_rule_or_element_that_matters_is_passed_over(monkeypatch):
    rng = random.Random(1)
    pages = [random_page(rng) for _ in range(1500)]
    chosen = [read_html(each) for each in pages]
    monkeypatch.setattr(reader, "suspects", lambda codes, tags, elements, *_: np.ones(len(elements), bool))
    monkeypatch.setattr(page, "idle_rules", lambda *_: np.empty(0, int))
    monkeypatch.setattr(page, "Element", lambda *fields: Element(*fields[:-1], above=-1))
    assert [each for each, rendered in zip(pages, chosen, strict=True) if read_html(each) != rendered] == []


@pytest.mark.parametrize("selector", [".a p", ".a>p", ".a b+p", "i+.a p", "i~div.a>b~p", "BODY .A p"])
def test_a_rule_reaches_what_is_below_its_ancestors(selector):
    assert read_html(f"<style>{selector}{{display:none}}</style><i></i><div class=a><b>seen</b><p>not").text == "seen"


def test_a_long_newsletter_with_many_rules_is_read_whole():
    sheet = "".join(f".c{n} td{{display:{'block' if n else 'none'}}}" for n in range(20))
    rows = "".join(f"<div><div><table class=c{n % 20}><tr><td>w{n % 20}</table></div></div>" for n in range(800))
    rendered = read_html(f"<style>{sheet}</style>{rows}")
    assert (rendered.is_cut, rendered.hidden.split()) == (False, ["w0"] * 40)


@pytest.mark.parametrize(
    "sheet",
    [
        "a:hover{color:#fff}",
        ".absent p{display:none}",
        "@font-face{font-family:'\\@a'}",
        ".head{background:#000}.head{margin:0}p{color:#111 !important}",
        "p{color:333333}",
    ],
)
def test_a_sheet_that_can_hide_nothing_is_not_parsed(monkeypatch, sheet):
    monkeypatch.delattr(page, "apply_styles")
    assert read_html(f"<style>{sheet}</style><div class=head></div><p>seen <a href=x>too</a>").text == "seen too"
