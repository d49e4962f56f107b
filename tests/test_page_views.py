"""Labels, Rules, Overview and Try in a real browser, and how a message is shown."""

import json
import shlex
from email.message import EmailMessage

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from spamd import Message, sample
from tests.browser import PHONE, opened
from tests.page_site import FIVE, PREFIX
from tests.rig import wait_for

MESSAGES, REJECTS = f"{PREFIX}:messages", f"{PREFIX}:rejects"
ARABIC, HEBREW = "مرحبا بكم في المتجر", "שלום לכולם וברוכים הבאים"
LEFT_EDGES = """(node, words) => words.map((word) => {
  const walker = document.createTreeWalker(node, NodeFilter.SHOW_TEXT), range = new Range();
  while (!walker.nextNode().data.includes(word));
  const at = walker.currentNode.data.indexOf(word);
  range.setStart(walker.currentNode, at);
  range.setEnd(walker.currentNode, at + word.length);
  return range.getBoundingClientRect().left;
})"""


def panel(page, title):
    return page.locator(".panel", has=page.get_by_role("heading", name=title))


def left_to_right(locator, *words):
    return [word for _, word in sorted(zip(locator.evaluate(LEFT_EDGES, words), words, strict=True))]


def mail():
    message = EmailMessage()
    message["From"], message["Subject"] = "Bank <help@bank.example>", "Your invoice"
    link = f"http://bank.example.{'secure-' * 8}login.evil.example/pay"
    message.set_content(f"<p>Dear customer,</p><p>Pay at <a href='{link}'>bank.example</a></p>", subtype="html")
    for name in ("invoice.pdf.exe", "photo\u202egnp.exe", "חשבון.קובץ.exe"):
        message.add_attachment(b"MZ", maintype="application", subtype="octet-stream", filename=name)
    return message.as_bytes()


def open_mail(page):
    page.locator("input[type=file]").set_input_files({"name": "a.eml", "mimeType": "", "buffer": mail()})
    expect(page.locator(".subject")).to_have_text("Your invoice")


def test_labels_are_listed_found_changed_and_removed(site, page):
    def stored():
        found = site.http.get(f"/v1/labels?model={site.model}&by=lee").json()["labels"]
        return [(each["label"], each["time"]) for each in found]

    site.teach([(Message("Claim your FREE prize now, you won cash", id="1"), "normal")], "lee")
    site.teach(sample.examples(), "kim")
    before = stored()
    site.visit(page, "labels")
    rows = page.locator(".labels > li")
    expect(rows).to_have_count(25)
    expect(rows.first).to_contain_text("The model says spam")
    expect(rows.first.locator(".who")).to_have_text("By lee just now")
    for count in (50, 61):
        page.get_by_text("Show more").click()
        expect(rows).to_have_count(count)
    expect(page.get_by_text("Show more")).to_have_count(0)

    for button, who in (("spam", "By admin"), ("Remove", "Label removed")):
        rows.first.get_by_role("button", name=button).click()
        expect(rows.first.locator(".who")).to_contain_text(who)
        assert stored() == []
        rows.first.get_by_role("button", name="Undo").click()
        expect(rows.first.locator(".who")).to_contain_text("By lee")
        expect(rows.first.get_by_role("button", pressed=True)).to_have_text("normal")
        assert stored() == before

    page.get_by_label("Search").fill("now, you won cash ")
    expect(rows).to_have_count(1)
    page.get_by_label("Labelled by").fill("kim")
    expect(page.get_by_text("Nothing matches")).to_be_visible()


def test_rules_among_ten_thousand(site, page):
    site.cli("block", "--model", site.model, "--author", "-", input="\n".join(f"bot{n}x" for n in range(10_000)))
    site.visit(page, "rules")
    rows, value = page.locator(".rules li"), page.get_by_label("Value")
    expect(page.get_by_role("heading", name="10,000 rules")).to_be_visible()
    expect(rows).to_have_count(50)
    value.fill("https://Gifts.example/win")
    value.press("Enter")
    expect(rows.first).to_contain_text("blockgifts.exampledomain · by admin")
    page.get_by_label("Kind").select_option("phrase")
    value.fill("!!!")
    value.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("A phrase needs a letter")
    expect(value).to_have_value("!!!")

    page.get_by_label("Search rules").fill("BOT7777x")
    expect(rows).to_have_count(1)
    rows.get_by_role("button").click()
    expect(page.get_by_text("Nothing matches")).to_be_visible()
    assert "bot7777x" not in site.http.get(f"/v1/rules?model={site.model}").text
    page.get_by_role("button", name="Undo").click()
    expect(rows).to_have_count(1)
    page.get_by_label("Model").select_option("topics")
    expect(page.get_by_text("nothing to allow or block")).to_be_visible()
    expect(value).to_be_hidden()


