from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect

from tests.browser import actions


def test_reference_opens_lines_beside_the_transcript(open_page, create_log, workspace):
    (workspace / "src" / "rates.py").write_text("".join(f"RATE_{n} = {n}\n" for n in range(1, 901)))
    log = create_log().add_turn("Where?", "See `src\\rates.py:400-402`, and src/cart.py:4 too.")
    for _ in range(12):
        log.add_turn("More", "Filler.\n\n" * 5)
    page = open_page(f"{log.url}?turn=1")
    link = page.get_by_role("link", name="src\\rates.py:400-402")
    highlighted_lines = page.locator("#pane .line.highlighted")

    link.press("Enter")
    for _ in range(2):  # the URL restores both the lines and the reply
        expect(highlighted_lines).to_have_text([f"RATE_{n} = {n}" for n in (400, 401, 402)])
        expect(highlighted_lines.first).to_be_in_viewport()
        expect(link).to_be_in_viewport()
        query = parse_qs(urlsplit(page.url).query)
        assert (query["path"], query["lines"]) == (["src/rates.py"], ["400-402"])
        page.reload()

    page.get_by_role("button", name="Show earlier lines").click()
    expect(page.locator("#L100")).to_be_attached()
    expect(page.locator("#L250")).to_be_in_viewport()

    cart_link = page.get_by_role("link", name="src/cart.py:4")
    cart_link.click()
    expect(highlighted_lines).to_have_text(["def total(items):"])
    page.keyboard.press("Escape")
    expect(cart_link).to_be_focused()
    assert "path=" not in page.url and "pane=" not in page.url

    actions.quote_text(page, "and src", ":4 too")
    assert '"text":"and src/cart.py:4 too"' in page.locator("[name=chip]").input_value()


def test_refused_pane_closes_with_the_reason(open_page, create_log):
    log = create_log(cwd="D:\\shop").add_turn("Where?", "See src/cart.py:4.")
    page = open_page(f"{log.url}?pane=file&path=src/cart.py&lines=4")
    expect(page.get_by_text("This session's workspace cannot be read here.")).to_be_visible()
    expect(page.locator("#pane")).to_be_hidden()


def test_boxed_and_cancelled_formulas_are_drawn(open_page, create_log):
    """I10: Chromium ignores `menclose`, so the style sheet draws it."""
    page = open_page(create_log().add_turn("Go", r"$\boxed{42}$ and $\cancel{3}$").url)
    box, stroke = page.locator("menclose").all()
    expect(box).to_have_css("border-top-width", "1px")
    assert "gradient" in stroke.evaluate("element => getComputedStyle(element).backgroundImage")
