from playwright.sync_api import expect

from tests.browser.actions import click_button
from tests.support.fakes.cited import FakeCited

TOKEN = "cited-token"


def test_typed_text_and_errors_stay(open_page, server):
    """J9: text typed while waiting is kept, and an error stays beside the buttons."""
    with FakeCited(TOKEN) as cited:
        server.env |= {"CITED_URL": cited.url, "CITED_MCP_TOKEN": TOKEN}
        page, routes = open_page("/cited/"), []
        field, error = page.get_by_label("Ask your documents"), page.locator("#cited-error")
        answers = page.locator("#cited-answers article")
        page.route("**/cited/query/", lambda route: routes.append(route), times=1)
        field.fill("How long are uncollected instruments kept?")
        with page.expect_request("**/cited/query/"):
            field.press("Enter")
        field.fill("And telescopes?")
        routes[0].continue_()
        expect(answers).to_have_count(1)
        expect(field).to_have_value("And telescopes?")

        cited.set_fault("401")
        field.press("Enter")
        expect(error).to_contain_text("token")
        expect(field).to_have_value("And telescopes?")

        cited.set_fault(None)
        field.press("Enter")
        expect(answers).to_have_count(2)
        expect(error).to_be_empty()
        expect(field).to_have_value("")

        field.fill("Next")
        click_button(page, "New conversation")
        expect(answers).to_have_count(0)
        expect(field).to_have_value("Next")