def test_the_overview_counts_and_refreshes(site, page):
    def top():
        found = json.loads(site.cli("top", "--model", site.model, "--json"))["labels"]["spam"]
        return [each["name"] for each in found][:2]

    site.server.client.delete(REJECTS)
    site.teach([("prize prize", "spam"), ("lunch", "normal")])
    site.server.add_many(MESSAGES, [{"text": f"hello {n}", "model": site.model} for n in range(10)])
    site.server.add(MESSAGES, id="first", text="a", model="unknown")
    wait_for(lambda: sum(each["verdicts"] for each in site.http.get(f"/v1/history?model={site.model}").json()) == 10)
    page.clock.install()
    site.visit(page, "overview")
    page.get_by_label("Period").select_option("5")
    expect(panel(page, "Messages a minute").locator("strong")).to_have_text("2")
    expect(page.locator(".rejects .id")).to_contain_text(["first"])
    words = panel(page, "Strongest words for spam").locator(".hostile")
    expect(words.first).to_have_text(top()[0])

    site.server.client.delete(REJECTS)
    site.server.add(MESSAGES, id="second", text="a", model="unknown")
    site.teach([(f"jackpot {word}", "spam") for word in ("today", "tonight", "again", "here")])
    wait_for(lambda: site.server.client.xlen(REJECTS))
    page.clock.fast_forward(15_000)
    expect(page.locator(".rejects .id")).to_contain_text(["second"])
    expect(words.first).to_have_text("jackpot")
    assert words.all_text_contents()[:2] == top()


def test_a_moderator_sees_the_trend_and_no_rejects(site, page):
    def month(route):
        days = route.fetch().json()
        for n, day in enumerate(days):
            day |= {"verdicts": 100, "sure": 50, "decided": 10, "waited_seconds": 6000}
            day |= {"automatic": 90, "overruled": 2} if n >= 23 else {"automatic": 70, "overruled": 1}
        route.fulfill(json=days)

    page.route("**/v1/days*", month)
    site.visit(page, "overview", token=site.new_token("max"))
    expect(page.locator(".trends strong")).to_have_text(["90%", "4%", "10 min"])
    remarks = ["Better in the last 7 days. Before, it was 70%.", "Worse in", "The same in"]
    expect(page.locator(".trends .note")).to_contain_text(remarks)
    assert "reject" not in page.locator("body").inner_text().lower()


def test_advice_works_when_pasted_and_screens_fit_the_model(site, page):
    def paste(text):
        prefix, program, *arguments = shlex.split(text)
        assert (prefix, program) == ("SPAMD_PREFIX=forum", "spamd")
        site.cli(*arguments)

    site.teach([(f"all about {label}", label) for label in FIVE], model="topics")
    site.model = "empty"
    site.visit(page, "overview")
    commands = panel(page, "needs examples").locator("code")
    expect(commands.first).to_have_text("SPAMD_PREFIX=forum spamd train comments.csv --model empty")
    paste(commands.last.inner_text())
    page.get_by_label("Model").select_option("table")
    expect(commands.last).to_contain_text("--features")
    paste(commands.last.inner_text())
    models = site.http.get("/v1/status").json()["models"]
    assert (models["empty"]["examples"]["it's junk"], models["table"]["examples"]["-1"]) == (1, 1)

    page.get_by_label("Model").select_option("topics")
    expect(panel(page, "Strongest words")).to_have_count(5)
    expect(panel(page, "Examples").locator("li")).to_have_count(5)
    expect(panel(page, "Spam")).to_have_count(0)

    site.teach([(Message(features={"country": "FR"}), "+1")], model="table")
    page.get_by_role("link", name="Try").click()
    page.get_by_label("Model").select_option("table")
    for typed, shown in (("country = FR", "+1"), ('{"country": "NZ"}', "-1")):
        page.get_by_label("Features").fill(typed)
        wait_for(lambda shown=shown: page.locator(".badge").inner_text().rstrip("?") == shown)
    page.get_by_label("Features").fill("country")
    expect(page.get_by_text("Write each feature on its own line")).to_be_visible()


