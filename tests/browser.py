"""A real browser for the page's tests: Debian's Chromium, or the Firefox program that TEST_FIREFOX names."""

import os
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.rig import program

QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
# The first two are hidden pages that cost a third of a tab's time. This replaces Playwright's list, hence the others.
DISABLED = (
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess,"
    "AimEnabled,AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,HttpsUpgrades,LensOverlay,"
    "HttpsFirstBalancedModeAutoEnable,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,"
    "PreconnectToSearch"
)
FIREFOX = os.environ.get("TEST_FIREFOX")
PHONE = {"viewport": {"width": 320, "height": 640}, "has_touch": True}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        if FIREFOX:
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=FIREFOX)
        else:
            yield playwright.chromium.launch(executable_path=program("chromium"), args=[*QUIET.split(), DISABLED])


@contextmanager
def opened(browser, **options):
    """A tab that fails the test on any script error, policy violation, or request to another host."""
    expect.set_options(timeout=20_000)
    page, faults, hosts = browser.new_page(**options), [], set()

    def logged(line):
        # The browser also logs each failed request, which tests cause on purpose.
        if line.type == "error" and not line.text.startswith("Failed to load resource"):
            faults.append(line.text)

    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", logged)
    page.on("request", lambda request: hosts.add(request.url.split("/")[2]))
    page.on("response", lambda response: response.status == 404 and faults.append(response.url))
    try:
        yield page
    finally:
        page.close()
    assert (faults, len(hosts)) == ([], 1)


@pytest.fixture
def page(browser):
    with opened(browser) as page:
        yield page
