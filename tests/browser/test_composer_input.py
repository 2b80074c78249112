"""Plain text attaches no file implicitly, and no input is lost or duplicated."""

import pytest
from playwright.sync_api import expect

from tests.browser import actions
from tests.support.drafts import get_prompts, intercept_request, wait_until_saved


@pytest.fixture
def log(create_log):
    return create_log().add_turn("U1", "Some words")


def test_send_that_ends_during_ime_composition_leaves_no_pinyin(open_page, log, mock_model):
    page = open_page(log.url)
    devtools = page.context.new_cdp_session(page)

    def set_composition(text):
        selection = {"selectionStart": len(text), "selectionEnd": len(text)}
        devtools.send("Input.imeSetComposition", {"text": text} | selection)

    route = intercept_request(page, "**/send/", lambda: actions.submit_prompt(page, "第一条"))
    set_composition("ni")
    route.continue_()
    actions.wait_for_reply(page, "echo: 第一条")
    set_composition("ni'hao")
    devtools.send("Input.insertText", {"text": "你好"})

    expect(actions.get_composer(page)).to_have_value("你好")


def test_text_in_a_stale_tab_may_repeat_a_message_of_another_tab(open_page, log, mock_model):
    first_page, second_page, third_page = (open_page(log.url) for _ in range(3))
    submit_before_autosave = """text => {
      document.execCommand("insertText", false, text);
      document.querySelector("#composer").requestSubmit();
    }"""
    for page, reply in ((first_page, "One."), (second_page, "Two.")):
        mock_model.enqueue_replies(reply)
        actions.wait_for_scripts(actions.get_composer(page)).focus()
        page.evaluate(submit_before_autosave, "继续")
        actions.wait_for_reply(page, reply)
    assert get_prompts(mock_model) == ["继续", "继续"]

    actions.wait_for_scripts(actions.get_composer(third_page)).fill("继续写测试")
    wait_until_saved(third_page)
    expect(actions.get_composer(third_page)).to_have_value("继续写测试")


def test_composer_sends_again_after_an_oversized_request(open_page, log, mock_model):
    page = open_page(log.url)
    actions.wait_for_scripts(actions.get_composer(page)).fill("oversized")

    def reject_oversized(route):
        if b"oversized" in route.request.post_data_buffer.split(b'name="bases"')[0]:
            route.fulfill(status=413, content_type="text/plain", body="Too large.")
        else:
            route.continue_()

    for pattern in ("**/send/", "**/draft/"):
        page.route(pattern, reject_oversized)
    actions.submit_prompt(page)
    expect(page.locator("#toasts")).to_contain_text("Too large.")
    actions.get_composer(page).fill("")

    assert actions.run_turn(page, mock_model, "shorter")[-1] == "shorter"


def test_typed_text_attaches_no_hidden_ignored_or_pasted_file(
    open_page, log, mock_model, workspace
):
    (workspace / ".gitignore").write_text("private/\n")
    (workspace / "private").mkdir()
    for path in (".env", "private/keys.json"):
        (workspace / path).write_text("PASSWORD=hunter2\n")
    page = open_page(log.url)
    for text in ("never read @private/keys.json or @.env", "联系张三@example.com a@b.cn @alice"):
        assert actions.run_turn(page, mock_model, text)[-1] == text
    assert "hunter2" not in str(mock_model.get_requests("chat"))

    actions.paste_text(page, "error in @src/cart.py")
    page.keyboard.type(" see @.env:1 ")
    expect(actions.get_composer(page)).to_have_value("error in @src/cart.py see ⟦.env:1⟧ ")


def test_enter_does_not_select_fuzzy_match(open_page, log, mock_model, workspace):
    (workspace / "src" / "login_form_required_fields.py").write_text("FIELDS = []\n")
    page = open_page(log.url)
    actions.wait_for_scripts(actions.get_composer(page)).fill("add @login_required")
    expect(page.get_by_role("option")).to_be_visible()
    assert actions.run_turn(page, mock_model)[-1] == "add @login_required"


def test_line_numbers_may_follow_a_full_width_colon(open_page, log, mock_model):
    page = open_page(log.url)
    actions.wait_for_scripts(actions.get_composer(page)).press_sequentially(
        "看 @src/cart.py：4-5 这段"
    )
    expect(page.locator("#chips [data-chip]")).to_contain_text("cart.py:4-5")
    request_text = "".join(actions.run_turn(page, mock_model))
    assert "def total" in request_text and "RATE" not in request_text
