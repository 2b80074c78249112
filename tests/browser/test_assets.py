"""Minified stylesheets keep their rules, and modules that load on demand precede their controls."""

from pathlib import Path

from playwright.sync_api import expect

from config.assets import minify_asset
from tests.browser import actions

CSS_DIRECTORY = Path(__file__).parents[2] / "static" / "css"
# A value with `var()` is serialized as written, so whitespace is removed from declarations.
PARSE_RULES_SCRIPT = r"""(source) => {
  const listRules = ({ cssRules = [] }) => [...cssRules].flatMap((rule) => [
    [rule.selectorText, rule.conditionText?.replace(/\s/g, ""), rule.style?.cssText.replace(/\s/g, "")],
    ...listRules(rule),
  ]);
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(source);
  return listRules(sheet);
}"""


def test_minified_stylesheets_keep_their_rules(browser):
    """rcssmin is not a parser: it can remove a descendant combinator from a nested rule."""
    with browser.new_page() as page:
        for path in sorted(CSS_DIRECTORY.glob("*.css")):
            if expected := page.evaluate(PARSE_RULES_SCRIPT, path.read_text(encoding="utf-8")):
                assert page.evaluate(PARSE_RULES_SCRIPT, minify_asset(path)) == expected, path.name


def test_pane_opens_only_with_its_modules(open_page, create_log):
    log = create_log().add_turn("U1", "A1").add_turn("U2", "A2")
    page = open_page(log.url)
    page.route("**/summary_editor.js*", lambda route: route.abort())
    actions.wait_for_scripts(actions.get_composer(page))
    actions.open_editor(page, "U2")
    page.locator("[data-editor] textarea").fill("New")
    actions.click_button(page, "Preview rewrite")
    expect(page.get_by_text(page.locator("body").get_attribute("data-unreachable"))).to_be_visible()
    expect(page.locator("#pane > *")).to_have_count(0)
    page.unroute("**/summary_editor.js*")
    actions.click_button(page, "Review", "desk-staged")
    expect(page.locator("[data-preview]")).to_contain_text("New")
    expect(page.locator("desk-context:defined")).to_be_visible()

    # The staged bar fills the pane, without an htmx request, when Apply fails.
    page = open_page(log.url)
    page.route("**/edit/apply/", lambda route: route.continue_(post_data="revision=stale"))
    actions.click_button(page, "Apply", "desk-staged")
    expect(page.locator("desk-context:defined")).to_be_visible()
