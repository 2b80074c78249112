"""Every form keeps its input on error, and shows the result beside its button."""

import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from django.urls import resolve
from playwright.sync_api import expect
from pydantic import SecretStr

from config.accounts.models import User
from sessions.event_bus import event_bus
from tests.browser import actions
from tests.support.agent import build_call, build_reply
from tests.support.checkpoints import RecordedSession
from tests.support.edit_pane import EditPane
from tests.support.fakes.cited import FakeCited
from tests.support.real_shares import add_real_share_turns
from tests.support.server import wait_until

MAX_DISTANCE_PX = 130
FIELD_SELECTOR = ":is(input, select, textarea):not([type=hidden])"
SUBMIT_SELECTOR = "button:not([type=button], [formmethod=dialog]):visible"
OPENED_ROOT_SELECTOR = "dialog[open], #pane:has(form)"
PROXY_PAGE = "<html><body><h1>502 Bad Gateway</h1></body></html>"
FAILURES = (
    (
        lambda route: route.fulfill(status=503, content_type="text/plain", body="Disk <b>full"),
        "Disk <b>full",
    ),
    (
        lambda route: route.fulfill(status=502, content_type="text/html", body=PROXY_PAGE),
        "cannot be reached",
    ),
    (lambda route: route.abort(), "cannot be reached"),
)
FILL_FORM_SCRIPT = """(fields) => {
  for (const field of fields) {
    if (field.matches("select")) field.selectedIndex = field.length - 1;
    else if (field.type === "checkbox") field.checked = !field.checked;
    else if (field.type === "number") field.value = Number(field.min) || 1;
    else if (field.type === "date") field.value = "2026-01-02";
    else if (field.type === "url") field.value = "http://127.0.0.1:9/typed";
    else if (field.type !== "radio") field.value = "输入 1";
  }
}"""


@pytest.fixture
def page(browser, team, cli, live_server, settings, workspace):
    """A phone-sized tab of an administrator in team mode, which has the most forms."""
    User.objects.filter(pk=team.owner.pk).update(
        is_superuser=True, is_staff=True, agent_directories=str(workspace)
    )
    session_key = team.create_client("owner").session.session_key
    options = {"viewport": {"width": 390, "height": 700}, "locale": "en-US"}
    with (
        FakeCited("token") as cited,
        browser.new_context(base_url=live_server.url, **options) as context,
    ):
        cli.set_environment(cited_url=cited.url, cited_mcp_token=SecretStr("token"))
        context.add_cookies(
            [{"name": settings.SESSION_COOKIE_NAME, "value": session_key, "url": live_server.url}]
        )
        context.set_default_timeout(20_000)
        context.route(re.compile("/(events|writability|readiness)/"), lambda route: route.abort())
        tab, page_errors = context.new_page(), []
        tab.on("pageerror", lambda error: page_errors.append(error))
        yield tab
    event_bus.disconnect_all()
    assert page_errors == []


def open_forms(page, path, opener_selector=""):
    """Open `path`, click `opener_selector`, and expand each `<details>` that contains a form."""
    page.goto(path, wait_until="networkidle")
    if opener_selector:
        page.locator(opener_selector).first.click()
        page.locator(f":is({OPENED_ROOT_SELECTOR}) form[hx-post]").first.wait_for()
    page.locator("details:has(form)").evaluate_all("(all) => all.forEach((e) => e.open = true)")


def read_values(form):
    script = "(fields) => fields.map((field) => [field.name, field.value, field.checked])"
    return form.locator(FIELD_SELECTOR).evaluate_all(script)


def assert_error_is_beside_button(page, form, button, cause):
    expected_values = read_values(form)
    button.click()
    notice = page.locator(".notice.error:visible", has_text=cause)
    expect(notice).to_be_in_viewport()
    expect(button).to_be_in_viewport()
    expect(button).to_be_enabled()
    boxes = notice.bounding_box(), button.bounding_box()
    gap_px = max(box["y"] for box in boxes) - min(box["y"] + box["height"] for box in boxes)
    assert gap_px < MAX_DISTANCE_PX, cause
    assert read_values(form) == expected_values, cause


