"""The Review view and the page's shell, in a real browser. The slow cases are in page_runs.py."""

import shlex

from playwright.sync_api import expect

from tests.browser import PHONE, opened
from tests.page_site import FIVE, ODD, button, card, nonsense, shown, state
from tests.rig import wait_for

HOSTILE = '<img src="http://127.0.0.1:9/x" onerror="document.title=1"><script>document.title=1</script> \u202egnp.exe'
BOXES = "nodes => nodes.map((node) => node.getBoundingClientRect()).map((box) => [box.x, box.y, box.right, box.bottom])"
LATENCY = """() => {
  const [real, wait] = [fetch, () => new Promise((done) => setTimeout(done, 100))];
  window.fetch = (...given) => wait().then(() => real(...given)).finally(wait);
}"""


def press(page, keys):
    for key in keys:
        page.keyboard.press(key)


def selected(page):
    return page.locator(".card[aria-current] .id")


def places(page):
    return page.locator(".card, .card .actions button").evaluate_all(BOXES)


def saved(page):
    expect(page.locator("[data-state=saving]")).to_have_count(0)


def test_keys_at_200_ms_reach_the_cards_that_were_seen_and_stop_at_the_last(site, page):
    site.send(nonsense(4))
    site.open(page)
    a, b, c, d = shown(page)
    page.evaluate(LATENCY)
    press(page, "sNsunSnn")  # capitals, as with Caps Lock
    expect(page.get_by_text("All done")).to_be_visible()
    expect(selected(page)).to_have_count(0)
    assert site.labels() == {a: "spam", b: "normal", c: "normal", d: "spam"}
    for _ in range(6):
        page.keyboard.down("u")
    saved(page)
    assert site.labels() == {a: "spam", b: "normal", c: "normal"}
    expect(selected(page)).to_have_text(d)


def test_a_key_acts_only_on_a_selected_card_in_view(site, page):
    site.send(nonsense(12))
    page.set_viewport_size({"width": 900, "height": 500})
    site.open(page)
    first = shown(page)[0]
    page.evaluate("scrollTo(0, 500)")
    press(page, "s")
    expect(page.get_by_role("status")).to_contain_text("Select a card first")
    press(page, "j")
    expect(selected(page)).to_be_in_viewport()
    page.evaluate(LATENCY)
    press(page, "jjjrs")
    expect(selected(page)).to_have_text(first)
    expect(selected(page)).to_be_in_viewport()
    press(page, ["/", "t", "1", "1", "Enter", "s"])
    expect(page.locator(".card .id")).to_have_text(["t11"])
    expect(page.get_by_label("Show").locator(":checked")).to_have_text("All messages")
    press(page, "sjn")
    expect(state(card(page, "t11"))).to_contain_text("normal by admin")
    assert site.labels() == {"t11": "normal"}
    page.get_by_label("Search").clear()
    expect(page.get_by_label("Show").locator(":checked")).to_have_text("Waiting")


def test_nothing_moves_under_the_pointer_and_a_double_click_labels_one(site, page):
    site.send(nonsense(3))
    site.open(page)
    before, second = places(page), shown(page)[1]
    box = button(card(page, second), "spam").bounding_box()
    page.mouse.dblclick(box["x"] + 9, box["y"] + 9)  # a locator would scroll first
    expect(state(card(page, second))).to_contain_text("spam by admin")
    assert (places(page), site.labels()) == (before, {second: "spam"})
    press(page, "u")
    expect(state(card(page, second))).to_have_text("Waiting")
    assert (places(page), site.labels()) == (before, {})


def test_a_group_is_one_card_one_key_and_one_undo(site, page):
    for n in range(5):
        site.send({f"c{n}": ODD + " " * n}, author=f"user{n}")
    site.open(page)
    expect(page.locator(".card .size")).to_have_text(["5 messages by 5 authors"])
    page.get_by_text("Take one out").click()
    member = page.locator(".group li").first
    member.get_by_role("button", name="normal").click()
    expect(member).to_contain_text("normal by admin")
    expect(page.locator(".size")).to_have_text("4 messages by 4 authors")
    press(page, "s")
    expect(page.locator(".group li").last).to_contain_text("spam by admin, with its group")
    expect(member).to_contain_text("normal by admin")
    assert site.waiting() == 0
    press(page, "u")
    expect(page.get_by_role("heading", level=1)).to_have_text("4 waiting as 1 card")
    assert list(site.labels().values()) == ["normal"]