def test_try_drops_its_verdict_on_a_failure_and_recovers(site, page):
    site.teach(sample.examples())
    page.clock.install()
    page.route("**/unused", lambda route: route.abort())  # an open page's next request may get past its first route
    site.visit(page, "try")
    page.get_by_label("Message").fill("Claim your FREE prize")
    expect(page.locator(".badge")).to_contain_text("spam")
    page.route("**/v1/explain*", lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"))
    page.get_by_label("Message").fill("see you at lunch")
    expect(page.get_by_text("HTTP 502")).to_be_visible()
    expect(page.locator(".badge")).to_have_count(0)
    page.unroute("**/v1/explain*")
    page.clock.fast_forward(2000)
    expect(page.locator(".badge")).to_contain_text("normal")


def test_a_message_shows_as_its_reader_sees_it(site, page):
    site.visit(page, "try")
    lines = [f"\u200f{ARABIC} \u202a+971 50 123 4567\u202c", f"iPhone {HEBREW}", "He said שלום and left"]
    lines += [f"\u2067\u202b{ARABIC}", "open photo\u202egnp.exe now"]
    page.get_by_label("Message").fill("\n".join(lines))
    shown = page.locator(".text p")
    expect(shown).to_have_count(5)
    assert "\ufffd" not in "".join(shown.all_text_contents()[:4])
    assert left_to_right(shown.nth(0), "971", "123", "4567", "مرحبا") == ["971", "123", "4567", "مرحبا"]
    assert left_to_right(shown.nth(1), "iPhone", "שלום") == ["שלום", "iPhone"]
    assert left_to_right(shown.nth(2), "said", "שלום", "left") == ["said", "שלום", "left"]
    assert left_to_right(shown.nth(4), "photo", "gnp", "exe", "now") == ["photo", "gnp", "exe", "now"]

    open_mail(page)
    expect(shown).to_have_text(["Dear customer,", "Pay at bank.example"])
    expect(page.locator(".links b")).to_contain_text(["evil.example"])
    files = page.locator(".attachments li")
    expect(files).to_have_text(["invoice.pdf.exe", "photo\ufffdgnp.exe", "חשבון.קובץ.exe"])
    assert left_to_right(files.last, "חשבון", "קובץ", "exe") == ["חשבון", "קובץ", "exe"]
    expect(page.locator("main a")).to_have_count(0)


def test_every_screen_fits_a_phone_and_passes_axe_in_both_schemes(site, browser):
    faults = []

    def check(screen, ready):
        expect(page.locator(ready).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 320, screen
        # Only the contrast depends on the scheme.
        for scheme, options in (("light", {}), ("dark", {"runOnly": ["color-contrast", "link-in-text-block"]})):
            page.emulate_media(color_scheme=scheme)
            found = page.evaluate("(options) => axe.run(options)", options | {"resultTypes": ["violations"]})
            serious = [each for each in found["violations"] if each["impact"] in ("serious", "critical")]
            faults.extend((screen, scheme, each["id"], each["nodes"][0]["html"]) for each in serious)

    site.model = "default"
    site.teach(sample.examples(), "kim")
    site.cli("block", "--domain", f"{'long-' * 12}a.example")
    site.cli("allow", "--author", "ann")
    site.server.add_many(MESSAGES, [{"text": "zorp blat quux, a free lunch", "author": name} for name in "ab"])
    site.server.add(MESSAGES, id="x" * 200, text="a", model="unknown")
    with opened(browser, **PHONE) as page:
        page.goto(site.url)
        page.evaluate(Axe().axe_script)  # a script element would be against the page's policy
        check("sign-in", ".sign-in")
        page.get_by_label("Token").fill("t0ken")
        page.keyboard.press("Enter")
        page.get_by_label("Model").select_option("default")
        for folded in ("Take one out", "Why, and rules"):
            page.get_by_text(folded).first.tap()
        check("Review", ".card .reasons")
        for view, ready in (("Labels", ".labels li"), ("Rules", ".rules li"), ("Overview", ".bars .spam ~ .score")):
            page.get_by_role("link", name=view).tap()
            check(view, ready)
        page.get_by_role("link", name="Try").tap()
        open_mail(page)
        check("Try", ".reasons")
    assert faults == []
