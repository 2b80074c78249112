import json
import re
import shutil

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.browser import actions
from tests.support.logs import build_step, build_text_blocks

XSS_PAYLOAD = '<img src="/leak" onerror="window.ran=1"><script>window.ran=1</script>"\'></template></textarea>'


def create_long_log(create_log, turn_count=150):
    log = create_log()
    for turn in range(1, turn_count + 1):
        log.add_turn(
            f"Prompt {turn}",
            build_step(calls=[("grep", {"pattern": "x"}, "filler\n" * 80 + f"needle{turn}z")]),
            f"Answer {turn}.",
        )
    return log


def test_empty_home_shows_its_path_and_offers_editable_samples(open_page, home, server):
    del server.env["DEEPSEEK_API_KEY"]
    page = open_page()
    expect(page.get_by_text(str(home))).to_be_visible()
    actions.click_button(page, "Try the samples")
    expect(page.locator("math").first).to_be_visible()
    actions.click_button(page, "Copy", "figure")
    actions.wait_for_clipboard(page, "def total")
    actions.stage_rewrite(page, "Tax is 21%", "Tax is 9%")
    actions.apply_changes(page)
    assert not (home / "sessions").exists()


def test_session_opens_at_end_and_preserves_scroll_when_loading_earlier_rows(open_page, create_log):
    log = create_long_log(create_log)
    page = open_page(log.url)
    expect(page.get_by_text("Answer 150.")).to_be_in_viewport()
    first_row_id = page.locator("[data-row]").first.get_attribute("data-row")
    row, pending_routes = page.locator(f'[data-row="{first_row_id}"]'), []
    page.route("**/rows/*", lambda route: pending_routes.append(route))
    with page.expect_request("**/rows/*"):
        page.evaluate("document.querySelector('#transcript').scrollTop = 0")
    initial_y, row_count = row.bounding_box()["y"], page.locator("[data-row]").count()
    pending_routes[0].continue_()
    expect(page.locator("[data-row]")).not_to_have_count(row_count)
    assert abs(row.bounding_box()["y"] - initial_y) < 1


def test_turn_navigation_by_url_contents_pane_and_keyboard(open_page, create_log):
    log = create_long_log(create_log)
    page = open_page(f"{log.url}?turn=40")
    expect(page.get_by_text("Answer 40.")).to_be_in_viewport()
    page.keyboard.press("J")
    page.keyboard.press("J")
    expect(page.get_by_text("Answer 41.")).not_to_be_in_viewport()
    expect(page.get_by_text("Answer 42.")).to_be_in_viewport()
    page.keyboard.press("t")
    page.locator("[data-contents] a", has_text="Prompt 99").click()
    expect(page.get_by_text("Answer 99.")).to_be_in_viewport()
    page.get_by_label("To the end").click()
    expect(page.get_by_text("Answer 150.")).to_be_in_viewport()
    page.wait_for_load_state()
    page.keyboard.press("?")
    expect(page.locator("#help")).to_be_visible()


def test_search_hit_opens_expanded_and_scrolled_to_match(open_page, create_log, server):
    create_long_log(create_log, 60)
    server.run_command("index")
    page = open_page()
    page.keyboard.press("Control+k")
    page.keyboard.type("needle7z")
    expect(page.locator("[data-hit] mark")).to_have_text("needle7z")
    page.keyboard.press("Enter")
    expect(page.locator('details[open] [data-kind="tool_result"]')).to_contain_text("needle7z")
    page.wait_for_function("() => CSS.highlights.get('match')?.size == 1")
    assert (
        0 < page.evaluate("[...CSS.highlights.get('match')][0].getBoundingClientRect().top") < 800
    )

    page.keyboard.press("f")
    page.get_by_label("Find in this session").fill("needle55z")
    page.locator("#pane [data-hit]").click()
    expect(page.locator('details[open][data-turn="55"]')).to_be_in_viewport()