def test_two_moderators_get_different_cards_and_see_each_others_labels(site, page, browser):
    site.send(nonsense(9))
    site.open(page, site.new_token("ann"))
    with opened(browser) as other:
        site.open(other, site.new_token("bob"))
        assert sorted(shown(page) + shown(other)) == sorted(nonsense(9))
        first, second, *_ = shown(page)
        press(page, "s")
        saved(page)
        before = places(page)
        for identity in (first, second):
            other.get_by_label("Search").fill(identity)
            button(card(other, identity), "normal").click()
            expect(state(card(other, identity))).to_contain_text("normal by bob")
    page.clock.fast_forward(2000)
    for identity in (first, second):
        expect(state(card(page, identity))).to_contain_text("normal by bob")
    assert places(page)[: len(before)] == before
    press(page, "su")
    expect(page.get_by_role("alert")).to_contain_text("Not saved.")
    assert site.labels() == {first: "normal", second: "normal"}


def holding_saves(page):
    """Before the page opens, since an open page's next request may still get past a new route."""
    held = []
    page.route("**/v1/feedback?", lambda route: held.append(route))
    return held


def test_a_save_that_hangs_or_fails_stops_the_keys_and_goes_through_later(site, page):
    held = holding_saves(page)
    site.send(nonsense(4))
    site.open(page)
    a, b, c, _ = shown(page)
    alert = page.get_by_role("alert")
    press(page, "sn")
    expect(state(card(page, b))).to_have_text("Saving…")
    before = places(page)
    for seconds, cause in ((2, "slow to answer"), (15, "has not answered")):
        page.clock.fast_forward(1000 * seconds)
        expect(alert).to_contain_text(cause)
        press(page, "s")
    page.clock.fast_forward(2000)
    wait_for(lambda: page.title() and len(held) == 2)
    held[1].fulfill(status=502, content_type="text/html", body="<h1>Bad Gateway</h1>")
    expect(alert).to_contain_text("HTTP 502")
    press(page, "s")
    assert (selected(page).inner_text(), places(page), site.labels()) == (c, before, {})
    page.unroute_all()
    page.clock.fast_forward(2000)
    saved(page)
    expect(alert).to_be_empty()
    assert (selected(page).inner_text(), site.labels()) == (c, {a: "spam", b: "normal"})


def test_a_label_that_is_sent_late_yields_to_a_newer_one(site, page):
    held = holding_saves(page)
    site.send(nonsense(2))
    site.open(page, site.new_token("eli"))
    a, b = shown(page)
    press(page, "ss")
    wait_for(lambda: page.title() and held)
    held[0].abort()
    expect(page.get_by_role("alert")).to_contain_text("Not saved yet")
    site.http.post("/v1/feedback", json={"id": a, "label": "normal", "model": site.model})
    page.unroute_all()
    page.clock.fast_forward(2000)
    expect(page.get_by_role("alert")).to_contain_text(f"Not saved. Meanwhile admin has labelled '{a}' normal.")
    expect(state(card(page, b))).to_contain_text("spam by eli")
    expect(state(card(page, a))).to_contain_text("normal by admin")

    page.get_by_role("link", name="Labels").click()
    expect(card(page, b)).to_be_visible()
    expect(page.get_by_role("button", name="Undo")).to_have_count(0)
    site.http.post("/v1/feedback", json={"id": b, "label": "normal", "model": site.model})
    card(page, b).get_by_role("button", name="Remove").click()
    expect(card(page, b).locator(".who")).to_contain_text("By admin")
    assert site.labels() == {a: "normal", b: "normal"}
    card(page, b).get_by_role("button", name="spam").click()
    expect(card(page, b).locator(".who")).to_contain_text("By eli")


