"""The composer explains why a message or an attachment is rejected, and keeps the draft."""

from playwright.sync_api import expect

from config import limits
from tests.browser import actions


def test_unlisted_model_is_replaced_in_the_picker(
    open_page, server, create_log, mock_model, tmp_path
):
    """J3, J8: the endpoint loses the session's model. An oversized image is not uploaded."""
    log = create_log().add_turn("U1", "A1")
    endpoint = {"name": "local", "url": f"{mock_model.url}/v1", "model_names": "old"}
    server.start_process().http.post("/settings/models/", data=endpoint)
    server.http.post(f"{log.url}options/", data={"model": "local/old"})
    server.http.post("/settings/models/", data=endpoint | {"model_names": "new", "is_edit": "True"})
    page = open_page(log.url)
    actions.submit_prompt(page, "Kept")
    expect(page.locator("#send-error [role=alert]")).to_contain_text("does not list the model old")

    image_path = tmp_path / "照片.png"
    image_path.write_bytes(bytes(limits.MAX_REQUEST_BYTES + 1))
    page.locator("#composer [type=file]").set_input_files(image_path)
    expect(page.locator("#composer")).to_contain_text("照片.png is over the limit of 20 MB")

    actions.click_button(page, "Change model")
    page.locator("#model-choice").select_option("local/new")
    expect(page.locator("#send-error")).not_to_contain_text("does not list")
    actions.click_button(page, "Done")
    expect(actions.get_composer(page)).to_have_value("Kept")
    mock_model.enqueue_replies("Received.")
    actions.submit_prompt(page)
    actions.wait_for_reply(page, "Received.")
    body = mock_model.get_requests("chat")[-1]["body"]
    assert body["model"] == "new" and "Kept" in str(body["messages"])
    expect(page.locator("#composer")).not_to_contain_text("over the limit")
