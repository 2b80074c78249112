"""Invariant G, in the browser: opening a hit leaves exactly its match highlighted and visible."""

import re

from playwright.sync_api import expect

from tests.support.search_samples import EXPECTED_MATCHES, add_sample_turns

# Hit-testing fails for text that is scrolled out of any container, or covered.
IS_ONLY_VISIBLE_HIGHLIGHT = """(expectedText) => {
  const ranges = [...CSS.highlights.get("match") ?? []];
  if (ranges.length !== 1 || String(ranges[0]) !== expectedText) return false;
  return [...ranges[0].getClientRects()].every(({ x, y, width, height }) => {
    const element = document.elementFromPoint(x + width / 2, y + height / 2);
    return element && ranges[0].intersectsNode(element) && element.closest("[data-item]");
  });
}"""
WAIT_FOR_FRAMES = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


def expect_highlight(page, expected_text):
    page.wait_for_function(IS_ONLY_VISIBLE_HIGHLIGHT, arg=expected_text)
    expect(page.locator(".htmx-request")).to_have_count(0)
    page.evaluate(WAIT_FOR_FRAMES)
    assert page.evaluate(IS_ONLY_VISIBLE_HIGHLIGHT, expected_text), expected_text


def test_each_find_hit_is_highlighted_in_the_viewport(open_page, create_log, server):
    """G3: only the match is highlighted, also in clipped text and far along a line (G2)."""
    log = add_sample_turns(create_log())
    server.run_command("index")
    page = open_page(f"{log.url}?pane=find")
    for query, expected_text in EXPECTED_MATCHES.items():
        page.get_by_label("Find in this session").fill(query)
        page.keyboard.press("Enter")
        expect_highlight(page, expected_text)


def test_hit_near_the_end_stays_in_the_viewport(open_page, create_log, server):
    """G2: neither a loading row, a new turn nor a pane on a phone hides the match."""
    log = add_sample_turns(create_log())
    server.run_command("index")
    page = open_page("/search/?q=in:result+final_line", viewport={"width": 390, "height": 640})
    page.locator("[data-hit]").click()
    expect_highlight(page, "final_line")
    log.add_turn("Later", "A long reply\n\n" * 50)
    expect(page.get_by_text("Later")).to_be_attached()
    expect_highlight(page, "final_line")

    page.get_by_label("To the end").click()
    expect(page.get_by_text("A long reply").last).to_be_in_viewport()
    page.keyboard.press("f")
    page.get_by_label("Find in this session").fill("clipped_output")
    page.keyboard.press("Enter")
    expect_highlight(page, "clipped_output")


def test_enter_waits_for_the_results_of_the_typed_query(open_page, create_log, server):
    """G5: Enter right after a paste opens that word's hit, and nothing if it has none."""
    expected_log = create_log().add_turn("A needle", "A1")
    create_log().add_turn("Unrelated", "A1")
    server.run_command("index")
    page = open_page()
    page.keyboard.press("Control+k")
    expect(page.locator("#switcher .hit")).to_have_count(2)
    routes = []
    page.route(re.compile(r"/search/\?q=."), lambda route: routes.append(route))

    def paste_and_submit(query):
        with page.expect_request(f"**/search/?q={query}"):
            page.keyboard.insert_text(query)
        page.keyboard.press("Enter")
        page.evaluate(WAIT_FOR_FRAMES)
        routes.pop().continue_()

    paste_and_submit("absent")
    expect(page.locator("#switcher")).to_contain_text("Nothing matches")
    page.keyboard.press("Escape")
    page.keyboard.press("Control+k")
    paste_and_submit("needle")
    expect_highlight(page, "needle")
    assert expected_log.id in page.url