def list_form_url_names(settings):
    """Return the URL name of each `<form hx-post>` in the templates."""
    paths = Path(settings.TEMPLATES[0]["DIRS"][0]).rglob("*.html")
    sources = "".join(path.read_text(encoding="utf-8") for path in paths)
    attributes = " ".join(re.findall(r'<form\b[^>]*?hx-post="([^"]*)"', sources))
    return set(re.findall(r"url '([\w-]+)'", attributes))


def test_every_form_survives_a_failed_request(
    page, cli, team, create_log, mock_model, settings, workspace
):
    """J: Desk returns an error, a proxy returns its own page, or the connection fails."""
    log = create_log().add_turn("Use port 8080", "Port 8080 it is.").add_turn("U2", "A2")
    cli("edit", log.id, cli.find_item_id(log.id, "U2"), "--text", "Edited")
    client, item_id = team.create_client("owner"), cli.find_item_id(log.id, "Use port")
    EditPane(client, log.url).stage_change(action="rewrite", item=item_id, text="Use port 9090")
    client.post("/settings/tokens/", {"name": "laptop"})
    busy_log = create_log().add_turn("U1", "Some reply.")
    mock_model.enqueue_replies(build_reply(build_call("write", file_path="a.txt", content="a")))
    for text in ("Write", "Queued"):
        client.post(f"{busy_log.url}send/", {"text": text})
    wait_until(lambda: "data-approval" in client.get(busy_log.url).text)
    changed_log, long_log = create_log(), create_log()
    recorded_session = RecordedSession(team.owner, changed_log, workspace)
    with recorded_session.run_turn():
        recorded_session.write_file("new.txt", b"new")
    add_real_share_turns(long_log, token_count=17_000, turn_count=3)
    goal = {"objective": "Ship it", "phase": "paused", "maxGoalRounds": 256}
    goal_log = create_log().add_turn("U1", "A1").write_event("goal/change", {"goal": goal})
    page.goto(log.url)
    actions.quote_text(page, "it is")
    wait_until(lambda: page.evaluate("true") and "data-carry" in client.get(log.url).text)

    editor_url = f"{log.url}?item={item_id}&mode="
    states = [
        *[(path, "") for path in ("/", "/settings/", "/cited/", "/usage/", busy_log.url)],
        *[(f"{log.url}?pane={pane}", "") for pane in ("context", "about")],
        *[(f"{changed_log.url}?pane={pane}&turn=1", "") for pane in ("rewind", "changes")],
        (f"{long_log.url}?pane=context&tool=trim&max_tokens=1", ""),
        *[(goal_log.url, selector) for selector in ("", "#goal-edit")],
        (changed_log.url, '[aria-label="Retry"]'),
        (f"{log.url}requests/2/?phrase=port+8080", ""),
        *[(editor_url + mode, "") for mode in ("context", "display", "fork")],
        *[(log.url, selector) for selector in ("#route", "[data-carry]")],
    ]
    visited_forms = set()
    for path, opener_selector in states:
        open_forms(page, path, opener_selector)
        root = page.locator(OPENED_ROOT_SELECTOR if opener_selector else "body")
        for form in root.locator("form[hx-post]:visible").all():
            url = form.get_attribute("hx-post")
            url_name = resolve(urlsplit(url).path).url_name
            key = (url_name, *(name for name, *_state in read_values(form)))
            if key in visited_forms:
                continue
            visited_forms.add(key)
            form.locator(FIELD_SELECTOR).evaluate_all(FILL_FORM_SCRIPT)
            buttons = form.locator(SUBMIT_SELECTOR)
            for index, (fail_request, cause) in enumerate(FAILURES):
                # A form without a button is submitted by a change of its value.
                control = buttons.first if buttons.count() else form.get_by_role("radio").nth(index)
                with page.route(f"**{url}", fail_request):
                    if buttons.count():
                        assert_error_is_beside_button(page, form, control, cause)
                    else:
                        control.check()
                        expect(root.get_by_text(cause)).to_be_in_viewport()
    unvisited_names = list_form_url_names(settings) - {key[0] for key in visited_forms}
    assert not unvisited_names, "add the page of each of these forms to `states`"


