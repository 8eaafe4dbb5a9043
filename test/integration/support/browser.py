"""The page in headless Chromium.

    browser.open(web, "#pools")
    browser.texts("tbody tr"); browser.click("#tab-queries"); browser.wait_for("#count", "3 of 3")
"""
import shutil

from selenium import webdriver
from selenium.common.exceptions import NoSuchElementException
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from .system import IS_ROOT, wait_until

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --no-proxy-server
    --disable-component-update --disable-sync --disable-dev-shm-usage""".split()
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


class Browser:
    def __init__(self, profile):
        program, driver = shutil.which("chromium"), shutil.which("chromedriver")
        assert program and driver, "the packages chromium and chromium-driver are not installed"
        options = webdriver.ChromeOptions()
        options.binary_location = program
        for flag in [*FLAGS, ONLY_LOOPBACK, f"--user-data-dir={profile}", *["--no-sandbox"] * IS_ROOT]:
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        self.driver = webdriver.Chrome(service=Service(driver), options=options)
        self.script = self.driver.execute_script

    def close(self):
        self.driver.quit()

    def resize(self, width, height, scale=1):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": scale, "mobile": width < 700})

    def open(self, web, fragment=""):
        """Logs in as the stats user, at a desktop's size."""
        self.driver.get("about:blank")
        self.complaints()
        self.resize(1440, 900)
        self.driver.get(f"http://app:{web.pooler.passwords['app']}@{web.address}/{fragment}")
        self.wait_for("#count", " of ")

    def texts(self, selector):
        """The text of each element that is displayed."""
        return self.script("return [...document.querySelectorAll(arguments[0])]"
                           ".filter(node => node.checkVisibility()).map(node => node.textContent)", selector)

    def wait_for(self, selector, text):
        wait_until(lambda: any(text in found for found in self.texts(selector)), f"{selector} shows {text!r}")

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def click(self, selector):
        """Waits for the element to appear."""
        def clicked():
            try:
                self.find(selector).click()
            except NoSuchElementException:
                return False
            return True
        wait_until(clicked, f"{selector} is clicked")

    def complaints(self):
        """Script errors, refused loads and policy violations since the last call."""
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["level"] == "SEVERE"]
