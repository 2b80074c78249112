import json

import pytest
from playwright.sync_api import expect

from sessions.log.frames import read_frames
from tests.browser import actions
from tests.support import dsh_runtime
from tests.support.fakes.cited import FakeCited
from tests.support.logs import build_step

TOKEN = "cited+s3cret/token"
QUESTION = "How long are uncollected instruments kept?"


def build_tool_call_reply(*calls):
    return {"tool_calls": [{"name": name, "arguments": arguments} for name, arguments in calls]}


@pytest.fixture
def cited():
    with FakeCited(TOKEN) as fake:
        yield fake


def test_agent_calls_both_tools_markers_open_passages_and_token_is_not_leaked(
    open_page, create_log, cited, mock_model, server
):
    log, bodies = create_log().add_turn("U1", "A1"), []
    page = open_page("/settings/")
    form = page.locator("section", has=page.locator("#cited-settings"))
    form.get_by_label("URL").fill(f"{cited.url}/?key=1")
    form.get_by_label("Token").fill(f" {TOKEN} ")
    form.get_by_role("button", name="Test connection").click()
    expect(form).to_contain_text("Cited offers both tools")
    form.get_by_role("button", name="Save").click()
    expect(form).to_contain_text("Saved.")
    form.get_by_label("URL").fill("http://127.0.0.1:9")
    form.get_by_role("button", name="Save").click()
    expect(form).to_contain_text("enter the token again")
    bodies.append(page.content())

    page.goto(log.url)
    cited.set_fault("echo_token")
    mock_model.enqueue_replies(
        build_tool_call_reply(("cited_search", {"query": "x"})),
        build_tool_call_reply(("cited_ask", {"question": QUESTION})),
        "90 days [1], says [9]; `a[1]`.",
    )
    actions.submit_prompt(page, "How long?")
    actions.wait_for_reply(page, "90 days")
    assert dsh_runtime.extract_request_texts(mock_model.get_requests()[-1]["body"])[-3].startswith(
        "Error: "
    )
    expect(page.locator("[data-cite]")).to_have_text(["[1]", "[9]"])
    expect(page.locator("[data-cite].unsupported")).to_have_text("[9]")
    page.locator("[data-cite]").first.hover()
    popover = page.locator("[data-popover]")
    expect(popover).to_contain_text("position")
    expect(popover.locator("[data-lead]")).to_be_visible()
    actions.click_button(page, "Add to conversation", "[data-popover]")
    expect(actions.get_chips(page)).to_contain_text("Source · ")
    assert 'anchor="cited:' in actions.run_turn(page, mock_model, "Sure?")[-1]

    bodies += [
        page.content(),
        json.dumps(mock_model.get_requests()),
        server.log.read_text(),
        server.run_command("export", log.id, "--format", "json", "--keep-secrets").stdout,
    ]
    bodies += [row.decode() for frame in read_frames(log.path) for row in frame.rows]
    bodies += [
        server.http.get(path).text
        for path in (
            "/settings/cited/",
            "/admin/",
            "/admin/accounts/auditentry/",
            f"{log.url}sources/",
        )
    ]
    assert not any("s3cret" in body for body in bodies)


def test_markers_in_plugin_logs_never_open_a_wrong_passage(open_page, create_log):
    def build_search_call(tool, document):
        return (
            tool,
            {"query": "q"},
            f'Cited found 1 passage(s) for "q". Cite each one by its number, like [1].\n\n1. {document}\nFrom {document}',
        )

    refused_call = (
        "cited_ask",
        {"question": "q"},
        "I can't find that in this business's documents.",
    )
    log = (
        create_log()
        .add_turn("U1", "Plain [1]")
        .add_turn(
            "U2",
            build_step(
                calls=[
                    build_search_call("cited_search", "a.md"),
                    build_search_call("mcp__docs__cited_search", "b.md"),
                ]
            ),
            "Either [1]",
        )
    )
    log.add_turn("U3", build_step(calls=[refused_call]), "Made up [1]")
    page = open_page(f"{log.url}?pane=sources")
    expect(page.locator("[data-cite]")).to_have_count(2)
    page.locator("[data-cite].ambiguous").hover()
    expect(page.locator("[data-popover] .passage")).to_contain_text(["From a.md", "From b.md"])
    page.locator("[data-cite].unsupported").hover()
    expect(page.locator("[data-popover]")).to_contain_text("Cited refused")
    expect(page.locator("[data-source-list]")).to_have_count(3)
    expect(page.locator("#pane [data-refused]")).to_be_visible()


def test_user_asks_follow_up_and_copies_a_passage_to_a_draft(
    open_page, create_log, cited, server, home
):
    create_log().add_turn("Target", "A1")
    rows = [
        *dsh_runtime.OFFLINE_ROWS,
        {"id": "dsh-cited", "config": {"url": cited.url, "token": TOKEN}},
    ]
    (home / "cordis.patch.yml").write_text(json.dumps(rows))
    page = open_page("/settings/")
    actions.click_button(page, "Use them")
    expect(page.get_by_text("Saved.")).to_be_visible()

    page.goto("/cited/")
    for count, question in enumerate((QUESTION, "Who won the World Cup?"), 1):
        page.get_by_label("Ask your documents").fill(question)
        page.keyboard.press("Enter")
        expect(page.locator("#cited-answers article")).to_have_count(count)
    expect(page.locator("[data-refused]")).to_have_count(1)
    assert (
        len(
            {
                request["body"]["params"]["arguments"]["sessionId"]
                for request in cited.get_requests()
            }
        )
        == 1
    )

    page.reload()
    actions.click_button(page, "Add to conversation")
    page.locator("#quote-destination").get_by_role("button", name="Target").click()
    expect(actions.get_chips(page)).to_contain_text("Source · ")
    assert server.run_json("cited", "ask", QUESTION)["status"] == "answered"
    assert server.run_json("cited", "search", "telescope", "--limit", 2)["passages"][1]["n"] == 2


def test_search_results_persist_when_the_sources_pane_updates(open_page, create_log, cited, server):
    server.env |= {"CITED_URL": cited.url, "CITED_MCP_TOKEN": TOKEN}
    log = create_log().add_turn("U1", "A1")
    page = open_page(f"{log.url}?pane=sources")
    page.get_by_label("Ask your documents").fill("telescope")
    actions.click_button(page, "Search", root_selector="#cited")
    expect(page.locator("#cited-answers article")).to_have_count(1)
    actions.get_composer(page).focus()

    call = ("cited_search", {"query": "Later"}, "No passages", {"cited": {"passages": []}})
    log.add_turn("U2", build_step(calls=[call]), "A2")
    expect(page.locator("[data-source-list]")).to_contain_text("Later")
    expect(page.locator("#cited-answers article")).to_contain_text("telescope")
