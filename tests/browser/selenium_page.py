"""User actions for Selenium, performed with the driver's pointer and key events."""

from selenium.common.exceptions import (
    ElementNotInteractableException,
    StaleElementReferenceException,
    TimeoutException,
)
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.mouse_button import MouseButton
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from tests.browser.actions import SELECT_TEXT_SCRIPT

TIMEOUT_SECONDS = 60
FIND_SCRIPT = """const [selector, text] = arguments;
  return [...document.querySelectorAll(selector)]
    .find((element) => element.checkVisibility() && element.textContent.includes(text));"""
# Toasts are recorded, because one can disappear between two polls on a loaded machine.
RECORD_EVENTS_SCRIPT = """const pageErrors = window.pageErrors = [], toastTexts = window.toastTexts = [];
  new MutationObserver((records) => {
    for (const {addedNodes} of records) for (const toast of addedNodes) toastTexts.push(toast.textContent);
  }).observe(document.querySelector("#toasts"), {childList: true});
  addEventListener("error", (event) => pageErrors.push(event.message));
  addEventListener("unhandledrejection", (event) => pageErrors.push(`${event.reason}`));
  addEventListener("securitypolicyviolation", (event) => pageErrors.push(event.violatedDirective));"""


class SeleniumPage:
    def __init__(self, driver, base_url):
        self.driver, self.base_url = driver, base_url

    def open_path(self, path):
        self.driver.get(self.base_url + path)
        self.driver.execute_script(RECORD_EVENTS_SCRIPT)

    def get_errors(self):
        """Return the script errors and policy violations since the page loaded."""
        return self.evaluate_script("window.pageErrors")

    def get_toasts(self):
        """Return the text of each toast since the page loaded."""
        return self.evaluate_script("window.toastTexts")

    def evaluate_script(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def wait_until(self, condition, description):
        """Return the first truthy result of `condition`. It is retried if its element is replaced."""
        ignored_errors = (StaleElementReferenceException, ElementNotInteractableException)
        wait = WebDriverWait(self.driver, TIMEOUT_SECONDS, 0.05, ignored_errors)
        try:
            return wait.until(lambda _driver: condition(), description)
        except TimeoutException as error:
            error.add_note(f"Errors: {self.get_errors()}. Toasts: {self.get_toasts()}.")
            raise

    def find_element(self, selector, text=""):
        """Return the first visible match of `selector` that contains `text`, or None."""
        return self.driver.execute_script(FIND_SCRIPT, selector, text)

    def wait_for_element(self, selector, text=""):
        description = f"no visible {selector!r} contains {text!r}"
        return self.wait_until(lambda: self.find_element(selector, text), description)

    def wait_for_absence(self, selector):
        self.wait_until(lambda: not self.find_element(selector), f"{selector!r} is still visible")

    def click_element(self, selector, text=""):
        def try_click():
            element = self.find_element(selector, text)
            if element:
                # A row's actions are transparent until the pointer is over the row.
                self.evaluate_script("arguments[0].scrollIntoView({block: 'nearest'})", element)
                ActionChains(self.driver, duration=0).move_to_element(element).perform()
                element.click()
            return element

        self.wait_until(try_click, f"no clickable {selector!r} contains {text!r}")

    def click_point(self, x, y):
        chain = ActionChains(self.driver, duration=0)
        chain.w3c_actions.pointer_action.move_to_location(x, y).click()
        chain.perform()

    def open_context_menu(self, x, y):
        """Press the right button at (`x`, `y`). In WebKit, no pointer action may follow.

        WebKitWebDriver sends the release of the right button as one of the left button, which
        clears the selection and leaves the right button pressed. So only Firefox releases it.
        """
        chain = ActionChains(self.driver, duration=0)
        pointer = chain.w3c_actions.pointer_action
        pointer.move_to_location(x, y).pointer_down(MouseButton.RIGHT)
        if self.driver.name == "firefox":
            pointer.pointer_up(MouseButton.RIGHT)
        chain.perform()

    def select_text(self, start_text, end_text):
        """Select from `start_text` through `end_text`, and return a point inside the selection."""
        transcript = self.driver.find_element(By.ID, "transcript")
        return self.evaluate_script(
            f"({SELECT_TEXT_SCRIPT})(arguments)", transcript, start_text, end_text, 0
        )

    def type_keys(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def press_shortcut(self, key, modifiers=(Keys.CONTROL,)):
        chain = ActionChains(self.driver)
        for modifier in modifiers:
            chain.key_down(modifier)
        chain.send_keys(key)
        for modifier in reversed(modifiers):
            chain.key_up(modifier)
        chain.perform()

    def run_history_command(self, command):
        """Press the shortcut of `command`, which is "undo" or "redo"."""
        if self.driver.name == "firefox":
            self.press_shortcut("z", [Keys.CONTROL, *([Keys.SHIFT] if command == "redo" else [])])
        else:  # WebKitGTK leaves these shortcuts to the application, and MiniBrowser ignores them.
            assert self.evaluate_script("document.execCommand(arguments[0])", command)

    def get_composer_text(self):
        return self.evaluate_script("document.querySelector('[data-composer]').value")

    def wait_for_composer_text(self, expected_text):
        description = f"the composer's text is not {expected_text!r}"
        self.wait_until(lambda: self.get_composer_text() == expected_text, description)
