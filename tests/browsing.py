"""Fixtures for the tests that drive Chromium."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("THREEM_CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not path:
        pytest.skip("Chromium is not on the PATH; THREEM_CHROMIUM names it")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda event: faults.append(event))
        page.on("dialog", lambda dialog: dialog.type == "confirm" or faults.append(dialog.message) or dialog.dismiss())
        page.on(
            "request",
            lambda sent: re.match(r"http://127\.0\.0\.1|blob:|data:|file:", sent.url) or faults.append(sent.url),
        )
        yield page
    assert not faults
