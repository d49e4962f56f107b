"""The review page over many retained messages, with traffic arriving: python -m benchmarks.page [--messages N]"""

import argparse
import shutil
import tempfile
import threading
import time
from itertools import count

from playwright.sync_api import sync_playwright

import spamd
from benchmarks.speed import corpus
from tests.rig import MESSAGES, Daemon, Server

OLDEST = "the oldest message speaks of a xylophone"
MESSAGES_A_SECOND = 200


def traffic(server, texts, stop):
    for number in count():
        server.add_many(
            MESSAGES, [{"id": f"new{number}-{n}", "text": texts[(10 * number + n) % len(texts)]} for n in range(10)]
        )
        if stop.wait(10 / MESSAGES_A_SECOND):
            return


def seconds_until(page, act, text):
    began = time.monotonic()
    act()
    page.locator(".card", has_text=text).first.wait_for()
    return time.monotonic() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=100_000)
    pairs, stop = corpus.generated("text", parser.parse_args().messages), threading.Event()
    texts = [text for text, _ in pairs]
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server, sync_playwright() as playwright:
        with spamd.Filter(server.url) as own:
            own.learn_many(pairs[:5000])
        with Daemon(
            server.url, folder, "", "--http", "127.0.0.1:0", workers=2, env={"SPAMD_HTTP_TOKEN": "t"}
        ).ready() as daemon:
            server.add_many(MESSAGES, [{"id": f"m{n}", "text": text} for n, text in enumerate([OLDEST, *texts])])
            server.drain(300)
            time.sleep(5)  # for the queue to catch up
            threading.Thread(target=traffic, args=(server, texts, stop), daemon=True).start()
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
            )
            page, url = browser.new_page(), f"http://127.0.0.1:{daemon.logged('listening')[0]['address'][1]}/#token=t"
            print(f"the first card  {seconds_until(page, lambda: page.goto(url), ''):.2f} s")
            search = page.get_by_role("searchbox")
            print(f"an id           {seconds_until(page, lambda: search.fill('m7'), texts[6][:30]):.2f} s")
            print(f"the oldest word {seconds_until(page, lambda: search.fill('xylophone'), OLDEST):.2f} s")
            stop.set()


if __name__ == "__main__":
    main()
