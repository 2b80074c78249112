"""Live output of a running command, and the list of background jobs."""

import re

from playwright.sync_api import expect

from sessions.agent.terminal_output import MAX_CHARS
from tests.browser import actions
from tests.support import dsh_runtime
from tests.support.accessibility import find_serious_violations
from tests.support.agent import build_bash, build_reply, list_results

# The test creates each awaited file, so that no assertion depends on timing.
BUILD_SCRIPT = r"""
wait_for_file() { until [ -e "$1" ]; do sleep 0.05; done; }
printf '\033[32mCompiling\033[0m <b>shop</b>\n10%%\r50%%\r\344\270\255\346'
wait_for_file step1
printf '\226\207 done\n'
wait_for_file step2
yes 'a line of the build log' | head -c 100000000
printf '\nlast line\n'
wait_for_file step3
"""


def test_output_is_live_and_each_background_job_stops(
    open_page, create_log, mock_model, workspace, home
):
    log = create_log().add_turn("U1", "A1")
    (workspace / "build.sh").write_text(BUILD_SCRIPT)
    mock_model.enqueue_replies(
        build_reply(build_bash("sh build.sh")),
        build_reply(
            build_bash("echo serving on 8000; sleep 600", run_in_background=True),
            build_bash("echo watching; sleep 600", run_in_background=True),
        ),
        "Both are running.",
    )
    page = open_page(log.url)
    actions.submit_prompt(page, "Build it")
    actions.click_button(page, "Allow for this session")
    output = page.locator("[data-row]:has([data-kind=tool_call]) [data-live-output] pre")
    expect(output).to_have_text("Compiling <b>shop</b>\n中")
    expect(output.locator(".ansi-2")).to_have_text("Compiling")
    job_list = page.get_by_role("region", name="Background jobs")
    expect(job_list).to_be_hidden()

    second_page = open_page(log.url)
    second_output = second_page.locator("[data-live-output] pre")
    expect(second_output).to_contain_text("Compiling")
    (workspace / "step1").touch()
    expect(second_output).to_have_text("Compiling <b>shop</b>\n中文 done")
    second_page.close()

    (workspace / "step2").touch()
    expect(output).to_have_text(re.compile(r"last line\s*$"))
    assert len(output.inner_text()) <= MAX_CHARS
    assert output.evaluate("e => e.scrollHeight - e.scrollTop - e.clientHeight") < 2
    (workspace / "step3").touch()

    jobs = job_list.get_by_role("listitem")
    expect(page.locator("#composer")).to_have_attribute("data-status", "background")
    expect(jobs).to_have_count(2)
    expect(output).to_have_count(0)
    assert "last line" in list_results(mock_model.get_requests("chat")[-1]["body"])[0]
    server_job = jobs.filter(has_text="echo serving")
    server_job.locator("summary").press("Enter")
    expect(server_job.locator("pre")).to_have_text("serving on 8000")
    assert find_serious_violations(page) == []

    mock_model.enqueue_replies("The server stopped.")
    server_job.get_by_role("button", name="Stop").press("Enter")
    expect(page.locator('[data-kind="assistant"]').last).to_contain_text("The server stopped.")
    expect(jobs).to_have_count(1)
    expect(jobs.locator("summary")).to_be_focused()
    expect(jobs).to_contain_text("echo watching")
    assert "cancelled by the user" in str(mock_model.get_requests("chat")[-1]["body"])

    mock_model.enqueue_replies("Nothing runs.")
    jobs.get_by_role("button", name="Stop").click()
    actions.wait_for_reply(page, "Nothing runs.")
    expect(job_list).to_be_hidden()
    assert dsh_runtime.capture_context_texts(home, log.id)[-1] == "Nothing runs."