def test_toggle_input_and_focus_before_scripts_load_are_handled(open_page, create_log, server):
    log = create_long_log(create_log, 1)
    server.run_command("index")
    page = open_page("/healthz")
    with page.expect_response("**/readiness/"), actions.delay_scripts(page, log.url):
        page.locator('[data-kind="tool_call"] summary').click()
        actions.get_composer(page).focus()
    expect(page.locator('[data-kind="tool_result"]')).to_contain_text("needle1z")

    page = open_page("/healthz")
    with actions.delay_scripts(page, "/search/"):
        page.get_by_role("searchbox").fill("needle1z")
    expect(page.locator("[data-hit] mark")).to_have_text("needle1z")


def test_ten_tabs_and_list_update_when_logs_are_appended_created_or_deleted(open_page, create_log):
    log = create_log().add_turn("U1", "A1")
    tabs = [open_page(log.url) for _ in range(10)]
    list_page = open_page()
    log.add_turn("U2", "Written by DSH")
    for tab in tabs:
        expect(tab.get_by_text("Written by DSH")).to_be_visible()
    tabs[0].close()  # the tab that owns the event stream
    other_log = create_log().add_turn("Brand new", "A1")
    expect(list_page.locator("[data-session]", has_text="Brand new")).to_be_visible()
    shutil.rmtree(other_log.path.parent)
    expect(list_page.locator("[data-session]")).to_have_count(1)

    replacement = create_log().add_turn("Replaced", "Another story")
    replacement.path.replace(log.path)
    for tab in tabs[1:]:  # the tabs reload concurrently, so the first wait covers 9 page loads
        expect(tab.get_by_text("Another story")).to_be_visible(timeout=90_000)
        expect(tab.get_by_text("Written by DSH")).to_have_count(0)


def test_further_changes_do_not_restart_pending_reload(open_page, create_log):
    log = create_log().add_turn("U1", "A1")
    list_page, page = open_page(), open_page(log.url)
    pending_routes, reload_responses = [], []
    page.route(f"**{log.url}", lambda route: pending_routes.append(route))
    page.on(
        "response", lambda response: response.status == 205 and reload_responses.append(response)
    )
    with page.expect_request(f"**{log.url}"):
        create_log().add_turn("Replaced", "Another story").path.replace(log.path)

    for title in ("Second story", "Third story"):
        create_log().add_turn(title, "A1").path.replace(log.path)
        expect(list_page.locator("[data-session]", has_text=title)).to_be_visible()
    assert len(reload_responses) == 1
    pending_routes[0].continue_()
    expect(page.locator("#rows")).to_contain_text("Third story")


def test_sessions_are_renamed_pinned_and_archived(open_page, create_log):
    log = create_log().add_turn("U1", "A1")
    page = open_page(f"{log.url}?pane=about")
    page.get_by_label("Title").fill("排期")
    page.keyboard.press("Enter")
    expect(page.locator("[data-session]")).to_contain_text("排期")
    actions.click_menu_item(page, "Pin to the list")
    expect(page.locator("#recent-sessions h2")).to_have_text("Pinned")
    actions.click_menu_item(page, "Archive")
    expect(page.locator("#session-menu")).to_contain_text("Unarchive")
    page.goto("/?archived")
    expect(page.locator("[data-session]")).to_contain_text("排期")


