"""The page's slow tests, for `make test-page`: a real proxy, outages, much traffic, and the demo."""

import os
import re
import signal
import subprocess

import pytest
from playwright.sync_api import expect

from spamd import sample
from tests.browser import opened
from tests.page_site import ODD, button, card, nonsense, shown, state
from tests.rig import MESSAGES, SPAMD, Server, free_port, program, wait_for

NGINX = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
  access_log off;
  client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
  uwsgi_temp_path uwsgi; scgi_temp_path scgi;
  server {{
    listen 127.0.0.1:{port} ssl;
    ssl_certificate chain.pem;
    ssl_certificate_key key.pem;
    location /spamd/ {{ proxy_pass http://127.0.0.1:{behind}/; }}
  }}
}}
"""


@pytest.fixture
def nginx(tmp_path):
    """Its address, and the port that it passes requests to."""
    port, behind = free_port(), free_port()
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out chain.pem"
    subprocess.run([program("openssl"), *request.split()], cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "nginx.conf").write_text(NGINX.format(port=port, behind=behind))
    with subprocess.Popen([program("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "error.log"]) as process:
        try:
            wait_for((tmp_path / "nginx.pid").exists)
            yield f"https://127.0.0.1:{port}/spamd", behind
        finally:
            process.terminate()


def test_behind_nginx_with_tls_while_the_daemon_is_stopped_and_started(server, start, nginx, browser):
    url, port = nginx

    def run():
        return start("", "--http", f"127.0.0.1:{port}", env={"SPAMD_HTTP_TOKEN": "t0ken"})

    daemon = run()
    server.add_many(MESSAGES, [{"id": name, "text": text} for name, text in nonsense(3).items()])
    with opened(browser, ignore_https_errors=True) as page:
        page.goto(f"{url}/#token=t0ken")
        expect(page.locator(".card")).to_have_count(3)
        first, second, third = (card(page, each) for each in shown(page))
        first.locator(".id").click()
        daemon.stop()
        button(first, "spam").click()
        expect(page.get_by_role("alert")).to_contain_text(re.compile(r"Not saved yet.*HTTP 502"))
        page.keyboard.press("j")
        page.keyboard.press("n")
        expect(state(first)).to_have_text("Saving…")
        run()
        expect(state(first)).to_contain_text("spam by admin")
        expect(page.get_by_role("alert")).to_be_empty()
        expect(state(second)).to_have_text("Waiting")
        page.keyboard.press("n")
        expect(state(second)).to_contain_text("normal by admin")
        expect(state(third)).to_have_text("Waiting")
    assert server.client.hlen("spamd:model:{default}:examples") == 2


def test_the_page_opens_by_itself_once_redis_is_back(listening, page, tmp_path):
    with Server(tmp_path) as own:
        daemon = listening(url=own.url)
        own.kill()
        page.goto(f"{daemon.url}/#token=t0ken")
        expect(page.get_by_role("alert")).to_contain_text("Redis")
        own.start()
        expect(page.get_by_text("Nothing waits")).to_be_visible()
        expect(page.get_by_role("alert")).to_be_empty()
        daemon.stop()


def test_the_queue_and_search_reach_behind_11_000_sure_messages(site, page):
    site.teach(sample.examples())
    site.send({f"w{n}": ODD + " " * n for n in range(18)})
    site.send({"first-1": "Claim your FREE $500 gift card at www.gifts.example, an okapi\nplinth"})
    for part in range(11):
        site.send({f"s{part}-{n}": f"Claim your FREE $500 gift card at www.gifts.example {n}" for n in range(1000)})
    site.open(page)
    expect(page.get_by_role("heading", level=1)).to_have_text("18 waiting as 1 card")
    for search, found in (("okapi plinth ", "first-1"), ("s0-7", "s0-7"), ("first-1", "first-1")):
        page.get_by_label("Search").fill(search)
        expect(page.locator(".card .id")).to_have_text([found])
    page.get_by_label("Show").select_option("Verdict: normal")
    expect(page.get_by_text("Nothing matches")).to_be_visible()


def test_the_web_demo(page):
    with subprocess.Popen(
        [*SPAMD, "demo", "--web"], stdout=subprocess.PIPE, text=True, env=os.environ | {"BROWSER": "true"}
    ) as demo:
        try:
            page.goto(next(found[0] for line in demo.stdout if (found := re.search(r"http://\S+", line))))
            expect(page.locator(".card .size")).to_contain_text("messages by")
            page.goto("about:blank")
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0


def test_history_adds_up(server, taught, listening):
    daemon = listening()
    server.add_many(MESSAGES, [{"text": "Claim your FREE prize"}] * 30 + [{"text": "see you at lunch"}] * 70)

    def total(name):
        return sum(period[name] for period in daemon.http.get("/v1/history?minutes=5").json())

    wait_for(lambda: total("verdicts") == 100)
    assert total("spam") == 30
