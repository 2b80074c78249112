"""A team's first shared session, in a browser, through nginx with TLS and under a sub-path."""

import pytest
from playwright.sync_api import expect

from tests.browser import actions
from tests.support.logs import LogFile
from tests.team.instance import PASSWORD

expect.set_options(timeout=20_000)


@pytest.fixture
def sign_in(browser, instance, create_member):
    contexts, request_urls, errors = [], [], []

    def record_error_response(response):
        if response.status >= (400 if "/static/" in response.url else 500):
            errors.append(f"{response.status} {response.url}")

    def open_browser(name, url=f"{instance.url}/"):
        create_member(name)
        contexts.append(context := browser.new_context(ignore_https_errors=True, locale="en-US"))
        context.on("request", lambda request: request_urls.append(request.url))
        context.on("response", record_error_response)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(url)
        page.get_by_label("Username").fill(name)
        page.get_by_label("Password").fill(PASSWORD)
        actions.click_button(page, "Sign in")
        return page

    yield open_browser
    for context in contexts:
        context.close()
    assert [url for url in request_urls if not url.startswith(f"{instance.url}/")] == []
    assert errors == []


def test_a_session_is_pushed_shared_quoted_continued_and_pulled(
    instance, sign_in, tmp_path, workspace
):
    author = sign_in("author")
    author.get_by_role("link", name="Settings").click()
    actions.click_button(author, "Make a token")
    local_install = instance.create_local_install(
        tmp_path / "laptop", author.locator("[data-secret]").inner_text()
    )
    log = LogFile(local_install.home, "/on/the/laptop").add_turn(
        "Why the deadlock?", "Take the lock first."
    )
    mirror_url = local_install.run_command("push", instance.url, log.id).stdout.split()[0]

    teammate = sign_in("teammate", f"{instance.url}/search/")
    author.goto(f"{mirror_url}?pane=about")
    author.get_by_label("Share with").select_option(label="teammate")
    actions.click_button(author, "Share")
    expect(author.locator("[data-share]")).to_contain_text("teammate may read")

    # The event stream updates the sidebar without a reload.
    expect(teammate.locator("#sidebar [data-session]")).to_contain_text("Why the deadlock?")
    instance.change_user("teammate", is_active="on", agent_directories=str(workspace))
    teammate.goto(f"{instance.url}/search/?q=lock+first")
    teammate.locator("main [data-hit]").click()
    actions.wait_for_scripts(teammate.locator("#transcript"))
    actions.quote_text(teammate, "the lock")
    expect(actions.get_chips(teammate)).to_have_count(1)

    instance.model.enqueue_replies(
        {"text": "First words. " + "More. " * 200 + "Last.", "delay": 0.2}
    )
    actions.get_composer(teammate).fill("Which lock?")
    teammate.get_by_label("The directory that the agent works in").fill(str(workspace))
    actions.click_button(teammate, "Continue in a fork")
    transcript = teammate.locator("#transcript")
    expect(transcript).to_contain_text("First words.")
    chunk_count = transcript.inner_text().count("More.")
    expect(transcript).to_contain_text("More. " * (chunk_count + 4))
    assert "Last." not in transcript.inner_text()
    actions.click_button(teammate, "Stop")

    link = teammate.locator('[data-turn="2"] a[href*="range="]').first.get_attribute("href")
    author.goto(f"{mirror_url}?{link.partition('?')[2]}")
    highlighted_text_script = (
        "[...CSS.highlights.values()].flatMap((ranges) => [...ranges].map(String)).join('')"
    )
    author.wait_for_function(f"() => {highlighted_text_script} === 'the lock'")

    author.goto(f"{mirror_url}?pane=about")
    command = author.locator("[data-pull]").inner_text().split()
    fork_id = local_install.run_command(*command[1:], cwd=workspace).stdout.strip()
    assert [entry["text"] for entry in local_install.run_json("context", fork_id)][
        -1
    ] == "Take the lock first."

    actions.click_button(author, "Revoke")
    expect(teammate.locator(f'#sidebar [data-session="{log.id}"]')).to_have_count(0)
    author.get_by_text("Remove from this server").click()
    actions.click_button(author, "Remove for good")
    expect(author).to_have_url(f"{instance.url}/")
    expect(author.locator("[data-session]")).to_have_count(0)
