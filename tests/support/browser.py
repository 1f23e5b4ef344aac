"""The `chromium` fixture: a headless browser that can resolve no host name."""

import shutil

import pytest

from tests.support.prerequisites import skip_or_fail


@pytest.fixture(scope="module")
def chromium():
    from selenium import webdriver  # Deferred: few tests need it.

    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        skip_or_fail("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    for flag in ("headless=new", "no-sandbox", "disable-dev-shm-usage", "window-size=1300,1000"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser
