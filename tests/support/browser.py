"""Chromium, driven as a person would drive it."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.common.exceptions import JavascriptException, TimeoutException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from support import require, wait_until
from support.served import PASSWORD

PHONE = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": False}
FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
FLAGS += " --disable-component-update --disable-sync --window-size=1280,1000"


class Browser:
    def __init__(self, driver):
        self.driver, self.url = driver, ""

    def open(self, path):
        self.driver.get(self.url + path)

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def text(self, selector):
        """Empty if there is no such element, or the page is between loads."""
        try:
            return (
                self.driver.execute_script("return document.querySelector(arguments[0])?.innerText", selector)
                or ""
            )
        except (JavascriptException, TimeoutException):
            return ""

    def sees(self, selector, words):
        wait_until(lambda: words in self.text(selector))

    def submit(self, form, button="button", **fields):
        for name, value in fields.items():
            field = self.find(f"{form} [name={name}]")
            if field.tag_name == "select":
                Select(field).select_by_visible_text(value)
            else:
                field.send_keys(str(value))
        self.leave_by(self.find(f"{form} {button}").click)

    def leave_by(self, action):
        """Returns when the page that `action` leads to has loaded."""
        self.driver.execute_script("document.body.id = 'left'; window.confirm = () => true")
        action()
        wait_until(lambda: self.text("body:not(#left)"))
        wait_until(lambda: self.driver.execute_script("return document.readyState") == "complete")

    def be_a_phone(self):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", PHONE)

    def sign_in(self, name):
        self.driver.delete_all_cookies()
        self.open("/")
        self.submit("form", name=name, password=PASSWORD)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    program, driver_program = shutil.which("chromium"), shutil.which("chromedriver")
    require(None if program and driver_program else "chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    for flag in FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    downloads = tmp_path_factory.mktemp("downloads")
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    with webdriver.Chrome(options, webdriver.ChromeService(driver_program)) as driver:
        browser = Browser(driver)
        browser.downloads = downloads
        yield browser
