"""An error of sending, staging or linking names its cause and the next step."""

import html
import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from sessions.models import Endpoint, Session
from tests.support.edit_pane import EditPane
from tests.support.images import PNG, build_png


def test_unlisted_model_or_effort_offers_the_picker(cli, owner_client, create_log, mock_model):
    """J3: covers the page, Send, the command, and what only the runtime can detect."""
    log = create_log().add_turn("U1", "A1")
    Endpoint.objects.create(name="local", url=f"{mock_model.url}/v1", model_names=["current"])
    owner_client.get(log.url)

    def assert_picker_is_offered(response, cause):
        assert cause in html.unescape(response.text)
        assert "Change model" in response.text and "Continue in a fork" not in response.text

    Session.objects.update(route={"provider": "local", "model": "retired"})
    assert_picker_is_offered(owner_client.get(log.url), "does not list the model retired")
    assert_picker_is_offered(owner_client.post(f"{log.url}send/", {"text": "Kept"}), "retired")
    with pytest.raises(SystemExit, match=r"model retired.*one of: local/current"):
        cli("send", log.id, "U2")
    with pytest.raises(SystemExit, match="does not list the model absent"):
        cli("send", log.id, "U2", "--model", "local/absent")

    route = {"provider": "local", "model": "current", "reasoning_effort": "high"}
    Session.objects.update(route=route)
    assert_picker_is_offered(owner_client.post(f"{log.url}send/", {"text": "Kept"}), "“high”")
    assert "Kept</textarea>" in owner_client.get(log.url).text
    assert mock_model.get_requests("chat") == []

    owner_client.post(f"{log.url}options/", {"model": "local/current"})
    cli("send", log.id, "U2")
    assert mock_model.get_requests("chat")[-1]["body"]["model"] == "current"


@pytest.mark.parametrize(
    ("status", "message", "has_picker"),
    [
        (400, "Model Not Exist", True),
        (404, "The model `qwen` does not exist.", True),
        (404, "model 'llama3' not found", True),
        (404, "404 page not found", False),
    ],
)
def test_model_that_the_provider_rejects_offers_the_picker(
    owner_client, create_log, status, message, has_picker
):
    """J3: the model is in Desk's list, but no longer in the provider's."""
    error = {"code": "INVALID_REQUEST", "status": status, "message": message}
    log = create_log().add_turn("U1", ending={"kind": "error", "error": error})
    assert ("Change model" in owner_client.get(log.url).text) == has_picker


def test_staging_errors_name_their_cause(owner_client, create_log):
    """J8: a turn range has three reasons to stage nothing."""
    log = create_log().add_turn("U1", "A1").add_turn("U2", "A2").add_turn("U3", "A3")
    pane = EditPane(owner_client, log.url)
    pane.stage_change(action="turns", first=1)
    for fields, cause in [
        ({"first": 3, "last": 2}, "“3-2”: the first turn is after the last"),
        ({"first": 2, "last": 0}, "“2-0”: the first turn is after the last"),
        ({"first": 9}, "There is no turn 9: this session has 3"),
        ({"first": 1}, "no message left to delete"),
        ({"last": 2}, "first: This field is required"),
    ]:
        assert cause in pane.stage_change(400, action="turns", **fields).text


def test_rejected_image_is_named_with_the_limit(owner_client, create_log, mock_model):
    """J8: the runtime decodes the image. The text and the attachment stay in the draft."""
    log = create_log().add_turn("U1", "A1")
    for name, content, cause in [
        ("长截图.png", build_png(1, 9000), "is over DSH's limit of 8192 pixels for a side"),
        ("square.png", build_png(8100, 8100), "is over DSH's limit of 8192 pixels"),
        ("cut.png", PNG[:30], "is truncated"),
    ]:
        upload = owner_client.post(f"{log.url}upload/", {"file": SimpleUploadedFile(name, content)})
        chip_value = html.unescape(re.search(r'name="chip"\s+value="(.*?)"', upload.text)[1])
        fields = {"text": "Kept", "chip": chip_value}
        response = owner_client.post(f"{log.url}send/", fields)
        assert f"The image {name} {cause}" in html.unescape(response.text)
        page = owner_client.get(log.url).text
        assert "Kept</textarea>" in page and name in page
    assert mock_model.get_requests("chat") == []


def test_link_gives_steps_that_need_no_dsh_on_the_path(cli, home, tmp_path, monkeypatch):
    """J10: the in-app steps, and `dsh.cmd` at its default or its actual location."""
    (home / "profiles" / "desktop").mkdir(parents=True)
    monkeypatch.setenv("PATH", "")
    for variable in ("LOCALAPPDATA", "PROGRAMFILES"):
        monkeypatch.setenv(variable, str(tmp_path / "张三's programs"))
    directory = cli.settings.DATA_DIR / "companion"
    output = cli("link")
    assert "Add plugin" in output and f"   {directory}\n" in output
    assert (
        rf"""resources\runtime\cli\bin\dsh.cmd" plugin --profile desktop add '{directory}'"""
        in output
    )
    assert "\ndsh plugin" not in output

    program = tmp_path / "张三's programs/DeepSeek Harness/resources/runtime/cli/bin/dsh.cmd"
    program.parent.mkdir(parents=True)
    program.touch()
    assert f"""& '{str(program).replace("'", "''")}' plugin --profile desktop""" in cli("link")
