"""The fixture for the tests that drive Firefox. They are marked `firefox`, and `make test-firefox` runs them."""

import shutil

import pytest

PATIENCE = 60  # Seconds. Other tests share the cores.


def _program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.fail(f"{names[0]} is not on PATH")


class Firefox:
    """The few things that the tests ask of a page. `driver` is Selenium's, for the rest."""

    def __init__(self, driver):
        self.driver = driver

    def evaluate(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def until(self, expression):
        """Waits for a JavaScript expression to be true, and returns its value."""
        from selenium.common.exceptions import JavascriptException
        from selenium.webdriver.support.wait import WebDriverWait

        wait = WebDriverWait(self.driver, PATIENCE, poll_frequency=0.05, ignored_exceptions=[JavascriptException])
        return wait.until(lambda _: self.evaluate(expression), f"never true: {expression}")

    def find(self, selector):
        return self.until(f"document.querySelector({selector!r})")

    def wait_for_text(self, selector, text):
        self.until(f"document.querySelector({selector!r}).innerText.includes({text!r})")

    def type(self, text):
        """Types wherever the focus is."""
        from selenium.webdriver import ActionChains

        ActionChains(self.driver).send_keys(text).perform()

    def press(self, name):
        """Presses a key, such as "Escape" or "Arrow_Left"."""
        from selenium.webdriver import Keys

        self.type(getattr(Keys, name.upper()))


@pytest.fixture(scope="session")
def firefox_driver():
    # Selenium is imported late, because `make test` does not install it.
    from selenium import webdriver

    options = webdriver.FirefoxOptions()
    options.binary_location = _program("firefox-esr", "firefox")
    options.add_argument("--headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(_program("geckodriver"))) as driver:
        yield driver


@pytest.fixture
def firefox(firefox_driver):
    """A new tab, with a history of its own."""
    first_tab = firefox_driver.current_window_handle
    firefox_driver.switch_to.new_window("tab")
    firefox_driver.set_window_size(1280, 800)
    yield Firefox(firefox_driver)
    for tab in set(firefox_driver.window_handles) - {first_tab}:
        firefox_driver.switch_to.window(tab)
        firefox_driver.close()
    firefox_driver.switch_to.window(first_tab)