def test_five_labels_by_touch_at_320_px_and_removing_after_a_reload(site, browser):
    site.model, identity = "five", "i" * 100
    site.send({identity: "w" * 300}, author="a" * 80)
    with opened(browser, **PHONE) as page:
        site.open(page)
        state(card(page, identity)).scroll_into_view_if_needed()
        before = places(page)
        button(card(page, identity), FIVE[3]).tap()
        expect(state(card(page, identity))).to_contain_text(FIVE[3])
        assert places(page) == before
        page.reload()
        page.get_by_label("Show").select_option("All messages")
        page.get_by_text("Why, and rules").tap()
        boxes = page.locator(":is(header, main) :is(a, button, input, select, .id, .state, #who)").evaluate_all(BOXES)
        assert all(left >= 0 and right <= 320 for left, _, right, _ in boxes)
        for n, one in enumerate(boxes):
            for two in boxes[:n]:
                assert any(min(one[k + 2], two[k + 2]) - max(one[k], two[k]) < 1 for k in (0, 1))
        button(card(page, identity), "Remove").tap()
        expect(state(card(page, identity))).to_have_text("Waiting")
    assert site.labels() == {}


def test_signing_in_and_out_and_roles(site, page):
    site.send(nonsense(2))
    site.open(page)
    press(page, "s")
    saved(page)
    page.get_by_role("button", name="Sign out").click()
    page.get_by_label("Token").fill(site.new_token("kim"))
    press(page, ["Enter"])
    expect(selected(page)).to_be_visible()
    press(page, "u")
    expect(page.get_by_role("status")).to_have_text("Nothing to undo")
    assert len(site.labels()) == 1

    page.goto(f"{site.url}/#token=50%off")
    expect(page.get_by_role("alert").first).to_have_text("That token is not right.")
    assert "token" not in page.url
    page.get_by_label("Token").fill(site.new_token("bot", "producer"))
    press(page, ["Enter"])
    expect(page.get_by_text("can only send messages")).to_be_visible()
    expect(page.get_by_role("link")).to_have_count(0)


def test_a_card_has_the_record_the_reasons_and_rules(site, page):
    site.send({"old": ODD}, author="eve")
    site.http.post("/v1/feedback", json={"id": "old", "label": "spam", "model": site.model})
    site.send({"new": "look at https://www.gifts.example/x or https://other.example"}, author="eve")
    site.open(page)
    expect(page.locator(".author")).to_have_text("eve · labelled 1 spam")
    expect(page.locator(".links li")).to_have_text(["gifts.example www.gifts.example", "other.example"])
    page.get_by_text("Why, and rules").click()
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("status")).to_have_text("Copied")
    expect(page.get_by_role("button", name="Allow eve")).to_be_visible()
    page.get_by_role("button", name="Block gifts.example").click()
    wait_for(lambda: page.title() and not site.waiting())
    page.clock.fast_forward(2000)
    expect(state(card(page, "new"))).to_have_text("spam by a rule")
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_role("status")).to_have_text("Rule removed")
    assert site.http.get("/v1/rules", params={"model": site.model}).json() == []


def test_markup_and_script_show_as_text(site, page):
    site.send({HOSTILE: HOSTILE, "copy": HOSTILE + " "}, author=HOSTILE, features={"<b>": "<i>"})
    site.open(page)
    for part in (".text", ".id", ".author", ".samples"):
        expect(page.locator(part)).to_contain_text(HOSTILE.replace("\u202e", "\ufffd"))
    expect(page.locator("main").locator("img, script, a, i")).to_have_count(0)
    assert page.title() == "spamd"
    assert "default-src 'none'" in site.http.get("/").headers["content-security-policy"]


def test_advice_for_an_empty_queue_works_when_pasted(site, page):
    site.open(page)
    send, train = page.locator(".empty code").all_inner_texts()
    assert train == f"SPAMD_PREFIX=forum spamd train comments.csv --model {site.model}"
    site.server.client.execute_command(*shlex.split(send))
    wait_for(site.waiting)
    page.clock.fast_forward(2000)
    expect(page.locator(".card .text")).to_have_text("hello")
    expect(selected(page)).to_have_count(0)


def test_paging_gives_each_message_once_and_a_reused_id_only_its_newest(site):
    for numbers in (range(120), range(120, 140)):
        site.send({str(n % 120): f"number {n}" for n in numbers})
    site.http.post("/v1/feedback", json={"id": "5", "label": "spam", "model": site.model})
    found, query = [], {"limit": 50, "model": site.model}
    while query.get("cursor", True):
        answer = site.http.get("/v1/messages", params=query).json()
        found, query["cursor"] = found + answer["messages"], answer["next"]
    assert ["".join(text for text, _ in each["text"]) for each in found] == [f"number {n}" for n in range(139, 19, -1)]
    assert [each["verdict"]["id"] for each in found if each["learnt"]] == ["5"]
