"""The settings forms, and the image warning that depends on them."""

import json

from playwright.sync_api import expect

from tests.browser import actions
from tests.support import dsh_runtime
from tests.support.fakes.cited import FakeCited
from tests.support.images import PNG

IMAGE = {"name": "red.png", "mimeType": "image/png", "buffer": PNG}
TEXT_FILE = {"name": "notes.txt", "mimeType": "text/plain", "buffer": b"notes"}


def click_button(form, name):
    form.get_by_role("button", name=name, exact=True).click()


def fill_new_endpoint(page, mock_model, name):
    page.get_by_text("Add an OpenAI-compatible endpoint").click()
    form = page.locator('[data-endpoint="new"]')
    form.get_by_label("Name").fill(name)
    form.get_by_label("Base URL").fill(f"{mock_model.url}/v1")
    form.get_by_label("API key").fill("local-secret")
    form.get_by_label("Models; leave").fill("plain，vision, plain")
    return form


def choose_model(page, route):
    with page.expect_response("**/options/", timeout=60_000):  # it may start the runtime
        page.locator("#route").click()
    page.locator("#model-choice").select_option(route)
    expect(page.locator("#route")).to_contain_text(route.partition("/")[2])
    actions.click_button(page, "Done")


def test_endpoint_form_preserves_input_and_confirms_removal(open_page, mock_model):
    """J2: results appear beside the button, and every form preserves its input."""
    page = open_page("/settings/", viewport={"width": 390, "height": 600})
    deepseek_key = page.locator('[data-endpoint="deepseek"]').get_by_label("API key")
    deepseek_key.fill("unsaved-key")
    new_form = fill_new_endpoint(page, mock_model, "Local!")
    new_form.get_by_label("Name").press("Enter")
    expect(new_form.get_by_text("Give it a name")).to_be_in_viewport()
    new_form.get_by_label("Name").fill("local")
    click_button(new_form, "Test connection")
    expect(new_form.get_by_text("Connected: plain answered. Not saved yet.")).to_be_in_viewport()
    expect(new_form.get_by_label("API key")).to_have_value("local-secret")
    saved_form = page.locator('[data-endpoint="local"]')
    expect(saved_form).to_have_count(0)

    click_button(new_form, "Save")
    expect(saved_form.get_by_text("Saved.")).to_be_in_viewport()
    expect(deepseek_key).to_have_value("unsaved-key")
    expect(new_form.get_by_label("Name")).to_have_value("")
    assert "local-secret" not in page.content()

    click_button(fill_new_endpoint(page, mock_model, "local"), "Save")
    expect(new_form.get_by_text("already exists")).to_be_in_viewport()
    expect(new_form.get_by_label("Models; leave")).to_have_value("plain，vision, plain")

    with page.expect_event("dialog") as confirmation:
        page.once("dialog", lambda dialog: dialog.dismiss())
        click_button(saved_form, "Remove")
    assert "Remove local" in confirmation.value.message
    assert 'data-endpoint="local"' in page.request.get("/settings/models/").text()
    page.once("dialog", lambda dialog: dialog.accept())
    click_button(saved_form, "Remove")
    expect(saved_form).to_have_count(0)
    click_button(new_form, "Save")  # a preserved form still submits
    expect(saved_form.get_by_text("Saved.")).to_be_visible()


def test_cited_stays_enabled_after_a_mistyped_url(open_page):
    """J1: the checkbox and the token keep their values after an error."""
    page = open_page("/settings/")
    form = page.locator("section", has=page.locator("#cited-settings"))
    with FakeCited("cited-token") as cited:
        form.get_by_label("URL").fill("htp://127.0.0.1")
        form.get_by_label("Token").fill("cited-token")
        click_button(form, "Test connection")
        expect(form).to_contain_text("Start CITED_URL with")
        expect(form.get_by_role("checkbox")).to_be_checked()
        form.get_by_label("URL").fill(cited.url)
        click_button(form, "Test connection")
        expect(form).to_contain_text("Connected: Cited offers both tools. Not saved yet.")
    click_button(form, "Save")
    expect(form.get_by_role("status")).to_have_text("Saved.")
    expect(form.get_by_role("checkbox")).to_be_checked()
    form.get_by_role("checkbox").uncheck()
    click_button(form, "Save")
    expect(form.get_by_role("status")).to_contain_text("Cited is switched off")


def test_text_only_model_is_reported_before_an_image_is_sent(
    open_page, create_log, mock_model, home
):
    """The warning appears on attaching, on a model change, after a reload and on the sent image."""
    provider = {
        "api": "openai-completions",
        "baseURL": f"{mock_model.url}/v1",
        "apiKeyEnv": "OWN_KEY",
        "models": [{"id": "own-plain"}, {"id": "own-vision", "input": ["text", "image"]}],
    }
    provider_row = {"id": "llm-pi-ai", "config": {"providers": {"own": provider}}}
    (home / "cordis.patch.yml").write_text(json.dumps([*dsh_runtime.OFFLINE_ROWS, provider_row]))
    (home / ".env").write_text("OWN_KEY=own-key\n")
    page = open_page(create_log().add_turn("U1", "A1").url)
    warning = page.locator("#composer").get_by_text("accepts text only")
    actions.wait_for_scripts(actions.get_composer(page))
    choose_model(page, "deepseek-official/deepseek-v4-pro")
    page.locator("#composer [type=file]").set_input_files([TEXT_FILE, IMAGE])
    expect(warning).to_have_text(
        "deepseek-v4-pro accepts text only, and will not see these images: red.png"
    )
    for vision_route, text_route in (
        ("own/own-vision", "own/own-plain"),
        ("deepseek-official/deepseek-flash", "deepseek-official/deepseek-v4-pro"),
    ):
        choose_model(page, vision_route)
        expect(warning).to_have_count(0)
        choose_model(page, text_route)
        expect(warning).to_contain_text(text_route.partition("/")[2])
    page.reload()
    expect(warning).to_be_visible()

    assert "image omitted" in "".join(actions.run_turn(page, mock_model, "What colour?"))
    expect(warning).to_have_count(0)
    badge = page.locator(".bubble").get_by_text("Not visible to deepseek-v4-pro")
    expect(badge).to_be_visible()
    page.reload()
    expect(badge).to_be_visible()
    choose_model(page, "deepseek-official/deepseek-flash")
    expect(badge).to_have_count(0)


def test_image_setting_of_an_endpoint_model_reaches_the_request(open_page, create_log, mock_model):
    """Only the checked model receives the image."""
    log, page = create_log().add_turn("U1", "A1"), open_page("/settings/")
    click_button(fill_new_endpoint(page, mock_model, "local"), "Save")
    form = page.locator('[data-endpoint="local"]')
    form.get_by_role("checkbox", name="vision").check()
    with page.expect_response("**/settings/models/"):
        click_button(form, "Save")
    page.goto(log.url)
    choose_model(page, "local/plain")
    page.locator("#composer [type=file]").set_input_files(IMAGE)
    warning = page.locator("#composer").get_by_text("plain accepts text only")
    expect(warning).to_be_visible()
    choose_model(page, "local/vision")
    expect(warning).to_have_count(0)
    mock_model.enqueue_replies("Red.")
    actions.submit_prompt(page, "What colour?")
    actions.wait_for_reply(page, "Red.")
    assert '"url": "data:image/' in json.dumps(
        mock_model.get_requests("chat")[-1]["body"]["messages"]
    )
