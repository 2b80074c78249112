"""User actions for browser tests, performed with real selection, clipboard and key events."""

import contextlib

from playwright.sync_api import expect

from tests.support import dsh_runtime
from tests.support.server import wait_until

SELECT_TEXT_SCRIPT = """([root, startText, endText, occurrenceIndex]) => {
  const nodes = [], walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) nodes.push(walker.currentNode);
  const text = nodes.map((node) => node.data).join("");
  let start = -1;
  for (let n = 0; n <= occurrenceIndex; n++) start = text.indexOf(startText, start + 1);
  const end = text.indexOf(endText, start) + endText.length;
  const getBoundary = (offset, isEnd) => {
    for (const node of nodes) {
      if (offset < node.length + isEnd) return [node, offset];
      offset -= node.length;
    }
  };
  getBoundary(start, 0)[0].parentElement.scrollIntoView({block: "center"});
  getSelection().setBaseAndExtent(...getBoundary(start, 0), ...getBoundary(end, 1));
  const rect = getSelection().getRangeAt(0).getClientRects()[0];
  return [rect.left + rect.width / 2, rect.top + rect.height / 2];
}"""


def select_text(page, start_text, end_text=None, occurrence_index=0, root_selector="#transcript"):
    """Select from `start_text` through `end_text`, and return a point inside the selection."""
    page.evaluate("document.activeElement.blur()")
    return page.evaluate(
        SELECT_TEXT_SCRIPT,
        [
            page.locator(root_selector).element_handle(),
            start_text,
            end_text or start_text,
            occurrence_index,
        ],
    )


def quote_text(page, *args, **kwargs):
    page.mouse.click(*select_text(page, *args, **kwargs), button="right")
    page.get_by_role("menuitem", name="Add to conversation").click()


@contextlib.contextmanager
def delay_scripts(page, url):
    """Open `url`, and block its scripts until the context exits."""
    blocked_routes = []
    page.route("**/dom.js", lambda route: blocked_routes.append(route))
    page.goto(url, wait_until="commit")
    yield
    while not blocked_routes:
        page.wait_for_timeout(10)
    blocked_routes[0].continue_()


def wait_for_scripts(locator):
    """Return `locator` once it is visible and the page's scripts have added their listeners."""
    locator.wait_for()
    locator.page.wait_for_load_state()
    return locator


def get_composer(page):
    return page.locator("[data-composer]")


def get_chips(page):
    return page.locator("#composer [data-chip]")


def paste_text(page, text):
    get_composer(page).focus()
    page.evaluate("text => navigator.clipboard.writeText(text)", text)
    page.keyboard.press("Control+V")


def wait_for_clipboard(page, prefix):
    """Return the clipboard's text once it starts with `prefix`: a copy is asynchronous."""

    def read_matching_text():
        text = page.evaluate("navigator.clipboard.readText()")
        return text.startswith(prefix) and text

    return wait_until(read_matching_text)


def submit_prompt(page, text=""):
    wait_for_scripts(get_composer(page)).focus()
    page.keyboard.insert_text(text)
    page.keyboard.press("Enter")


def run_turn(page, mock_model, text=""):
    """Send `text`, wait for the turn to end, and return the texts that the model received."""
    reply = f"Reply {len(mock_model.get_requests()) + 1}."
    mock_model.enqueue_replies(reply)
    submit_prompt(page, text)
    wait_for_reply(page, reply)
    return dsh_runtime.extract_request_texts(mock_model.get_requests("chat")[-1]["body"])


def wait_for_reply(page, text):
    expect(page.locator('[data-kind="assistant"]').last).to_contain_text(text)
    expect(page.locator("#composer")).to_have_attribute("data-status", "idle")


def click_button(page, name, root_selector="body"):
    wait_for_scripts(
        page.locator(root_selector).get_by_role("button", name=name, exact=True).first
    ).click()


def click_menu_item(page, name):
    click_button(page, "Session menu")
    page.get_by_role("menuitem", name=name, exact=True).click()


def open_editor(page, text):
    message = page.locator("article[data-item]", has_text=text).first
    message.hover()
    message.get_by_role("button", name="Edit", exact=True).click()
    expect(page.locator("[data-editor]")).to_be_visible()


def stage_rewrite(page, old_text, new_text):
    open_editor(page, old_text)
    page.locator("[data-editor] textarea").fill(new_text)
    click_button(page, "Preview rewrite")
    expect(page.locator("[data-preview]")).to_be_visible()


def apply_changes(page):
    click_button(page, "Apply here")
    expect(page.locator("#pane")).to_contain_text("Applied.")
    expect(page.locator("[data-staged]")).to_have_count(0)  # until then, a send asks about them