def test_injected_markup_in_any_field_runs_no_script_and_sends_no_request(
    open_page, create_log, server
):
    markdown = f"{XSS_PAYLOAD}\n\n![x](http://127.0.0.1:9/leak) [y](javascript:window.ran=1) $\\text{{{XSS_PAYLOAD}}}$\n\n```{XSS_PAYLOAD}\nx\n```"
    cited = {
        "cited": {
            "passages": [
                {"n": 1, "document": XSS_PAYLOAD, "heading": XSS_PAYLOAD, "excerpt": XSS_PAYLOAD}
            ]
        }
    }
    calls = [
        (XSS_PAYLOAD, {XSS_PAYLOAD: XSS_PAYLOAD}, XSS_PAYLOAD),
        (
            "edit",
            {"file_path": XSS_PAYLOAD, "old_string": "a", "new_string": XSS_PAYLOAD},
            XSS_PAYLOAD,
        ),
        ("todo_write", {"todos": [{"content": XSS_PAYLOAD}]}, XSS_PAYLOAD),
        ("cited_search", {"query": XSS_PAYLOAD}, "text", cited),
    ]
    attachment = {"type": "file", "attachment": {"attachmentId": XSS_PAYLOAD, "name": XSS_PAYLOAD}}
    log = create_log("odd" + XSS_PAYLOAD[:20], cwd="/x/" + XSS_PAYLOAD[:30]).write_title(
        XSS_PAYLOAD
    )
    log.add_turn(
        [*build_text_blocks(f"{XSS_PAYLOAD} ⟦代码引用#q12345678|{XSS_PAYLOAD}⟧"), attachment],
        build_step(f"{markdown}\n\n[1]", markdown, calls),
        "See [1]",
        context=[(XSS_PAYLOAD, {"kind": XSS_PAYLOAD})],
    )
    log.write_event(XSS_PAYLOAD, {XSS_PAYLOAD: XSS_PAYLOAD}).add_turn(
        "U2", ending={"kind": "error", "error": {"message": XSS_PAYLOAD}}
    )
    server.run_command("index")
    page, leaked_urls = open_page("/healthz"), []
    page.on(
        "request", lambda request: request.url.endswith("/leak") and leaked_urls.append(request.url)
    )

    for path in (
        "/",
        "/search/?q=onerror",
        *(f"{log.url}?pane={pane}" for pane in ("edit", "context", "sources", "contents", "about")),
    ):
        page.goto(path)
        if "pane" in path:
            expect(page.locator("[data-pane]")).to_be_visible()
        assert page.evaluate("[window.ran, document.images.length]") == [None, 0]
    for summary in page.locator("#rows summary").all():
        summary.click()
    expect(page.locator("#rows .step-body .row")).to_have_count(
        page.locator("#rows summary").count()
    )
    page.locator("[data-cite]").last.hover()
    expect(page.locator("[data-popover]")).to_contain_text(XSS_PAYLOAD)
    assert page.evaluate("[window.ran, document.images.length]") == [None, 0]
    assert page.locator("a[href^=javascript]").count() == 0
    assert leaked_urls == []


def test_pages_have_no_serious_axe_violations_or_mobile_overflow(open_page, create_log, server):
    edit = ("edit", {"file_path": "a.py", "old_string": "a", "new_string": "b"}, "done")
    log = create_log().add_turn(
        "U1",
        build_step(
            "# Plan\n\n- [x] one\n\n```py\nx = 1 # a\n```\n\n| a |\n|---|\n| b |", "Think", [edit]
        ),
        "A1",
    )
    server.run_command("index")
    panes = [
        f"{log.url}?pane={pane}"
        for pane in ("edit", "context", "sources", "contents", "find", "about")
    ]
    for options in (
        {"color_scheme": "light"},
        {"color_scheme": "dark", "viewport": {"width": 390, "height": 800}},
    ):
        page = open_page(**options, bypass_csp=True)
        for path in ("/", "/new/", "/search/?q=plan", "/cited/", "/settings/", log.url, *panes):
            page.goto(path)
            expect(page.locator("[hx-trigger=load]:empty")).to_have_count(0)
            violations = Axe().run(page).response["violations"]
            serious_violations = [v for v in violations if v["impact"] in ("serious", "critical")]
            assert not serious_violations, path + json.dumps(
                [(v["id"], v["nodes"][0]["html"]) for v in serious_violations]
            )
            assert page.evaluate("document.body.scrollWidth <= innerWidth"), path


def test_pages_use_selected_language_and_browser_time_zone(open_page, create_log):
    log = create_log(createdAt=1_798_761_600_000).add_turn("U1", "A1")  # midnight UTC
    page = open_page("/settings/", timezone_id="Asia/Shanghai")
    actions.click_button(page, "简体中文")
    expect(page.get_by_role("heading", level=1)).to_have_text("设置")
    page.goto(f"{log.url}?pane=about")
    expect(page.locator("#pane")).to_contain_text(re.compile("2027年1月1日 08:00"))


def test_composer_shows_model_last_selected_in_dsh(open_page, create_log):
    log = create_log().add_turn("First", "A1")
    page = open_page(log.url)
    log.write_event("model/selection", {"provider": "deepseek-official", "model": "another-model"})
    expect(page.locator("#route")).to_have_text("another-model · Workspace")
