"""The page's main flow in Firefox. Playwright cannot drive a stock build, so this goes through Selenium."""

import shutil

import pytest
from axe_playwright_python.sync_playwright import Axe
from chat_server import says
from PIL import Image
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait
from serving import served

from threem.serving.batcher import Batcher
from threem.writers.sources import find_source


@pytest.fixture
def firefox(monkeypatch):
    program, driver = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    if not (program and driver):
        pytest.skip("Firefox and geckodriver are not both on the PATH")
    monkeypatch.setenv("no_proxy", "localhost,127.0.0.1")
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
        yield browser


def test_a_photo_is_previewed_captioned_picked_and_kept_and_axe_finds_nothing(firefox, server, tmp_path):
    def shown(path):
        return WebDriverWait(firefox, 60).until(
            lambda _: next((one for one in firefox.find_elements(By.XPATH, path) if one.is_displayed()), None)
        )

    server.replies = [lambda asked: says(f"Seed {asked.body['seed']}.")]
    Image.new("RGB", (200, 100)).save(tmp_path / "a.tif")
    with served(Batcher({"big": find_source("big", server.url)}, "auto", "auto")) as url:
        firefox.get(url)
        shown("//*[@id='drop']")
        firefox.find_element(By.ID, "files").send_keys(str(tmp_path / "a.tif"))
        shown("(//button[.='Choose…'])[1]").click()
        choice = shown("//*[@class='choices']/button[2]")
        picked = choice.text
        choice.click()
        firefox.refresh()
        assert shown("//article//textarea").get_property("value") == picked != "Seed 0."
        WebDriverWait(firefox, 60).until(lambda _: shown("//img").get_property("naturalWidth") == 200)
        audit = (
            f"{Axe().axe_script}; window.axe.run().then((found) => arguments[0](found.violations.map((one) => one.id)))"
        )
        assert firefox.execute_async_script(audit) == []