def test_selection_survives_a_failed_request(page, cli, create_log):
    """The toolbars of selected sessions and rows post with their buttons, not with a form."""
    log = create_log().add_turn("U1", "A1")
    cli.find_item_id(log.id, "U1")
    cases = [
        ("/", "#session-list", "#bulk-actions", ["Archive"]),
        (f"{log.url}?pane=context", "#context-list", "[data-selection-toolbar]", ["Trim", "Pin to context"]),
    ]  # fmt: skip
    for path, list_selector, toolbar_selector, button_names in cases:
        open_forms(page, path)
        selection = page.locator(list_selector)
        selection.locator("[type=checkbox]").first.check()
        for button_name in button_names:
            button = page.locator(toolbar_selector).get_by_role("button", name=button_name)
            for fail_request, cause in FAILURES:
                with page.route(f"**{button.get_attribute('hx-post')}", fail_request):
                    assert_error_is_beside_button(page, selection, button, cause)


def test_invalid_input_is_kept_and_explained(page, cli, team, create_log):
    """J, J6, J8: the server rejects each value. Then the corrected export downloads."""
    log = create_log().add_turn("U1", "A1").add_turn("U2", "A2").add_turn("U3", "A3")
    item_id = cli.find_item_id(log.id, "U1")
    edit_url, about_url = f"{log.url}?pane=edit", f"{log.url}?pane=about"
    cases = [
        ("/new/", "form.card", {"cwd": "D:\\项目\\absent"}, "Start", "D:\\项目\\absent"),
        ("/settings/", '[data-endpoint="new"]', {"name": "a b", "url": "http://127.0.0.1:9", "key": "k"}, "Save", "Give it a name"),
        ("/settings/", '[hx-post$="invite/"]', {"username": "reader"}, "Make a link", "reader"),
        ("/settings/", '[hx-post$="reset-password/"]', {"username": "absent"}, "Make a reset link", "absent"),
        (edit_url, '[data-tool="turns"] form', {"first": "3", "last": "2"}, "Stage", "after the last"),
        (edit_url, 'form:has([name="secret"])', {"secret": "absent text"}, "Stage", ""),
        (f"{log.url}?item={item_id}&mode=context", "[data-editor]", {}, "Preview rewrite", "changes nothing"),
        (about_url, "[data-export]", {"turns": "9"}, "Download", "There is no turn 9"),
    ]  # fmt: skip
    for path, form_selector, values, button_name, cause in cases:
        open_forms(page, path)
        form = page.locator(form_selector)
        for name, value in values.items():
            form.locator(f'[name="{name}"]').fill(value)
        button = form.get_by_role("button", name=button_name, exact=True)
        assert_error_is_beside_button(page, form, button, cause)

    form.locator('[name="turns"]').fill("3")
    with page.expect_download() as download:
        button.click()
    export_text = download.value.path().read_text(encoding="utf-8")
    assert "U3" in export_text and "U2" not in export_text
    assert page.url.endswith(about_url)

    # Signing in from another tab rotates the CSRF token.
    open_forms(page, "/new/")
    page.evaluate(
        "document.cookie = `${document.body.dataset.csrfCookie}=${'a'.repeat(32)}`+';path=/'"
    )
    form = page.locator("form.card")
    form.locator('[name="cwd"]').fill("absent")
    assert_error_is_beside_button(page, form, form.get_by_role("button"), "directory absent")
