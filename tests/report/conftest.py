import shutil

import pytest
from playwright.sync_api import sync_playwright

BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="module")
def browser():
    if not (path := next(filter(None, map(shutil.which, BROWSERS)), None)):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture
def browse(browser):
    """Opens a report folder's page. Any error in its script, or request, fails the test."""
    trouble = []
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:

        def browse(folder, hash="", width=1280):
            tab = context.new_page()
            tab.set_viewport_size({"width": width, "height": 700})
            tab.on("pageerror", lambda error: trouble.append(error))
            tab.on("request", lambda asked: "index.html" in asked.url or trouble.append(asked))
            tab.goto((folder / "index.html").resolve().as_uri() + hash)
            return tab

        yield browse
    assert trouble == []
