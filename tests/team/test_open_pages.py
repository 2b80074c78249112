"""Account state that is visible in a signed-in user's open pages."""

from playwright.sync_api import expect

from tests.browser import actions
from tests.team.instance import PASSWORD


def test_a_deactivated_users_tabs_stop_showing_progress(
    browser, instance, create_member, workspace
):
    """J11: covers the tab that holds the event stream, and a second tab that it forwards events to."""
    client = create_member("departing")
    instance.change_user("departing", is_active="on", agent_directories=str(workspace))
    path = client.submit_form("/new/", {"cwd": str(workspace)}).headers["Location"]
    url = str(client.base_url.join(path))
    instance.model.enqueue_replies({"text": "More. " * 2000, "delay": 0.2})
    with browser.new_context(ignore_https_errors=True, locale="en-US") as context:
        page = context.new_page()
        page.goto(url)
        page.get_by_label("Username").fill("departing")
        page.get_by_label("Password").fill(PASSWORD)
        actions.click_button(page, "Sign in")
        actions.submit_prompt(page, "Go")
        expect(page.locator("#segments")).to_contain_text("More.", timeout=60_000)
        context.new_page().goto(url)
        for tab in context.pages:
            expect(tab.get_by_text("Working…")).to_be_visible(timeout=20_000)

        instance.change_user("departing", is_active="")
        for tab in context.pages:
            expect(tab.get_by_text("You are signed out, so")).to_be_visible(timeout=20_000)
            expect(tab.get_by_text("Working…")).to_have_count(0)
        assert "stopped a turn" in instance.administrator.get("/admin/accounts/auditentry/").text
        page.get_by_role("link", name="Sign in").click()
        expect(page.get_by_label("Username")).to_be_visible()


def test_session_list_shows_the_owner_of_a_shared_session(team, create_log):
    """J11: the "shared by" label appears only on sessions that another user owns."""
    team.share_session(log := create_log().add_turn("Hello", "Hi."), "reader")
    assert "Shared by owner" in team.create_client("reader").get(f"{log.url}about/").text
    assert "shared by owner" in team.create_client("reader").get("/").text
    assert "shared by" not in team.create_client("owner").get("/").text
