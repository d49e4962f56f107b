"""What a reader sees of HTML."""

import pytest

from spamd.message.document import read
from spamd.message.html import read_html
from tests.test_mail import part


def test_html_gives_what_is_seen_its_links_and_its_hidden_text():
    html = b"""<style>p {color: red}</style><table><tr><td>Buy</td><td>vi<!-- x --><b>ag</b><span
        style="DISPLAY: none">zz<span>padding</span></span>ra&nbsp;&amp; <a title="a>b" href='http://pills.example/x'>more</a>
        <div style="font-size:0"><p style="font-size:14px">shown</p></div>"""
    document = read(None, part("Content-Type: text/html", html))
    assert document.text == "Buy viagra & more shown"
    assert "link: http://pills.example/x" in document.envelope
    assert "hidden: zzpadding" in document.envelope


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
