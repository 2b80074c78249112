"""A user finds why the model made a claim, removes the cause, and reads the new answer."""

import json

from playwright.sync_api import expect

from tests.browser.actions import select_text, wait_for_scripts
from tests.support.accessibility import find_serious_violations
from tests.support.logs import build_step

CAUSE = "Orders are cancelled after 45 minutes without payment."
CLAIM = "Unpaid orders are **cancelled after 45 minutes**, so the timeout is safe."
NEW_ANSWER = "I found no rule about unpaid orders."


def create_long_session(create_log):
    """Return a log of about 150k tokens, in which turn 7 reads the cause of the last reply."""
    log, token_count = create_log(), 0
    for turn in range(1, 31):
        lines = [f"{n}: value_{turn}_{n} = compute_total(items, rate={n})" for n in range(1, 400)]
        path = "docs/old-notes.md" if turn == 7 else f"src/module_{turn}.py"
        lines[200] = f"201: {CAUSE}" if turn == 7 else lines[200]
        read_step = build_step(calls=[("read", {"file_path": path}, "\n".join(lines))])
        usage = {"inputTokens": 5000, "cacheReadTokens": token_count, "outputTokens": 40}
        log.add_turn(f"Review part {turn}", read_step, f"Part {turn} is fine.", usage=usage)
        token_count += 5000
    usage = {"inputTokens": 20, "cacheReadTokens": token_count, "outputTokens": 40}
    return log.add_turn("What happens to unpaid orders?", CLAIM, usage=usage)


def test_find_and_remove_the_cause_of_a_claim(open_page, create_log, mock_model):
    log = create_long_session(create_log)
    log_bytes = log.path.read_bytes()
    mock_model.responder = lambda request: {
        "text": CLAIM if CAUSE in json.dumps(request["body"]) else NEW_ANSWER
    }
    page = open_page(log.url)
    wait_for_scripts(page.get_by_text("so the timeout is safe"))

    select_text(page, "cancelled after 45 minutes")  # click 1
    page.get_by_role("button", name="Find origin").click()  # click 2
    origin = page.locator("[data-origin]")
    expect(origin).to_contain_text("First entered the context in turn 7")
    expect(origin).to_contain_text("old-notes.md")
    expect(origin.locator("mark")).to_have_text("cancelled after 45 minutes")
    assert page.locator("details[data-item]").count() < 60  # of 121 messages
    origin.get_by_role("button", name="Remove from context").click()  # click 3
    expect(page.get_by_label("With staged changes")).to_be_checked()
    expect(page.locator("[data-rerun-cost]")).to_contain_text("About 145k tokens and $0.0")
    page.get_by_role("button", name="Rerun").click()  # click 4
    expect(page.locator('[data-rerun-reply="ended"]')).to_have_text(NEW_ANSWER)
    expect(page.get_by_role("region", name="Original reply")).to_contain_text("45 minutes")
    assert log.path.read_bytes() == log_bytes
    assert find_serious_violations(page) == []

    page.reload()
    page.get_by_role("button", name="Continue from here").click()  # click 5
    reply = page.locator('[data-kind="assistant"]').last
    expect(reply).to_contain_text(NEW_ANSWER)
    page.goto(f"{page.url}compare/")
    expect(page.locator("[data-compared-turn]")).to_have_count(2)  # turns 7 and 31

    # From a reply's own action, a slow rerun streams and stops.
    mock_model.responder = lambda request: {"text": "word " * 5000, "delay": 0.05}
    page.goto(log.url)
    reply.hover()
    reply.get_by_role("link", name="Request").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Request 61 of 61")
    page.locator('[data-change="added"] summary').last.click()
    expect(page.locator('[data-change="added"] pre')).to_have_text("What happens to unpaid orders?")
    page.get_by_role("button", name="Rerun").click()
    expect(page.locator('[data-rerun-reply="running"]')).to_contain_text("word word")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#rerun-reply")).to_contain_text("Stopped")
