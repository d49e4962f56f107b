"""The review page in a real browser, and the endpoints behind it."""

import os
import re
import signal
import subprocess

import pytest
from playwright.sync_api import expect

from spamd import Message
from tests.rig import MESSAGES, SPAMD, wait_for

NEW = "zorp blat quux, a free lunch"
HOSTILE = '<img src="http://127.0.0.1:9/x" onerror="document.title=1"><script>document.title=1</script> \u202egnp.exe'


@pytest.fixture
def daemon(taught, listening):
    return listening()


def examples(server):
    return server.client.hlen("spamd:model:{default}:examples")


def test_sign_in_label_see_the_change_and_undo(server, daemon, page):
    before, counts = server.ask(MESSAGES, id="new", text=NEW), server.counts()
    server.ask(MESSAGES, text="see you at the meeting tomorrow, I will be late")
    page.goto(daemon.url)
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("That token is not right.")
    page.get_by_label("Token").fill("t0ken")
    page.keyboard.press("Enter")
    first, second = page.locator(".card").nth(0), page.locator(".card").nth(1)
    expect(first).to_contain_text(NEW)  # older, but unsure
    expect(first.locator("mark.spam")).to_contain_text(["free"])

    second.get_by_role("button", name="spam").focus()
    expect(second).to_have_attribute("aria-current", "true")
    page.keyboard.press("k")
    page.keyboard.press("s")
    expect(first.get_by_role("button", name="spam")).to_have_attribute("aria-pressed", "true")
    expect(second).to_have_attribute("aria-current", "true")
    assert (before["unsure"], examples(server)) == ("1", 61)
    assert float(server.ask(MESSAGES, text=NEW)["score"]) > float(before["score"]) + 2
    other_tab = page.context.browser.new_page()
    other_tab.goto(f"{daemon.url}/#token=t0ken")
    other_tab.get_by_role("link", name="Overview").click()
    expect(other_tab.locator(".panel", has_text="Examples").locator(".score")).to_have_text(["31", "30"])
    other_tab.close()

    for key in "knu":
        page.keyboard.press(key)
    expect(page.get_by_role("status")).to_have_text("Back to spam")
    page.keyboard.press("u")
    expect(page.get_by_role("status")).to_have_text("Label taken back")
    assert server.counts() == counts
    assert server.ask(MESSAGES, text=NEW)["score"] == before["score"]


def test_markup_and_script_show_as_text(server, daemon, page):
    server.ask(MESSAGES, id=HOSTILE, text=HOSTILE, features='{"<b>": "<i>"}')
    server.ask(
        MESSAGES,
        mail=f"From: {HOSTILE}\nSubject: {HOSTILE}\nContent-Type: text/html\n\n<a href='http://a.example'>&lt;u&gt;</a>",
    )
    server.ask(MESSAGES, id=HOSTILE, text="a", model=HOSTILE)
    page.goto(f"{daemon.url}/#token=t0ken")
    shown = HOSTILE.replace("\u202e", "\ufffd")
    for part in (".text", ".subject", ".sender", ".id"):
        expect(page.locator(part, has_text=shown)).to_have_count(1)
    expect(page.locator("main").locator("img, script, a, b, i, u")).to_have_count(0)
    assert "token" not in page.url
    page.get_by_role("link", name="Overview").click()
    expect(page.locator(".rejects")).to_contain_text(shown)
    assert page.title() == "spamd"
    assert "default-src 'none'" in daemon.http.get("/").headers["content-security-policy"]


def test_filters(server, daemon, page):
    for text in ("Claim your FREE prize at www.gifts.example", "See you at LUNCH", "明天下午一起吃饭吧"):
        server.ask(MESSAGES, text=text)
    page.goto(f"{daemon.url}/#token=t0ken")
    expect(page.locator(".card")).to_have_count(3)
    page.keyboard.press("/")
    page.keyboard.type("lunch")
    expect(page.locator(".card .text")).to_have_text(["See you at LUNCH"])
    page.get_by_label("Verdict").select_option("spam")
    expect(page.get_by_text("Nothing matches")).to_be_visible()
    assert examples(server) == 60  # typing an n in the search box labels nothing


def test_try_keeps_nothing(server, daemon, page):
    page.goto(f"{daemon.url}/#token=t0ken")
    page.get_by_role("link", name="Try").click()
    page.get_by_label("Message").fill("免费领取红包")
    expect(page.locator(".badge")).to_contain_text("spam")
    page.locator("input[type=file]").set_input_files(
        {"name": "a.eml", "mimeType": "", "buffer": b"From: ann\nSubject: lunch\n\nsee you"}
    )
    expect(page.locator(".sender")).to_have_text("ann")
    assert not server.client.exists("spamd:verdicts", "spamd:scored")


def test_an_empty_model_says_what_to_do(listening, page):
    page.goto(f"{listening().url}/#token=t0ken")
    expect(page.get_by_text("No messages yet")).to_be_visible()
    page.get_by_role("link", name="Overview").click()
    expect(page.get_by_text("spamd train comments.csv")).to_be_visible()


def test_the_web_demo(page):
    with subprocess.Popen(
        [*SPAMD, "demo", "--web"], stdout=subprocess.PIPE, text=True, env=os.environ | {"BROWSER": "true"}
    ) as demo:
        try:
            page.goto(next(found[0] for line in demo.stdout if (found := re.search(r"http://\S+", line))))
            expect(page.locator(".card").nth(10)).to_be_attached()
            page.goto("about:blank")
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0


def test_paging_gives_each_message_once_and_a_reused_id_only_its_newest(server, daemon, taught):
    server.add_many(MESSAGES, [{"id": n % 600, "text": f"number {n}"} for n in range(700)])
    server.drain()
    taught.learn(Message(id="5"), "spam")
    found, query = [], {"limit": 170}
    while query.get("cursor", True):
        answer = daemon.http.get("/v1/messages", params=query).json()
        found, query["cursor"] = found + answer["messages"], answer["next"]
    assert ["".join(text for text, _ in each["text"]) for each in found] == [f"number {n}" for n in range(699, 99, -1)]
    assert [each["verdict"]["id"] for each in found if each["learnt"]] == ["5"]


def test_history_adds_up(server, daemon):
    server.add_many(MESSAGES, [{"text": "Claim your FREE prize"}] * 30 + [{"text": "see you at lunch"}] * 70)

    def total(name):
        return sum(period[name] for period in daemon.http.get("/v1/history?minutes=5").json())

    wait_for(lambda: total("verdicts") == 100)
    assert total("spam") == 30
